"""The ways to make a layer cheaper."""
