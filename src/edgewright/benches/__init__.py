"""Test vectors and bus traces, and playing them to a designer's own model of a unit."""
