"""Operators that select, join or repeat elements."""

import itertools

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, axes_in, axis_in, shape_of
from edgewright.frontends.algebra.core import require_same_type
from edgewright.frontends.algebra.indexing import between, window_at
from edgewright.frontends.algebra.movement import (
    PadMode,
    expanded,
    joined,
    padded,
    resized_axis,
    sliced,
    tiled,
    triangle,
)
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir import nn
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators import Cast, Map, Reshape
from edgewright.ir.operators.base import require, require_shape

_PAD_MODES: dict[str, PadMode] = {"constant": "constant", "edge": "edge", "reflect": "reflect", "wrap": "wrap"}


@converts("Concat")
def concat(node: Node) -> Tensor:
    return joined(node, node.inputs(), node.integer("axis"))


@converts("Expand")
def expand(node: Node) -> Tensor:
    shape, count = node.extents(1)
    result = expanded(node, node.input(0), shape)
    return (
        node.counted(node.room_of(result), count.axis + len(shape_of(result)) - len(shape), count.value)
        if count
        else result
    )


@converts("Tile")
def tile(node: Node) -> Tensor:
    return tiled(node, node.input(0), node.indices(1))


@converts("Trilu")
def trilu(node: Node) -> Tensor:
    return triangle(node, node.input(0), node.flag("upper", True), node.input(1) if node.has(1) else np.array(0))


@converts("Split")
def split(node: Node) -> list[Tensor]:
    x, count = node.input(0), len(node.proto.output)
    axis = axis_in(node.integer("axis", 0), len(shape_of(x)))
    extent = shape_of(x)[axis]
    require(node.integer("num_outputs", count) == count, f"num_outputs is not {count}, the number of its outputs")
    node.require_fixed(x, axis)
    share = -(-extent // count)
    sizes = node.listed("split", 1, 13, ()) or (*[share] * (count - 1), extent - share * (count - 1))
    fits = len(sizes) == count and min(sizes) >= 0 and sum(sizes) == extent
    require_shape(fits, f"{extent} elements cannot be split into {count} parts of {list(sizes)}")
    ends = itertools.accumulate(sizes)
    return [sliced(node, x, {axis: range(end - size, end)}) for size, end in zip(sizes, ends)]


@converts("Slice")
def slice_(node: Node) -> Tensor:
    x = node.input(0)
    shape = shape_of(x)
    if node.opset >= 10 and (window := _moving_window(node)) is not None:
        return window
    starts, ends = map(node.indices, (1, 2)) if node.opset >= 10 else map(node.integers, ("starts", "ends"))
    axes = axes_in(node.listed("axes", 3, 10, range(len(starts))), len(shape))
    steps = node.indices(4) if node.has(4) else (1,) * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its starts, ends, axes and steps differ in length")
    require(0 not in steps, "a step is zero")
    limits = {axis: rest for axis, *rest in zip(axes, starts, ends, steps)}
    if (count := node.count_of(x)) and count.axis in limits:
        x = between(node, x, count.axis, *limits.pop(count.axis))
    return sliced(node, x, {axis: _kept(shape[axis], *rest) for axis, rest in limits.items()})


def _as_offset(node: Node, tensor: Tensor) -> tuple[Tensor, int]:
    """One number, as another plus a constant."""
    operator, inputs = (nn.operator_of(tensor), nn.inputs_of(tensor)) if isinstance(tensor, SSAValue) else (None, ())
    if isinstance(operator, Reshape | Cast) and nn.operand_of(inputs[0]).element.dtype.kind == "i":
        return _as_offset(node, inputs[0])
    if operator == Map("add"):
        for value, other in inputs, inputs[::-1]:
            if not isinstance(amount := node.resolved(other), SSAValue):
                base, offset = _as_offset(node, value)
                return base, offset + amount.item()
    return tensor, 0


def _moving_window(node: Node) -> Tensor | None:
    """A slice along one axis whose size is fixed although its start is not, or whose end is a count."""
    x, start, end = node.input(0), node.folded(1), node.folded(2)
    if not isinstance(end, SSAValue) or shape_of(end) != (1,) or shape_of(start) != (1,):
        return None
    (base, first), (other, last) = _as_offset(node, start), _as_offset(node, end)
    counts = end in node.builder.extremes and not isinstance(start, SSAValue) and start.item() == 0
    if not (counts or base is other) or (node.has(4) and node.indices(4) != (1,)):
        return None
    (axis,) = axes_in(node.listed("axes", 3, 10, [0]), len(shape_of(x)))
    if counts:
        own = node.count_of(x)
        length = node.map("min", node.cast(end, np.int32), own.value) if own and own.axis == axis else end
        kept = sliced(node, node.room_of(x), {axis: range(min(node.extents(2)[0][0], shape_of(x)[axis]))})
        return node.counted(kept, axis, length)
    start = node.map("where", node.map("less", start, 0), node.map("add", start, shape_of(x)[axis]), start)
    return window_at(node, x, {axis: start}, resized_axis(shape_of(x), axis, max(last - first, 0)))


def _kept(extent: int, start: int, end: int, step: int) -> range:
    """Unlike Python, ONNX starts a backward slice at the first element if its start lies before that."""
    start, end = (position + extent if position < 0 else position for position in (start, end))
    last = extent if step > 0 else extent - 1
    return range(min(max(start, 0), last), min(max(end, 0 if step > 0 else -1), last), step)


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, mode = node.input(0), _PAD_MODES[node.choice("mode", *_PAD_MODES)]
    rank = len(shape_of(x))
    fill: Tensor | float
    if node.opset < 11:
        amounts, fill = node.integers("pads"), node.real("value", 0.0)
    else:
        amounts, fill = node.indices(1), 0
        if node.has(2):
            require_same_type(x, node.input(2))
            # Some exporters write an empty tensor for the default.
            fill = node.input(2) if mode == "constant" and 0 not in shape_of(node.input(2)) else 0
    axes = axes_in(node.indices(3), rank) if node.has(3) else range(rank)
    require_shape(len(amounts) == 2 * len(axes), f"{len(amounts)} pads do not suit {len(axes)} axes")
    if not any(amounts):
        return x
    require(max(map(abs, amounts)) <= MAX_ELEMENTS, f"the pads {list(amounts)} are too large")
    by_axis = dict(zip(axes, zip(amounts, amounts[len(axes) :])))
    return padded(node, x, tuple(by_axis.get(axis, (0, 0)) for axis in range(rank)), fill, mode)
