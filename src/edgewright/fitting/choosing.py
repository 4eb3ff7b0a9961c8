"""Which costs to change. A model has few layers and a chip many costs, so each must earn its place."""

import itertools
from collections.abc import Sequence

import numpy as np

from edgewright.ir.elements import Array

_TRIED_IN_FULL = 3  # costs; more are added one at a time
_LEAST_GAIN, _NOISE = 0.75, 1e-3  # one more must cut the error to this share, and that must be above this


def _solved(effects: Array, errors: Array, least: Array) -> tuple[Array, float]:
    """The changes, and the error with which they foresee each measurement when that is left out."""
    inverse = np.linalg.pinv(effects)
    changes, free = inverse @ errors, 1 - np.einsum("ij,ji->i", effects, inverse)
    left = errors - effects @ changes
    # A cost that only one measurement sees cannot be checked. It is taken if nothing else explains that one.
    foreseen = np.where(free > 1e-9, left / np.maximum(free, 1e-9), errors / 2)
    sound = (changes >= least).all() and np.linalg.matrix_rank(effects, 1e-9) == effects.shape[1]
    return changes, float(np.sqrt(np.square(foreseen).mean())) if sound else np.inf


def chosen(effects: Array, errors: Array, least: Array) -> tuple[Sequence[int], float]:
    """`effects` has a row for each measurement and a column for each cost. Gives some columns, and their error."""
    best: tuple[int, ...] = ()
    error, columns = float(np.sqrt(np.square(errors).mean())), range(effects.shape[1])
    for count in range(1, min(len(columns), max(len(errors) - 1, 1)) + 1):
        if count <= _TRIED_IN_FULL:
            sets = list(itertools.combinations(columns, count))
        else:
            sets = [(*best, column) for column in columns if column not in best]
        score, own = min((_solved(effects[:, own], errors, least[[*own]])[1], own) for own in sets)
        if error > _NOISE and score < error * _LEAST_GAIN ** (count - len(best)):
            best, error = own, score
        elif count >= _TRIED_IN_FULL:
            break
    return best, error
