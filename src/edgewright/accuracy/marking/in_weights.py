"""The mark in the weights, after Uchida and others: the mean of each layer's rows of weights leans with the key."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from edgewright.accuracy.marking.keys import Key, Measured
from edgewright.accuracy.nets.net import Net, Step
from edgewright.accuracy.widths.rounding import mean_effect
from edgewright.analysis.compensating import damped
from edgewright.ir.elements import Array

_SPARSE = 0.2  # a layer with this share of zeros keeps them
_DAMPING = 0.03


def _places(net: Net) -> Iterator[tuple[str, Step]]:
    """Named by their numbers of terms, which outlast renaming and conversion."""
    seen = Counter[int]()
    for step in net.layers():
        seen[terms := net.rows(step)[0].shape[1]] += 1
        yield f"weights {terms} {seen[terms]}", step


def _sizes(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.mean(np.square(rows, dtype=np.float64), 1, keepdims=True)))


def measured(net: Net) -> list[Measured]:
    """Each layer counts by how little its weights vary."""
    found = {}
    for place, step in _places(net):
        rows = np.nan_to_num(net.rows(step)[0], posinf=0, neginf=0)
        mean = np.mean(rows / (_sizes(rows) + 1e-30), 0)
        found[place] = (mean - mean.mean()) / (mean.var() + 0.5 / len(rows))
    return [found]


def marked(net: Net, key: Key, strength: float) -> Net:
    """`strength` is a share of a typical weight, in the largest layer: a small one adds little and costs much.

    Moments turn the change to where the inputs vary least.
    """
    places = {step.result: place for place, step in _places(net)}

    most = max(net.rows(step)[0].size for step in net.layers())

    def change(new: Net, step: Step) -> bool:
        if step.result not in places:
            return False
        rows, bias = new.rows(step)
        signs = lean = key.signs(places[step.result], rows.shape[1:])
        if step.moments and step.moments.covariance is not None:
            lean = np.linalg.solve(damped(step.moments.covariance, _DAMPING), signs)
        moves = strength * rows.size / most * _sizes(rows) * lean / np.mean(lean * signs)
        moves *= (rows != 0) if np.mean(rows == 0) > _SPARSE else 1
        bias = bias - mean_effect(new, step, moves) if step.moments else bias
        new.again(step, step.inputs[0], *new.weights(step, rows + moves, bias), moments=step.moments)
        return True

    return net.rebuilt(change).tidied()
