"""Equality saturation: rules are applied together, and the cheapest of all the equal graphs is taken."""
