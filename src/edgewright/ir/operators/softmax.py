"""Softmax, in floats and in TFLite's fixed point."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from edgewright.ir import fixedpoint, floatmath
from edgewright.ir.elements import Element, f32, i8, i16, i32, u32
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators import curves
from edgewright.ir.operators.base import Operand, Operator, Shape, folded, replaced, require, require_axis
from edgewright.ir.scalar import Expr, Value, apply, axis, clamp, reduce, sat, shift, where, within, wrap
from edgewright.ir.tensors import Tensor

_DIFFERENCE_BITS, _TOTAL_BITS = 5, 12  # integer bits in the softmax of bytes
_LOG_FRACTION_BITS = 4
_WIDE_STEPS, _WIDE_HEADROOM = 65535, (0, 16)  # in the softmax of int16


@dataclass(frozen=True)
class Softmax(Operator):
    """The softmax of `beta` times x, or its logarithm. Quantised, the result has TFLite's standard scale."""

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
        rest = self._in_floats if x.element.real else self._of_int16 if x.element == i16 else self._of_bytes
        return [first, *rest(out, x, peak)]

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

    def _lowered(self, x: Operand, peak: Tensor, index: tuple[Value, ...]) -> Expr:
        return within(x[index] - peak[self._row(index)], (x.element.lo - x.element.hi, 0))

    def _of_bytes(self, out: Operand, x: Operand, peak: Tensor) -> list[Statement]:
        bits = out.element.bits
        require(x.element.bits == 8 and bits in (8, 16 - 8 * self.logarithm), f"a softmax of {x} cannot give {out}")
        _require_scale(
            out, *((1 << _LOG_FRACTION_BITS, out.element.hi) if self.logarithm else (1 << bits, out.element.lo))
        )
        mantissa, exponent = fixedpoint.split_multiplier(
            min(self.beta * x.scale * 2.0 ** (31 - _DIFFERENCE_BITS), i32.hi)
        )
        radius = fixedpoint.input_radius(_DIFFERENCE_BITS, int(exponent))
        total = self._by_row("total", x, i32)
        headroom, reciprocal = self._by_row("headroom", x, i8), self._by_row("reciprocal", x, i32)

        def scaled(index: tuple[Value, ...]) -> Expr:
            return sat(i32, fixedpoint.scale_by(self._lowered(x, peak, index), mantissa, exponent))

        def power(index: tuple[Value, ...]) -> Expr:
            value = fixedpoint.exp_of_negative(scaled(index), _DIFFERENCE_BITS)
            return where(self._lowered(x, peak, index) < -radius, 0, value)

        def summed(*row: Expr) -> Expr:
            terms = shift(power(self._along(x, row)), _TOTAL_BITS, "half_away")
            return sat(i32, reduce("sum", [self._step(x)], terms))

        def logarithm(*row: Expr) -> Expr:
            return fixedpoint.logarithm(
                within(total[row], (1 << 31 - _TOTAL_BITS, i32.hi)), _TOTAL_BITS, _DIFFERENCE_BITS
            )

        def log_share(*index: Expr) -> Expr:
            lost = 31 - _DIFFERENCE_BITS - _LOG_FRACTION_BITS
            value = out.stored(shift(scaled(index) - total[self._row(index)], lost, "half_away"))
            return where(self._lowered(x, peak, index) < -radius, out.element.lo, value)

        def inverse(*row: Expr) -> Expr:
            fraction = wrap(u32, total[row] << within(headroom[row], (1, _TOTAL_BITS))) & i32.hi
            return fixedpoint.one_over_one_plus(fraction)

        def share(*index: Expr) -> Expr:
            row = self._row(index)
            value = fixedpoint.high_product(within(reciprocal[row], (0, i32.hi)), power(index))
            lost = _TOTAL_BITS + 31 - bits - within(headroom[row], (1, _TOTAL_BITS))
            return out.stored(shift(value, lost, "half_away"))

        if self.logarithm:
            return [compute(total, summed), compute(total, logarithm), compute(out.tensor, log_share)]
        return [
            compute(total, summed),
            compute(headroom, lambda *row: apply("clz", within(total[row], (1, i32.hi)))),
            compute(reciprocal, inverse),
            compute(out.tensor, share),
        ]

    def _of_int16(self, out: Operand, x: Operand, peak: Tensor) -> list[Statement]:
        """One table covers exp from -10 to 0, and another 1 / (1 + x) from 0 to 1."""
        require(out.element == i16 and not self.logarithm, f"a softmax of {x} cannot give {out}, or a logarithm")
        _require_scale(out, 1 << 15, 0)
        total = self._by_row("total", x, i32)
        headroom, reciprocal = self._by_row("headroom", x, i8), self._by_row("reciprocal", x, i16)
        shares = 2 / _WIDE_STEPS, 0

        def power(*index: Expr) -> Expr:
            lowered = fixedpoint.rescale(self._lowered(x, peak, index), x.scale * self.beta / (10 / _WIDE_STEPS))
            source = 10 / _WIDE_STEPS, i16.hi
            return curves.interpolated(partial(curves.single, np.exp), sat(i16, lowered + i16.hi), source, shares)

        def inverse(*row: Expr) -> Expr:
            normal = within(total[row] << within(headroom[row], _WIDE_HEADROOM), (1 << 30, i32.hi))
            fraction = sat(i16, shift(normal, 14, "half_up") - (3 << 15))
            return curves.interpolated(lambda real: 1 / (1 + real), fraction, (1 / _WIDE_STEPS, i16.lo), shares)

        def share(*index: Expr) -> Expr:
            row = self._row(index)
            lost = 30 - within(headroom[row], _WIDE_HEADROOM)
            return clamp(shift(out[index] * reciprocal[row], lost, "half_up"), 0, i16.hi)

        return [
            compute(out.tensor, power),
            compute(total, lambda *row: sat(i32, reduce("sum", [self._step(x)], out[self._along(x, row)]))),
            compute(headroom, lambda *row: apply("clz", within(total[row], (1, i32.hi))) - 1),
            compute(reciprocal, inverse),
            compute(out.tensor, share),
        ]


def _require_scale(out: Operand, steps: int, zero_point: int) -> None:
    usual = math.isclose(out.scale, 1 / steps, rel_tol=1e-3) and out.zero_point == zero_point
    require(usual, f"its result must have scale 1/{steps} and zero point {zero_point}")
