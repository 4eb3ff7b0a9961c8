"""Reading and writing at positions that are tensors. A stray read is clamped, and a stray write is left out."""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.core import (
    Algebra,
    Tensor,
    axis_in,
    positions_along,
    rank_of,
    require_size,
    shape_of,
    type_of,
)
from edgewright.frontends.algebra.movement import expanded, resized_axis, selected, sliced
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators import Gather, Scatter, Take
from edgewright.ir.operators.base import Shape, require, require_shape
from edgewright.ir.operators.indexing import Combine

Along = Sequence[int | None]


def _positions(g: Algebra, positions: Tensor) -> Tensor:
    require(type_of(positions).kind in "iu", f"its indices are {type_of(positions).name}, and must be integers")
    return g.cast(positions, np.int64) if type_of(positions) == np.uint64 else g.resolved(positions)


def _from_counted_end(g: Algebra, x: Tensor, axis: int, positions: Tensor) -> Tensor:
    """Negative positions count from where the filled part ends, not from the bound."""
    count = g.count_of(x)
    if not count or count.axis != axis or type_of(positions).kind == "u":
        return positions
    if not isinstance(positions, SSAValue) and positions.min(initial=0) >= 0:
        return positions
    wide = g.cast(positions, np.promote_types(type_of(positions), np.int32))
    return g.map("where", g.map("less", wide, 0), g.map("add", wide, g.cast(count.value, type_of(wide))), wide)


def between(g: Algebra, x: Tensor, axis: int, start: int, end: int, step: int = 1) -> Tensor:
    """Python's `x[start:end:step]` along one axis, also if its size depends on data."""
    count, bound = g.count_of(x), shape_of(x)[axis]
    if not count or count.axis != axis or (start == 0 <= end and step == 1):
        kept = range(bound)[start:end:step]
        part = sliced(g, x, {axis: kept})
        return g.counted(g.room_of(part), *count) if count and count.axis == axis and len(kept) == 1 else part
    size, stride, low = count.value, min(abs(step), bound), -(step < 0)
    limits = (max(min(limit, bound), -bound - 1) for limit in (start, end))
    first, last = (
        g.map("max", g.map("add", size, at), low) if at < 0 else g.map("min", g.map("add", size, low), at)
        for at in limits
    )
    span = g.map("sub", last, first) if step > 0 else g.map("sub", first, last)
    # The bound is tight, so that a slice of one position broadcasts. The length peaks where a limit starts to apply.
    counts = {bound, *(min(abs(limit) + extra, bound) for limit in (start, end) for extra in (0, 1))}
    most = max(1, *(len(range(n)[start:end:step]) for n in counts))
    offsets = np.arange(most, dtype=np.int32) * (stride if step > 0 else -stride)
    picked = gathered(g, g.room_of(x), g.map("add", first, offsets), axis)
    return g.counted(picked, axis, g.map("div", g.map("add", span, stride - 1), stride))


def gathered(g: Algebra, x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """NumPy's `take`. Negative positions count from the end."""
    shape, axis, positions = shape_of(x), axis_in(axis, rank_of(x)), _positions(g, positions)
    require_size(result := resized_axis(shape, axis, *shape_of(positions)))
    positions = _from_counted_end(g, x, axis, positions)
    if not isinstance(positions, SSAValue):
        inside = (positions >= -shape[axis]) & (positions < shape[axis])
        require_shape(bool(inside.all()), f"an index is outside axis {axis} of {shape}")
        if not isinstance(x, SSAValue):
            return np.asarray(np.take(x, positions, axis))
        if positions.size == 1:
            return g.reshape(selected(g, x, axis, positions.item()), result)
        flat = positions.ravel().astype(np.int64) % shape[axis]
        if len(steps := np.unique(np.diff(flat))) == 1 and (step := int(steps[0])):
            return g.reshape(sliced(g, x, {axis: range(flat[0], flat[-1] + step, step)}), result)
    return g.move(Gather(axis), x, by=[positions])


def _simplified(
    g: Algebra, space: Shape, along: Along, starts: Mapping[int, Tensor], extents: Shape
) -> tuple[tuple[int | None, ...], dict[int, Tensor]]:
    """Constant starts lose the dimensions that they ignore, and one that merely counts along one becomes a window."""
    moving, found = list(along), {}
    for dimension, start in starts.items():
        found[dimension] = start = _positions(g, start)
        if isinstance(start, SSAValue) or not start.size:
            continue
        start = start.reshape((1,) * (len(space) - start.ndim) + start.shape)
        for own in range(start.ndim):
            start = first if (start == (first := start.take([0], own))).all() else start
        found[dimension] = start
        long, low = [own for own, size in enumerate(start.shape) if size > 1], int(start.flat[0])
        counts = np.array_equal(start.ravel(), np.arange(low, low + start.size))
        if moving[dimension] is None and len(long) == 1 and counts and 0 <= low <= extents[dimension] - start.size:
            moving[dimension], found[dimension] = long[0], np.array(low)
    return tuple(moving), found


def taken(g: Algebra, x: Tensor, sizes: Shape, along: Along, starts: Mapping[int, Tensor], from_end: bool) -> Tensor:
    """A result of `sizes`. x's dimension d is read at `starts[d]`, broadcast, plus the result's `along[d]`."""
    require_size(sizes)
    starts = {d: _from_counted_end(g, x, d, start) if from_end else start for d, start in starts.items()}
    along, starts = _simplified(g, sizes, along, starts, shape_of(x))
    return g.move(Take(along, tuple(starts), from_end, tuple(sizes)), x, by=list(starts.values()))


def scattered(
    g: Algebra,
    x: Tensor,
    updates: Tensor,
    along: Along,
    starts: Mapping[int, Tensor],
    from_end: bool,
    combine: Combine = "replace",
    clamped: bool = False,
) -> Tensor:
    """The mirror of `taken`: x, with each of the updates combined into its place."""
    space = shape_of(updates)
    if 0 in space:
        return x
    starts = {d: _from_counted_end(g, x, d, start) if from_end else start for d, start in starts.items()}
    along, starts = _simplified(g, space, along, starts, shape_of(x))
    if any(map(g.count_of, (updates, *starts.values()))):  # updates past the count are sent out of range
        require(bool(starts) and not clamped, "the size of its updates depends on data")
        dimension, start = next(iter(starts.items()))
        count = next(found for part in (updates, *starts.values()) if (found := g.count_of(expanded(g, part, space))))
        spread = g.counted(expanded(g, g.cast(g.room_of(start), np.int64), space), *count)
        starts = {d: g.room_of(s) for d, s in starts.items()} | {
            dimension: g.filled(spread, [count.axis], MAX_ELEMENTS)
        }
    operator = Scatter(along, tuple(starts), from_end, combine, clamped)
    return g.move(operator, x, g.room_of(updates), by=list(starts.values()))


def _along_others(x: Tensor, positions: Tensor, axis: int) -> Along:
    require_shape(rank_of(positions) == rank_of(x), f"indices of {shape_of(positions)} do not suit {shape_of(x)}")
    return [None if dimension == axis else dimension for dimension in range(rank_of(x))]


def taken_along(g: Algebra, x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """NumPy's `take_along_axis`, without broadcasting."""
    axis = axis_in(axis, rank_of(x))
    return taken(g, x, shape_of(positions), _along_others(x, positions, axis), {axis: positions}, True)


def put_along(g: Algebra, x: Tensor, positions: Tensor, updates: Tensor, axis: int, combine: Combine) -> Tensor:
    axis = axis_in(axis, rank_of(x))
    return scattered(g, x, updates, _along_others(x, positions, axis), {axis: positions}, True, combine)


def _by_tuples(g: Algebra, x: Tensor, tuples: Tensor, batch: int) -> tuple[Shape, Along, dict[int, Tensor]]:
    shape, (*leading, depth) = shape_of(x), shape_of(tuples) or (-1,)
    fits = 0 <= depth <= len(shape) - batch and 0 <= batch <= len(leading) and tuple(leading[:batch]) == shape[:batch]
    require_shape(fits, f"indices of {shape_of(tuples)} do not suit {shape}")
    rest = shape[batch + depth :]
    starts = {batch + n: g.reshape(selected(g, tuples, -1, n), (*leading, *[1] * len(rest))) for n in range(depth)}
    return (*leading, *rest), [*range(batch), *[None] * depth, *range(len(leading), len(leading) + len(rest))], starts


def gathered_nd(g: Algebra, x: Tensor, tuples: Tensor, batch: int = 0) -> Tensor:
    """The last axis of `tuples` holds positions along the axes of x that follow its `batch` first."""
    return taken(g, x, *_by_tuples(g, x, tuples, batch), True)


def scattered_nd(g: Algebra, x: Tensor, tuples: Tensor, updates: Tensor, combine: Combine = "replace") -> Tensor:
    space, along, starts = _by_tuples(g, x, tuples, 0)
    require_shape(shape_of(updates) == space, f"its updates are {shape_of(updates)}, and must be {space}")
    return scattered(g, x, updates, along, starts, True, combine)


def reversed_within(g: Algebra, x: Tensor, lengths: Tensor, time: int, batch: int) -> Tensor:
    """Each member of the batch has its first `lengths` steps reversed."""
    lengths = g.reshape(g.cast(lengths, np.int64), (-1, *[1] * (rank_of(x) - 1 - batch)))
    steps = positions_along(shape_of(x), time, type_of(lengths))
    places = g.map("where", g.map("less", steps, lengths), g.map("sub", lengths, steps + 1), steps)
    return taken(g, x, shape_of(x), [None if d == time else d for d in range(rank_of(x))], {time: places}, False)


def window_at(g: Algebra, x: Tensor, starts: Mapping[int, Tensor], sizes: Shape) -> Tensor:
    """A slice from positions that are one number each. It is moved, if need be, to lie inside x."""
    return taken(g, x, sizes, range(rank_of(x)), {d: g.reshape(start, ()) for d, start in starts.items()}, False)


def patched(g: Algebra, x: Tensor, patch: Tensor, starts: Mapping[int, Tensor]) -> Tensor:
    """The mirror of `window_at`. In a loop or a state, it changes x in place."""
    numbers = {dimension: g.reshape(start, ()) for dimension, start in starts.items()}
    return scattered(g, x, patch, range(rank_of(x)), numbers, False, clamped=True)
