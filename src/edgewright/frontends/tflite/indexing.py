"""Converters for the operators that read or write at positions that are tensors, and those that find positions."""

from functools import partial

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import positions_along, require_size
from edgewright.frontends.algebra.indexing import (
    gathered,
    gathered_nd,
    patched,
    reversed_within,
    scattered,
    scattered_nd,
    taken,
)
from edgewright.frontends.algebra.movement import expanded, selected, unsqueezed
from edgewright.frontends.algebra.reductions import accumulated, arg_extreme, neutral, reduced
from edgewright.frontends.algebra.selection import nonzero, top, true_positions
from edgewright.frontends.tflite.node import ANY, FLOAT, INDICES, MOVED, NUMERIC, Converter, Node, resolve_axis
from edgewright.frontends.tflite.shapes import sizes_of
from edgewright.ir import nn
from edgewright.ir.operators import Gather
from edgewright.ir.operators.base import require
from edgewright.ir.operators.indexing import Combine

_MAX_UNIQUE = 1 << 12
_COMBINES: dict[str, Combine] = {"SUM": "add", "PROD": "mul", "MAX": "max", "MIN": "min"}


def _positions(node: Node, position: int, extent: int | None = None) -> Tensor:
    """Constant ones must lie in `extent`."""
    kind, known = node.tensor(position).type, node.known(position)
    require(kind in (*INDICES, "int16"), f"its positions cannot be {kind}")
    inside = known is None or extent is None or bool(((known >= 0) & (known < extent)).all())
    require(inside, f"a position lies outside {extent} element(s)")
    return node.plain(position)


def _gather(node: Node) -> Tensor:
    options, shape, g = node.options("Gather"), node.shape(0), node.algebra
    axis = resolve_axis(options["axis"], len(shape))
    positions = _positions(node, 1, shape[axis])
    own, batch = shape_of(positions), options["batch_dims"] + rank_of(positions) * (options["batch_dims"] < 0)
    if not batch:
        return g.move(Gather(axis), node.value(0), by=[positions])
    fits = 0 < batch <= min(axis, len(own)) and own[:batch] == shape[:batch]
    require(fits, f"{list(shape)} and positions of {list(own)} do not share {batch} batch dimension(s)")
    rest, after = shape[axis + 1 :], axis + len(own) - batch
    starts = g.reshape(positions, (*own[:batch], *[1] * (axis - batch), *own[batch:], *[1] * len(rest)))
    along = [*range(axis), None, *range(after, after + len(rest))]
    return taken(g, node.value(0), (*shape[:axis], *own[batch:], *rest), along, {axis: starts}, True)


def _embedding_lookup(node: Node) -> Tensor:
    """A quantised table stays quantised, and only the rows that are read become floats."""
    g, table = node.algebra, nn.operand_of(node.weights(1))
    require(table.rank >= 2 and len(node.shape(0)) == 1, "it takes a list of positions, and a table of rows")
    positions, quant = _positions(node, 0, table.shape[0]), table.quant
    if table.element.real or not node.result.element.real:
        return gathered(g, node.value(1), positions, 0)
    require(quant is not None and quant.axis in (None, 0), "its table needs one scale, or one for each row")
    assert quant is not None
    require(not any(quant.zero_points), "its table must have zero point 0")
    stored = node.constant(1, "table").view(np.int8)  # the first converters stored int8 as uint8
    scales = np.array(quant.scales, np.float32).reshape(-1, *[1] * (table.rank - 1))
    rows = g.cast(gathered(g, stored, positions, 0), np.float32)
    return g.map("mul", rows, scales if quant.axis is None else gathered(g, scales, positions, 0))


def _update_slice(node: Node) -> Tensor:
    g, rank = node.algebra, len(node.shape(0))
    require(
        node.shape(2) == (rank,) and len(node.shape(1)) == rank, f"its update and start must suit {rank} dimensions"
    )
    narrower = [axis for axis, (whole, part) in enumerate(zip(node.shape(0), node.shape(1))) if whole != part]
    starts = {axis: selected(g, _positions(node, 2), 0, axis) for axis in narrower}
    return patched(g, node.value(0), node.value(1), starts)


def _blank(node: Node, position: int, fill: Tensor) -> Tensor:
    require_size(shape := node.integers(position, "shape"))
    return expanded(node.algebra, fill, shape)


def _scatter_nd(node: Node) -> Tensor:
    updates = node.plain(1)
    zeros = _blank(node, 2, np.zeros((), type_of(updates)))
    return scattered_nd(
        node.algebra, zeros, _positions(node, 0), updates, "max" if type_of(updates) == np.bool_ else "add"
    )


def _sparse_to_dense(node: Node) -> Tensor:
    g, positions = node.algebra, _positions(node, 0)
    tuples = positions if rank_of(positions) == 2 else g.reshape(positions, (-1, 1))
    blank = _blank(node, 1, g.reshape(node.plain(3), ()))
    return scattered_nd(g, blank, tuples, expanded(g, node.plain(2), shape_of(tuples)[:1]))


def _segments(combine: Combine, node: Node, count: int | None = None) -> Tensor:
    """Negative numbers are left out."""
    g, x, numbers = node.algebra, node.plain(0), _positions(node, 1)
    count = node.integers(2, "number of segments", 1)[0] if count is None else count
    rest, dtype = shape_of(x)[rank_of(numbers) :], type_of(x)
    require(shape_of(numbers) + rest == shape_of(x), f"segments of {shape_of(numbers)} do not suit {shape_of(x)}")
    first = np.array(neutral(combine, dtype), dtype)
    blank = expanded(g, np.asarray(np.nan_to_num(first)), (count, *rest))
    starts = {0: g.reshape(numbers, (*shape_of(numbers), *[1] * len(rest)))}
    return scattered(g, blank, x, [None, *range(rank_of(numbers), rank_of(x))], starts, False, combine)


def _segment_sum(node: Node) -> Tensor:
    return _segments("add", node, max(node.integers(1, "segments"), default=-1) + 1)


def _one_hot(node: Node) -> Tensor:
    g, depth = node.algebra, node.integers(1, "depth", 1)[0]
    axis = resolve_axis(node.options("OneHot")["axis"], len(node.shape(0)) + 1)
    wanted = unsqueezed(g, _positions(node, 0), axis)
    require_size(shape := tuple(depth if d == axis else extent for d, extent in enumerate(shape_of(wanted))))
    hot = g.map("equal", wanted, positions_along(shape, axis, type_of(wanted)))
    return g.map("where", hot, *(g.reshape(node.plain(position), ()) for position in (2, 3)))


def _reverse_sequence(node: Node) -> Tensor:
    g, options, shape = node.algebra, node.options("ReverseSequence"), node.shape(0)
    time, batch = (resolve_axis(options[name], len(shape)) for name in ("time_axis", "batch_axis"))
    require(time != batch and node.shape(1) == (shape[batch],), f"lengths of {node.shape(1)} do not suit {shape}")
    return reversed_within(g, node.value(0), _positions(node, 1), time, batch)


def _diagonal(node: Node, values: Tensor, others: Tensor) -> Tensor:
    g, (rows, columns) = node.algebra, shape_of(others)[-2:]
    laid = unsqueezed(g, values, -1 if rows <= columns else -2)
    return g.map("where", g.map("equal", np.arange(rows)[:, None], np.arange(columns)), laid, others)


def _matrix_diagonal(node: Node) -> Tensor:
    size = node.shape(0)[resolve_axis(-1, len(node.shape(0)))]
    require_size((*node.shape(0), size))
    return _diagonal(node, node.plain(0), np.zeros((size, size), node.tensor(0).type))


def _set_diagonal(node: Node) -> Tensor:
    shape = node.shape(0)
    fits = len(shape) >= 2 and node.shape(1) == (*shape[:-2], min(shape[-2:]))
    require(fits, f"{list(node.shape(1))} is not a diagonal of {list(shape)}")
    return _diagonal(node, node.plain(1), node.plain(0))


def _top(node: Node) -> list[Tensor]:
    g, (sizes, count) = node.algebra, sizes_of(node, 1, "k")
    require(len(sizes) == 1, "its k must be one number")
    values, positions = top(g, node.value(0), sizes[0], -1)
    require(node.declared(1).type in (*INDICES, "int16"), f"its positions cannot be {node.declared(1).type}")
    found = [values, g.cast(positions, node.declared(1).type)]
    return [g.counted(g.room_of(x), rank_of(x) - 1, count.value) if count else x for x in found]


def _unique(node: Node) -> list[Tensor]:
    """In order of first appearance, by comparing every pair."""
    g, x, (size,) = node.algebra, node.plain(0), node.ranked(0, 1, "input")
    require(size <= _MAX_UNIQUE and not g.count_of(x), f"its input must have a fixed size of at most {_MAX_UNIQUE:,}")
    require(node.declared(1).type in INDICES, f"its positions cannot be {node.declared(1).type}")
    own = np.arange(size)
    same = g.map("or", g.map("equal", unsqueezed(g, x, 1), x), g.map("equal", own[:, None], own))
    first = arg_extreme(g, "max", same, 1, keep=False)
    new = g.map("equal", first, own)
    numbers = accumulated(g, "add", g.cast(new, node.declared(1).type), 0, exclusive=True)
    return [gathered(g, x, true_positions(g, new), 0), gathered(g, numbers, first, 0)]


def _bucketize(node: Node) -> Tensor:
    g, bounds = node.algebra, np.array(node.options("Bucketize")["boundaries"], np.float32)
    require(bool((np.diff(bounds) >= 0).all()), "its boundaries must be in order")
    below = g.map("less", unsqueezed(g, g.cast(node.plain(0), np.float32), -1), bounds)
    return g.map("sub", len(bounds), reduced(g, "sum", g.cast(below, np.int32), [-1], keep=False))


CONVERTERS = {
    "BUCKETIZE": Converter(_bucketize, FLOAT + INDICES),
    "DYNAMIC_UPDATE_SLICE": Converter(_update_slice, ANY, 3),
    "EMBEDDING_LOOKUP": Converter(_embedding_lookup, (*FLOAT, "int8", "uint8", "int4"), 2, data=1),
    "GATHER": Converter(_gather, MOVED, 2),
    "GATHER_ND": Converter(lambda node: gathered_nd(node.algebra, node.value(0), _positions(node, 1)), MOVED, 2),
    "MATRIX_DIAG": Converter(_matrix_diagonal, ANY),
    "MATRIX_SET_DIAG": Converter(_set_diagonal, ANY, 2),
    "ONE_HOT": Converter(_one_hot, ANY, 4, data=2),
    "REVERSE_SEQUENCE": Converter(_reverse_sequence, ANY, 2),
    "SCATTER_ND": Converter(_scatter_nd, ANY, 3, data=1),
    "SEGMENT_SUM": Converter(_segment_sum, (*FLOAT, "int32"), 2),
    "SPARSE_TO_DENSE": Converter(_sparse_to_dense, ANY, 4, data=2),
    "TOPK_V2": Converter(_top, NUMERIC + INDICES, 2),
    "UNIQUE": Converter(_unique, NUMERIC + INDICES),
    "WHERE": Converter(lambda node: nonzero(node.algebra, node.plain(0)), ANY),
} | {
    f"UNSORTED_SEGMENT_{name}": Converter(partial(_segments, combine), (*FLOAT, "int32"), 3)
    for name, combine in _COMBINES.items()
}
