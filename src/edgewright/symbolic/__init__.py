"""Running kernels, loops and commands on unknown inputs. Equal results are one term."""
