"""Sorting, and results whose size depends on data."""

import math

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.core import Algebra, Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.indexing import gathered, scattered, taken_along
from edgewright.frontends.algebra.movement import stacked
from edgewright.frontends.algebra.reductions import accumulated, neutral, reduced
from edgewright.ir.elements import i32
from edgewright.ir.operators import ArgSort, Operand
from edgewright.ir.operators.base import require_shape


def top(g: Algebra, x: Tensor, count: int, axis: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The first `count` values in order, and their positions as int64. Equal values keep their order."""
    axis, varying = axis_in(axis, rank_of(x)), g.count_of(x)
    require_shape(0 <= count <= shape_of(x)[axis], f"axis {axis} of {shape_of(x)} does not have {count} values")
    last = math.nan if type_of(x).kind == "f" and not largest else neutral("max" if largest else "min", type_of(x))
    positions = g.apply(ArgSort(axis, count, largest), g.filled(x, [axis], last), like=Operand((), i32))
    if varying and varying.axis == axis:
        positions = g.counted(positions, *varying)
    return taken_along(g, x, positions, axis), g.cast(positions, np.int64)


def true_positions(g: Algebra, mask: Tensor) -> Tensor:
    """The positions, as int32, at which a flat tensor is not zero."""
    flags = g.filled(g.cast(mask, np.bool_), [0], False)
    if not isinstance(flags, SSAValue):
        return np.flatnonzero(flags).astype(np.int32)
    (size,), numbers = shape_of(flags), g.cast(flags, np.int32)
    places = g.map("where", flags, g.map("sub", accumulated(g, "add", numbers, 0), 1), size)
    packed = scattered(g, np.zeros(size, np.int32), np.arange(size, dtype=np.int32), [None], {0: places}, False)
    return g.counted(packed, 0, reduced(g, "sum", numbers, [0]))


def coordinates(g: Algebra, positions: Tensor, shape: tuple[int, ...]) -> list[Tensor]:
    """NumPy's `unravel_index`."""
    return [g.map("rem", g.map("div", positions, math.prod(shape[d + 1 :])), size) for d, size in enumerate(shape)]


def nonzero(g: Algebra, x: Tensor) -> Tensor:
    """The index of each element that is not zero, as int64 [count, dimensions]."""
    whole = g.filled(x, range(rank_of(x)), 0)
    positions = true_positions(g, g.reshape(whole, (math.prod(shape_of(x)),)))
    return g.cast(stacked(g, coordinates(g, positions, shape_of(x) or (1,)), 1), np.int64)


def compressed(g: Algebra, x: Tensor, mask: Tensor, axis: int) -> Tensor:
    """The slices along `axis` at which a flat mask is true."""
    size = shape_of(x)[axis_in(axis, rank_of(x))]
    require_shape(rank_of(mask) == 1 and shape_of(mask)[0] <= size, f"a mask of {shape_of(mask)} does not suit {size}")
    return gathered(g, x, true_positions(g, mask), axis)
