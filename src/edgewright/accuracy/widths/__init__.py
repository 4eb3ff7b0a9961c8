"""Calibration, and giving tensors their bits."""
