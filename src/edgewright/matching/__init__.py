"""Fitting a piece of a kernel to a unit's job, from what the job's description computes."""
