"""Reading and writing at positions that are tensors."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import Number, require_size
from edgewright.frontends.algebra.indexing import gathered, put_along, scattered, taken, taken_along
from edgewright.frontends.algebra.movement import expanded, resized_axis, sliced, unsqueezed
from edgewright.frontends.algebra.reductions import accumulated, neutral
from edgewright.frontends.algebra.selection import coordinates, true_positions
from edgewright.frontends.pytorch.call import Call, axis_of, converts
from edgewright.frontends.pytorch.numbers import Scalar
from edgewright.ir.operators.base import Shape, broadcast_shape, require, require_shape
from edgewright.ir.operators.indexing import Combine

Indices = Sequence[Tensor | None]

_COMBINES: dict[str | None, Combine] = {
    None: "replace", "add": "add", "sum": "add", "mean": "add", "multiply": "mul", "prod": "mul", "amax": "max",
    "amin": "min",
}  # fmt: skip


@converts("embedding")
def embedding(
    g: Call, weight: Tensor, indices: Tensor, padding_idx: int, scale_grad_by_freq: bool, sparse: bool
) -> Tensor:
    """The options are for training."""
    return gathered(g, weight, indices, 0)


@converts("index_select", moves=True)
def index_select(g: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    return g.reshape(
        gathered(g, g.reshape(x, shape_of(x) or (1,)), g.reshape(index, shape_of(index) or (1,)), dim), g.shape
    )


@converts("gather", moves=True)
def gather(g: Call, x: Tensor, dim: int, index: Tensor) -> Tensor:
    x, index = (g.reshape(part, shape_of(part) or (1,)) for part in (x, index))
    return g.reshape(taken_along(g, x, index, dim), g.shape)


@converts("take", moves=True)
def take(g: Call, x: Tensor, index: Tensor) -> Tensor:
    return gathered(g, g.reshape(x, [-1]), index, 0)


@converts("masked_scatter")
def masked_scatter(g: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    earlier = accumulated(g, "add", g.cast(g.reshape(expanded(g, mask, g.shape), [-1]), np.int32), 0, exclusive=True)
    return g.map("where", mask, g.reshape(gathered(g, g.reshape(source, [-1]), earlier, 0), g.shape), x)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and type_of(index).name in ("bool", "uint8")


def _positions(g: Call, x: Tensor, indices: Indices) -> dict[int, Tensor]:
    """For each axis that is indexed. A mask stands for the positions at which it is true."""
    found, axis = dict[int, Tensor](), 0
    for index in indices:
        if index is not None and _is_mask(index):
            shape = shape_of(index)
            require_shape(
                bool(shape) and shape_of(x)[axis : axis + len(shape)] == shape,
                f"a mask of {shape} does not suit {shape_of(x)}",
            )
            places = true_positions(g, g.reshape(g.filled(index, range(len(shape)), False), [math.prod(shape)]))
            found.update(enumerate(coordinates(g, places, shape) if len(shape) > 1 else [places], axis))
            axis += len(shape)
            continue
        if index is not None:
            found[axis] = index
        axis += 1
    require_shape(bool(found) and axis <= rank_of(x), f"{axis} indices do not suit {shape_of(x)}")
    return found


def _placed(g: Call, x: Tensor, positions: dict[int, Tensor]) -> tuple[Shape, list[int | None], dict[int, Tensor]]:
    """NumPy's rule: the indices' dimensions replace the axes that they index if those are adjacent, or else lead."""
    common, rest = (
        broadcast_shape(*map(shape_of, positions.values())),
        [a for a in range(rank_of(x)) if a not in positions],
    )
    at = min(positions) if max(positions) - min(positions) == len(positions) - 1 else 0
    sizes = [shape_of(x)[axis] for axis in rest]
    places = {axis: n if n < at else n + len(common) for n, axis in enumerate(rest)}
    starts = {axis: g.reshape(index, (*shape_of(index), *[1] * (len(rest) - at))) for axis, index in positions.items()}
    return (*sizes[:at], *common, *sizes[at:]), [places.get(axis) for axis in range(rank_of(x))], starts


@converts("index _unsafe_index", unchecked=True, moves=True)
def index_(g: Call, x: Tensor, indices: Indices) -> Tensor:
    positions = _positions(g, x, indices)
    if len(positions) == 1:
        ((axis, index),) = positions.items()
        return gathered(g, x, index, axis)
    return taken(g, x, *_placed(g, x, positions), True)


@converts("index_put _unsafe_index_put", unchecked=True)
def index_put(g: Call, x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    given, values = (
        [(axis, index) for axis, index in enumerate(indices) if index is not None],
        g.cast(values, type_of(x)),
    )
    if len(given) == 1 and _is_mask(given[0][1]) and math.prod(shape_of(values)) == 1 and not g.count_of(values):
        (axis, mask), value = given[0], g.reshape(values, ())
        spread = g.reshape(g.cast(mask, np.bool_), (*shape_of(mask), *[1] * (rank_of(x) - axis - rank_of(mask))))
        return g.map("where", spread, g.map("add", x, value) if accumulate else value, x)
    space, along, starts = _placed(g, x, _positions(g, x, indices))
    updates = expanded(g, g.reshape(values, shape_of(values)[-len(space) :] if space else ()), space)
    require_shape(shape_of(updates) == space, f"values of {shape_of(values)} do not suit {space}")
    return scattered(g, x, updates, along, starts, True, "add" if accumulate else "replace")


@converts("scatter scatter_add scatter_reduce", live=("value",))
def scatter(
    g: Call, x: Tensor, dim: int, index: Tensor, src: Tensor | None = None, value: Scalar = 0,
    reduce: str | None = None, include_self: bool = True,
) -> Tensor:  # fmt: skip
    combine, shape = _COMBINES["add" if g.name == "scatter_add" else reduce], shape_of(index)

    def put(target: Tensor, updates: Tensor | Number, how: Combine) -> Tensor:
        return put_along(g, target, index, expanded(g, g.typed(updates), shape), dim, how)

    updates = value if src is None else sliced(g, src, {axis: range(size) for axis, size in enumerate(shape)})
    result = put(x if include_self else put(x, neutral(combine, g.dtype), "replace"), updates, combine)
    if reduce != "mean":
        return result
    terms = put(np.full(g.shape, include_self, g.dtype), 1, "add")
    return g.map("div" if g.dtype.kind == "f" else "floor_div", result, g.map("max", terms, 1))


@converts("one_hot", unchecked=True)
def one_hot(g: Call, x: Tensor, num_classes: int) -> Tensor:
    require(num_classes > 0, "its size would depend on data: give num_classes")
    require_size((*shape_of(x), num_classes))
    return g.cast(g.map("equal", unsqueezed(g, g.cast(x, np.int64), -1), np.arange(num_classes)), np.int64)


@converts("repeat_interleave", unchecked=True, moves=True)
def repeat_interleave(
    g: Call, x: Tensor, repeats: Tensor | int | None = None, dim: int | None = None, output_size: int | None = None
) -> Tensor:
    """Alone, the tensor is the repeats of 0, 1, and so on."""
    source, repeats = (np.arange(math.prod(shape_of(x))), x) if repeats is None else (x, repeats)
    source, axis = (g.reshape(source, [-1]), 0) if dim is None else (source, axis_of(x, dim))
    shape, counts = shape_of(source), np.ravel(repeats if isinstance(repeats, int) else g.known(repeats, "its repeats"))
    require_shape(counts.size in (1, shape[axis]) and counts.min(initial=0) >= 0, f"its repeats do not suit {shape}")
    require_size(result := resized_axis(shape, axis, int(np.broadcast_to(counts, shape[axis]).sum())))
    if counts.size == 1:
        return g.reshape(
            expanded(g, unsqueezed(g, source, axis + 1), resized_axis(shape, axis, shape[axis], counts.item())), result
        )
    require(not g.count_of(source), "the size of its input depends on data")
    return gathered(g, source, np.arange(shape[axis]).repeat(counts), axis)
