"""Sequences of tensors, which exporters use for Python's lists. They exist only at compile time."""

import itertools

import numpy as np

from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of
from edgewright.frontends.algebra.movement import joined, selected, sliced, stacked
from edgewright.frontends.onnx.node import Node, Value, converts
from edgewright.ir.operators.base import require, require_shape


@converts("SequenceConstruct", "SequenceEmpty")
def construct(node: Node) -> Value:
    node.ignore("dtype")  # that of whatever is inserted
    return tuple(map(node.input, range(len(node.proto.input))))


def _position(node: Node, at: int, end: int) -> int:
    """The last, if it is not given."""
    length = len(node.sequence(0))
    position = node.whole(at) if node.has(at) else end
    require_shape(-length <= position <= end, f"a sequence of {length} has no position {position}")
    return position + length * (position < 0)


@converts("SequenceAt")
def item(node: Node) -> Tensor:
    return node.sequence(0)[_position(node, 1, len(node.sequence(0)) - 1)]


@converts("SequenceInsert")
def insert(node: Node) -> Value:
    parts = node.sequence(0)
    position = _position(node, 2, len(parts))
    return (*parts[:position], node.input(1), *parts[position:])


@converts("SequenceErase")
def erase(node: Node) -> Value:
    parts = node.sequence(0)
    position = _position(node, 1, len(parts) - 1)
    return (*parts[:position], *parts[position + 1 :])


@converts("SequenceLength")
def length(node: Node) -> Tensor:
    return np.array(len(node.sequence(0)), np.int64)


@converts("ConcatFromSequence")
def concatenate(node: Node) -> Tensor:
    require(bool(node.sequence(0)), "its sequence is empty")
    return (stacked if node.flag("new_axis") else joined)(node, node.sequence(0), node.integer("axis"))


@converts("SplitToSequence")
def split(node: Node) -> Value:
    x, keep = node.input(0), node.flag("keepdims", True)
    axis = axis_in(node.integer("axis", 0), rank_of(x))
    extent = shape_of(x)[axis]
    if not node.has(1) and not keep:
        return tuple(selected(node, x, axis, position) for position in range(extent))
    sizes = node.indices(1) if node.has(1) else (1,)
    even = not node.has(1) or not rank_of(node.input(1))
    require_shape(min(sizes) >= even and (even or sum(sizes) == extent), f"{extent} cannot be split into {list(sizes)}")
    ends = [*range(0, extent, sizes[0]), extent] if even else [0, *itertools.accumulate(sizes)]
    return tuple(sliced(node, x, {axis: range(*pair)}) for pair in itertools.pairwise(ends))
