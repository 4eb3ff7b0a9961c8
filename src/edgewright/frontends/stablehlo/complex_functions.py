"""Elementwise functions of complex numbers, in terms of their parts."""

from collections.abc import Callable
from functools import partial

import numpy as np

from edgewright.frontends.algebra import Algebra
from edgewright.frontends.algebra.arithmetic import power
from edgewright.frontends.stablehlo.values import Complex, Real, Value, each


def _mapped(g: Algebra, function: str, *operands: Value | float) -> Real:
    values = (np.array(x, np.float32) if isinstance(x, float) else x for x in operands)
    return each(g, partial(g.map, function), *values)


def complex_product(g: Algebra, times: Callable[[Real, Real], Real], a: Complex, b: Complex) -> Complex:
    return Complex(
        _mapped(g, "sub", times(a.real, b.real), times(a.imag, b.imag)),
        _mapped(g, "add", times(a.real, b.imag), times(a.imag, b.real)),
    )


def _scaled(g: Algebra, function: str, z: Complex, factor: Value | float) -> Complex:
    return Complex(_mapped(g, function, z.real, factor), _mapped(g, function, z.imag, factor))


def _squared_size(g: Algebra, z: Complex) -> Real:
    return _mapped(g, "add", _mapped(g, "mul", z.real, z.real), _mapped(g, "mul", z.imag, z.imag))


def _unit(g: Algebra, z: Complex) -> tuple[Complex, Real]:
    """`z` over its larger part, whose squares cannot overflow or vanish, and that part."""
    larger = _mapped(g, "max", _mapped(g, "abs", z.real), _mapped(g, "abs", z.imag))
    larger = _mapped(g, "min", _mapped(g, "max", larger, 2.0**-126), 2.0**127)
    return _scaled(g, "div", z, larger), larger


def _size(g: Algebra, z: Complex) -> Real:
    unit, larger = _unit(g, z)
    return _mapped(g, "mul", _mapped(g, "sqrt", _squared_size(g, unit)), larger)


def _quotient(g: Algebra, a: Complex, b: Complex) -> Complex:
    unit, larger = _unit(g, b)
    above = complex_product(g, partial(_mapped, g, "mul"), a, Complex(unit.real, _mapped(g, "neg", unit.imag)))
    return _scaled(g, "div", above, _mapped(g, "mul", _squared_size(g, unit), larger))


def _polar(g: Algebra, size: Real, angle: Real) -> Complex:
    return _scaled(g, "mul", Complex(_mapped(g, "cos", angle), _mapped(g, "sin", angle)), size)


def _exponential(g: Algebra, z: Complex) -> Complex:
    return _polar(g, _mapped(g, "exp", z.real), z.imag)


def _logarithm(g: Algebra, z: Complex) -> Complex:
    return Complex(_mapped(g, "log", _size(g, z)), _mapped(g, "atan2", z.imag, z.real))


def _root(exponent: float, g: Algebra, z: Complex) -> Complex:
    angle = _mapped(g, "mul", _mapped(g, "atan2", z.imag, z.real), exponent)
    return _polar(g, each(g, lambda size: power(g, size, np.array(exponent)), _size(g, z)), angle)


def _sign(g: Algebra, z: Complex) -> Complex:
    return _scaled(g, "div", z, _mapped(g, "max", _size(g, z), 2.0**-126))


def _plus(g: Algebra, z: Complex, number: float) -> Complex:
    return Complex(_mapped(g, "add", z.real, number), z.imag)


def _times_i(g: Algebra, z: Complex, sign: float = 1.0) -> Complex:
    return Complex(_mapped(g, "mul", z.imag, -sign), _mapped(g, "mul", z.real, sign))


def _sine(g: Algebra, z: Complex) -> Complex:
    pairs = ("sin", "cosh"), ("cos", "sinh")
    return Complex(*(_mapped(g, "mul", _mapped(g, a, z.real), _mapped(g, b, z.imag)) for a, b in pairs))


def _cosine(g: Algebra, z: Complex) -> Complex:
    pairs, mirrored = (("cos", "cosh"), ("sin", "sinh")), _mapped(g, "neg", z.imag)
    return Complex(*(_mapped(g, "mul", _mapped(g, a, z.real), _mapped(g, b, mirrored)) for a, b in pairs))


def _tanh(g: Algebra, z: Complex) -> Complex:
    """By the sum formula, whose terms stay finite."""
    a, b = _mapped(g, "tanh", z.real), _mapped(g, "tan", z.imag)
    return _quotient(g, Complex(a, b), Complex(np.array(1, np.float32), _mapped(g, "mul", a, b)))


def _power(g: Algebra, z: Complex, exponent: Complex) -> Complex:
    size, angle = _mapped(g, "max", _size(g, z), 2.0**-126), _mapped(g, "atan2", z.imag, z.real)
    logarithm = Complex(_mapped(g, "log", size), angle)
    return _exponential(g, complex_product(g, partial(_mapped, g, "mul"), logarithm, exponent))


def _extreme(function: str, g: Algebra, a: Complex, b: Complex) -> Complex:
    """By the real parts, and then by the imaginary ones."""
    tie = _mapped(g, "and", _mapped(g, "equal", a.real, b.real), _mapped(g, function, a.imag, b.imag))
    wins = _mapped(g, "or", _mapped(g, function, a.real, b.real), tie)
    return Complex(_mapped(g, "where", wins, a.real, b.real), _mapped(g, "where", wins, a.imag, b.imag))


def compared(g: Algebra, a: Complex, b: Complex, equal: bool) -> Real:
    same = _mapped(g, "and", _mapped(g, "equal", a.real, b.real), _mapped(g, "equal", a.imag, b.imag))
    return same if equal else _mapped(g, "not", same)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "abs": _size,
    "cbrt": partial(_root, 1 / 3),
    "cosine": _cosine,
    "divide": _quotient,
    "exponential": _exponential,
    "exponential_minus_one": lambda g, z: _plus(g, _exponential(g, z), -1.0),
    "log": _logarithm,
    "log_plus_one": lambda g, z: _logarithm(g, _plus(g, z, 1.0)),
    "logistic": lambda g, z: _plus(g, _scaled(g, "mul", _tanh(g, _scaled(g, "mul", z, 0.5)), 0.5), 0.5),
    "maximum": partial(_extreme, "greater"),
    "minimum": partial(_extreme, "less"),
    "power": _power,
    "rsqrt": partial(_root, -0.5),
    "sign": _sign,
    "sine": _sine,
    "sqrt": partial(_root, 0.5),
    "tan": lambda g, z: _times_i(g, _tanh(g, _times_i(g, z)), -1.0),
    "tanh": _tanh,
}
