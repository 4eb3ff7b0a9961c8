"""Comparing compiled programs with the runtimes that their models were made for."""
