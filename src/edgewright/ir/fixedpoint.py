"""TensorFlow Lite Micro's fixed-point arithmetic, bit for bit, as scalar expressions.

A number with n integer bits is an int32 that stands for itself times 2**(n - 31).
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from edgewright.ir.elements import Array, Element, i16, i32
from edgewright.ir.scalar import Expr, Value, apply, equal, lift, maximum, minimum, sat, shift, where, within
from edgewright.ir.tensors import constant_at

ROOT_SHIFTS = 0, 12  # the range of the shift that `inverse_root` gives
_WIDE_SUM = Element(48)


def split_multiplier(factor: ArrayLike) -> tuple[Array, Array]:
    """A real factor as a 31-bit mantissa and a power of two. One below 2**-32 becomes zero."""
    fraction, exponent = np.frexp(np.asarray(factor, np.float64))
    mantissa = np.trunc(fraction * 2.0**31 + np.copysign(0.5, fraction)).astype(np.int64)
    carried = mantissa == 1 << 31
    mantissa, exponent = mantissa >> carried, exponent.astype(np.int64) + carried
    return np.where(exponent < -31, 0, mantissa), np.where(exponent < -31, 0, exponent)


def high_product(a: Value, b: Value) -> Expr:
    """The product of two fixed-point numbers, with ties rounded up."""
    return shift(lift(a) * b, 31, "half_up")


def scale_by(value: Expr, mantissa: ArrayLike, exponent: ArrayLike, channel: Value = 0) -> Expr:
    """Multiply by a split factor, one in all or one for each `channel`, rounding twice as TFLite does."""
    mantissas, exponents = np.atleast_1d(mantissa), np.atleast_1d(exponent)
    # Past 31 bits any value but zero saturates already.
    raised = sat(i32, value * constant_at("gain", 1 << np.clip(exponents, 0, 31), channel))
    product = high_product(raised, constant_at("multiplier", mantissas, channel))
    return shift(product, constant_at("shift", np.maximum(-exponents, 0), channel), "half_away")


def rescale(value: Expr, factor: ArrayLike, channel: Value = 0) -> Expr:
    return scale_by(value, *split_multiplier(factor), channel)


def short_multiplier(factor: ArrayLike) -> tuple[Array, Array]:
    """A real factor as a 15-bit mantissa and a power of two."""
    mantissa, exponent = split_multiplier(factor)
    return np.minimum((mantissa + (1 << 15)) >> 16, i16.hi), exponent


def rescale_wide(value: Expr, factor: ArrayLike, channel: Value = 0) -> Expr:
    """For TFLite's sums of up to 48 bits, which get a short multiplier and one rounding."""
    mantissas, exponents = map(np.atleast_1d, short_multiplier(factor))
    # With no shift at all, any value but two saturates a 16-bit result already.
    bits = constant_at("shift", np.maximum(15 - exponents, 0), channel)
    return shift(sat(_WIDE_SUM, value) * constant_at("multiplier", mantissas, channel), bits, "half_up")


def _fixed(value: float, integer_bits: int = 0) -> int:
    return min(round(value * 2.0 ** (31 - integer_bits)), i32.hi)


def _scaled_up(value: Expr, bits: int) -> Expr:
    return sat(i32, value << bits)


def exp_of_negative(x: Expr, integer_bits: int) -> Expr:
    """exp(x) for x <= 0, with no integer bits."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    remainder = (x & (quarter - 1)) - quarter
    # A Taylor series around -1/8 covers the last quarter; each higher bit of x is one more factor.
    d = _scaled_up(remainder, integer_bits) + _fixed(1 / 8)
    d2 = high_product(d, d)
    d3, d4 = high_product(d2, d), high_product(d2, d2)
    higher = shift(high_product(shift(d4, 2, "half_away") + d3, _fixed(1 / 3)) + d2, 1, "half_away")
    centre = _fixed(math.exp(-1 / 8))
    result = sat(i32, high_product(d + higher, centre) + centre)
    for power in range(-2, min(integer_bits, 5)):
        factor = _fixed(math.exp(-(2.0**power)))
        result = where((remainder - x) & (1 << (fraction_bits + power)), high_product(result, factor), result)
    return within(where(equal(x, 0), i32.hi, result), (0, i32.hi))


def _twice_reciprocal(x: Expr) -> Expr:
    """2 / (1 + x) for x in [0, 1], with two integer bits, by three Newton steps."""
    half = shift(x + i32.hi, 1, "half_away")
    guess = high_product(half, _fixed(-32 / 17, 2)) + _fixed(48 / 17, 2)
    for _ in range(3):
        error = within(_fixed(1, 2) - high_product(half, guess), (-(1 << 27), 1 << 27))
        guess = guess + high_product(guess, error) * 4
    return guess


def one_over_one_plus(x: Expr) -> Expr:
    return _scaled_up(_twice_reciprocal(x), 1)


def logistic(x: Expr, integer_bits: int) -> Expr:
    positive = one_over_one_plus(exp_of_negative(-abs(x), integer_bits))
    return where(equal(x, 0), 1 << 30, where(x > 0, positive, i32.hi - positive))


def tanh(x: Expr, integer_bits: int) -> Expr:
    # One more integer bit doubles the argument.
    positive = _scaled_up(_twice_reciprocal(exp_of_negative(-abs(x), integer_bits + 1)) - _fixed(1, 2), 2)
    return where(equal(x, 0), 0, where(x < 0, -positive, positive))


def input_radius(integer_bits: int, exponent: int) -> int:
    """The largest input that, scaled by 2**exponent, still fits `integer_bits`."""
    return math.floor(((1 << integer_bits) - 1) * 2.0 ** (31 - integer_bits - exponent))


def inverse_root(x: Expr) -> tuple[Expr, Expr]:
    """1 / sqrt(x) for an integer, as a number with no integer bits and a shift to the right. Below 1, x counts as 1."""
    large = x >= 1 << 29
    reduced = within(maximum(where(large, x >> 2, x), 2), (2, (1 << 29) - 1))
    pairs = (apply("clz", reduced) - 1 >> 1) - 1
    half = shift(within(reduced << pairs * 2, (1 << 27, 1 << 29)) >> 1, 1, "half_away")
    guess = lift(_fixed(1, 3))
    for _ in range(5):
        cube = _scaled_up(high_product(high_product(guess, guess), guess), 6)
        better = high_product(guess, _fixed(1.5, 3)) - high_product(half, cube)
        guess = within(better * 8, (0, _fixed(3, 3)))
    root, bits = high_product(guess, _fixed(math.sqrt(0.5))), 11 + large - pairs
    return where(x <= 1, i32.hi, sat(i32, root << maximum(-bits, 0))), where(x <= 1, 0, maximum(bits, 0))


def logarithm(x: Expr, integer_bits: int, result_bits: int) -> Expr:
    """log(x) for x >= 1: a multiple of log(2) / 2, and a rational function of what remains near 2**-0.25."""
    root, root_half, fraction_bits = 2**0.25, _fixed(math.sqrt(0.5)), 30 - result_bits
    whole, halved = (apply("clz", part) - 1 for part in (x, high_product(x, root_half)))
    rest = minimum(_scaled_up(high_product(sat(i32, x << whole), root_half), 1), sat(i32, x << halved))
    quarters = maximum((integer_bits - whole) * 4 - 3, (integer_bits - halved) * 4 - 1)
    rest, centre = within(rest, (1 << 30, i32.hi)), _fixed(1 / root)
    mean, gap = shift(rest + centre, 1, "half_away"), (rest - centre) * 2
    square = high_product(gap, gap)
    above = high_product(gap, rest) + high_product(high_product(gap, square), _fixed(11 / 240 * root))
    series = gap + _fixed(2 / root - root) + high_product(square, _fixed(root / 20))
    below = within(high_product(mean, series) + high_product(gap, _fixed(root / 4)), (-(1 << 30), i32.hi))
    quotient = high_product(shift(above, result_bits + 1, "half_away"), one_over_one_plus(below))
    return _scaled_up(high_product(quarters << fraction_bits - 2, _fixed(math.log(2))) + quotient, 1)
