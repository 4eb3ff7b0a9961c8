"""Operators that fold whole axes: sums, products and extremes, in all or running."""

from dataclasses import dataclass
from typing import Literal

from edgewright.ir import fixedpoint
from edgewright.ir.kernel import Statement, Steps, assign, compute, grid
from edgewright.ir.operators import functions
from edgewright.ir.operators.base import (
    Operand,
    Operator,
    Shape,
    comparable,
    folded,
    replaced,
    require,
    require_alike,
    require_axis,
)
from edgewright.ir.scalar import Expr, Value, axis, reduce, wrap


@dataclass(frozen=True)
class Reduce(Operator):
    """The folded axes stay, with size one."""

    name = "reduce"
    kind: Literal["sum", "mean", "max", "min", "product"]
    axes: tuple[int, ...]

    def shape(self, *inputs: Operand) -> Shape:
        for dimension in self.axes:
            require_axis(dimension, inputs[0])
        return folded(inputs[0].shape, self.axes)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        inner = {dimension: axis(f"r{dimension}", x.shape[dimension]) for dimension in sorted(self.axes)}
        if self.kind == "product":
            return _product(out, x, inner)

        def value(*index: Expr) -> Expr:
            term = x[tuple(inner.get(dimension, position) for dimension, position in enumerate(index))]
            if self.kind == "max" or self.kind == "min":
                require_alike(x, out)
                return comparable(x.element, reduce(self.kind, list(inner.values()), comparable(x.element, term)))
            return self._scaled(out, x, reduce("sum", list(inner.values()), term))

        return [compute(out.tensor, value)]

    def _scaled(self, out: Operand, x: Operand, summed: Expr) -> Expr:
        count = x.size // out.size
        if x.quant is None:
            require_alike(x, out)
            require(summed.real or self.kind == "sum", "a mean of integers needs their scale")
            return summed / (count if self.kind == "mean" else 1) if summed.real else wrap(out.element.stored, summed)
        mantissa, exponent = map(int, fixedpoint.split_multiplier(x.scale / out.scale))
        if self.kind == "mean":
            extra = min(count.bit_length() - 1, 32, 31 + exponent)
            mantissa, exponent = (mantissa << extra) // count, exponent - extra
        return out.stored(fixedpoint.scale_by(summed - x.zero_point * count, mantissa, exponent))


def _product(out: Operand, x: Operand, inner: dict[int, Expr]) -> list[Statement]:
    require(x.quant is None, "quantised values cannot be multiplied along an axis")
    axes = grid(out.shape)
    term = x[tuple(inner.get(dimension, index) for dimension, index in enumerate(axes))]
    step: Statement = assign(
        axes, out.tensor, axes, functions.mapped("mul", x.element, out.element, [out[axes], term], ())
    )
    for index in reversed(inner.values()):
        step = Steps(index, (step,))
    return [compute(out.tensor, lambda *_: 1), step]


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

        def value(*index: Expr) -> Expr:
            return reduce(self.kind, [step], comparable(x.element, x[replaced(index, self.axis, at)]), at)

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class Cumulative(Operator):
    """Each element, combined by a function of `nn.map` with all before it along `axis`, or `backward`, all after it."""

    name = "cumulative"
    function: str
    axis: int
    backward: bool = False

    def shape(self, *inputs: Operand) -> Shape:
        require_axis(self.axis, inputs[0])
        return inputs[0].shape

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require_alike(x, out)
        require(x.quant is None or self.function in ("max", "min"), "quantised values cannot be accumulated")
        length, axes = x.shape[self.axis], grid(folded(x.shape, (self.axis,)))

        def at(count: Value) -> tuple[Value, ...]:
            return replaced(axes, self.axis, length - 1 - count if self.backward else count)

        first = assign(axes, out.tensor, at(0), x[at(0)])
        if length == 1:
            return [first]
        step = axis("t", length - 1)
        value = functions.mapped(self.function, x.element, x.element, [out[at(step)], x[at(step + 1)]], ())
        return [first, Steps(step, (assign(axes, out.tensor, at(step + 1), value),))]
