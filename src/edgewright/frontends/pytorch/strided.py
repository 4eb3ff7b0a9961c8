"""Reading and writing a view of a tensor, given the strides of both."""

import math
from typing import NamedTuple

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.core import positions_along, require_size
from edgewright.frontends.algebra.indexing import gathered, patched, scattered
from edgewright.frontends.algebra.movement import sliced
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import Shape, require, require_shape


class Layout(NamedTuple):
    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def order(self) -> list[int]:
        """The axes, from the one that moves slowest through memory."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    @property
    def is_dense(self) -> bool:
        sizes = [self.shape[axis] for axis in self.order]
        packed = (self.strides[axis] == math.prod(sizes[n + 1 :]) for n, axis in enumerate(self.order) if sizes[n] > 1)
        return not self.offset and all(packed)

    @property
    def positions(self) -> Array:
        require_size(self.shape)
        steps = (positions_along(self.shape, axis, np.int64) * stride for axis, stride in enumerate(self.strides))
        return np.asarray(sum(steps, self.offset))


def _arranged(g: Algebra, x: Tensor, layout: Layout, order: list[int]) -> Tensor:
    """The tensor whose elements x holds in the order of these axes."""
    return g.transpose(g.reshape(x, [layout.shape[axis] for axis in order]), np.argsort(order).tolist())


def _box(whole: Layout, view: Layout) -> dict[int, range] | None:
    """The positions along each axis, if the view is a slice of the whole with its axes in any order."""
    long = [axis for axis in whole.order if whole.shape[axis] > 1]
    starts = {axis: view.offset // whole.strides[axis] % whole.shape[axis] for axis in long}
    box, free = {axis: range(start, start + 1) for axis, start in starts.items()}, set(long)
    for size, stride in zip(view.shape, view.strides):
        if size > 1:
            axis = next((axis for axis in long if whole.strides[axis] <= stride), None)
            if axis is None or axis not in free or stride % whole.strides[axis]:
                return None
            step = stride // whole.strides[axis]
            box[axis] = range(starts[axis], starts[axis] + size * step, step)
            free.remove(axis)
    return box if all(kept[-1] < whole.shape[axis] for axis, kept in box.items()) else None


def _require_inside(whole: Layout, view: Layout) -> None:
    require(whole.is_dense, "it is a view of a tensor that has gaps in its memory")
    last = view.offset + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides))
    require_shape(last < math.prod(whole.shape), f"a view of {view.shape} reaches past {whole.shape}")


def _covers(whole: Layout, view: Layout) -> bool:
    return view.is_dense and math.prod(view.shape) == math.prod(whole.shape)


def read_view(g: Algebra, whole: Layout, view: Layout, x: Tensor) -> Tensor:
    if whole == view:
        return x
    if 0 in view.shape:
        return g.reshape(sliced(g, g.reshape(g.room_of(x), [-1]), {0: range(0)}), view.shape)
    _require_inside(whole, view)
    box = {} if _covers(whole, view) else _box(whole, view)
    if box is not None:
        return _arranged(g, g.transpose(sliced(g, x, box), whole.order), view, view.order)
    require(not g.count_of(x), "it takes a view across an axis whose size depends on data")
    return gathered(g, g.reshape(g.transpose(x, whole.order), [-1]), view.positions, 0)


def write_view(g: Algebra, whole: Layout, view: Layout, x: Tensor, new: Tensor) -> Tensor:
    """x, with `new` in the view's place."""
    if whole == view or 0 in view.shape:
        return new if whole == view else x
    _require_inside(whole, view)
    if _covers(whole, view):
        return _arranged(g, g.transpose(new, view.order), whole, whole.order)
    box, count = _box(whole, view), g.count_of(x)
    if box is None:
        require(not (count or g.count_of(new)), "it writes across an axis whose size depends on data")
        flat = g.reshape(g.transpose(x, whole.order), [-1])
        flat = scattered(g, flat, g.reshape(new, [-1]), [None], {0: view.positions.ravel()}, False)
        return _arranged(g, flat, whole, whole.order)
    sizes = tuple(len(box[axis]) if axis in box else 1 for axis in range(len(whole.shape)))
    patch = _arranged(g, g.transpose(new, view.order), Layout(sizes, ()), whole.order)
    if (own := g.count_of(patch)) and count and own.axis == count.axis:
        patch = g.room_of(patch)
    if all(kept.step == 1 for kept in box.values()) and not g.count_of(patch):
        return patched(g, x, patch, {axis: np.array(kept.start) for axis, kept in box.items()})
    starts = {axis: positions_along(shape_of(patch), axis) * kept.step + kept.start for axis, kept in box.items()}
    return scattered(g, x, patch, [None if axis in box else axis for axis in range(len(sizes))], starts, False)
