"""The language of custom operators. What docs/custom-operators.md does not list is private."""

from collections.abc import Callable as _Callable

from edgewright.describe import Max, Sum, axis, f32, i8, i16, i32, maximum, minimum, sat, shift, u8, where, wrap
from edgewright.describe.fields import plain as _plain
from edgewright.describe.symbols import Symbol as _Symbol
from edgewright.describe.symbols import Value as _Value
from edgewright.describe.symbols import unwrap as _unwrap
from edgewright.frontends.custom import temporary
from edgewright.ir import scalar as _scalar
from edgewright.ir.elements import Element as _Element
from edgewright.ir.operators.functions import ON_FLOATS as _ON_FLOATS

__all__ = [
    "Max", "Sum", "atan2", "axis", "cos", "erf", "exp", "f32", "floor", "i8", "i16", "i32", "log", "maximum", "minimum",
    "power", "sat", "shift", "sigmoid", "sin", "sqrt", "tanh", "temporary", "to_float", "to_integer", "u8",
    "where", "wrap",
]  # fmt: skip


def _on_floats(name: str) -> _Callable[..., _Symbol]:
    return lambda *values: _Symbol(_ON_FLOATS[name](*(_scalar.lift(value, True) for value in _unwrap(*values))))


atan2, cos, erf, exp, floor, log = map(_on_floats, ("atan2", "cos", "erf", "exp", "floor", "log"))
power, sigmoid, sin, sqrt, tanh = map(_on_floats, ("pow", "sigmoid", "sin", "sqrt", "tanh"))


def to_float(value: _Value) -> _Symbol:
    return _Symbol(_scalar.to_float(*_unwrap(value)))


def to_integer(type: _Element, value: _Value) -> _Symbol:
    """The nearest value of `type`, with ties to even."""
    element, (real,) = _plain(type), _unwrap(value)
    hi = element.hi - (element.hi + 1 >> 24 if element.bits > 24 else 0) + (element.bits > 24)  # a float32 holds it
    return _Symbol(_scalar.to_integer(real, "half_even", element.lo, hi))
