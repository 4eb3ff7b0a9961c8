"""Operators that fold whole axes: sums, extremes and softmax."""

import math
from dataclasses import dataclass
from typing import Literal

from edgewright.ir import fixedpoint, floatmath
from edgewright.ir.elements import Element, f32, i8, i32, u32
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, replaced, require, require_alike, require_axis
from edgewright.ir.scalar import Expr, Value, apply, axis, reduce, sat, shift, where, within, wrap
from edgewright.ir.tensors import Tensor

_DIFFERENCE_BITS, _TOTAL_BITS = 5, 12  # integer bits in the quantised softmax


def _folded(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if dimension in axes else extent for dimension, extent in enumerate(shape))


@dataclass(frozen=True)
class Reduce(Operator):
    """The folded axes stay, with size one."""

    name = "reduce"
    kind: Literal["sum", "mean", "max", "min"]
    axes: tuple[int, ...]

    def shape(self, *inputs: Operand) -> Shape:
        for dimension in self.axes:
            require_axis(dimension, inputs[0])
        return _folded(inputs[0].shape, self.axes)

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
        return _folded(inputs[0].shape, (self.axis,))

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        step = axis("r", x.shape[self.axis])
        require(out.element.holds(0, step.hi), f"a position cannot be stored in {out}")
        at = step.hi - step if self.last else step
        return [compute(out.tensor, lambda *index: reduce(self.kind, [step], x[replaced(index, self.axis, at)], at))]


@dataclass(frozen=True)
class Softmax(Operator):
    """The softmax of `beta` times x, or its logarithm. Quantised, the result has scale 1/256."""

    name = "softmax"
    axis: int
    beta: float = 1.0
    logarithm: bool = False

    def shape(self, *inputs: Operand) -> Shape:
        require_axis(self.axis, inputs[0])
        return inputs[0].shape

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require(self.beta > 0, f"beta is {self.beta}, and must be positive")
        require(x.element.real == out.element.real, f"a softmax of {x} cannot give {out}")
        peak = self._by_row("peak", x, x.element)
        first = compute(peak, lambda *row: reduce("max", [self._step(x)], x[self._along(x, row)]))
        return [first, *(self._in_floats if x.element.real else self._in_fixed_point)(out, x, peak)]

    def _step(self, x: Operand) -> Expr:
        return axis("r", x.shape[self.axis])

    def _along(self, x: Operand, row: tuple[Expr, ...]) -> tuple[Value, ...]:
        return replaced(row, self.axis, self._step(x))

    def _row(self, index: tuple[Value, ...]) -> tuple[Value, ...]:
        return replaced(index, self.axis, 0)

    def _by_row(self, name: str, x: Operand, element: Element) -> Tensor:
        return Tensor(name, _folded(x.shape, (self.axis,)), element)

    def _in_floats(self, out: Operand, x: Operand, peak: Tensor) -> list[Statement]:
        total = self._by_row("total", x, f32)

        def lowered(*index: Expr) -> Expr:
            return (x[index] - peak[self._row(index)]) * self.beta

        def result(*index: Expr) -> Expr:
            summed = total[self._row(index)]
            return lowered(*index) - floatmath.log(summed) if self.logarithm else out[index] / summed

        return [
            compute(out.tensor, lambda *index: floatmath.exp(lowered(*index))),
            compute(total, lambda *row: reduce("sum", [self._step(x)], out[self._along(x, row)])),
            compute(out.tensor, result),
        ]

    def _in_fixed_point(self, out: Operand, x: Operand, peak: Tensor) -> list[Statement]:
        require(not self.logarithm, "a quantised log-softmax is not supported")
        require(x.element.bits == out.element.bits == 8, "a quantised softmax needs 8-bit tensors")
        usual = math.isclose(out.scale, 1 / 256, rel_tol=1e-3) and out.zero_point == out.element.lo
        require(usual, f"its result must have scale 1/256 and zero point {out.element.lo}")
        mantissa, exponent = fixedpoint.split_multiplier(
            min(self.beta * x.scale * 2.0 ** (31 - _DIFFERENCE_BITS), i32.hi)
        )
        radius = fixedpoint.input_radius(_DIFFERENCE_BITS, int(exponent))
        total = self._by_row("total", x, i32)
        headroom, reciprocal = self._by_row("headroom", x, i8), self._by_row("reciprocal", x, i32)

        def power(index: tuple[Value, ...]) -> Expr:
            difference = within(x[index] - peak[self._row(index)], (-255, 0))
            scaled = sat(i32, fixedpoint.scale_by(difference, mantissa, exponent))
            return where(difference < -radius, 0, fixedpoint.exp_of_negative(scaled, _DIFFERENCE_BITS))

        def summed(*row: Expr) -> Expr:
            terms = shift(power(self._along(x, row)), _TOTAL_BITS, "half_away")
            return sat(i32, reduce("sum", [self._step(x)], terms))

        def inverse(*row: Expr) -> Expr:
            fraction = wrap(u32, total[row] << within(headroom[row], (1, _TOTAL_BITS))) & i32.hi
            return fixedpoint.one_over_one_plus(fraction)

        def result(*index: Expr) -> Expr:
            row = self._row(index)
            share = fixedpoint.high_product(within(reciprocal[row], (0, i32.hi)), power(index))
            return out.stored(shift(share, _TOTAL_BITS + 23 - within(headroom[row], (1, _TOTAL_BITS)), "half_away"))

        return [
            compute(total, summed),
            compute(headroom, lambda *row: apply("clz", within(total[row], (1, i32.hi)))),
            compute(reciprocal, inverse),
            compute(out.tensor, result),
        ]
