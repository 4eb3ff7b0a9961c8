"""Tools for the C around a model."""
