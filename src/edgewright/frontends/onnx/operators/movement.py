"""Operators that select, join or repeat elements."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.onnx.node import (
    Node,
    Tensor,
    axes_in,
    axis_in,
    converts,
    require_same_type,
    shape_of,
    type_of,
)  # fmt: skip
from edgewright.frontends.onnx.tensors import require_size
from edgewright.ir import nn
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators import Concat, Gather, Pad, Slice
from edgewright.ir.operators.base import Shape, broadcast_shape, require

_PAD_MODES: dict[str, Literal["constant", "edge", "reflect", "wrap"]] = {
    "constant": "constant", "edge": "edge", "reflect": "reflect", "wrap": "wrap",
}  # fmt: skip


def sliced(node: Node, x: Tensor, kept: Mapping[int, range]) -> Tensor:
    """`kept` holds the positions to keep along some axes."""
    whole = [range(extent) for extent in shape_of(x)]
    ranges = [kept.get(axis, everything) for axis, everything in enumerate(whole)]
    sizes = tuple(map(len, ranges))
    if ranges == whole:
        return x
    if 0 in sizes:
        return np.empty(sizes, type_of(x))
    steps = tuple(part.step if len(part) > 1 else 1 for part in ranges)
    if isinstance(x, SSAValue):
        return node.move(Slice(tuple(part.start for part in ranges), steps, sizes), x)
    return x[np.ix_(*ranges)]


def joined(node: Node, parts: Sequence[Tensor], axis: int) -> Tensor:
    require_same_type(*parts)
    shapes = [shape_of(part) for part in parts]
    axis = axis_in(axis, len(shapes[0]))
    alike = len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) == 1
    require(alike, f"{' and '.join(map(str, dict.fromkeys(shapes)))} cannot be joined along axis {axis}")
    require_size((*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]))
    arrays = [part for part in parts if not isinstance(part, SSAValue)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    filled = [part for part, shape in zip(parts, shapes) if shape[axis]]
    return filled[0] if len(filled) == 1 else node.move(Concat(axis), *filled)


def expanded(node: Node, x: Tensor, shape: Shape) -> Tensor:
    require_size(shape)
    shape = broadcast_shape(shape_of(x), shape)
    require_size(shape)
    if not isinstance(x, SSAValue):
        return np.broadcast_to(x, shape)
    aligned = (1,) * (len(shape) - len(shape_of(x))) + shape_of(x)
    if aligned == shape:
        return node.reshape(x, shape)
    steps = tuple(int(before == after) for before, after in zip(aligned, shape))
    return node.move(Slice((0,) * len(shape), steps, shape), node.reshape(x, aligned))


@converts("Concat")
def concat(node: Node) -> Tensor:
    return joined(node, node.inputs(), node.integer("axis"))


@converts("Expand")
def expand(node: Node) -> Tensor:
    return expanded(node, node.input(0), node.indices(1))


@converts("Split")
def split(node: Node) -> list[Tensor]:
    x, count = node.input(0), len(node.proto.output)
    axis = axis_in(node.integer("axis", 0), len(shape_of(x)))
    extent = shape_of(x)[axis]
    require(node.integer("num_outputs", count) == count, f"num_outputs is not {count}, the number of its outputs")
    share = -(-extent // count)
    sizes = node.listed("split", 1, 13, ()) or (*[share] * (count - 1), extent - share * (count - 1))
    fits = len(sizes) == count and min(sizes) >= 0 and sum(sizes) == extent
    require(fits, f"{extent} elements cannot be split into {count} parts of {list(sizes)}")
    ends = itertools.accumulate(sizes)
    return [sliced(node, x, {axis: range(end - size, end)}) for size, end in zip(sizes, ends)]


@converts("Slice")
def slice_(node: Node) -> Tensor:
    x = node.input(0)
    shape = shape_of(x)
    starts, ends = map(node.indices, (1, 2)) if node.opset >= 10 else map(node.integers, ("starts", "ends"))
    axes = axes_in(node.listed("axes", 3, 10, range(len(starts))), len(shape))
    steps = node.indices(4) if node.has(4) else (1,) * len(starts)
    require(len(starts) == len(ends) == len(axes) == len(steps), "its starts, ends, axes and steps differ in length")
    require(0 not in steps, "a step is zero")
    return sliced(node, x, {axis: _kept(shape[axis], *limits) for axis, *limits in zip(axes, starts, ends, steps)})


def _kept(extent: int, start: int, end: int, step: int) -> range:
    """Unlike Python, ONNX starts a backward slice at the first element if its start lies before that."""
    start, end = (position + extent if position < 0 else position for position in (start, end))
    last = extent if step > 0 else extent - 1
    return range(min(max(start, 0), last), min(max(end, 0 if step > 0 else -1), last), step)


@converts("Gather")
def gather(node: Node) -> Tensor:
    x, positions = node.input(0), node.input(1)
    shape = shape_of(x)
    axis = axis_in(node.integer("axis", 0), len(shape))
    require(type_of(positions).kind == "i", f"its indices are {type_of(positions).name}, and must be int32 or int64")
    result = (*shape[:axis], *shape_of(positions), *shape[axis + 1 :])
    require_size(result)
    if not isinstance(positions, SSAValue):
        inside = (positions >= -shape[axis]) & (positions < shape[axis])
        require(bool(inside.all()), f"an index is outside axis {axis} of {shape}")
        if not isinstance(x, SSAValue):
            return np.asarray(np.take(x, positions, axis))
        if positions.size == 1:
            at = positions.item() % shape[axis]
            return node.reshape(sliced(node, x, {axis: range(at, at + 1)}), result)
    data = node.value(x)
    if (quant := nn.operand_of(data).quant) is not None and quant.axis is None:
        return node.builder.apply(Gather(axis), data, node.value(positions))
    return node.apply(Gather(axis), data, positions)


@converts("Pad")
def pad(node: Node) -> Tensor:
    x, mode = node.input(0), _PAD_MODES[node.choice("mode", *_PAD_MODES)]
    rank = len(shape_of(x))
    if node.opset < 11:
        amounts, fill = node.integers("pads"), node.real("value", 0.0)
    else:
        amounts, fill = node.indices(1), 0
        if node.has(2):
            require_same_type(x, node.input(2))
            # Some exporters write an empty tensor for the default.
            fill = node.scalar(2) if mode == "constant" and 0 not in shape_of(node.input(2)) else 0
    require(type_of(x).kind == "f" or float(fill).is_integer(), f"{fill} cannot pad {type_of(x).name}")
    axes = axes_in(node.indices(3), rank) if node.has(3) else range(rank)
    require(len(amounts) == 2 * len(axes), f"{len(amounts)} pads do not suit {len(axes)} axes")
    if not any(amounts):
        return x
    require(max(map(abs, amounts)) <= MAX_ELEMENTS, f"the pads {list(amounts)} are too large")
    by_axis = dict(zip(axes, zip(amounts, amounts[len(axes) :])))
    return node.move(Pad(tuple(by_axis.get(axis, (0, 0)) for axis in range(rank)), fill, mode), x)
