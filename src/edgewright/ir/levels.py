"""Magnitudes and logarithms of a spectrum in integers, with no division."""

import math

import numpy as np

from edgewright.ir.elements import i32
from edgewright.ir.scalar import Expr, apply, const, maximum, minimum, within

LOG_BITS = 24
_ROTATIONS = range(1, 7)
_SERIES = np.polynomial.Chebyshev.interpolate(lambda t: np.log2(1 + t), 6, (0, 1)).convert(
    kind=np.polynomial.Polynomial
)


def magnitude(re: Expr, im: Expr) -> Expr:
    """Of a complex number below 2**30 in size, to 7e-5 of it and a few steps. Shifts turn it onto the real axis."""
    x, y = maximum(abs(re), abs(im)), minimum(abs(re), abs(im))
    for step in _ROTATIONS:
        x, y = within(x + (y >> step), (0, i32.hi)), abs(y - (x >> step))
    growth = math.prod(math.hypot(1, 2.0**-step) for step in _ROTATIONS)
    shortfall = 4.0 ** -_ROTATIONS[-1] / 4  # half the most that the angle left over costs
    return x * round(2**32 * (1 + shortfall) / growth) >> 32


def bit_length(x: Expr) -> Expr:
    """Of a number from 0 to 2**32 - 1."""
    return 32 - apply("clz", x)


def log2(x: Expr) -> Expr:
    """Of a positive number of up to 63 bits, with `LOG_BITS` fraction bits, to 3e-6."""
    dropped = bit_length(x >> 31)
    top = within(x >> dropped, (1, i32.hi))
    raised = 31 - bit_length(top)
    fraction = (within(top << raised, (1 << 30, i32.hi)) - (1 << 30)) * 2
    series = const(0)
    for coefficient in reversed(_SERIES.coef):
        series = (series * 2 * fraction >> 32) + round(coefficient * 2**27)
    return (dropped - raised + 30 << LOG_BITS) + (series >> 27 - LOG_BITS)
