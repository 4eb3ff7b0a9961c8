"""Floats of other widths, as their bits. Arithmetic is in float32, so these only convert."""

from edgewright.ir.elements import Element, f32, i32
from edgewright.ir.scalar import Expr, apply, clamp, equal, maximum, minimum, shift, to_float, where, within, wrap

_FRACTION_BITS = {16: 10, 32: 23, 64: 52}


def _layout(element: Element) -> tuple[int, int, int]:
    """The bits of the fraction, the exponent's bias, and infinity."""
    fraction = _FRACTION_BITS[element.bits]
    exponent = element.bits - 1 - fraction
    return fraction, (1 << exponent - 1) - 1, (1 << exponent) - 1 << fraction


def _narrowed(magnitude: Expr, old: Element, new: Element) -> Expr:
    (old_fraction, old_bias, old_infinity), (fraction, bias, infinity) = _layout(old), _layout(new)
    exponent = (magnitude >> old_fraction) - old_bias + bias
    significand = magnitude & (1 << old_fraction) - 1 | 1 << old_fraction
    dropped = old_fraction - fraction + clamp(1 - exponent, 0, fraction + 2)
    # The leading one adds to the exponent, as does a fraction that rounds up to two.
    finite = (maximum(exponent - 1, 0) << fraction) + shift(significand, dropped, "half_even")
    return where(magnitude > old_infinity, infinity | 1 << fraction - 1, minimum(finite, infinity))


def _widened(magnitude: Expr, old: Element, new: Element) -> Expr:
    (old_fraction, old_bias, old_infinity), (fraction, bias, infinity) = _layout(old), _layout(new)
    moved = magnitude << fraction - old_fraction
    # A subnormal is a whole number of the least step, which a float32 holds exactly, and normalises.
    whole = within(apply("bits", to_float(minimum(magnitude, 1 << old_fraction))), (0, i32.hi))
    subnormal = (whole << fraction - 23) + (bias - 127 + 1 - old_bias - old_fraction << fraction)
    normal = where(magnitude < old_infinity, moved + (bias - old_bias << fraction), moved | infinity)
    found = where(magnitude < 1 << old_fraction, where(equal(magnitude, 0), 0, subnormal), normal)
    return within(found, (0, (1 << new.bits - 1) - 1))


def _converted(bits: Expr, old: Element, new: Element) -> Expr:
    """The result's bits, as a signed integer."""
    magnitude = (_narrowed if new.bits < old.bits else _widened)(bits & (1 << old.bits - 1) - 1, old, new)
    return magnitude | where(bits >> old.bits - 1, -(1 << new.bits - 1), 0)


def decoded(bits: Expr, element: Element) -> Expr:
    """The nearest float32."""
    return apply("from_bits", wrap(i32, _converted(bits, element, f32)))


def encoded(value: Expr, element: Element) -> Expr:
    return wrap(element.stored, _converted(apply("bits", value), f32, element))
