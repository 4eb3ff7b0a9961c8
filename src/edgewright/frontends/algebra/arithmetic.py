"""Elementwise operations that have a cheaper form when an operand is a constant."""

import math

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.core import Algebra, Number, Tensor, shape_of, type_of
from edgewright.frontends.algebra.movement import expanded
from edgewright.ir.operators import Clamp
from edgewright.ir.operators.base import broadcast_shape

_LARGEST_EXPONENT = 16
_POWER_ERROR = 4e-6  # added before a power is cut to an integer, so that the square root of 4 is 2


def power(g: Algebra, x: Tensor, exponents: Tensor) -> Tensor:
    """The result has the type of `x`; the exponents may have another."""
    dtype, exponents = type_of(x), g.resolved(exponents)
    shape = broadcast_shape(shape_of(x), shape_of(exponents))
    if not isinstance(exponents, SSAValue):
        if not isinstance(x, SSAValue) and dtype.kind == "f":
            return np.asarray(x.astype(np.float64) ** exponents.astype(np.float64), dtype)
        exponent, *others = np.unique(exponents.astype(np.float64)).tolist() or [1.0]
        simple = (2 * exponent).is_integer() if dtype.kind == "f" else exponent >= 0 and exponent.is_integer()
        if not others and simple and abs(exponent) <= _LARGEST_EXPONENT:
            return expanded(g, _by_products(g, x, exponent), shape)
    if dtype.kind == "f" or type_of(exponents).kind != "f":
        return g.map("pow", x, g.cast(exponents, dtype))
    whole = g.map("pow", x, g.cast(exponents, dtype))
    real = g.cast(g.map("mul", g.map("pow", g.cast(x, np.float32), exponents), 1 + _POWER_ERROR), dtype)
    return g.map("where", g.map("equal", g.map("floor", exponents), exponents), whole, real)


def _by_products(g: Algebra, x: Tensor, exponent: float) -> Tensor:
    if exponent < 0:
        return g.map("div", 1.0, _by_products(g, x, -exponent))
    if exponent == 0:
        return g.map("pow", x, 0) if g.count_of(x) else np.ones(shape_of(x), type_of(x))
    if exponent <= 1:
        return x if exponent == 1 else g.map("sqrt", x)
    if rest := exponent % 1 or exponent % 2:
        return g.map("mul", _by_products(g, x, exponent - rest), _by_products(g, x, rest))
    root = _by_products(g, x, exponent / 2)
    return g.map("mul", root, root)


def clipped(g: Algebra, x: Tensor, low: Tensor | Number | None, high: Tensor | Number | None) -> Tensor:
    """None leaves a side open. Where the limits cross, the higher wins."""
    limits = [limit if limit is None or isinstance(limit, Number) else g.resolved(limit) for limit in (low, high)]
    plain = [limit is None or (not isinstance(limit, SSAValue) and np.shape(limit) == ()) for limit in limits]
    if all(plain) and type_of(x).name not in ("uint64", "bool"):
        least, most = (None if limit is None else np.asarray(limit).item() for limit in limits)
        if least == least and most == most:
            return g.move(Clamp(None if least == -math.inf else least, None if most == math.inf else most), x)
    for function, limit in zip(("max", "min"), limits):
        x = x if limit is None else g.map(function, x, limit)
    return x
