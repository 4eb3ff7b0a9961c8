"""Converters for the operators that keep a window of past values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.movement import joined, sliced
from edgewright.frontends.tflite.contractions import bias_of
from edgewright.frontends.tflite.conversions import real_weights, rescaled
from edgewright.frontends.tflite.node import FLOAT, Converter, Node
from edgewright.frontends.tflite.options import whole_option
from edgewright.frontends.tflite.own_state import own_state
from edgewright.ir import nn
from edgewright.ir.elements import i8, i16, i32
from edgewright.ir.operators import Conv, MatMul, Operand, Quant
from edgewright.ir.operators.base import require

_RELU = 1


def state_of(node: Node, position: int, shape: Sequence[int]) -> Tensor:
    require(node.tensor(position).variable, f"operand {position}, its state, must be a variable tensor")
    return node.algebra.reshape(node.value(position), shape)


def keep(node: Node, position: int, value: Tensor) -> None:
    g, key = node.algebra, node.scope.key(node.stored.inputs[position])
    node.scope.model.variables.write(key, g.value(g.reshape(value, node.shape(position))))


def recall(node: Node, number: int) -> SSAValue:
    """A part of a custom operator's own state."""
    return node.scope.model.variables.read(*list(own_state(node.scope, node.stored).items())[number])


def remember(node: Node, number: int, value: Tensor) -> None:
    node.scope.model.variables.write(list(own_state(node.scope, node.stored))[number], node.algebra.value(value))


def _pushed(g: Algebra, window: Tensor, newest: Tensor, axis: int) -> Tensor:
    return joined(g, [sliced(g, window, {axis: range(1, shape_of(window)[axis])}), newest], axis)


def _scaled(node: Node, sums: SSAValue, a: Operand, b: Operand, like: Operand, zero_point: int) -> SSAValue:
    """Sums of products of a and b at the scale of `like`. SVDF alone works its factors out in float32."""
    factor = float(np.float32(a.scale) * np.float32(b.scale) / np.float32(like.scale))
    return node.builder.with_quant(rescaled(node, sums, factor, replace(like, quant=Quant.of(1.0, zero_point))), None)


def _svdf(node: Node) -> SSAValue:
    """A dense layer, and then a filter over the last few of its results."""
    g, options, x = node.algebra, node.options("SVDF"), node.value(0)
    (batch, _), (filters, memory), rank = node.ranked(0, 2, "input"), node.ranked(2, 2, "time weights"), options["rank"]
    require(rank >= 1 and filters % rank == 0, f"{filters} filter(s) do not divide by a rank of {rank}")
    window, real, units = state_of(node, 4, (batch, filters, memory)), node.result.element.real, filters // rank
    features, taps = (real_weights(node, n) if real else node.value(n) for n in (1, 2))
    a, w, state, t = map(nn.operand_of, (x, features, node.value(4), taps))
    if not real:
        fits = a.element == w.element == node.result.element == i8 and state.element == t.element in (i8, i16)
        require(fits and w.zero_point == t.zero_point == 0, f"{a} cannot take weights of {w} and {t}")
        require(options["activation"] in (0, _RELU), "its activation must be RELU or none")
    sums = None if real else Operand((), i32)
    newest = node.apply(MatMul(), x, node.builder.transpose(features, (1, 0)), like=sums)
    if not real:  # the zero point is added after the clamp, and wraps
        newest = _scaled(node, newest, a, w, state, 0)
        newest = node.builder.with_quant(node.map("add", newest, state.zero_point), state.quant)
    window = _pushed(g, window, g.reshape(newest, (batch, filters, 1)), 2)
    keep(node, 4, window)
    rows, taps = g.value(g.reshape(window, (batch, 1, -1))), node.builder.reshape(taps, (units, 1, rank * memory))
    result = node.apply(Conv((1,), (1,), ((0, 0),), units), rows, taps, *bias_of(node, 3, x), like=sums)
    # In integers the runtimes leave a RELU to the result's range, and apply none.
    result = (
        node.activate(result, options) if real else _scaled(node, result, state, t, node.result, node.result.zero_point)
    )
    return node.builder.reshape(result, (batch, units))


def circular_buffer(node: Node) -> Tensor:
    """The rest of the graph runs once in `cycles_max` calls."""
    g, period = node.algebra, whole_option(node.stored, "cycles_max", 1)
    require(node.ranked(0, 4, "input")[:2] == (1, 1), "its input must be one row of one batch")
    require(len(node.declared(0).shape) == 4, "its result must have 4 dimensions")
    remember(node, 0, filled := _pushed(g, recall(node, 0), node.value(0), 1))
    if period > 1:
        require(not node.scope.depth, "it can end a run only in the main subgraph")
        calls = node.map("add", recall(node, 1), 1)
        node.scope.gate = due = node.map("greater_equal", calls, period)
        remember(node, 1, g.map("where", due, 0, calls))
    return filled


CONVERTERS = {"SVDF": Converter(_svdf, (*FLOAT, "int8"), 5)}
