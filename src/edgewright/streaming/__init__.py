"""Turning a model of a sliding window into one that takes only the newest frames."""
