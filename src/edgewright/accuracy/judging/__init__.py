"""Samples, and a net's quality on them."""
