"""The operations of `arith` and `math`, on scalars. Where MLIR leaves a result undefined, any one is given."""

from collections.abc import Callable, Sequence
from typing import Any

from edgewright.frontends.linalg.program import check
from edgewright.frontends.linalg.rounding import shifted_right
from edgewright.frontends.linalg.values import Scalar, is_float, width
from edgewright.ir import floatmath
from edgewright.ir.elements import Element, i32, u64
from edgewright.ir.operators.base import comparable, require
from edgewright.ir.operators.functions import ON_FLOATS, mapped
from edgewright.ir.scalar import ONE, ZERO, Expr, apply, clamp, equal, maximum, minimum, to_float, to_integer, where

Function = Callable[..., Expr]

_INTEGER_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_FLOAT_PREDICATES = (
    "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true",
)  # fmt: skip
_RELATIONS: dict[str, Function] = {
    "eq": equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.real else 1 - equal(a, b),
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "rd": lambda a, b: equal(a, a) & equal(b, b),
}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "no": "rd"}
_SAME_NAME = "sqrt rsqrt exp expm1 log log1p erf tanh sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh"
_ON_FLOATS: dict[str, Function] = {
    **{f"math.{name}": ON_FLOATS[name] for name in [*_SAME_NAME.split(), "floor", "ceil", "trunc"]},
    **{f"arith.{name}f": ON_FLOATS[name] for name in ("add", "sub", "mul", "div", "rem", "neg")},
    "arith.maximumf": lambda a, b: ON_FLOATS["max"](*sorted((a, b), key=lambda x: x.op == "const")),
    "arith.minimumf": lambda a, b: ON_FLOATS["min"](*sorted((a, b), key=lambda x: x.op == "const")),
    "arith.maxnumf": lambda a, b: where(equal(b, b), maximum(b, a), a),
    "arith.minnumf": lambda a, b: where(equal(b, b), minimum(b, a), a),
    "math.absf": abs,
    "math.powf": ON_FLOATS["pow"],
    "math.round": ON_FLOATS["round_away"],
    "math.roundeven": ON_FLOATS["round"],
    "math.exp2": lambda x: floatmath.power(to_float(2), x),
    "math.log2": lambda x: floatmath.log(x) / floatmath.log(to_float(2)),
    "math.log10": lambda x: floatmath.log(x) / floatmath.log(to_float(10)),
    "math.fma": lambda a, b, c: a * b + c,
    "math.copysign": lambda a, b: floatmath.with_sign(a, floatmath.sign_bit(a) ^ floatmath.sign_bit(b)),
}


def _ordered(x: Scalar, is_signed: bool) -> Expr:
    """A value that compares as this one does."""
    return x.signed if is_signed else comparable(Element(width(x.element), signed=False), x.unsigned)


def _known(name: str, is_signed: bool) -> Function:
    """One of the functions that `nn.map` has."""

    def function(*operands: Scalar) -> Expr:
        element = Element(width(operands[0].element), is_signed)
        return mapped(name, element, element, [x.read_as(is_signed) for x in operands], ())

    return function


def _remainder(is_signed: bool) -> Function:
    def function(a: Scalar, b: Scalar) -> Expr:
        x, y = a.read_as(is_signed), b.read_as(is_signed)
        return x % y if x.lo >= 0 and y.lo > 0 else _known("rem", is_signed)(a, b)

    return function


def _ceiling(is_signed: bool) -> Function:
    quotient, rest = _known("floor_div", is_signed), _known("mod", is_signed)
    return lambda a, b: quotient(a, b) + 1 - equal(rest(a, b), 0)


def _amount(count: Scalar) -> Expr:
    return clamp(count.expr, 0, width(count.element) - 1)


def _logical_shift(x: Scalar, count: Scalar) -> Expr:
    if x.unsigned.lo >= 0:
        return shifted_right(x.unsigned, _amount(count))
    return mapped("shift_right_logical", u64, u64, [x.unsigned, _amount(count)], ())


def _leading_zeros(x: Scalar) -> Expr:
    bits = width(x.element)
    if bits <= 32:
        return apply("clz", x.unsigned) - (32 - bits)
    high, low = (apply("clz", part & 0xFFFF_FFFF) for part in (x.unsigned >> 32, x.unsigned))
    return high + where(equal(high, 32), low, 0) - (64 - bits)


_ON_INTEGERS: dict[str, Function] = {
    **{
        f"arith.{name}i": lambda a, b, name=name: apply(name, a.expr, b.expr)
        for name in ("add", "sub", "mul", "and", "or", "xor")
    },
    **{
        f"arith.{name}{sign}i": function
        for sign, is_signed in (("s", True), ("u", False))
        for name, function in {
            "max": _known("max", is_signed),
            "min": _known("min", is_signed),
            "div": _known("div", is_signed),
            "rem": _remainder(is_signed),
            "ceildiv": _ceiling(is_signed),
        }.items()
    },
    "arith.floordivsi": _known("floor_div", True),
    "arith.shli": lambda x, count: x.expr << _amount(count),
    "arith.shrsi": lambda x, count: shifted_right(x.signed, _amount(count)),
    "arith.shrui": _logical_shift,
    "math.absi": _known("abs", True),
    "math.ipowi": _known("pow", True),
    "math.ctlz": _leading_zeros,
}


def _unsigned_to_float(x: Scalar, _: str) -> Expr:
    value = x.unsigned
    if value.lo >= 0:
        return to_float(value)
    halved = (value >> 1 & (1 << 63) - 1) | (value & 1)  # the lost bit still decides ties
    return where(value < 0, to_float(halved) * 2.0, to_float(value))


def _truncated(x: Scalar, element: Element) -> Expr:
    require(element != u64, "floats cannot be converted to unsigned 64-bit integers")
    return to_integer(x.expr, "zero", element.lo, element.hi)


def _same_bits(x: Scalar, element: str) -> Expr:
    check(width(x.element) == width(element), f"{x.element} and {element} differ in width")
    if is_float(x.element) == is_float(element):
        return x.expr
    require(width(element) == i32.bits, "only the bits of f32 are known, as every float is computed as one")
    return apply("from_bits", x.signed) if is_float(element) else apply("bits", x.expr)


# Whether each takes a float, if it matters, and its value given the result's type.
_CASTS: dict[str, tuple[bool | None, Callable[[Scalar, str], Expr]]] = {
    "arith.extsi": (False, lambda x, _: x.signed),
    "arith.extui": (False, lambda x, _: x.unsigned),
    "arith.trunci": (False, lambda x, _: x.expr),
    "arith.index_cast": (False, lambda x, _: x.signed),
    "arith.index_castui": (False, lambda x, _: x.unsigned),
    "arith.sitofp": (False, lambda x, _: to_float(x.signed)),
    "arith.uitofp": (False, _unsigned_to_float),
    "arith.fptosi": (True, lambda x, to: _truncated(x, Element(width(to)))),
    "arith.fptoui": (True, lambda x, to: _truncated(x, Element(width(to), signed=False))),
    "arith.extf": (True, lambda x, _: x.expr),
    "arith.truncf": (True, lambda x, _: x.expr),
    **dict.fromkeys(["arith.bitcast", "tensor.bitcast", "builtin.unrealized_conversion_cast"], (None, _same_bits)),
}
_EXTENDED = {"arith.mulsi_extended": True, "arith.mului_extended": False}
NAMES = frozenset(
    [*_ON_FLOATS, *_ON_INTEGERS, *_CASTS, *_EXTENDED, "arith.cmpi", "arith.cmpf", "arith.select", "math.fpowi"]
)


def converted(x: Scalar, element: str, is_signed: bool) -> Scalar:
    """As a named operation brings its operands to its result's type."""
    sign = "s" if is_signed else "u"
    if x.element == element:
        return x
    if is_float(x.element):
        name = "extf" if is_float(element) else f"fpto{sign}i"
    else:
        name = f"{sign}itofp" if is_float(element) else f"ext{sign}i"
    return computed(f"arith.{name}", [x], element)[0]


def _comparison(name: str, predicate: Any, a: Scalar, b: Scalar) -> Expr:
    known = _FLOAT_PREDICATES if name == "arith.cmpf" else _INTEGER_PREDICATES
    word = known[predicate] if isinstance(predicate, int) else predicate
    check(word in known and a.expr.real == (name == "arith.cmpf"), f"{word!r} cannot compare {a.element}")
    relation = word[-2:]
    if word in ("true", "false"):
        return ONE if word == "true" else ZERO
    if a.expr.real and word[0] == "u":  # true of NaN too
        return 1 - _RELATIONS[_OPPOSITES[relation]](a.expr, b.expr)
    if word in ("eq", "ne") and min(a.expr.lo, b.expr.lo) >= 0:
        flag = word == "ne" and b.expr is ZERO and a.expr.hi == 1
        return a.expr if flag else _RELATIONS[word](a.expr, b.expr)
    return _RELATIONS[relation](*(_ordered(x, word[0] != "u") for x in (a, b)))


def _selection(condition: Expr, a: Expr, b: Expr) -> Expr:
    """Clamps are written as choices, and later stages know them as extremes."""
    if condition.op == "lt" and condition.args == (a, b):
        return minimum(b, a)
    if condition.op == "lt" and condition.args == (b, a):
        return maximum(b, a)
    if condition.op == "sub" and condition.args[0] is ONE:
        return _selection(condition.args[1], b, a)
    return where(condition, a, b)


def computed(name: str, operands: Sequence[Scalar], element: str, predicate: Any = None) -> list[Scalar]:
    """The results of one of `NAMES`. `element` is the type that the first is declared to have."""
    require(element != "f16", "f16 values can only be widened: compute in f32")
    first, last = operands[0], operands[-1]
    if name in _CASTS:
        takes_float, function = _CASTS[name]
        check(len(operands) == 1 and takes_float in (None, first.expr.real), f"it cannot take {first.element}")
        return [Scalar.of(function(first, element), element)]
    if name == "math.fpowi":
        base, exponent = operands
        return [Scalar.of(floatmath.power(base.expr, to_float(exponent.signed)), base.element)]
    check(len({x.element for x in operands[name == "arith.select" :]}) == 1, "its operands have different types")
    if name == "arith.select":
        check(first.element == "i1", f"its condition is {first.element}")
        return [Scalar.of(_selection(*(x.expr for x in operands)), last.element)]
    if name in ("arith.cmpi", "arith.cmpf"):
        return [Scalar.of(_comparison(name, predicate, *operands), "i1")]
    check((name in _ON_FLOATS) == first.expr.real, f"it cannot take {first.element}")
    if name in _EXTENDED:
        require(width(first.element) + (not _EXTENDED[name]) <= 32, "its product would need more than 63 bits")
        a, b = (x.read_as(_EXTENDED[name]) for x in operands)
        return [Scalar.of(half, first.element) for half in (a * b, a * b >> width(first.element))]
    value = _ON_FLOATS[name](*(x.expr for x in operands)) if first.expr.real else _ON_INTEGERS[name](*operands)
    return [Scalar.of(value, first.element)]
