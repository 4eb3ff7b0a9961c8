"""Finding the integers in weights that were quantised, and then stored as floats."""

import numpy as np

from edgewright.ir.elements import Array, i8
from edgewright.ir.operators import Quant

_MOST_STEPS = 255
_SLACK = 2e-4  # of a step: a few roundings of a float32 that is 255 steps from zero
_WITNESSES, _ROUNDS = 16, 8


def _misfit(in_steps: Array) -> Array:
    return np.asarray(np.abs(in_steps - np.rint(in_steps)))


def on_a_grid(weights: Array, axis: int) -> tuple[Array, Quant] | None:
    """Bytes, and a scale for each index of `axis`, that give these weights back."""
    moved = np.moveaxis(weights, axis, 0)
    rows = moved.reshape(len(moved), -1).astype(np.float64)
    largest = np.abs(rows).max(axis=1, keepdims=True)
    if not np.isfinite(largest).all():
        return None
    rows /= (largest := np.where(largest > 0, largest, 1))
    counts, witnesses = np.arange(1, _MOST_STEPS + 1), rows[:, :_WITNESSES]
    for _ in range(_ROUNDS):  # the coarsest grid that suits a few weights of a row, until it suits them all
        suits = np.asarray((_misfit(witnesses[:, None, :] * counts[:, None]) <= _SLACK).all(axis=2))
        if not suits.any(axis=1).all():
            return None
        steps = counts[suits.argmax(axis=1)][:, None]
        if (misfit := _misfit(rows * steps)).max() <= _SLACK:
            whole = np.rint(rows * steps).astype(np.int64)
            zeros = np.maximum(i8.lo - whole.min(axis=1), 0) + np.minimum(i8.hi - whole.max(axis=1), 0)
            stored = whole + zeros[:, None]
            if not i8.holds(int(stored.min()), int(stored.max())):
                return None
            values = np.moveaxis(stored.astype(np.int8).reshape(moved.shape), 0, axis)
            return values, Quant.of(largest / steps, zeros, axis)
        witnesses = np.hstack([witnesses, np.take_along_axis(rows, misfit.argmax(axis=1, keepdims=True), axis=1)])
    return None
