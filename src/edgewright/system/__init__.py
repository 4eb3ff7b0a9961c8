"""Layers on a chip with several cores, scratchpads or units: who runs each, in which tiles, and what moves when."""
