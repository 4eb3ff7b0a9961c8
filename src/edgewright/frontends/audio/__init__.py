"""Audio front ends: stages between PCM and a model, in floats or in fixed point."""
