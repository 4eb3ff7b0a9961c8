"""Operators that take positions from a tensor."""

import numpy as np

from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import positions_along, require_size
from edgewright.frontends.algebra.indexing import (
    gathered,
    gathered_nd,
    put_along,
    reversed_within,
    scattered,
    scattered_nd,
    taken_along,
)
from edgewright.frontends.algebra.movement import selected, unsqueezed
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.operators.base import require, require_shape
from edgewright.ir.operators.indexing import Combine

_COMBINES: dict[str, Combine] = {"none": "replace", "add": "add", "mul": "mul", "max": "max", "min": "min"}


@converts("Gather")
def gather(node: Node) -> Tensor:
    return gathered(node, node.input(0), node.input(1), node.integer("axis", 0))


@converts("GatherElements")
def gather_elements(node: Node) -> Tensor:
    return taken_along(node, node.input(0), node.input(1), node.integer("axis", 0))


@converts("GatherND")
def gather_nd(node: Node) -> Tensor:
    return gathered_nd(node, node.input(0), node.input(1), node.integer("batch_dims", 0))


@converts("Scatter", "ScatterElements", "ScatterND")
def scatter(node: Node) -> Tensor:
    (x, positions, updates), reduction = map(node.input, range(3)), node.choice("reduction", *_COMBINES, "mean")

    def put(old: Tensor, new: Tensor, combine: Combine) -> Tensor:
        if node.proto.op_type == "ScatterND":
            return scattered_nd(node, old, positions, new, combine)
        require_shape(shape_of(positions) == shape_of(new), "its indices and its updates differ in shape")
        return put_along(node, old, positions, new, node.integer("axis", 0), combine)

    if reduction != "mean":
        return put(x, updates, _COMBINES[reduction])
    dtype, real = type_of(x), type_of(x).kind == "f"
    require(real or dtype.itemsize < 8, f"a mean of {dtype.name} may overflow")
    wide = np.dtype(np.float32 if real else np.int64)
    counts = put(np.ones(shape_of(x), wide), np.ones(shape_of(updates), wide), "add")
    total = put(node.cast(x, wide), node.cast(updates, wide), "add")
    return node.cast(node.map("div" if real else "floor_div", total, counts), dtype)


@converts("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    cache, update = node.input(0), node.input(1)
    shape, axis = shape_of(update), axis_in(node.integer("axis", -2), rank_of(cache))
    require_shape(axis > 0 and len(shape) == rank_of(cache), f"{shape} does not suit a cache of {shape_of(cache)}")
    first = node.reshape(node.input(2), (-1, *[1] * (len(shape) - 1))) if node.has(2) else np.zeros((), np.int64)
    places = node.map("add", first, positions_along(shape, axis, np.int64))
    if node.choice("mode", "linear", "circular") == "circular":
        places = node.map("mod", places, shape_of(cache)[axis])
    return scattered(node, cache, update, [None if d == axis else d for d in range(len(shape))], {axis: places}, False)


@converts("OneHot")
def one_hot(node: Node) -> Tensor:
    depth, values = node.whole(1), node.reshape(node.input(2), (2,))
    axis = axis_in(node.integer("axis", -1), rank_of(node.input(0)) + 1)
    wanted = unsqueezed(node, node.cast(node.input(0), np.int64), axis)
    require_size(shape := [depth if d == axis else extent for d, extent in enumerate(shape_of(wanted))])
    wanted = node.map("where", node.map("less", wanted, 0), node.map("add", wanted, depth), wanted)
    hot = node.map("equal", wanted, positions_along(tuple(shape), axis, np.int64))
    return node.map("where", hot, selected(node, values, 0, 1), selected(node, values, 0, 0))


@converts("ReverseSequence")
def reverse_sequence(node: Node) -> Tensor:
    x, batch, time = node.input(0), node.integer("batch_axis", 1), node.integer("time_axis", 0)
    require({batch, time} == {0, 1} and rank_of(x) >= 2, "its batch and time axes must be the first two")
    return reversed_within(node, x, node.input(1), time, batch)
