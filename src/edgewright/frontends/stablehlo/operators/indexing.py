"""Reading and writing at positions that come from data.

As in XLA, a window that is read is moved inside its tensor, and one that is scattered outside is left out whole.
"""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.core import positions_along
from edgewright.frontends.algebra.indexing import patched, scattered, taken, window_at
from edgewright.frontends.algebra.movement import expanded, resized_axis, selected, sliced
from edgewright.frontends.stablehlo.bodies import function_of
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.values import Value, core, extent, whole
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators.base import Shape, require_shape

_GATHER = ("offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims")
_SCATTER = ("update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims")


def _positions(g: Algebra, x: Tensor) -> Tensor:
    return g.map("min", x, MAX_ELEMENTS) if type_of(x) == np.uint64 else g.resolved(x)


def _starts(node: Node, first: int, sizes: Shape) -> dict[int, Tensor]:
    """Along an axis that the window fills, there is only one place for it."""
    shape = extent(node.operands[0])
    require_shape(all(size <= room for size, room in zip(sizes, shape)), f"a window of {sizes} does not fit in {shape}")
    return {axis: _positions(node, node.input(first + axis)) for axis, size in enumerate(sizes) if size < shape[axis]}


@converts("dynamic_slice")
def dynamic_slice(node: Node) -> Tensor:
    x, sizes = node.input(0), node.integers("slice_sizes")
    starts = _starts(node, 1, sizes)
    known = {axis: start.item() for axis, start in starts.items() if isinstance(start, np.ndarray)}
    if len(known) < len(starts):
        return window_at(node, x, starts, sizes)
    first = {axis: min(max(start, 0), shape_of(x)[axis] - sizes[axis]) for axis, start in known.items()}
    return sliced(node, x, {axis: range(start, start + sizes[axis]) for axis, start in first.items()})


@converts("dynamic_update_slice")
def dynamic_update_slice(node: Node) -> Tensor:
    starts = _starts(node, 2, shape_of(patch := node.input(1)))
    return patched(node, node.input(0), patch, starts) if starts else patch


class _Addresses:
    """The dimension numbers that gather and scatter share. The space is a gather's result, or a scatter's updates."""

    def __init__(self, node: Node, numbers: Sequence[list[int]], indices: Value) -> None:
        self.window, dropped, batching, index_batching, indexed, vector = numbers
        axis, rank = vector[0] if vector else 0, len(extent(node.operands[0]))
        self.points = resized_axis(extent(indices), axis)
        space = range(len(self.points) + len(self.window))
        self.point_axes = [d for d in space if d not in self.window]
        self.window_of = dict(zip((d for d in range(rank) if d not in dropped + batching), self.window))
        self.batch_of = {d: self.point_axes[own - (own > axis)] for d, own in zip(batching, index_batching)}
        self.along = [(self.window_of | self.batch_of).get(d) for d in range(rank)]
        vectors = _positions(node, core(indices))
        vectors = vectors if axis < rank_of(vectors) else node.reshape(vectors, (*shape_of(vectors), 1))
        sizes = dict(zip(self.point_axes, resized_axis(shape_of(vectors), axis)))
        columns = (selected(node, vectors, axis, n % shape_of(vectors)[axis]) for n in range(len(indexed)))
        self.starts = {d: node.reshape(x, [sizes.get(own, 1) for own in space]) for d, x in zip(indexed, columns)}


@converts("gather", "dynamic_gather")
def gather(node: Node) -> Tensor:
    numbers = node.numbers("dimension_numbers", *_GATHER, "start_index_map", "index_vector_dim")
    slices = node.setting(2, "its slice sizes") if len(node.operands) > 2 else node.integers("slice_sizes")
    at = _Addresses(node, numbers, node.operands[1])
    sizes = dict(zip(at.point_axes, at.points)) | {axis: slices[d] for d, axis in at.window_of.items()}
    shape = tuple(size for _, size in sorted(sizes.items()))
    require_shape(0 in shape or 0 not in extent(node.operands[0]), "it gathers from an empty tensor")
    return np.empty(shape, node.dtype) if 0 in shape else taken(node, node.input(0), shape, at.along, at.starts, False)


@converts("torch_index_select")
def index_select(node: Node) -> Tensor:
    (x, positions), axis, batch = node.inputs(), node.attribute("dim"), node.attribute("batch_dims")
    shape, own, rest = shape_of(x), shape_of(positions), rank_of(x) - axis - 1
    require_shape(0 <= batch <= min(axis, len(own)) and rest >= 0, f"its axes do not suit {shape} and {own}")
    sizes = resized_axis(shape, axis, *own[batch:])
    starts = node.reshape(_positions(node, positions), (*own[:batch], *[1] * (axis - batch), *own[batch:], *[1] * rest))
    return taken(node, x, sizes, [*range(axis), None, *range(len(sizes) - rest, len(sizes))], {axis: starts}, False)


@converts("scatter")
def scatter(node: Node) -> list[Value]:
    numbers = node.numbers("scatter_dimension_numbers", *_SCATTER, "scatter_dims_to_operand_dims", "index_vector_dim")
    count, function = len(node.operands) // 2, function_of(node, node.op.regions[0])
    data, updates = (
        [whole(node, x) for x in part] for part in (node.operands[:count], node.operands[count + 1 :])
    )  # fmt: skip
    if 0 in shape_of(updates[0]) or 0 in shape_of(data[0]):
        return list(data)
    at = _Addresses(node, numbers, node.operands[count])
    if function == "sub":
        function, updates = "add", [node.map("neg", updates[0])]
    if function in ("replace", "add", "mul", "max", "min"):
        return [scattered(node, data[0], updates[0], at.along, at.starts, False, function)]  # type: ignore[arg-type]
    return list(_scattered_in_turn(node, at, data, updates))


def _scattered_in_turn(node: Node, at: _Addresses, data: list[Tensor], updates: list[Tensor]) -> list[Tensor]:
    """Any body: a loop reads, combines and writes one window at a time."""
    space, steps = shape_of(updates[0]), math.prod(at.points)
    window = tuple(space[axis] for axis in at.window)
    along = [at.window.index(at.window_of[d]) if d in at.window_of else None for d in range(len(at.along))]
    points = [1 if axis in at.window else size for axis, size in enumerate(space)]
    starts = at.starts | {d: positions_along(space, axis) for d, axis in at.batch_of.items()}
    starts = {d: node.reshape(expanded(node, start, points), (steps,)) for d, start in starts.items()}
    rows = [node.reshape(node.transpose(x, at.point_axes + at.window), (steps, *window)) for x in updates]

    def step(carried: list[Tensor], number: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        here = {d: node.reshape(window_at(node, start, {0: number}, (1,)), ()) for d, start in starts.items()}
        old = [taken(node, x, window, along, here, False) for x in carried]
        new = [node.reshape(window_at(node, x, {0: number}, (1, *window)), window) for x in rows]
        combined = (expanded(node, core(x), window) for x in node.run_on_elements(node.op.regions[0], [*old, *new]))
        return np.array(True), [scattered(node, x, y, along, here, False) for x, y in zip(carried, combined)], []

    return scan(node, steps, data, step)[0]
