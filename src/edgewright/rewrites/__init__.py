"""Rewrites of the graph and of its kernels that always pay."""
