"""Circular and hyperbolic functions as scalar expressions. Errors are against float64, and are checked in the tests."""

import math
from functools import cache

import numpy as np

from edgewright.ir.elements import Array, i32, i64
from edgewright.ir.floatmath import exp, expm1, log, log1p, polynomial, sign_bit, sqrt, with_sign
from edgewright.ir.scalar import Expr, apply, equal, maximum, minimum, to_float, where, wrap
from edgewright.ir.tensors import constant_at

_LEAST_EXPONENT = 126  # as stored; smaller angles are below 1/2, and need no reduction


@cache
def _turns_in_a_step() -> Array:
    """For each exponent, the turns in one step of a float32: the 64 bits after the point."""
    one = 1 << 320

    def arctangent_of_inverse(n: int) -> int:
        return sum(one // n**k // k * (2 - k % 4) for k in range(1, 140, 2))

    turn = 32 * arctangent_of_inverse(5) - 8 * arctangent_of_inverse(239)  # Machin's formula
    steps = [(one << 64 + exponent - 150) // turn % (1 << 64) for exponent in range(_LEAST_EXPONENT, 256)]
    return np.array(steps, np.uint64).view(np.int64)


def _reduced(x: Expr) -> tuple[Expr, Expr, Expr]:
    """|x| as quarter turns, and the sine and cosine of what is left. Whole turns overflow, so any size is exact."""
    bits = apply("bits", x) & i32.hi
    step = constant_at("turns", _turns_in_a_step(), maximum((bits >> 23) - _LEAST_EXPONENT, 0))
    turns = wrap(i64, (bits & 0x7F_FFFF | 0x80_0000) * step)
    rest = wrap(i64, turns * 4)
    quarters = to_float(rest >> 40) * 2.0**-24 + to_float(rest >> 16 & 0xFF_FFFF) * 2.0**-48
    small = abs(x) < math.pi / 4
    angle = where(small, abs(x), where(abs(x) < math.inf, quarters * (math.pi / 2), math.nan))
    series = [(-1) ** (n // 2) / math.factorial(n) for n in range(11)]
    sine, cosine = angle * polynomial(angle * angle, series[1::2]), polynomial(angle * angle, series[::2])
    return where(small, 0, (turns >> 61) + 1 >> 1 & 3), sine, cosine


def _sine_of(quadrant: Expr, sine: Expr, cosine: Expr) -> Expr:
    return with_sign(where(quadrant & 1, cosine, sine), quadrant & 2)


def sin(x: Expr) -> Expr:
    """Error below 2e-7."""
    return with_sign(_sine_of(*_reduced(x)), x < 0.0)


def cos(x: Expr) -> Expr:
    """Error below 2e-7."""
    quadrant, sine, cosine = _reduced(x)
    return _sine_of(quadrant + 1, sine, cosine)


def tan(x: Expr) -> Expr:
    """Relative error below 1e-6, for angles that are over 1e-5 from a multiple of a quarter turn."""
    quadrant, sine, cosine = _reduced(x)
    return with_sign(where(quadrant & 1, -cosine, sine) / where(quadrant & 1, sine, cosine), x < 0.0)


def atan2(y: Expr, x: Expr) -> Expr:
    """Relative error below 1e-6."""
    low, high = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    slope = where(equal(low, high), where(high > 0.0, 1.0, 0.0), low / high)
    steep = slope > math.tan(math.pi / 8)
    t = where(steep, (slope - 1.0) / (slope + 1.0), slope)
    angle = t * polynomial(t * t, [(-1) ** n / (2 * n + 1) for n in range(9)]) + where(steep, math.pi / 4, 0.0)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return where(equal(y, y), with_sign(where(sign_bit(x), math.pi - angle, angle), sign_bit(y)), y)


def _other_side(x: Expr) -> Expr:
    return sqrt((1.0 - x) * (1.0 + x))


def asin(x: Expr) -> Expr:
    return atan2(x, _other_side(x))


def acos(x: Expr) -> Expr:
    return atan2(_other_side(x), x)


def _half_exp(x: Expr) -> Expr:
    """exp(|x|) / 2, which is finite a little beyond where exp is."""
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root


def sinh(x: Expr) -> Expr:
    grown = expm1(abs(x))
    return with_sign(where(abs(x) < 20.0, (grown + grown / (grown + 1.0)) * 0.5, _half_exp(x)), x < 0.0)


def cosh(x: Expr) -> Expr:
    return _half_exp(x) + 0.25 / _half_exp(x)


def asinh(x: Expr) -> Expr:
    near = log1p(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x)))
    return with_sign(where(abs(x) < 1e9, near, log(abs(x)) + math.log(2)), x < 0.0)


def acosh(x: Expr) -> Expr:
    above = x - 1.0
    return where(x < 1e9, log1p(above + sqrt(above) * sqrt(x + 1.0)), log(x) + math.log(2))


def atanh(x: Expr) -> Expr:
    return with_sign(log1p(abs(x) * 2.0 / (1.0 - abs(x))) * 0.5, x < 0.0)
