"""Rounding or dropping a layer's weights so that its result changes least."""

from dataclasses import replace

import numpy as np

from edgewright.accuracy.nets.grids import for_weights
from edgewright.accuracy.nets.net import Moments, Net, Step
from edgewright.analysis.compensating import compensated, damped
from edgewright.ir.elements import Array
from edgewright.ir.operators import MatMul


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
