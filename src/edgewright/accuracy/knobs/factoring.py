"""Knobs that split a layer into two thin ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from edgewright.accuracy.knobs.moves import Move, Stage, on_layer
from edgewright.accuracy.nets.net import Moments, Net, Step
from edgewright.analysis.compensating import damped
from edgewright.ir.elements import Array
from edgewright.ir.operators import Conv, MatMul

_SHARES = (0.75, 0.55, 0.4, 0.25)  # of the layer's MACs that the two may take
_GRAIN = 4


def _statistics(step: Step, terms: int) -> tuple[Array, Array]:
    moments = step.moments or Moments(np.zeros(terms), None)
    return moments.mean, np.eye(terms) if moments.covariance is None else damped(moments.covariance, 1e-3)


def _fitted(net: Net, step: Step, first: Array) -> tuple[Array, Array]:
    """The second layer's weights and bias, by least squares, given what the first makes of the layer's terms."""
    (rows, bias), (mean, covariance) = net.rows(step), _statistics(step, first.shape[1])
    second = np.linalg.solve(damped(first @ covariance @ first.T, 1e-6), first @ covariance @ rows.T).T
    return second, bias + (rows - second @ first) @ mean


def _sizes(step: Step, first: Array) -> Array:
    """Of the first layer's results, which share one grid and so are best of one size."""
    mean, covariance = _statistics(step, first.shape[1])
    return np.asarray(np.sqrt(np.sum(first @ covariance * first, 1) + (first @ mean) ** 2)[:, None] + 1e-12)


def _low_rank(net: Net, step: Step, rank: int) -> None:
    """Through the main directions of its results."""
    rows, operator = net.rows(step)[0], step.operator
    assert isinstance(operator, Conv | MatMul)
    first = np.linalg.eigh(rows @ _statistics(step, rows.shape[1])[1] @ rows.T)[1][:, ::-1][:, :rank].T @ rows
    first = first / _sizes(step, first)
    second, bias = _fitted(net, step, first)
    thin = net.add(operator, step.inputs[0], net.weights(step, first, bias)[0], moments=step.moments)
    if isinstance(operator, Conv):
        ones = (1,) * len(operator.strides)
        second, operator = second.reshape(len(second), *ones, -1), Conv(ones, ones, ((0, 0),) * len(ones))
    net.again(
        step,
        thin,
        net.constant(second if isinstance(operator, Conv) else second.T),
        net.constant(bias),
        operator=operator,
    )


def _separated(net: Net, step: Step, rank: int) -> None:
    """A column of taps and then a row (Jaderberg, Vedaldi and Zisserman)."""
    weights, operator = net.constants[step.inputs[1]], step.operator
    assert isinstance(operator, Conv)
    results, height, width, depth = weights.shape
    covariance = _statistics(step, weights[0].size)[1].reshape(height, width, depth, height, width, depth)
    values, vectors = np.linalg.eigh(np.einsum("awcbwd->acbd", covariance).reshape(height * depth, -1))
    roots = np.sqrt(values.clip(values[-1] * 1e-6))
    whitened = weights.transpose(0, 2, 1, 3).reshape(results * width, -1) @ vectors * roots
    columns = (np.linalg.svd(whitened, full_matrices=False)[2][:rank] / roots @ vectors.T).reshape(-1, height, depth)

    def over_window(taps: Array) -> Array:
        return np.asarray(np.einsum("vw,rhc->vrhwc", np.eye(width), taps).reshape(width * len(taps), -1))

    columns = columns / _sizes(step, over_window(columns))[: len(columns), None]
    second, bias = _fitted(net, step, over_window(columns))
    (sy, sx), (dy, dx), (above, beside) = operator.strides, operator.dilations, operator.pads
    thin = net.add(Conv((sy, 1), (dy, 1), (above, (0, 0))), step.inputs[0], net.constant(columns[:, :, None]))
    across = replace(operator, strides=(1, sx), dilations=(1, dx), pads=((0, 0), beside))
    net.again(step, thin, net.constant(second.reshape(results, 1, width, -1)), net.constant(bias), operator=across)


def factoring_moves(net: Net) -> Iterator[Move]:
    for step in net.layers():
        operator, (results, terms) = step.operator, net.rows(step)[0].shape
        if not isinstance(operator, Conv | MatMul) or getattr(operator, "groups", 1) > 1:
            continue
        ways = [("rank", _low_rank, terms + results)]
        if isinstance(operator, Conv) and len(window := net.shape(step.inputs[1])[1:-1]) == 2 and min(window) > 1:
            ways.append(("separable, rank", _separated, terms // window[1] * operator.strides[1] + window[1] * results))
        for title, way, each in ways:
            ranks = (int(share * results * terms / each) for share in _SHARES)
            for rank in sorted({rank if rank < _GRAIN else rank // _GRAIN * _GRAIN for rank in ranks} - {0}):
                yield Move(step.node, f"{title} {rank}", "rank", Stage.WEIGHTS, on_layer(step, partial(way, rank=rank)))
