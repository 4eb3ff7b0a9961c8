"""Giving whole regions of a float graph to commands that compute in formats of their own."""
