"""The functions of `nn.map` on floats, plain integers and Booleans. Operands come first, then parameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from edgewright.ir import floatmath
from edgewright.ir.elements import Element, boolean, i64, u64
from edgewright.ir.floatmath import erf, exp, expm1, log, log1p, sigmoid, softplus, sqrt, tanh
from edgewright.ir.operators.base import comparable, require
from edgewright.ir.scalar import ONE, Expr, clamp, const, divide, equal, maximum, minimum, where, wrap
from edgewright.ir.trigonometry import acos, acosh, asin, asinh, atan2, atanh, cos, cosh, sin, sinh, tan

Function = Callable[..., Expr]

_COMPARISONS: dict[str, Function] = {
    "equal": equal,
    "not_equal": lambda a, b: 1 - equal(a, b),
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "greater": lambda a, b: a > b,
    "greater_equal": lambda a, b: a >= b,
}
_FLOAT_TESTS: dict[str, Function] = {"is_nan": lambda x: 1 - equal(x, x), "is_inf": lambda x: equal(abs(x), math.inf)}
PREDICATES = frozenset([*_COMPARISONS, *_FLOAT_TESTS])

_RING: dict[str, Function] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "neg": lambda x: -x,
}
_BITWISE: dict[str, Function] = {"and": lambda a, b: a & b, "or": lambda a, b: a | b, "xor": lambda a, b: a ^ b}
_ON_BOOLEANS: dict[str, Function] = _BITWISE | _COMPARISONS | {"not": lambda x: 1 - x, "max": maximum, "min": minimum}


def _floored(rest: Expr, divisor: Expr) -> Expr:
    """Whether a remainder has the other sign than its divisor, so that rounding down differs from cutting."""
    return ((rest < 0) & (divisor > 0)) | ((rest > 0) & (divisor < 0))


def _float_modulo(a: Expr, b: Expr) -> Expr:
    rest = floatmath.remainder(a, b)
    return where(_floored(rest, b), rest + b, rest)


def _log_add_exp(a: Expr, b: Expr) -> Expr:
    return where(equal(a, b), a + math.log(2), maximum(a, b) + softplus(-abs(a - b)))


ON_FLOATS: dict[str, Function] = {
    **_RING,
    **_COMPARISONS,
    **_FLOAT_TESTS,
    "abs": abs,
    "sign": lambda x: where(x > 0.0, 1.0, where(x < 0.0, -1.0, x)),
    "max": lambda a, b: where(equal(b, b), maximum(a, b), b),  # a NaN in either operand passes through
    "min": lambda a, b: where(equal(b, b), minimum(a, b), b),
    "div": lambda a, b: a / b,
    "floor_div": lambda a, b: floatmath.rounded(a / b, "floor"),
    "rem": floatmath.remainder,  # with the sign of the dividend
    "mod": _float_modulo,  # with the sign of the divisor
    "pow": floatmath.power,
    "floor": lambda x: floatmath.rounded(x, "floor"),
    "ceil": lambda x: -floatmath.rounded(-x, "floor"),
    "trunc": lambda x: floatmath.rounded(x, "zero"),
    "round": lambda x: floatmath.rounded(x, "half_even"),
    "round_away": lambda x: floatmath.rounded(x, "half_away"),
    "rsqrt": lambda x: 1.0 / sqrt(x),
    "log_add_exp": _log_add_exp,
    **{f.__name__: f for f in (sqrt, exp, expm1, log, log1p, erf, tanh, sigmoid, softplus)},
    **{f.__name__: f for f in (sin, cos, tan, asin, acos, atan2, sinh, cosh, asinh, acosh, atanh)},
    "atan": lambda x: atan2(x, const(1.0)),
    "relu": lambda x: maximum(x, 0.0),
    "prelu": lambda x, slope: where(x < 0.0, x * slope, x),
    "leaky_relu": lambda x, slope: where(x < 0.0, x * slope, x),
    "thresholded_relu": lambda x, threshold: where(x > threshold, x, 0.0),
    "elu": lambda x, alpha: where(x < 0.0, expm1(x) * alpha, x),
    "affine": lambda x, slope, offset: x * slope + offset,
    "scaled_tanh": lambda x, gain, slope: tanh(x * slope) * gain,
    "softsign": lambda x: x / (abs(x) + 1.0),
    "hard_sigmoid": lambda x, slope, offset: clamp(x * slope + offset, 0.0, 1.0),
    "hard_swish": lambda x: x * clamp(x + 3.0, 0.0, 6.0) / 6.0,
    "gelu": lambda x: x * 0.5 * (1.0 + erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: x * sigmoid((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)),
}


def _shift_in_zeros(element: Element, x: Expr, count: Expr) -> Expr:
    if element.bits < 64:
        return wrap(Element(element.bits, signed=False), x) >> count
    return where(count > 0, (x >> 1 & i64.hi) >> maximum(count - 1, 0), x)


def _shifted(how: str, element: Element, x: Expr, count: Expr) -> Expr:
    """A count that is negative, or the width or more, shifts every bit out."""
    inside, amount = (count >= 0) & (count < element.bits), clamp(count, 0, element.bits - 1)
    if how == "signs":
        return x >> where(inside, amount, element.bits - 1)
    return where(inside, wrap(i64, x << amount) if how == "left" else _shift_in_zeros(element, x, amount), 0)


def _unsigned_quotient(a: Expr, b: Expr) -> Expr:
    """Of 64-bit patterns, by one signed division: of half the dividend, which is then doubled and corrected."""
    guess = where(b < 0, 0, wrap(i64, divide(a >> 1 & i64.hi, maximum(b, 1), "zero") * 2))
    return wrap(i64, guess + (comparable(u64, wrap(i64, a - guess * b)) >= comparable(u64, b)))


def _quotient(element: Element, a: Expr, b: Expr) -> Expr:
    """Cut toward zero. A division by zero gives zero."""
    if b.lo >= 1 and element != u64:
        return divide(a, b, "zero")
    if element == u64:
        found = _unsigned_quotient(a, b)
    elif element == i64:
        sizes = (wrap(i64, floatmath.with_sign(x, x < 0)) for x in (a, b))
        found = floatmath.with_sign(_unsigned_quotient(*sizes), (a < 0) ^ (b < 0))
    else:
        found = floatmath.with_sign(divide(a, maximum(abs(b), 1), "zero"), b < 0)
    return where(equal(b, 0), 0, wrap(element.stored, found))


def _divided(wanted: str, element: Element, a: Expr, b: Expr) -> Expr:
    quotient = _quotient(element, a, b)
    rest = where(equal(b, 0), 0, wrap(element.stored, a - quotient * b))
    floored = _floored(rest, b) & element.signed
    return {"div": quotient, "floor_div": quotient - floored, "rem": rest, "mod": rest + where(floored, b, 0)}[wanted]


def _integer_power(element: Element, x: Expr, y: Expr) -> Expr:
    """A negative exponent gives the result cut toward zero. Past 63, only its parity counts: it overflows anyway."""
    product, square, count = ONE, x, where((y < 0) | (y > 63), 62 + (y & 1), y)
    for bit in range(6):
        product = wrap(element.stored, product * where(count & 1 << bit, square, 1))
        square = wrap(element.stored, square * square)
    return where((y < 0) & ((x > 1) | (x < -1)), 0, product)


def _on_integers(element: Element) -> dict[str, Function]:
    def in_order(function: Function) -> Function:
        return lambda *values: function(*(comparable(element, value) for value in values))

    return {
        **_RING,
        **_BITWISE,
        **{name: in_order(function) for name, function in _COMPARISONS.items()},
        **{name: partial(_divided, name, element) for name in ("div", "floor_div", "rem", "mod")},
        "max": lambda a, b: comparable(element, in_order(maximum)(a, b)),
        "min": lambda a, b: comparable(element, in_order(minimum)(a, b)),
        "abs": abs if element.bits < 64 else lambda x: floatmath.with_sign(x, (x < 0) & element.signed),
        "sign": lambda x: clamp(x, -1, 1) if element.signed else 1 - equal(x, 0),
        "pow": partial(_integer_power, element),
        "not": lambda x: ~x,
        "shift_left": partial(_shifted, "left", element),
        "shift_right": partial(_shifted, "signs" if element.signed else "zeros", element),
        "shift_right_logical": partial(_shifted, "zeros", element),
    }


FUNCTIONS = frozenset(["where", *ON_FLOATS, *_ON_BOOLEANS, *_on_integers(i64)])


def mapped(name: str, element: Element, result: Element, values: Sequence[Expr], parameters: Sequence[float]) -> Expr:
    """`element` is the type of the last operand. Integers wrap."""
    if name == "where":
        return where(*values)
    table: Mapping[str, Function] = (
        ON_FLOATS if element.real else _ON_BOOLEANS if element == boolean else _on_integers(element)
    )
    require(name in table, f"{name} is not supported on {element}")
    value = table[name](*(value > 0 if element == boolean else value for value in values), *parameters)
    return value if value.real else wrap(result.stored, value)
