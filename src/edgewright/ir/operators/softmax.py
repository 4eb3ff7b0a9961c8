"""Softmax, in floats and in TFLite's fixed point."""

import math
from dataclasses import dataclass

from edgewright.ir import fixedpoint, floatmath
from edgewright.ir.elements import Element, f32, i8, i32, u32
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, folded, replaced, require, require_axis
from edgewright.ir.scalar import Expr, Value, apply, axis, reduce, sat, shift, where, within, wrap
from edgewright.ir.tensors import Tensor

_DIFFERENCE_BITS, _TOTAL_BITS = 5, 12  # integer bits in the quantised softmax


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
        return Tensor(name, folded(x.shape, (self.axis,)), element)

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
