"""Elementwise functions of quantised values, exactly as TensorFlow Lite Micro computes them.

Factors are worked out in float64 and tables in float32, as in the pinned release: the last bit can move a result.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edgewright.ir import fixedpoint
from edgewright.ir.elements import Array, i16, i32, u32
from edgewright.ir.fixedpoint import rescale, short_multiplier, split_multiplier
from edgewright.ir.operators import curves
from edgewright.ir.operators.base import Operand, require, require_alike
from edgewright.ir.operators.curves import nearest, single
from edgewright.ir.scalar import (
    Expr,
    apply,
    clamp,
    maximum,
    minimum,
    sat,
    shift,
    to_float,
    to_integer,
    where,
    within,
    wrap,
)  # fmt: skip
from edgewright.ir.tensors import constant_at

_float = np.float32
_CURVE_INTEGER_BITS = 4
_POWER_TOLERANCE = 1e-3


class Stored(NamedTuple):
    operand: Operand
    value: Expr

    @property
    def centred(self) -> Expr:
        return self.value - self.operand.zero_point

    @property
    def scale(self) -> float:
        return self.operand.scale


def _combined(a: Stored, b: Stored, sign: int, headroom: int) -> tuple[Expr, float]:
    """The sum or difference, with `headroom` more bits, and its scale."""
    common = 2 * max(a.scale, b.scale)
    left, right = (rescale(x.centred << headroom, x.scale / common) for x in (a, b))
    return left + right if sign > 0 else left - right, common / (1 << headroom)


def _sum(out: Operand, a: Stored, b: Stored, sign: int) -> Expr:
    summed, scale = _combined(a, b, sign, 20 if out.element.bits == 8 else 15)
    return out.stored(rescale(summed, scale / out.scale))


def _squared_difference(out: Operand, a: Stored, b: Stored) -> Expr:
    difference, scale = _combined(a, b, -1, 7 if out.element.bits == 8 else 0)
    return out.stored(rescale(abs(difference) * abs(difference), scale * scale / out.scale))


def _quotient(out: Operand, a: Stored, b: Stored) -> Expr:
    """TFLite stops at a divisor of zero; here it counts as one step."""
    dividend, divisor = where(b.centred < 0, -a.centred, a.centred), maximum(abs(b.centred), 1)
    leading = apply("clz", divisor)
    reciprocal = within(fixedpoint.one_over_one_plus(wrap(u32, divisor << leading) & i32.hi), (0, i32.hi))
    headroom = apply("clz", maximum(maximum(dividend, -1 - dividend), 0)) - 1
    unscaled = fixedpoint.high_product(within(dividend << headroom, (i32.lo, i32.hi)), reciprocal)
    mantissa, exponent = map(int, split_multiplier(a.scale / (b.scale * out.scale)))
    # With no shift at all, any quotient but zero saturates already.
    bits = clamp(31 - leading + headroom - exponent, 0, 33)
    return out.stored(shift(fixedpoint.high_product(unscaled, mantissa), bits, "half_away"))


def _extreme(choose: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    def function(out: Operand, a: Stored, b: Stored) -> Expr:
        require_alike(out, a.operand, b.operand)
        return choose(a.value, b.value)

    return function


def _prelu(out: Operand, x: Stored, slope: Stored) -> Expr:
    below = rescale(x.centred * slope.centred, x.scale * slope.scale / out.scale)
    return out.stored(where(x.centred < 0, below, rescale(x.centred, x.scale / out.scale)))


def _leaky_relu(out: Operand, x: Stored, slope: float) -> Expr:
    below = rescale(x.centred, abs(x.scale * slope / out.scale)) * (-1 if slope < 0 else 1)
    return out.stored(where(x.centred < 0, below, rescale(x.centred, x.scale / out.scale)))


def _absolute(out: Operand, x: Stored) -> Expr:
    return out.stored(rescale(abs(x.centred), x.scale / out.scale))


def _every_input(x: Stored) -> Array:
    element = x.operand.element
    return (np.arange(element.lo, element.hi + 1, dtype=_float) - x.operand.zero_point) * _float(x.scale)


def _looked_up(out: Operand, x: Stored, steps: Array) -> Expr:
    table = np.clip(np.nan_to_num(steps) + out.zero_point, out.element.lo, out.element.hi)
    return constant_at("table", table.astype(out.element.dtype), x.value - x.operand.element.lo)


def _tabulated(function: Callable[..., Array]) -> Callable[..., Expr]:
    """A function that TFLite works out in float32 for each of 256 inputs, or for knots among 65,536."""

    def stored(out: Operand, x: Stored, *parameters: float) -> Expr:
        if out.element.bits == 16:
            spans = ((operand.scale, operand.zero_point) for operand in (x.operand, out))
            return curves.interpolated(lambda knots: function(knots, *parameters), x.value, *spans)
        with np.errstate(all="ignore"):
            return _looked_up(out, x, nearest(function(_every_input(x), *parameters) * (1 / _float(out.scale))))

    return stored


def _logarithm(out: Operand, x: Stored) -> Expr:
    least = _float(out.element.lo - out.zero_point) * _float(out.scale)
    return _tabulated(lambda real: np.where(real > 0, single(np.log, real), least))(out, x)


def _inverse_root(out: Operand, x: Stored) -> Expr:
    """TFLite stops at a negative input; here that counts as zero."""
    if out.element.bits == 16:
        return _tabulated(lambda real: np.where(real > 0, 1 / np.sqrt(real), i16.hi * _float(out.scale)))(out, x)
    gain, bits = fixedpoint.inverse_root(x.centred)
    root = fixedpoint.high_product(1 << 20 - bits, gain)
    mantissa, exponent = split_multiplier(1 / (math.sqrt(x.scale) * out.scale))
    return where(x.centred <= 0, out.element.hi, out.stored(fixedpoint.scale_by(root, mantissa, exponent - 20)))


def _root(out: Operand, x: Stored) -> Expr:
    """Only LiteRT has this one, and it cuts the fraction off. It stops at a negative input; here that gives zero."""
    if out.element.bits == 16:
        real = apply("sqrt", to_float(maximum(x.centred, 0)) * x.scale)
        return out.stored(to_integer(real / out.scale, "zero", 0, 1 << 16))
    return _looked_up(out, x, np.trunc(np.sqrt(np.maximum(_every_input(x), 0)) / _float(out.scale)))


def _gelu(x: Array) -> Array:
    return 0.5 * x * single(np.vectorize(math.erfc), x * -math.sqrt(0.5))


def _gelu_tanh(x: Array) -> Array:
    return np.asarray(0.5 * x * (1 + single(np.tanh, math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))))


def _curve(function: Callable[[Expr, int], Expr], fraction_bits: int, steps_below_zero: int) -> Callable[..., Expr]:
    def stored(out: Operand, x: Stored) -> Expr:
        zero_point = out.element.lo + steps_below_zero
        usual = (out.scale, out.zero_point) == (2.0**-fraction_bits, zero_point)
        require(usual, f"its result must have scale 1/{2**fraction_bits} and zero point {zero_point}")
        mantissa, exponent = split_multiplier(x.scale * 2.0 ** (31 - _CURVE_INTEGER_BITS))
        radius = fixedpoint.input_radius(_CURVE_INTEGER_BITS, int(exponent))
        argument = sat(i32, fixedpoint.scale_by(x.centred, mantissa, exponent))
        inside = out.stored(shift(function(argument, _CURVE_INTEGER_BITS), 31 - fraction_bits, "half_away"))
        return where(x.centred <= -radius, out.element.lo, where(x.centred >= radius, out.element.hi, inside))

    return stored


def _wide_curve(function: Callable[[Expr], Expr], exact_scales: Sequence[int]) -> Callable[..., Expr]:
    """An input whose scale is close to one of the `exact_scales`, which are powers of two, counts as having it."""

    def stored(out: Operand, x: Stored) -> Expr:
        usual = abs(math.log2(out.scale) + 15) < _POWER_TOLERANCE and out.zero_point == x.operand.zero_point == 0
        require(usual, "its result must have scale 1/32768, and both zero points must be 0")
        scale = next((2.0**n for n in exact_scales if abs(math.log2(x.scale) - n) < _POWER_TOLERANCE), x.scale)
        gain = scale * curves.SIGMOID_STEPS
        bits = next((n for n in range(31) if gain * (1 << n) > i16.hi / 2), 31)
        # One step past the end of the table saturates already.
        return function(shift(x.value * int(min(gain * (1 << bits), 1 << 17)), bits, "half_up"))

    return stored


def _hard_swish(out: Operand, x: Stored) -> Expr:
    fine, fine_scale = x.centred * 128, x.scale / 128
    to_output, output_exponent = map(int, short_multiplier(fine_scale / out.scale))
    to_gate, gate_exponent = map(int, short_multiplier(fine_scale / (3 / 32768)))
    require(output_exponent <= 0, "its result's scale is too small for its input's")
    gate = shift(sat(i16, fine << min(max(gate_exponent - 1, 0), 16)) * to_gate, 15, "half_up")
    gate = sat(i16, gate * 2) if gate_exponent > 0 else shift(gate, -gate_exponent, "half_away")
    product = shift(((gate + (1 << 15)) >> 1) * shift(fine * to_output, 15, "half_up"), 15, "zero")
    return out.stored(shift(product, -output_exponent, "half_away"))


_FUNCTIONS: dict[str, Callable[..., Expr]] = {
    "add": lambda out, a, b: _sum(out, a, b, 1),
    "sub": lambda out, a, b: _sum(out, a, b, -1),
    "mul": lambda out, a, b: out.stored(rescale(a.centred * b.centred, a.scale * b.scale / out.scale)),
    "div": _quotient,
    "squared_difference": _squared_difference,
    "max": _extreme(maximum),
    "min": _extreme(minimum),
    "prelu": _prelu,
    "leaky_relu": _leaky_relu,
    "sigmoid": _curve(fixedpoint.logistic, 8, 0),
    "tanh": _curve(fixedpoint.tanh, 7, 128),
    "hard_swish": _hard_swish,
    "abs": _absolute,
    "neg": _tabulated(np.negative),
    "sqrt": _root,
    "exp": _tabulated(lambda x: single(np.exp, x)),
    "log": _logarithm,
    "rsqrt": _inverse_root,
    "elu": _tabulated(lambda x, alpha: np.where(x < 0, (single(np.exp, x) - 1) * alpha, x)),
    "gelu": _tabulated(_gelu),
    "gelu_tanh": _tabulated(_gelu_tanh),
}
_WIDE_FUNCTIONS = {name: function for name, function in _FUNCTIONS.items() if name != "hard_swish"} | {
    "sigmoid": _wide_curve(curves.sigmoid, [-12]),
    "tanh": _wide_curve(curves.tanh, [-12, -11]),
}


def mapped(function: str, out: Operand, inputs: Sequence[Stored], parameters: Sequence[float]) -> Expr:
    functions, bits = {8: _FUNCTIONS, 16: _WIDE_FUNCTIONS}.get(out.element.bits, {}), out.element.bits
    require(function in functions, f"{function} is not supported on quantised {out.element}")
    # A slope may be narrower than what it multiplies.
    alike = all(x.operand.element.bits == bits for x in inputs[: 1 if function == "prelu" else None])
    require(alike, f"quantised {function} needs {bits}-bit operands to give {out}")
    return functions[function](out, *inputs, *parameters)
