"""The values that a command's body computes with: exact integers, or floats, that are not known yet."""

from collections.abc import Callable

import numpy as np

from edgewright.describe.fields import plain
from edgewright.errors import TargetError
from edgewright.ir import scalar
from edgewright.ir.elements import Element
from edgewright.ir.primitives import Rounding
from edgewright.ir.scalar import Expr

Operator = Callable[["Symbol", "Value"], "Symbol"]


def _both_ways(function: Callable[[Expr, Expr], Expr]) -> tuple[Operator, Operator]:
    return lambda a, b: Symbol(function(*unwrap(a, b))), lambda a, b: Symbol(function(*unwrap(b, a)))


class Symbol:
    """Unlike the compiler's own expressions, which `==` tells apart, it makes every operator symbolic."""

    __array_ufunc__ = None

    def __init__(self, expr: Expr) -> None:
        self._expr = expr

    __add__, __radd__ = _both_ways(lambda a, b: a + b)
    __sub__, __rsub__ = _both_ways(lambda a, b: a - b)
    __mul__, __rmul__ = _both_ways(lambda a, b: a * b)
    __truediv__, __rtruediv__ = _both_ways(lambda a, b: a / b)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: a // b)
    __mod__, __rmod__ = _both_ways(lambda a, b: a % b)
    __lshift__, __rlshift__ = _both_ways(lambda a, b: a << b)
    __rshift__, __rrshift__ = _both_ways(lambda a, b: a >> b)
    __and__, __rand__ = _both_ways(lambda a, b: a & b)
    __or__, __ror__ = _both_ways(lambda a, b: a | b)
    __xor__, __rxor__ = _both_ways(lambda a, b: a ^ b)
    __lt__, __gt__ = _both_ways(lambda a, b: a < b)
    __le__, __ge__ = _both_ways(lambda a, b: a <= b)
    __eq__ = _both_ways(scalar.equal)[0]  # type: ignore[assignment]
    __ne__ = _both_ways(lambda a, b: 1 - scalar.equal(a, b))[0]  # type: ignore[assignment]

    def __neg__(self) -> "Symbol":
        return Symbol(-self._expr)

    def __invert__(self) -> "Symbol":
        return Symbol(~self._expr)

    def __abs__(self) -> "Symbol":
        return Symbol(abs(self._expr))

    def __bool__(self) -> bool:
        raise TargetError(
            "a symbolic value is neither true nor false: write where(condition, a, b) in place of `if`, "
            "& and | in place of `and` and `or`, and minimum or maximum in place of min or max. "
            "`if` works on a field that is a OneOf(…)"
        )

    def __index__(self) -> int:
        raise TargetError("a symbolic value is not known yet: loop over it with axis(…), or make its field a OneOf")

    def __pow__(self, _: object) -> "Symbol":
        raise TargetError("there is no **: multiply, write 1 << n for a power of two, or in a kernel use power(x, y)")

    __rpow__ = __pow__


Value = Symbol | int | float


def unwrap(*values: object) -> list[Expr]:
    for value in values:
        if not isinstance(value, Symbol | int | float | np.integer):
            raise TargetError("this is not a number: a register or view is used element by element, as in rs1[0]")
    return [value._expr if isinstance(value, Symbol) else scalar.const(value) for value in values]


def minimum(a: Value, b: Value) -> Symbol:
    return Symbol(scalar.minimum(*unwrap(a, b)))


def maximum(a: Value, b: Value) -> Symbol:
    return Symbol(scalar.maximum(*unwrap(a, b)))


def ceildiv(a: Value, b: Value) -> Symbol:
    """`a` / `b`, rounded up."""
    top, bottom = unwrap(a, b)
    return Symbol((top + bottom - 1) // bottom)


def where(condition: Value, a: Value, b: Value) -> Symbol:
    """`a` where the condition is not zero, else `b`."""
    return Symbol(scalar.where(*unwrap(condition, a, b)))


def shift(value: Value, bits: Value, rounding: Rounding = "floor") -> Symbol:
    """`value` / 2**`bits`, rounded by `floor`, `zero`, `half_up`, `half_away` or `half_even`."""
    shifted, amount = unwrap(value, bits)
    return Symbol(scalar.shift(shifted, amount, rounding))


def _integer_type(element: Element) -> Element:
    if not isinstance(element, Element) or element.real:
        raise TargetError("the integer type comes first, as in sat(i8, value)")
    return plain(element)


def wrap(element: Element, value: Value) -> Symbol:
    """Keep the low bits, as two's complement hardware does."""
    return Symbol(scalar.wrap(_integer_type(element), *unwrap(value)))


def sat(element: Element, value: Value) -> Symbol:
    """Clamp to the range of `element`."""
    return Symbol(scalar.sat(_integer_type(element), *unwrap(value)))
