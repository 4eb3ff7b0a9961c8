"""Reads and writes at positions that come from data. None can leave its tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from edgewright.ir.kernel import Statement, Steps, assign, compute, grid
from edgewright.ir.operators import functions
from edgewright.ir.operators.base import Operand, Operator, Shape, broadcast_shape, require, require_alike, require_axis
from edgewright.ir.scalar import ONE, ZERO, Expr, clamp, lift, where

Combine = Literal["replace", "add", "mul", "max", "min"]


def _counted_from_start(position: Expr, extent: int) -> Expr:
    return position + where(position < 0, extent, 0)


@dataclass(frozen=True)
class Gather(Operator):
    """Operands: data and positions along its `axis`. Negative ones count from the end; stray ones are clamped."""

    name = "gather"
    axis: int

    def shape(self, *inputs: Operand) -> Shape:
        x, positions = inputs
        require_axis(self.axis, x)
        require(not positions.element.real, f"positions must be integers, not {positions}")
        return (*x.shape[: self.axis], *positions.shape, *x.shape[self.axis + 1 :])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, positions = inputs
        require_alike(x, out)
        extent, end = x.shape[self.axis], self.axis + positions.rank

        def value(*index: Expr) -> Expr:
            wanted = clamp(positions[index[self.axis : end]], -extent, extent - 1)
            return x[*index[: self.axis], wanted % extent, *index[end:]]

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class _Addressing(Operator):
    """Gives each point of a space its place in a tensor.

    Dimension d of the place is a start plus the point's dimension `along[d]`, if that is not None. The start is zero,
    or for the n-th of the `indexed` dimensions, the n-th tensor of starts, broadcast over the space.
    """

    along: tuple[int | None, ...]
    indexed: tuple[int, ...]
    from_end: bool  # negative starts count from the end

    def require_geometry(self, x: Operand, space: Shape, starts: Sequence[Operand]) -> None:
        require(len(self.along) == x.rank and len(starts) == len(self.indexed), f"the positions do not suit {x}")
        for start in starts:
            require(not start.element.real and start.element.stored == start.element, f"{start} cannot be positions")
            require(broadcast_shape(start.shape, space) == space, f"positions of {start} do not suit {space}")
        for extent, moving in zip(x.shape, self.along):
            require(moving is None or space[moving] <= extent, f"a window of {space} does not fit in {x}")

    def place(self, x: Operand, axes: Sequence[Expr], starts: Sequence[Operand]) -> tuple[list[Expr], Expr]:
        """The place, with each window moved inside the tensor, and whether none had to be."""
        given, place, inside = dict(zip(self.indexed, starts)), [], ONE
        for dimension, (extent, moving) in enumerate(zip(x.shape, self.along)):
            offset = ZERO if moving is None else lift(axes[moving])
            start = clamp(given[dimension].broadcast(axes), -extent - 1, extent) if dimension in given else ZERO
            start = _counted_from_start(start, extent) if self.from_end else start
            last = extent - 1 - offset.hi
            place.append(clamp(start, 0, last) + offset)
            inside = inside & (start >= 0) & (start <= last)
        return place, inside


@dataclass(frozen=True)
class Take(_Addressing):
    """Operands: data, then the starts. The space is the result."""

    name = "take"
    sizes: Shape

    def shape(self, *inputs: Operand) -> Shape:
        self.require_geometry(inputs[0], self.sizes, inputs[1:])
        return self.sizes

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, *starts = inputs
        require_alike(x, out)
        axes = grid(out.shape)
        return [assign(axes, out.tensor, axes, x[tuple(self.place(x, axes, starts)[0])])]


@dataclass(frozen=True)
class Scatter(_Addressing):
    """Operands: data, updates, then the starts. The space is the updates, which are combined with the data in order.

    A window that does not fit is left out, unless it is `clamped`.
    """

    name = "scatter"
    combine: Combine = "replace"
    clamped: bool = False

    def shape(self, *inputs: Operand) -> Shape:
        x, updates, *starts = inputs
        self.require_geometry(x, updates.shape, starts)
        return x.shape

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, updates, *starts = inputs
        require_alike(out, x, updates)
        require(self.combine == "replace" or x.quant is None, "quantised updates can only replace")
        axes = grid(updates.shape, "u")
        place, inside = self.place(x, axes, starts)
        old, new = out[tuple(place)], updates[axes]
        if self.combine != "replace":
            new = functions.mapped(self.combine, x.element, x.element, [old, new], ())
        # Points that differ only along a window write different elements. Any others might collide, so they take turns.
        chosen = {index for start in starts for index in start.broadcast(axes).free}
        apart = [index for d, index in enumerate(axes) if d in self.along and index not in chosen]
        patch: Statement = assign(apart, out.tensor, place, new if self.clamped else where(inside, new, old))
        for index in reversed([index for index in axes if index not in apart and index.extent > 1]):
            patch = Steps(index, (patch,))
        return [compute(out.tensor, lambda *index: x[index]), patch]
