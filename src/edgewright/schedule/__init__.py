"""From kernels to loops on a core: plan, lower, allocate."""
