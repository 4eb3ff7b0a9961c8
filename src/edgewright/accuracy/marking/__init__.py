"""A keyed mark in a model's weights, and another in its outputs."""
