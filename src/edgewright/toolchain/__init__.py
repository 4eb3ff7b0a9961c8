"""The C compiler, the board support for simulated chips, and the build cache."""
