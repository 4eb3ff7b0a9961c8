"""Operators that fold whole axes: sums and extremes."""

from dataclasses import dataclass
from typing import Literal

from edgewright.ir import fixedpoint
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import (
    Operand,
    Operator,
    Shape,
    folded,
    replaced,
    require,
    require_alike,
    require_axis,
)
from edgewright.ir.scalar import Expr, axis, reduce, wrap


@dataclass(frozen=True)
class Reduce(Operator):
    """The folded axes stay, with size one."""

    name = "reduce"
    kind: Literal["sum", "mean", "max", "min"]
    axes: tuple[int, ...]

    def shape(self, *inputs: Operand) -> Shape:
        for dimension in self.axes:
            require_axis(dimension, inputs[0])
        return folded(inputs[0].shape, self.axes)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        inner = {dimension: axis(f"r{dimension}", x.shape[dimension]) for dimension in sorted(self.axes)}

        def value(*index: Expr) -> Expr:
            term = x[tuple(inner.get(dimension, position) for dimension, position in enumerate(index))]
            if self.kind == "max" or self.kind == "min":
                require_alike(x, out)
                return reduce(self.kind, list(inner.values()), term)
            return self._scaled(out, x, reduce("sum", list(inner.values()), term))

        return [compute(out.tensor, value)]

    def _scaled(self, out: Operand, x: Operand, summed: Expr) -> Expr:
        count = x.size // out.size
        if x.quant is None:
            require_alike(x, out)
            require(summed.real or self.kind == "sum", "a mean of integers needs their scale")
            return wrap(out.element, summed) if not summed.real else summed / (count if self.kind == "mean" else 1)
        mantissa, exponent = map(int, fixedpoint.split_multiplier(x.scale / out.scale))
        if self.kind == "mean":
            extra = min(count.bit_length() - 1, 32, 31 + exponent)
            mantissa, exponent = (mantissa << extra) // count, exponent - extra
        return out.stored(fixedpoint.scale_by(summed - x.zero_point * count, mantissa, exponent))


@dataclass(frozen=True)
class ArgExtreme(Operator):
    """The position of the first greatest or least value along `axis`, or of the `last`. The axis stays."""

    name = "arg_extreme"
    kind: Literal["argmax", "argmin"]
    axis: int
    last: bool = False

    def shape(self, *inputs: Operand) -> Shape:
        require_axis(self.axis, inputs[0])
        return folded(inputs[0].shape, (self.axis,))

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        step = axis("r", x.shape[self.axis])
        require(out.element.holds(0, step.hi), f"a position cannot be stored in {out}")
        at = step.hi - step if self.last else step
        return [compute(out.tensor, lambda *index: reduce(self.kind, [step], x[replaced(index, self.axis, at)], at))]
