"""Selecting, joining and repeating elements, at places that are known at compile time."""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.core import (
    Algebra,
    Number,
    Tensor,
    axis_in,
    positions_along,
    rank_of,
    require_same_type,
    require_size,
    shape_of,
    type_of,
)  # fmt: skip
from edgewright.ir.operators import Concat, Pad, Scatter, Slice
from edgewright.ir.operators.base import Shape, broadcast_shape, require, require_shape
from edgewright.ir.operators.windows import Pads

PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


def resized_axis(shape: Sequence[int], axis: int, *sizes: int) -> Shape:
    """The shape with these sizes, or none, in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def unsqueezed(g: Algebra, x: Tensor, axis: int) -> Tensor:
    shape, axis, count = shape_of(x), axis_in(axis, rank_of(x) + 1), g.count_of(x)
    return g.reshape(x, (*shape[:axis], 1, *shape[axis:]), count.axis + (axis <= count.axis) if count else None)


def squeezed(g: Algebra, x: Tensor, axes: Container[int]) -> Tensor:
    """Without these axes, which have size one."""
    kept, count = [axis for axis in range(rank_of(x)) if axis not in axes], g.count_of(x)
    varying = kept.index(count.axis) if count and count.axis in kept else None
    return g.reshape(x, [shape_of(x)[axis] for axis in kept], varying)


def moved(g: Algebra, x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(rank_of(x)))
    order.insert(axis_in(destination, len(order)), order.pop(axis_in(source, rank_of(x))))
    return g.transpose(x, order)


def sliced(g: Algebra, x: Tensor, kept: Mapping[int, range]) -> Tensor:
    """`kept` holds the positions to keep along some axes."""
    whole = [range(extent) for extent in shape_of(x)]
    ranges = [kept.get(axis, everything) for axis, everything in enumerate(whole)]
    sizes = tuple(map(len, ranges))
    if ranges == whole:
        return x
    if 0 in sizes:
        return np.empty(sizes, type_of(x))
    if isinstance(x, SSAValue):
        steps = tuple(part.step if len(part) > 1 else 1 for part in ranges)
        return g.move(Slice(tuple(part.start for part in ranges), steps, sizes), x)
    inside = all(part[0] in extent and part[-1] in extent for part, extent in zip(ranges, whole))
    require_shape(inside, f"it reaches past {x.shape}")
    return x[tuple(slice(part.start, part.stop if part.stop >= 0 else None, part.step) for part in ranges)]


def selected(g: Algebra, x: Tensor, axis: int, position: int) -> Tensor:
    """One position along an axis, which is dropped."""
    shape, axis = shape_of(x), axis_in(axis, rank_of(x))
    require_shape(-shape[axis] <= position < shape[axis], f"an index is outside axis {axis} of {shape}")
    count = g.count_of(x)
    require(position >= 0 or not count or count.axis != axis, f"the size of axis {axis} varies, so it has no fixed end")
    at = position % shape[axis]
    return squeezed(g, sliced(g, x, {axis: range(at, at + 1)}), [axis])


def joined(g: Algebra, parts: Sequence[Tensor], axis: int) -> Tensor:
    require_same_type(*parts)
    shapes = [shape_of(part) for part in parts]
    axis = axis_in(axis, len(shapes[0]))
    alike = len({(len(shape), resized_axis(shape, axis)) for shape in shapes}) == 1
    require_shape(alike, f"{' and '.join(map(str, dict.fromkeys(shapes)))} cannot be joined along axis {axis}")
    require_size(whole := resized_axis(shapes[0], axis, sum(shape[axis] for shape in shapes)))
    arrays = [part for part in parts if not isinstance(part, SSAValue)]
    if len(arrays) == len(parts):
        return np.concatenate(arrays, axis)
    filled = [part for part, shape in zip(parts, shapes) if shape[axis]]
    if len(filled) > 1 and any((count := g.count_of(part)) and count.axis == axis for part in filled):
        return _packed(g, filled, axis, whole)
    return filled[0] if len(filled) == 1 else g.move(Concat(axis), *filled)


def _packed(g: Algebra, parts: Sequence[Tensor], axis: int, shape: Shape) -> Tensor:
    """Each part is written where the filled positions of those before it end."""
    result: Tensor = np.broadcast_to(np.zeros((), type_of(parts[0])), shape)
    end: Tensor = np.zeros((), np.int32)
    for part in parts:
        count = g.count_of(part)
        require(count is None or count.axis == axis, "two of its result's sizes would depend on data")
        patch = Scatter(tuple(range(len(shape))), (axis,), False, clamped=True)
        result = g.move(patch, result, g.room_of(part), by=[end])
        end = g.map("add", end, count.value if count else shape_of(part)[axis])
    return g.counted(result, axis, end)


def stacked(g: Algebra, parts: Sequence[Tensor], axis: int) -> Tensor:
    return joined(g, [unsqueezed(g, part, axis) for part in parts], axis)


def expanded(g: Algebra, x: Tensor, shape: Sequence[int]) -> Tensor:
    """Broadcast both ways, so a size of one in `shape` keeps the tensor's."""
    require_size(shape)
    require_size(wanted := broadcast_shape(shape_of(x), tuple(shape)))
    if not isinstance(x, SSAValue):
        return np.broadcast_to(x, wanted)
    aligned = (1,) * (len(wanted) - rank_of(x)) + shape_of(x)
    if aligned == wanted:
        return g.reshape(x, wanted)
    steps = tuple(int(before == after) for before, after in zip(aligned, wanted))
    return g.move(Slice((0,) * len(wanted), steps, wanted), g.reshape(x, aligned))


def tiled(g: Algebra, x: Tensor, repeats: Sequence[int]) -> Tensor:
    require_shape(len(repeats) == rank_of(x) and min(repeats, default=0) >= 0, f"{list(repeats)} are not its repeats")
    for axis, count in enumerate(repeats):
        shape = shape_of(x)
        if count != 1:
            outer, inner = math.prod(shape[:axis]), math.prod(shape[axis:])
            copies = expanded(g, g.reshape(x, (outer, 1, inner)), (outer, count, inner))
            x = g.reshape(copies, resized_axis(shape, axis, shape[axis] * count))
    return x


def padded(g: Algebra, x: Tensor, pads: Pads, fill: Tensor | Number = 0, mode: PadMode = "constant") -> Tensor:
    """Negative pads cut."""
    require_shape(len(pads) == rank_of(x), f"{len(pads)} pairs of pads do not suit {shape_of(x)}")
    require_size(shape := [extent + sum(pad) for extent, pad in zip(shape_of(x), pads)])
    if not any(map(any, pads)):
        return x
    if mode != "constant":
        x = sliced(g, x, {d: range(max(-a, 0), n - max(-b, 0)) for d, (n, (a, b)) in enumerate(zip(shape_of(x), pads))})
        require_shape(0 not in shape_of(x) or 0 in shape, f"nothing is left to {mode}-pad")
        return g.move(Pad(tuple((max(a, 0), max(b, 0)) for a, b in pads), 0, mode), x)
    fill = fill if isinstance(fill, Number) else g.resolved(g.reshape(fill, ()))
    if 0 in shape_of(x):
        return expanded(g, np.array(fill, type_of(x)) if isinstance(fill, Number) else fill, shape)
    if not isinstance(fill, SSAValue):
        number = np.asarray(fill).item()
        require(type_of(x).kind == "f" or float(number).is_integer(), f"{number} cannot pad {type_of(x).name}")
        return g.move(Pad(tuple(pads), number), x)
    inside = padded(g, np.ones(shape_of(x), bool), pads)
    return g.map("where", inside, padded(g, x, pads), fill)


def triangle(g: Algebra, x: Tensor, upper: bool, diagonal: Tensor) -> Tensor:
    """Zeros on the other side of a diagonal of the last two axes."""
    require_shape(rank_of(x) >= 2, f"{shape_of(x)} is not a matrix")
    rows, columns = (positions_along(shape_of(x)[-2:], axis, np.int64) for axis in range(2))
    edge = g.map("add", rows, g.map("min", g.reshape(g.cast(diagonal, np.int64), ()), columns.size))
    return g.map("where", g.map("greater_equal" if upper else "less_equal", columns, edge), x, 0)
