"""Transcendental functions as scalar expressions, so that they need no math library and can be vectorised.

Errors are against float64, and are checked in the tests.
"""

import math

from edgewright.ir.elements import i32
from edgewright.ir.primitives import Rounding
from edgewright.ir.scalar import Expr, apply, clamp, const, equal, maximum, to_float, to_integer, where, within, wrap

# ln 2 in two parts; the first has few enough bits that its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH


def polynomial(x: Expr, coefficients: list[float]) -> Expr:
    """Coefficients go from the constant term up."""
    result = const(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _power_of_two(exponent: Expr) -> Expr:
    return apply("from_bits", (within(exponent, (-126, 127)) + 127) << 23)


def sqrt(x: Expr) -> Expr:
    return apply("sqrt", x)


def exp(x: Expr) -> Expr:
    """Relative error below 3e-7 where the result is a normal number."""
    x = clamp(x, -104.0, 89.0)
    twos = to_integer(x * math.log2(math.e) + 151.5, "zero", 0, 281) - 151
    rest = x - to_float(twos) * _LN2_HIGH - to_float(twos) * _LN2_LOW
    series = polynomial(rest, [1 / math.factorial(n) for n in range(8)])
    # Two factors, so that each stays normal while the result overflows or fades as it should.
    return series * _power_of_two(twos >> 1) * _power_of_two(twos - (twos >> 1))


def expm1(x: Expr) -> Expr:
    """Relative error below 1e-6."""
    return where(abs(x) < 0.4, x * polynomial(x, [1 / math.factorial(n) for n in range(1, 9)]), exp(x) - 1.0)


def log(x: Expr) -> Expr:
    """Relative error below 3e-7."""
    subnormal = x < 2.0**-126
    bits = apply("bits", where(subnormal, x * 2.0**24, x))
    twos = (bits - 0x3F3504F3) >> 23  # leaves a mantissa between √½ and √2
    mantissa = apply("from_bits", wrap(i32, bits - (twos << 23)))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    series = ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 11, 2)])
    exponent = to_float(twos - where(subnormal, 24, 0))
    finite = exponent * _LN2_HIGH + (exponent * _LN2_LOW + series)
    return where(x > 0.0, where(x < math.inf, finite, x), where(equal(x, 0.0), -math.inf, math.nan))


def sigmoid(x: Expr) -> Expr:
    """Relative error below 5e-7 where the result is a normal number."""
    return 1.0 / (1.0 + exp(-x))


def tanh(x: Expr) -> Expr:
    """Relative error below 1e-6."""
    grown = expm1(clamp(x, -10.0, 10.0) * 2.0)
    return grown / (grown + 2.0)


def softplus(x: Expr) -> Expr:
    """Relative error below 1e-6 where the result is a normal number."""
    small = exp(-abs(x))
    ratio = small / (small + 2.0)  # log(1 + small) is 2 atanh(ratio), in which no sum drops a small term
    return where(x > 0.0, x, 0.0) + ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 15, 2)])


def erf(x: Expr) -> Expr:
    """Relative error below 1e-6: a Taylor series near zero, and beyond it Abramowitz and Stegun, 7.1.26."""
    series = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(8)]
    t = 1.0 / (1.0 + abs(x) * 0.3275911)
    tail = t * polynomial(t, [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]) * exp(-(x * x))
    return where(abs(x) < 0.75, x * polynomial(x * x, series), where(x < 0.0, tail - 1.0, 1.0 - tail))


def log1p(x: Expr) -> Expr:
    """Relative error below 1e-6."""
    ratio = x / (x + 2.0)
    return where(abs(x) < 0.4, ratio * polynomial(ratio * ratio, [2 / n for n in range(1, 13, 2)]), log(x + 1.0))


def sign_bit(x: Expr) -> Expr:
    return apply("bits", x) < 0


def with_sign(x: Expr, negated: Expr) -> Expr:
    return where(negated, -x, x)


def rounded(x: Expr, rounding: Rounding) -> Expr:
    """A whole number, as a float. Larger ones have no fraction."""
    limit = 1 << 23
    return where(abs(x) < float(limit), to_float(to_integer(x, rounding, -limit, limit)), x)


def power(x: Expr, y: Expr) -> Expr:
    """Whole exponents up to 31 are products, so 2³ is 8. Otherwise the relative error is below 3e-7 (2 + |y ln x|)."""
    whole, count = equal(rounded(y, "zero"), y), to_integer(abs(y), "zero", 0, 1 << 24)
    product, square = const(1.0), where(y < 0.0, 1.0 / abs(x), abs(x))
    for bit in range(5):
        product, square = product * where(count & 1 << bit, square, 1.0), square * square
    size = where(whole & (count < 32), product, where(equal(abs(x), 1.0), 1.0, exp(y * log(abs(x)))))
    signed = with_sign(size, sign_bit(x) & whole & count)
    return where((x < 0.0) & (x > -math.inf) & (1 - whole), math.nan, signed)


def _parts(x: Expr) -> tuple[Expr, Expr]:
    """|x| is the first times 2 ** (the second - 150)."""
    bits = apply("bits", x) & i32.hi
    exponent = maximum(bits >> 23, 1)
    return within(bits - (exponent - 1 << 23), (0, 0xFF_FFFF)), exponent


def remainder(x: Expr, y: Expr) -> Expr:
    """C's fmod, exactly: long division of the significands, 39 bits at a time."""
    (rest, high), (divisor, low) = _parts(x), _parts(y)
    for done in range(0, 254, 39):
        rest = (rest << clamp(high - low - done, 0, 39)) % maximum(divisor, 1)
    twos = low - 150
    size = to_float(rest) * _power_of_two(twos >> 1) * _power_of_two(twos - (twos >> 1))
    defined = (abs(x) < math.inf) & (abs(y) > 0.0)
    return where(defined, where(abs(x) < abs(y), x, with_sign(size, sign_bit(x))), math.nan)
