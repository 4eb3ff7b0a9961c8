"""Facts about kernels and instructions, which several stages need."""
