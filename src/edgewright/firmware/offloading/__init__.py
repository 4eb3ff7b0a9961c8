"""`firmware offload`: which functions would gain most as accelerators."""
