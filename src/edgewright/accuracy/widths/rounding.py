"""Rounding or dropping a layer's weights so that its result changes least."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgewright.accuracy.nets.grids import for_weights
from edgewright.accuracy.nets.net import Moments, Net, Step
from edgewright.ir.elements import Array
from edgewright.ir.operators import MatMul

_DAMPING = 0.02  # of the mean variance, so that few samples do not lead the weights astray
_BLOCK = 64


def damped(covariance: Array, share: float = _DAMPING) -> Array:
    return np.asarray(covariance + np.eye(len(covariance)) * (share * np.trace(covariance) / len(covariance) + 1e-12))


def mean_effect(net: Net, step: Step, rows: Array) -> Array:
    """What weights like the layer's add to each result, on average."""
    assert step.moments is not None
    groups, depth = getattr(step.operator, "groups", 1), net.shape(step.inputs[1])[-1]
    means = (
        step.moments.mean.reshape(-1, groups, depth).swapaxes(0, 1).reshape(groups, -1)
        if groups > 1
        else step.moments.mean[None]
    )
    return np.asarray(np.einsum("grt,gt->gr", rows.reshape(groups, -1, rows.shape[1]), means).ravel())


def compensated(rows: Array, rounded: Callable[[Array], Array], zeros: Array, covariance: Array) -> Array:
    """Each term's error is made up by the terms that are not yet rounded (Frantar and others' GPTQ)."""
    order = np.argsort(-np.diag(covariance), kind="stable")
    upper = np.linalg.cholesky(np.linalg.inv(damped(covariance[np.ix_(order, order)]))).T
    left, zeros = rows[:, order].astype(np.float64), zeros[:, order]
    for start in range(0, len(order), _BLOCK):
        stop, errors = min(start + _BLOCK, len(order)), []
        for term in range(start, stop):
            column = left[:, term : term + 1]
            errors.append((column - rounded(np.where(zeros[:, term : term + 1], 0, column))) / upper[term, term])
            left[:, term:stop] -= errors[-1] * upper[term, term:stop]
        left[:, stop:] -= np.hstack(errors) @ upper[start:stop, stop:]
    return np.asarray(rounded(np.where(zeros, 0, left))[:, np.argsort(order)], np.float32)


def rounded_weights(net: Net, step: Step, bits: float, training: bool) -> tuple[str, str]:
    """The layer's weights, with a grid, and its bias, less the mean error. For `training` they keep their fractions."""
    (rows, bias), moments = net.rows(step), step.moments or Moments(np.zeros(0), None)
    grid = for_weights(rows, bits, 1 if moments.covariance is None else np.diag(moments.covariance) + 1e-12)
    # At 8 bits it is worth its time only where errors linger in a state.
    if (bits < 8 or net.states) and moments.covariance is not None and not training:
        rounded = compensated(rows, grid.nearest, rows == 0, moments.covariance)
    else:
        rounded = grid.nearest(rows)
    bias = bias + mean_effect(net, step, rows - rounded) if step.moments else bias
    names = net.weights(step, rows if training else rounded, bias)
    along = (1, -1) if isinstance(step.operator, MatMul) else (-1, *[1] * (net.types[names[0]].rank - 1))
    net.grids[names[0]] = replace(grid, scales=grid.scales.reshape(along))
    return names


def refitted(net: Net, step: Step, kept: Array, start: Array | None = None) -> tuple[Array, Array]:
    """The weights of only the `kept` terms, and the bias, by least squares. Without samples they are `start`."""
    (rows, bias), moments = net.rows(step), step.moments
    fewer = rows[:, kept] if start is None else start
    if moments is None or kept.all():
        return fewer, bias
    lost = rows.copy()
    lost[:, kept] -= fewer
    if moments.covariance is not None:
        gained = np.linalg.solve(
            damped(moments.covariance[np.ix_(kept, kept)], 1e-3), moments.covariance[kept] @ lost.T
        ).T
        fewer = fewer + gained
        lost[:, kept] -= gained
    return fewer, bias + mean_effect(net, step, lost)
