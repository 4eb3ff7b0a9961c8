"""The scalar language's primitives: for each, its value on arrays and its bounds on integers.

Integers are exact. Only `wrap`, `shift`, `divide` and `round` lose anything, and each says how.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from edgewright.ir.elements import Array, Element, i32

Rounding = Literal["floor", "zero", "half_up", "half_away", "half_even"]
Range = tuple[int, int]


@dataclass(frozen=True)
class Primitive:
    """Both functions take the node's attribute first, then one value or range for each operand."""

    value: Callable[..., Any]
    bounds: Callable[..., Range] | None = None
    result: Literal["same", "integer", "real"] = "same"


def rounded_quotient(rounding: Rounding, a: Any, b: Any) -> Any:
    """a / b for b > 0, on Python integers or arrays."""
    quotient, rest = a // b, a % b
    if rounding == "floor":
        return quotient
    if rounding == "zero":
        return quotient + ((rest != 0) & (a < 0))
    tie_goes_up = {"half_up": True, "half_away": a >= 0, "half_even": quotient % 2 == 1}[rounding]
    return quotient + ((rest > b - rest) | ((rest == b - rest) & tie_goes_up))


def _corners(function: Callable[[Any, int, int], int]) -> Callable[..., Range]:
    def bounds(attr: Any, a: Range, b: Range) -> Range:
        values = [function(attr, x, y) for x in a for y in b]
        return min(values), max(values)

    return bounds


def _bitwise(_: None, a: Range, b: Range) -> Range:
    bits = max((~value if value < 0 else value).bit_length() for value in (*a, *b))
    return -(1 << bits) if min(a[0], b[0]) < 0 else 0, (1 << bits) - 1


def _and_bounds(_: None, a: Range, b: Range) -> Range:
    limits = [hi for lo, hi in (a, b) if lo >= 0]
    return (0, min(limits)) if limits else _bitwise(None, a, b)


def _equal_bounds(_: None, a: Range, b: Range) -> Range:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _wrap(element: Element, a: Array) -> Array:
    return a if element.bits == 64 else ((a - element.lo) & ((1 << element.bits) - 1)) + element.lo


def _round(attr: tuple[Rounding, int, int], a: Array) -> Array:
    rounding, lo, hi = attr
    exact = np.clip(np.nan_to_num(a.astype(np.float64), nan=lo), lo, hi)
    rules: dict[Rounding, Callable[[Array], Array]] = {
        "floor": np.floor,
        "zero": np.trunc,
        "half_up": lambda x: np.floor(x + 0.5),
        "half_away": lambda x: np.trunc(x + np.copysign(0.5, x)),
        "half_even": np.rint,
    }
    return rules[rounding](exact).astype(np.int64)


def _leading_zeros(_: None, a: Array) -> Array:
    return np.asarray(32 - np.frexp(a.astype(np.float64))[1], np.int64)


def _flag(values: Array) -> Array:
    return np.asarray(values, np.int64)


PRIMITIVES: dict[str, Primitive] = {
    "add": Primitive(lambda _, a, b: a + b, lambda _, a, b: (a[0] + b[0], a[1] + b[1])),
    "sub": Primitive(lambda _, a, b: a - b, lambda _, a, b: (a[0] - b[1], a[1] - b[0])),
    "mul": Primitive(lambda _, a, b: a * b, _corners(lambda _, x, y: x * y)),
    # A NaN in the first operand passes through; one in the second is ignored.
    "min": Primitive(lambda _, a, b: np.where(b < a, b, a), lambda _, a, b: (min(a[0], b[0]), min(a[1], b[1]))),
    "max": Primitive(lambda _, a, b: np.where(a < b, b, a), lambda _, a, b: (max(a[0], b[0]), max(a[1], b[1]))),
    "divide": Primitive(rounded_quotient, _corners(rounded_quotient)),
    "mod": Primitive(lambda _, a, b: a % b, lambda _, a, b: (0, b[1] - 1)),
    "shl": Primitive(lambda _, a, n: a << n, _corners(lambda _, x, n: x << n)),
    "shift": Primitive(
        lambda rounding, a, n: a >> n if rounding == "floor" else rounded_quotient(rounding, a, 1 << n),
        _corners(lambda rounding, x, n: rounded_quotient(rounding, x, 1 << n)),
    ),
    "and": Primitive(lambda _, a, b: a & b, _and_bounds),
    "or": Primitive(lambda _, a, b: a | b, _bitwise),
    "xor": Primitive(lambda _, a, b: a ^ b, _bitwise),
    "lt": Primitive(lambda _, a, b: _flag(a < b), lambda _, a, b: (int(a[1] < b[0]), int(a[0] < b[1])), "integer"),
    "le": Primitive(lambda _, a, b: _flag(a <= b), lambda _, a, b: (int(a[1] <= b[0]), int(a[0] <= b[1])), "integer"),
    "eq": Primitive(lambda _, a, b: _flag(a == b), _equal_bounds, "integer"),
    "where": Primitive(lambda _, c, a, b: np.where(c, a, b), lambda _, c, a, b: (min(a[0], b[0]), max(a[1], b[1]))),
    "wrap": Primitive(_wrap, lambda element, a: (element.lo, element.hi)),
    # A promise about a range that intervals cannot see. It computes nothing.
    "within": Primitive(lambda _, a: a, lambda known, a: (max(known[0], a[0]), min(known[1], a[1]))),
    # Its operand, with whatever uses it left for run time: that may take less flash than the results would.
    "late": Primitive(lambda _, a: a, lambda _, a: a),
    "clz": Primitive(_leading_zeros, lambda _, a: (32 - a[1].bit_length(), 32 - a[0].bit_length())),
    "div": Primitive(lambda _, a, b: a / b),
    "sqrt": Primitive(lambda _, a: np.sqrt(a)),
    "float": Primitive(lambda _, a: a.astype(np.float32), None, "real"),
    "round": Primitive(_round, lambda attr, a: attr[1:], "integer"),
    "bits": Primitive(lambda _, a: a.view(np.int32).astype(np.int64), lambda _, a: (i32.lo, i32.hi), "integer"),
    "from_bits": Primitive(lambda _, a: a.astype(np.int32).view(np.float32), None, "real"),
}
