"""Searches that run many trials: on Dask, resumably, and towards a frontier."""
