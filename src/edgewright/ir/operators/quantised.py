"""Elementwise functions of 8-bit quantised values, exactly as TensorFlow Lite Micro computes them.

Where TFLite works out a factor in float32, so does this file: its last bit can move a result.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from edgewright.ir import fixedpoint
from edgewright.ir.elements import i16, i32
from edgewright.ir.fixedpoint import rescale, split_multiplier
from edgewright.ir.operators.base import Operand, require, require_alike
from edgewright.ir.scalar import Expr, maximum, minimum, sat, shift, where

_single = np.float32
_SUM_HEADROOM = 1 << 20
_CURVE_INTEGER_BITS = 4


class Stored(NamedTuple):
    operand: Operand
    value: Expr

    @property
    def centred(self) -> Expr:
        return self.value - self.operand.zero_point

    @property
    def scale(self) -> float:
        return self.operand.scale


def _sum(out: Operand, a: Stored, b: Stored, sign: int, precision: Callable[[float], float]) -> Expr:
    common = 2 * max(a.scale, b.scale)
    left, right = (rescale(x.centred * _SUM_HEADROOM, precision(x.scale / common)) for x in (a, b))
    summed = left + right if sign > 0 else left - right
    return out.stored(rescale(summed, precision(common / (_SUM_HEADROOM * out.scale))))


def _extreme(choose: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    def function(out: Operand, a: Stored, b: Stored) -> Expr:
        require_alike(out, a.operand, b.operand)
        return choose(a.value, b.value)

    return function


def _prelu(out: Operand, x: Stored, slope: Stored) -> Expr:
    below = rescale(x.centred * slope.centred, x.scale * slope.scale / out.scale)
    return out.stored(where(x.centred < 0, below, rescale(x.centred, x.scale / out.scale)))


def _leaky_relu(out: Operand, x: Stored, slope: float) -> Expr:
    below = rescale(x.centred, abs(_single(x.scale) * _single(slope) / _single(out.scale))) * (-1 if slope < 0 else 1)
    return out.stored(where(x.centred < 0, below, rescale(x.centred, _single(x.scale / out.scale))))


def _curve(function: Callable[[Expr, int], Expr], fraction_bits: int, zero_point: int) -> Callable[..., Expr]:
    def stored(out: Operand, x: Stored) -> Expr:
        usual = (out.scale, out.zero_point) == (2.0**-fraction_bits, zero_point)
        require(usual, f"its result must have scale 1/{2**fraction_bits} and zero point {zero_point}")
        mantissa, exponent = split_multiplier(x.scale * 2.0 ** (31 - _CURVE_INTEGER_BITS))
        radius = fixedpoint.input_radius(_CURVE_INTEGER_BITS, int(exponent))
        argument = sat(i32, fixedpoint.scale_by(x.centred, mantissa, exponent))
        inside = out.stored(shift(function(argument, _CURVE_INTEGER_BITS), 31 - fraction_bits, "half_away"))
        return where(x.centred <= -radius, out.element.lo, where(x.centred >= radius, out.element.hi, inside))

    return stored


def _short_multiplier(factor: float) -> tuple[int, int]:
    mantissa, exponent = split_multiplier(_single(factor))
    return min((int(mantissa) + (1 << 15)) >> 16, i16.hi), int(exponent)


def _hard_swish(out: Operand, x: Stored) -> Expr:
    fine, fine_scale = x.centred * 128, x.scale / 128
    to_output, output_exponent = _short_multiplier(fine_scale / out.scale)
    to_gate, gate_exponent = _short_multiplier(fine_scale / (3 / 32768))
    require(output_exponent <= 0, "its result's scale is too small for its input's")
    gate = shift(sat(i16, fine << min(max(gate_exponent - 1, 0), 16)) * to_gate, 15, "half_up")
    gate = sat(i16, gate * 2) if gate_exponent > 0 else shift(gate, -gate_exponent, "half_away")
    product = shift(((gate + (1 << 15)) >> 1) * shift(fine * to_output, 15, "half_up"), 15, "zero")
    return out.stored(shift(product, -output_exponent, "half_away"))


FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "add": lambda out, a, b: _sum(out, a, b, 1, float),
    "sub": lambda out, a, b: _sum(out, a, b, -1, lambda factor: float(_single(factor))),
    "mul": lambda out, a, b: out.stored(rescale(a.centred * b.centred, a.scale * b.scale / out.scale)),
    "max": _extreme(maximum),
    "min": _extreme(minimum),
    "prelu": _prelu,
    "leaky_relu": _leaky_relu,
    "sigmoid": _curve(fixedpoint.logistic, 8, -128),
    "tanh": _curve(fixedpoint.tanh, 7, 0),
    "hard_swish": _hard_swish,
}
