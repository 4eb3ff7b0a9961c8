"""Users' knobs: functions from a layer to cheaper ones."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from edgewright.accuracy.knobs.moves import Move, Stage, on_layer
from edgewright.accuracy.nets.net import Net, Step
from edgewright.accuracy.nets.onnx_writer import fingerprint
from edgewright.errors import InputError
from edgewright.ir.elements import Array
from edgewright.ir.operators import Conv, MatMul


@dataclass(frozen=True, eq=False)
class Layer:
    """`weights` are [results, window…, inputs / groups]. A dense layer has no window, strides, dilations or pads."""

    name: str
    weights: Array
    bias: Array
    strides: tuple[int, ...] = ()
    dilations: tuple[int, ...] = ()
    pads: tuple[tuple[int, int], ...] = ()
    groups: int = 1

    def replace(self, **changes: Any) -> "Layer":
        return dataclasses.replace(self, **changes)


Knob = Callable[[Layer], Layer | list[Layer] | None]


def _name(knob: Knob) -> str:
    return getattr(knob, "__name__", type(knob).__name__)


def _turned(net: Net, step: Step, knob: Knob) -> None:
    (rows, bias), shape = net.rows(step), net.shape(step.result)
    weights = net.constants[step.inputs[1]] if isinstance(step.operator, Conv) else rows
    try:
        given = knob(Layer(step.node, weights.copy(), bias.copy(), **vars(step.operator)))
        if given is None:
            return net.steps.append(step)
        x = step.inputs[0]
        for layer in given if isinstance(given, list | tuple) else [given]:
            if not isinstance(layer, Layer):
                raise TypeError("it must give layer.replace(…), a list of those, or None")
            weights, bias = np.asarray(layer.weights, np.float32), np.asarray(layer.bias, np.float32)
            if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
                raise ValueError("its weights are not finite")
            geometry = tuple(layer.strides), tuple(layer.dilations), tuple((a, b) for a, b in layer.pads), layer.groups
            dense = weights.ndim == 2
            x = net.add(
                MatMul() if dense else Conv(*geometry),
                x,
                net.constant(weights.T if dense else weights),
                net.constant(bias),
            )
        if net.shape(x) != shape:
            raise ValueError(f"its result is {net.shape(x)}, and must stay {shape}")
    except Exception as problem:  # the user's own code
        raise InputError(f"the knob {_name(knob)} fails on layer {step.node!r}: {problem}") from problem
    net.steps[-1] = dataclasses.replace(net.steps[-1], results=step.results)
    return None


def own_moves(net: Net, knob: Knob) -> Iterator[Move]:
    for step in (step for step in net.layers() if isinstance(step.operator, Conv | MatMul)):
        change = on_layer(step, partial(_turned, knob=knob))
        yield Move(step.node, _name(knob), _name(knob), Stage.WEIGHTS, change, version=fingerprint(change(net)))
