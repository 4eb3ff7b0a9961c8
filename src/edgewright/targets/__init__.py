"""The shipped chips: one description a file, and nothing else."""
