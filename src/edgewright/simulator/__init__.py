"""An instruction-set simulator with pipeline timing and energy, derived from a chip's description."""
