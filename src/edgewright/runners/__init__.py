"""Executing a build: natively, or on a simulator."""
