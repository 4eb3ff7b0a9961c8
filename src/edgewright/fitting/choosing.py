"""Which costs to change. A model has few layers and a chip many costs, so each must earn its place."""

import itertools
from collections.abc import Sequence

import numpy as np

from edgewright.ir.elements import Array

_TRIED_IN_FULL = 3  # costs; more are added one at a time
_LEAST_GAIN, _NOISE = 0.75, 1e-3  # one more must cut the error to this share, and that must be above this


def _foreseen(effects: Array, errors: Array, least: Array) -> tuple[Array, bool]:
    """The error of each measurement when it is left out of the fit, and whether all of them can be left out."""
    if not effects.shape[1]:
        return errors, True
    inverse = np.linalg.pinv(effects)
    changes, free = inverse @ errors, 1 - np.einsum("ij,ji->i", effects, inverse)
    if (changes < least).any() or np.linalg.matrix_rank(effects, 1e-9) < effects.shape[1]:
        return np.full_like(errors, np.inf), False
    # A cost that only one measurement sees cannot be checked. It is taken if nothing else explains that one.
    checked = free > 1e-9
    return np.where(checked, (errors - effects @ changes) / np.maximum(free, 1e-9), errors / 2), bool(checked.all())


def size_of(errors: Array) -> float:
    return float(np.sqrt(np.square(errors).mean()))


def chosen(effects: Array, errors: Array, least: Array) -> tuple[Sequence[int], float | None]:
    """`effects` has a row for each measurement and a column for each cost. Gives some columns, and their error."""

    def foreseen(own: Sequence[int]) -> tuple[Array, bool]:
        return _foreseen(effects[:, [*own]], errors, least[[*own]])

    best: tuple[int, ...] = ()
    columns = range(effects.shape[1])
    for count in range(1, min(len(columns), max(len(errors) - 1, 1)) + 1):
        in_full = count <= _TRIED_IN_FULL
        sets = itertools.combinations(columns, count) if in_full else ((*best, n) for n in columns if n not in best)
        own = min(sets, key=lambda own: size_of(foreseen(own)[0]))
        # The gain is judged where a change has an effect, so that other layers' errors do not hide it.
        reach = np.abs(effects[:, [n for n in own if n not in best]]).sum(axis=1)
        old, new = (size_of(foreseen(side)[0][reach > reach.max() / 100]) for side in (best, own))
        better = size_of(foreseen(own)[0]) < size_of(foreseen(best)[0])
        if better and old > _NOISE and new < old * _LEAST_GAIN ** (count - len(best)):
            best = own
        elif count >= _TRIED_IN_FULL:
            break
    return best, size_of(foreseen(best)[0]) if foreseen(best)[1] else None
