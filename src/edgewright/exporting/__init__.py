"""Writing a model in formats that other compilers read."""
