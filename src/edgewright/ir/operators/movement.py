"""Operators that move stored values without changing them."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from edgewright.ir.kernel import Statement, assign, compute, grid
from edgewright.ir.operators.base import Operand, Operator, Shape, replaced, require, require_alike, require_axis
from edgewright.ir.operators.windows import Pads
from edgewright.ir.scalar import Expr, clamp, where


@dataclass(frozen=True)
class Reshape(Operator):
    """The same bytes under another shape, and possibly another scale. It costs nothing at run time."""

    name = "reshape"
    to: Shape

    def shape(self, *inputs: Operand) -> Shape:
        require(math.prod(self.to) == inputs[0].size, f"{inputs[0]} cannot be reshaped to {self.to}")
        return self.to

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require(x.element == out.element, f"{x} cannot be reshaped to {out}")
        return [compute(out.tensor, lambda *index: replace(x, shape=out.shape)[index])]


@dataclass(frozen=True)
class Transpose(Operator):
    """Dimension d of the result is dimension `order[d]` of the input."""

    name = "transpose"
    order: tuple[int, ...]

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(sorted(self.order) == list(range(x.rank)), f"{self.order} is not an order of the dimensions of {x}")
        return tuple(x.shape[dimension] for dimension in self.order)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require(x.element == out.element, f"{x} cannot be transposed to {out}")
        return [compute(out.tensor, lambda *index: x[tuple(index[self.order.index(d)] for d in range(x.rank))])]


@dataclass(frozen=True)
class Concat(Operator):
    name = "concat"
    axis: int

    def shape(self, *inputs: Operand) -> Shape:
        first = inputs[0]
        require_axis(self.axis, first)
        for x in inputs:
            alike = x.rank == first.rank and replaced(x.shape, self.axis, 0) == replaced(first.shape, self.axis, 0)
            require(alike, f"{first} and {x} cannot be joined along axis {self.axis}")
        return (*first.shape[: self.axis], sum(x.shape[self.axis] for x in inputs), *first.shape[self.axis + 1 :])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        require_alike(out, *inputs)
        body: list[Statement] = []
        start = 0
        for x in inputs:
            axes = grid(x.shape)
            body.append(assign(axes, out.tensor, replaced(axes, self.axis, axes[self.axis] + start), x[axes]))
            start += x.shape[self.axis]
        return body


@dataclass(frozen=True)
class Pad(Operator):
    """`value` is as stored. `reflect` mirrors about the edge element; `symmetric` repeats it. Negative pads cut."""

    name = "pad"
    pads: Pads
    value: float = 0
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant"

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(len(self.pads) == x.rank, f"{len(self.pads)} pairs of pads do not suit {x}")
        return tuple(extent + sum(pad) for extent, pad in zip(x.shape, self.pads))

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require_alike(x, out)
        fill = float(self.value) if x.element.real else int(self.value)
        require(x.element.real or x.tensor.element.holds(int(fill), int(fill)), f"{fill} cannot pad {x}")
        require(self.mode == "constant" or min(map(min, self.pads)) >= 0, f"{self.mode} padding cannot be negative")

        def value(*index: Expr) -> Expr:
            source = [position - before for position, (before, _) in zip(index, self.pads)]
            if self.mode == "constant":
                return x.tensor.get(*source, outside=fill)
            return x[tuple(map(self._fold, source, x.shape))]

        return [compute(out.tensor, value)]

    def _fold(self, position: Expr, extent: int) -> Expr:
        if self.mode == "edge" or extent == 1 or 0 <= position.lo <= position.hi < extent:
            return clamp(position, 0, extent - 1)
        if self.mode == "wrap":
            return position % extent
        repeated = int(self.mode == "symmetric")
        period = 2 * (extent - 1 + repeated)
        phase = position % period
        return where(phase < extent, phase, period - repeated - phase)


@dataclass(frozen=True)
class Slice(Operator):
    """Element i of each dimension is element `start + i * step` of the input. A step may be negative or zero."""

    name = "slice"
    starts: tuple[int, ...]
    steps: tuple[int, ...]
    sizes: Shape

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(len(self.starts) == len(self.steps) == len(self.sizes) == x.rank, f"the slice does not suit {x}")
        for start, step, size, extent in zip(self.starts, self.steps, self.sizes, x.shape):
            require(
                size < 1 or (0 <= start < extent and 0 <= start + (size - 1) * step < extent), f"it reaches past {x}"
            )
        return self.sizes

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require_alike(x, out)
        geometry = list(zip(self.starts, self.steps))
        return [compute(out.tensor, lambda *index: x[tuple(i * step + at for i, (at, step) in zip(index, geometry))])]
