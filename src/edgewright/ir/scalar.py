"""Scalar expressions: immutable, shared, and simplified as they are built.

A value is an exact integer with known bounds, or a 32-bit float. Equal expressions are the same object,
so `is` compares them and common subexpressions cost nothing to find.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from edgewright.errors import TargetError
from edgewright.ir.elements import Element, i32, u32
from edgewright.ir.primitives import PRIMITIVES, Range, Rounding

ReductionKind = Literal["sum", "max", "min", "argmax", "argmin"]


class Kind(NamedTuple):
    """What is known of a value without looking inside it. Floats have no bounds."""

    lo: int = 0
    hi: int = 0
    real: bool = False
    lanes: int = 1


class Reduction(NamedTuple):
    """`argmax` and `argmin` carry a pair, a key and a witness, and give the witness of the first extreme key."""

    kind: ReductionKind
    rank: int
    ordered: bool


class Expr:
    """One node. Leaves are `const`, `axis`, `lane` and `var`; `read` and `reduce` join the primitives."""

    __slots__ = ("__weakref__", "args", "attr", "constant", "depth", "free", "hi", "lanes", "lo", "op", "plain", "real")
    __match_args__ = ("op", "args", "attr")
    __array_ufunc__ = None

    op: str
    args: tuple[Expr, ...]
    attr: Any
    lo: int
    hi: int
    real: bool
    lanes: int
    free: frozenset[Expr]  # the axes that it depends on; unordered, so never iterate to build output
    constant: bool  # known at compile time, once its axes are
    depth: int
    plain: bool  # made of literals and axes alone

    @property
    def extent(self) -> int:
        return self.hi + 1

    @property
    def name(self) -> str:
        return str(self.attr[0])

    @property
    def kind(self) -> Kind:
        return Kind(self.lo, self.hi, self.real, self.lanes)

    def fits(self, element: Element) -> bool:
        return element.real if self.real else element.holds(self.lo, self.hi)

    def __bool__(self) -> bool:
        raise TargetError("a symbolic value has no truth value: write where(condition, a, b) in place of `if`")

    def __repr__(self) -> str:
        inner = [repr(part) for part in (*self.args, self.attr) if part is not None]
        return f"{self.op}({', '.join(inner)})"[:400]

    # fmt: off
    def __add__(self, other: Value) -> Expr: return apply("add", self, other)
    def __radd__(self, other: Value) -> Expr: return apply("add", other, self)
    def __sub__(self, other: Value) -> Expr: return apply("sub", self, other)
    def __rsub__(self, other: Value) -> Expr: return apply("sub", other, self)
    def __mul__(self, other: Value) -> Expr: return apply("mul", self, other)
    def __rmul__(self, other: Value) -> Expr: return apply("mul", other, self)
    def __neg__(self) -> Expr: return apply("mul", self, -1)
    def __truediv__(self, other: Value) -> Expr: return apply("div", self, other)
    def __rtruediv__(self, other: Value) -> Expr: return apply("div", other, self)
    def __floordiv__(self, other: Value) -> Expr: return divide(self, other, "floor")
    def __mod__(self, other: Value) -> Expr: return apply("mod", self, other)
    def __lshift__(self, other: Value) -> Expr: return apply("shl", self, other)
    def __rlshift__(self, other: Value) -> Expr: return apply("shl", other, self)
    def __rshift__(self, other: Value) -> Expr: return shift(self, other, "floor")
    def __rrshift__(self, other: Value) -> Expr: return shift(other, self, "floor")
    def __and__(self, other: Value) -> Expr: return apply("and", self, other)
    def __rand__(self, other: Value) -> Expr: return apply("and", other, self)
    def __or__(self, other: Value) -> Expr: return apply("or", self, other)
    def __ror__(self, other: Value) -> Expr: return apply("or", other, self)
    def __xor__(self, other: Value) -> Expr: return apply("xor", self, other)
    def __rxor__(self, other: Value) -> Expr: return apply("xor", other, self)
    def __invert__(self) -> Expr: return apply("xor", self, -1)
    def __lt__(self, other: Value) -> Expr: return apply("lt", self, other)
    def __le__(self, other: Value) -> Expr: return apply("le", self, other)
    def __gt__(self, other: Value) -> Expr: return apply("lt", other, self)
    def __ge__(self, other: Value) -> Expr: return apply("le", other, self)
    def __abs__(self) -> Expr: return maximum(self, -self) if self.real else maximum(maximum(self, -self), 0)
    # fmt: on


Value = Expr | int | float
_NODES: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()
_NODES_LOCK = threading.Lock()
_NO_AXES: frozenset[Expr] = frozenset()


def node(op: str, args: tuple[Expr, ...], attr: Any, kind: Kind, constant: bool = True) -> Expr:
    """The one node with these parts, unsimplified."""
    key = (op, args, repr(attr) if op == "const" else attr)  # 1, 1.0 and -0.0 must stay apart
    with _NODES_LOCK:
        found = _NODES.get(key)
        if found is None:
            found = _NODES[key] = Expr()
            found.op, found.args, found.attr = op, args, attr
            found.lo, found.hi, found.real, found.lanes = kind
            found.constant = constant and all(arg.constant for arg in args)
            found.depth = 1 + max((arg.depth for arg in args), default=0)
            found.plain = found.constant and op not in ("read", "reduce") and all(arg.plain for arg in args)
            found.free = frozenset([found]) if op in ("axis", "lane") else _NO_AXES.union(*(a.free for a in args))
            if op == "reduce":
                found.free -= frozenset(args[: attr.rank])
    return found


def const(value: Any) -> Expr:
    if isinstance(value, float | np.floating):
        with np.errstate(over="ignore"):
            return node("const", (), float(np.float32(value)), Kind(real=True))
    return _integer(int(value))


@lru_cache(1 << 14)
def _integer(value: int) -> Expr:
    return node("const", (), value, Kind(value, value))


ZERO, ONE = const(0), const(1)


def axis(name: str, extent: int) -> Expr:
    """An index that runs from 0 to `extent` - 1."""
    return node("axis", (), (name, int(extent)), Kind(0, int(extent) - 1))


def lane(count: int, lanes: int) -> Expr:
    """The position in a vector of `lanes`, of which the first `count` are in use. The rest repeat lane 0."""
    return node("lane", (), (count, lanes), Kind(0, lanes - 1, lanes=lanes))


def lanes_used(position: Expr) -> int:
    return int(position.attr[0])


def var(name: str, kind: Kind) -> Expr:
    """A value known only at run time: a local or a register."""
    return node("var", (), (name, *kind), kind, constant=False)


def call(name: str, args: Sequence[Expr], kind: Kind) -> Expr:
    """The result of a chip's instruction."""
    return node("call", tuple(args), (name, *kind), kind, constant=False)


def lift(value: Value, real: bool = False) -> Expr:
    """Make an operand. Literals follow the other operands into floating point; nothing else converts unasked."""
    if not isinstance(value, Expr):
        return const(float(value) if real else value)
    if not value.real and value.lo == value.hi and (real or value.op == "axis"):
        return const(float(value.lo) if real else value.lo)
    return value


def apply(op: str, *operands: Value, attr: Any = None) -> Expr:
    """A primitive applied to operands, in its simplest form."""
    for operand in operands:
        if type(operand) is not int and not (type(operand) is Expr and operand.plain):
            return _apply(op, operands, attr)
    return _apply_to_indices(op, operands, attr)


def _as_array(literal: Expr) -> Any:
    """Past 64 bits an integer wraps, as it does at run time."""
    if literal.real:
        return np.array([literal.attr], np.float32)
    return np.array([literal.attr % (1 << 64)], np.uint64).view(np.int64)


def _apply(op: str, operands: tuple[Value, ...], attr: Any) -> Expr:
    primitive = PRIMITIVES[op]
    first = int(op == "where")
    real = any(o.real if isinstance(o, Expr) else isinstance(o, float | np.floating) for o in operands[first:])
    args = tuple(lift(operand, real and i >= first) for i, operand in enumerate(operands))
    _check_operands(op, args[first:], real)
    lanes = max(arg.lanes for arg in args)
    if primitive.result == "real" or (real and primitive.result == "same"):
        kind = Kind(real=True, lanes=lanes)
    elif real and op in ("lt", "le", "eq"):
        kind = Kind(0, 1, lanes=lanes)
    else:
        assert primitive.bounds is not None
        kind = Kind(*primitive.bounds(attr, *((arg.lo, arg.hi) for arg in args)), False, lanes)
        if kind.lo == kind.hi:
            return const(kind.lo)
    if all(arg.op == "const" for arg in args):
        with np.errstate(all="ignore"):
            return const(primitive.value(attr, *map(_as_array, args))[0])
    simpler = _simplify(op, args, attr)
    return node(op, args, attr, kind, constant=op != "late") if simpler is None else simpler


# Unrolling asks for the same index arithmetic again and again. Nothing that holds weights is kept.
_apply_to_indices = lru_cache(1 << 16)(_apply)
_INTEGER_ONLY = frozenset(["divide", "mod", "shl", "shift", "and", "or", "xor", "wrap", "clz", "float", "from_bits"])


def _check_operands(op: str, args: tuple[Expr, ...], real: bool) -> None:
    if real and not all(arg.real for arg in args):
        raise TargetError(f"{op} mixes an integer with a float: convert one of them first")
    if real and op in _INTEGER_ONLY:
        raise TargetError(f"{op} takes integers, not floats")
    if not real and op in ("div", "sqrt", "round", "bits"):
        raise TargetError(f"{op} takes floats; integers are divided with // or shift()")
    if op in ("shl", "shift") and not 0 <= args[1].lo <= args[1].hi <= 63:
        raise TargetError(f"a shift by {args[1].lo} to {args[1].hi} bits is undefined: mask the amount, as in n & 31")
    assert op != "clz" or args[0].fits(u32)
    assert op != "from_bits" or args[0].fits(i32)
    if op in ("divide", "mod") and args[1].lo < 1:
        raise TargetError(f"a divisor must be positive, and this one can be {args[1].lo}")


def _simplify(op: str, args: tuple[Expr, ...], attr: Any) -> Expr | None:
    a, b = args[0], args[-1]
    if op == "where":
        return (args[1] if a.attr else b) if a.op == "const" else b if args[1] is b else None
    if a.real:
        neutral = {"add": 0.0, "sub": 0.0, "mul": 1.0, "div": 1.0, "max": -np.inf, "min": np.inf}
        return a if b.op == "const" and b.attr == neutral.get(op) else None
    if op in ("add", "mul", "min", "max", "and", "or", "xor") and _rank(a) > _rank(b):
        return apply(op, b, a)
    match op:
        case "add" | "or" | "xor" | "shl" | "shift" if b is ZERO:
            return a
        case "mul" | "divide" if b is ONE:
            return a
        case "sub" if _rank(b) > _rank(a):
            return a + -b
        case "shl" if b.op == "const":
            return a * (1 << b.lo)
        case "min" | "max" if a.hi <= b.lo or b.hi <= a.lo:
            return a if (a.hi <= b.lo) == (op == "min") else b
        case "add" | "mul" | "min" | "max" if a.op == op and min(_rank(b), _rank(a.args[1])) > _rank(a.args[0]):
            gathered = apply(op, a.args[1], b)
            # Two 32-bit multiplications are cheaper than one by a wider constant.
            return apply(op, a.args[0], gathered) if gathered.fits(i32) or not (a.fits(i32) and b.fits(i32)) else None
        case "max" if a.op == "min" and b.op == a.args[1].op == "const":
            return minimum(maximum(a.args[0], b), a.args[1])
        case "and" if b.op == "const" and b.lo & (b.lo + 1) == 0 and 0 <= a.lo <= a.hi <= b.lo:
            return a
        case "mod" if a.lo >= 0 and a.hi < b.lo:
            return a
        case "lt" if a is ZERO and (b.lo, b.hi) == (0, 1):
            return b
        case "wrap" if a.fits(attr):
            return a
        case "within" if attr[0] <= a.lo and a.hi <= attr[1]:
            return a
    return None


def _rank(value: Expr) -> int:
    """What is known earlier sorts to the right, so that constants gather."""
    return 2 if value.op == "const" else int(value.constant)


def minimum(a: Value, b: Value) -> Expr:
    return apply("min", a, b)


def maximum(a: Value, b: Value) -> Expr:
    return apply("max", a, b)


def clamp(value: Value, lo: Value, hi: Value) -> Expr:
    return minimum(maximum(value, lo), hi)


def equal(a: Value, b: Value) -> Expr:
    return apply("eq", a, b)


def where(condition: Value, a: Value, b: Value) -> Expr:
    """`a` where the condition is not zero, else `b`. Both are computed."""
    return apply("where", condition, a, b)


def shift(value: Value, bits: Value, rounding: Rounding = "floor") -> Expr:
    """`value` / 2**`bits`, rounded as named."""
    return apply("shift", value, bits, attr=_known(rounding))


def divide(value: Value, divisor: Value, rounding: Rounding) -> Expr:
    return apply("divide", value, divisor, attr=_known(rounding))


def _known(rounding: Rounding) -> Rounding:
    rules = ("floor", "zero", "half_up", "half_away", "half_even")
    if rounding not in rules:
        raise TargetError(f"{rounding!r} is not a rounding rule: use one of {', '.join(rules)}")
    return rounding


def wrap(element: Element, value: Value) -> Expr:
    """Keep the low bits, as two's complement hardware does."""
    return apply("wrap", value, attr=element)


def sat(element: Element, value: Value) -> Expr:
    """Clamp to the range of `element`."""
    return clamp(value, element.lo, element.hi)


def within(value: Value, known: Range) -> Expr:
    return apply("within", value, attr=(int(known[0]), int(known[1])))


def to_float(value: Value) -> Expr:
    return apply("float", value)


def to_integer(value: Expr, rounding: Rounding, lo: int, hi: int) -> Expr:
    """Round a float, saturating at `lo` and `hi`. NaN gives `lo`."""
    return apply("round", value, attr=(rounding, int(lo), int(hi)))


def reduce(kind: ReductionKind, axes: Sequence[Expr], *values: Value, ordered: bool = False) -> Expr:
    """Fold `values` over `axes`. Unless `ordered`, the terms may be taken in any order."""
    terms = tuple(map(lift, values))
    axes = tuple(a for a in axes if a.extent > 1)
    result = terms[-1]
    if not axes:
        return result
    count = math.prod(a.extent for a in axes) if kind == "sum" else 1
    attr = Reduction(kind, len(axes), ordered or len(terms) > 1)
    return node("reduce", (*axes, *terms), attr, Kind(result.lo * count, result.hi * count, result.real))


def reduce_axes(reduction: Expr) -> tuple[Expr, ...]:
    return reduction.args[: reduction.attr.rank]


def reduce_terms(reduction: Expr) -> tuple[Expr, ...]:
    return reduction.args[reduction.attr.rank :]
