"""Knobs that sum only some terms: of a layer's filters, or of a reduction."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from edgewright.accuracy.knobs.moves import Move, Stage, on_layer
from edgewright.accuracy.knobs.perforation import axis_name
from edgewright.accuracy.knobs.strides import Sampler, put
from edgewright.accuracy.nets.net import Net, Step
from edgewright.accuracy.widths.rounding import refitted
from edgewright.ir import operators as ops

_PERIODS = (2, 3, 4)
_LEAST_CHANNELS = 8


def _fewer_channels(net: Net, step: Step, period: int) -> None:
    """Channels are last, so every k-th term of a filter is every k-th channel, and what is left is still dense."""
    x, rows = step.inputs[0], net.rows(step)[0]
    channels = np.arange(net.shape(x)[-1]) % period != period - 1
    kept = np.tile(channels, rows.shape[1] // channels.size)
    fewer, bias = refitted(net, step, kept, rows[:, kept] / kept.mean())
    taken = net.add(ops.Gather(net.types[x].rank - 1), x, net.constant(np.flatnonzero(channels)))
    net.again(step, taken, *net.weights(step, fewer, bias), moments=step.moments and step.moments.taken(kept))


def _fewer_taps(net: Net, step: Step, axis: int) -> None:
    """Every second tap goes to its neighbours."""
    weights, operator, at = net.constants[step.inputs[1]], step.operator, axis - 1
    assert isinstance(operator, ops.Conv)
    taps = np.arange(weights.shape[axis])
    spread = np.maximum(1 - np.abs(np.minimum(taps, taps[::2][-1])[:, None] - taps[::2]) / 2, 0)
    shared = np.moveaxis(np.tensordot(weights, spread, (axis, 0)), -1, axis)
    kept = (np.indices(weights.shape[1:])[at] % 2 == 0).ravel()
    fewer, bias = refitted(net, step, kept, shared.reshape(len(shared), -1))
    (before, after), dilation = operator.pads[at], operator.dilations[at]
    pads = put(operator.pads, at, (before, after - dilation * (1 - len(taps) % 2)))
    operator = replace(operator, dilations=put(operator.dilations, at, 2 * dilation), pads=pads)
    net.again(step, step.inputs[0], net.constant(fewer.reshape(shared.shape)), net.constant(bias), operator=operator)


def filter_moves(net: Net) -> Iterator[Move]:
    for step in (step for step in net.layers() if isinstance(step.operator, ops.Conv | ops.MatMul)):
        shape, knob = net.shape(step.inputs[1]), "filter-sampling"
        if getattr(step.operator, "groups", 1) == 1 and net.shape(step.inputs[0])[-1] >= _LEAST_CHANNELS:
            for period in _PERIODS:
                change = on_layer(step, partial(_fewer_channels, period=period))
                yield Move(step.node, f"skip 1 in {period} terms of its filters", knob, Stage.WEIGHTS, change)
        for axis in (axis for axis in range(1, len(shape) - 1) if shape[axis] >= 3):
            title = f"skip 1 in 2 {axis_name(axis, len(shape))} of its filters"
            yield Move(step.node, title, knob, Stage.WEIGHTS, on_layer(step, partial(_fewer_taps, axis=axis)))


def _reduced_axes(net: Net, step: Step) -> list[int]:
    match step.operator:
        case ops.Reduce("sum" | "mean" | "max" | "min", axes) if net.types[step.result].element.real:
            return list(axes)
        case ops.Pool(kind="average" | "max", window=window, pads=pads):
            shape = net.shape(step.inputs[0])
            return [d + 1 for d, size in enumerate(window) if size == shape[d + 1] and not any(pads[d])]
    return []


def _sampled(net: Net, result: str, axis: int, period: int) -> Net:
    sampler = Sampler(net)

    def change(new: Net, step: Step) -> bool:
        if step.result != result or axis not in _reduced_axes(new, step):
            return False
        extent, operator = new.shape(step.inputs[0])[axis], step.operator
        taken = range((extent - 1) % period // 2, extent, period)
        x = sampler(new, step.inputs[0], axis, taken)
        if isinstance(operator, ops.Pool):
            new.again(step, x, operator=replace(operator, window=put(operator.window, axis - 1, len(taken))))
        elif isinstance(operator, ops.Reduce) and operator.kind == "sum":
            new.add(ops.Map("mul"), new.add(operator, x), new.constant(extent / len(taken)), name=result)
        else:
            new.again(step, x)
        return True

    return net.rebuilt(change)


def reduction_moves(net: Net) -> Iterator[Move]:
    for step in net.steps:
        shape = net.shape(step.inputs[0])
        for axis in (axis for axis in _reduced_axes(net, step) if axis <= 3):
            for period in (period for period in _PERIODS if shape[axis] > period):
                title, stage = (
                    f"reduce 1 in {period} {axis_name(axis, len(shape))}",
                    Stage(Stage.FIRST_AXIS + max(axis - 1, 0)),
                )
                yield Move(
                    step.node,
                    title,
                    "reduction-sampling",
                    stage,
                    partial(_sampled, result=step.result, axis=axis, period=period),
                )
