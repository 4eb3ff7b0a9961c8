"""Constants, and moving elements to places that are known at compile time."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, rank_of, shape_of
from edgewright.frontends.algebra.core import positions_along, require_size
from edgewright.frontends.algebra.movement import joined, padded, resized_axis, sliced, unsqueezed
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.operators.quantised import Grid
from edgewright.frontends.stablehlo.program import Literal
from edgewright.frontends.stablehlo.values import Complex, Real, Spread, Value, core, extent, from_array, spread, whole
from edgewright.frontends.varying import Count
from edgewright.ir.operators.base import Shape, require, require_shape


@converts("constant", "arith.constant", elementwise=True)
def constant(node: Node) -> Value:
    literal, (declared,) = node.attribute("value"), node.op.result_types
    require(isinstance(literal, Literal), "only dense constants are supported")
    require_size(node.shape)
    if declared.quantised:
        grid = Grid.of(declared)
        return grid.real(node, np.broadcast_to(literal.decoded(grid.dtype), node.shape))
    return from_array(node, literal.decoded(), node.shape)


@converts("iota", "dynamic_iota")
def iota(node: Node) -> Value:
    require_size(shape := node.setting(0, "its shape") if node.operands else node.shape)
    positions = positions_along(shape, node.attribute("iota_dimension"), np.int64)
    return from_array(node, positions.astype(node.op.result_types[0].dtype), shape)


def _result_shape(node: Node) -> tuple[Shape, Count | None]:
    """Where the last operand gives it, one size may follow from a tensor whose own size depends on data."""
    if "dynamic_" in node.op.name:
        return node.sizes(node.input(-1), "its shape")
    return node.op.result_types[0].room, None


def _rearranged(g: Algebra, x: Value, places: Sequence[int], shape: Shape) -> Real:
    """Axis n becomes axis `places[n]` of `shape`, and the rest are broadcast."""
    fits = all(size in (1, shape[place]) for size, place in zip(extent(x), places))
    require_shape(fits, f"{extent(x)} cannot be broadcast to {shape}")
    sizes = dict(zip(places, shape_of(core(x))))
    ordered = g.transpose(core(x), np.argsort(places).tolist())
    return spread(g, g.reshape(ordered, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


@converts("broadcast_in_dim", "dynamic_broadcast_in_dim")
def broadcast_in_dim(node: Node) -> Value:
    shape, count = _result_shape(node)
    result = _rearranged(node, node.operands[0], node.integers("broadcast_dimensions"), shape)
    return result if count is None else node.counted(node.room_of(whole(node, result)), *count)


@converts("broadcast")
def broadcast(node: Node) -> Value:
    return spread(node, core(node.operands[0]), (*node.integers("broadcast_sizes"), *extent(node.operands[0])))


@converts("transpose")
def transpose(node: Node) -> Value:
    (x,), order = node.operands, node.integers("permutation")
    return spread(node, node.transpose(core(x), order), [extent(x)[axis] for axis in order])


@converts("reshape", "dynamic_reshape")
def reshape(node: Node) -> Value:
    x, (shape, count) = node.operands[0], _result_shape(node)
    if count is not None:
        require(node.count_of(core(x)) is not None, "its shape depends on data, and its operand's does not")
        return node.reshape(whole(node, x), shape)
    require_shape(min(shape, default=0) >= 0, f"{shape} is not a shape")
    if isinstance(x, Spread) and math.prod(shape) == math.prod(x.shape):
        if math.prod(shape_of(x.core)) == 1:
            return spread(node, node.reshape(x.core, ()), shape)
        if [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
            sizes = (own for own, size in zip(shape_of(x.core), x.shape) if size != 1)
            return spread(node, node.reshape(x.core, [1 if n == 1 else next(sizes) for n in shape]), shape)
    return node.reshape(whole(node, x), shape)


def _kept(g: Algebra, x: Value, ranges: dict[int, range]) -> Real:
    own = {axis: kept for axis, kept in ranges.items() if shape_of(core(x))[axis] == extent(x)[axis]}
    shape = [len(ranges[axis]) if axis in ranges else size for axis, size in enumerate(extent(x))]
    return spread(g, sliced(g, core(x), own), shape)


@converts("slice", "real_dynamic_slice")
def strided_slice(node: Node) -> Value:
    x, names = node.operands[0], ("start_indices", "limit_indices", "strides")
    given = [node.setting(n, "its range") for n in (1, 2, 3)] if len(node.operands) > 1 else map(node.integers, names)
    ranges = list(zip(*given))
    fits = all(0 <= start <= limit <= size and step > 0 for (start, limit, step), size in zip(ranges, extent(x)))
    require_shape(fits, f"it reaches past {extent(x)}")
    return _kept(node, x, {axis: range(*numbers) for axis, numbers in enumerate(ranges)})


@converts("reverse")
def reverse(node: Node) -> Value:
    (x,) = node.operands
    return _kept(node, x, {axis: range(extent(x)[axis])[::-1] for axis in node.integers("dimensions")})


@converts("concatenate")
def concatenate(node: Node) -> Tensor:
    return joined(node, node.inputs(), node.attribute("dimension"))


def with_gaps(g: Algebra, x: Tensor, gaps: Sequence[int], fill: Tensor) -> Tensor:
    """`gaps[axis]` fills between each element and the next."""
    for axis, gap in enumerate(gaps):
        require_shape(gap >= 0, "its interior padding is negative")
        if gap and (size := shape_of(x)[axis]) > 1:
            shape = shape_of(x)
            rows = unsqueezed(g, g.reshape(x, (math.prod(shape[: axis + 1]), math.prod(shape[axis + 1 :]))), 1)
            spaced = g.reshape(
                padded(g, rows, ((0, 0), (0, gap), (0, 0)), fill), resized_axis(shape, axis, size * (gap + 1))
            )
            x = sliced(g, spaced, {axis: range(size * (gap + 1) - gap)})
    return x


@converts("pad", "dynamic_pad")
def pad(node: Node) -> Tensor:
    x, fill, names = node.input(0), node.input(1), ("edge_padding_low", "edge_padding_high", "interior_padding")
    given = (node.setting(n, "its padding") for n in (2, 3, 4)) if len(node.operands) > 2 else map(node.integers, names)
    low, high, interior = given
    require_shape(len(interior) == rank_of(x), f"its padding does not suit {shape_of(x)}")
    return padded(node, with_gaps(node, x, interior, fill), tuple(zip(low, high)), fill)


@converts("get_dimension_size")
def get_dimension_size(node: Node) -> Tensor:
    (x,), axis = node.operands, node.attribute("dimension")
    count = node.count_of(core(x.real if isinstance(x, Complex) else x))
    return count.value if count and count.axis == axis else np.array(extent(x)[axis], np.int32)


@converts("set_dimension_size")
def set_dimension_size(node: Node) -> Tensor:
    x, size, axis = node.input(0), node.resolved(node.input(1)), node.attribute("dimension")
    count = node.count_of(x)
    require(count is None or count.axis == axis, "two of its result's sizes would depend on data")
    if isinstance(size, np.ndarray):
        require_shape(0 <= size.item() <= shape_of(x)[axis], f"axis {axis} of {shape_of(x)} cannot hold {size.item()}")
        return sliced(node, node.room_of(x), {axis: range(size.item())})
    return node.counted(node.room_of(x), axis, size)


@converts("shape.shape_of")
def sizes(node: Node) -> Tensor:
    return np.array(extent(node.operands[0]), np.int64)
