"""Layers on units of many engines: which engines each gets, and the driver that passes rows from one to the next."""
