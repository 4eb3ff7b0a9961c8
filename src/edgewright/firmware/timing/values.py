"""The values of a run on unknown inputs: numbers, or Z3's terms with a note of whether a secret went into them."""

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from edgewright.analysis.widths import widths
from edgewright.firmware.decoding import MASK
from edgewright.ir.elements import Element, signed
from edgewright.ir.expand import spelled_out
from edgewright.ir.primitives import PRIMITIVES
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import rewrite, substitute, walk
from edgewright.symbolic.solver import z3


@dataclass(frozen=True, eq=False)
class Term:
    bits: Any
    secret: bool  # if not, it is the same for any two secrets


Value = int | Term
_EXACT: dict[str, Callable[..., int]] = {
    "min": min, "max": max, "lt": operator.lt, "le": operator.le, "eq": operator.eq,
    "where": lambda condition, a, b: a if condition else b, "clz": lambda a: 32 - a.bit_length(),
}  # fmt: skip
_RING = {name: getattr(operator, f"__{name}__") for name in ("add", "sub", "mul", "and", "or", "xor")}


def is_secret(value: Value) -> bool:
    return isinstance(value, Term) and value.secret


def bits_of(value: Value, width: int = 32) -> Any:
    return value.bits if isinstance(value, Term) else z3().BitVecVal(value, width)


def resized(bits: Any, width: int, extends_sign: bool) -> Any:
    if (more := width - bits.size()) <= 0:
        return z3().Extract(width - 1, 0, bits) if more else bits
    return (z3().SignExt if extends_sign else z3().ZeroExt)(more, bits)


@functools.lru_cache(1 << 14)
def _nodes(root: Expr) -> tuple[list[Expr], list[Expr]]:
    """All, and the operands among them."""
    return (nodes := walk(root)), [node for node in nodes if node.op == "var"]


def operands_of(root: Expr) -> list[Expr]:
    return _nodes(root)[1]


@functools.lru_cache(1 << 14)
def is_sum(root: Expr) -> bool:
    return all(node.op in ("add", "wrap", "var", "const") for node in _nodes(root)[0])


def _exactly(root: Expr, operands: Mapping[Expr, Any]) -> int:
    found: dict[Expr, int] = {}
    for node in _nodes(root)[0]:
        if not node.args:
            found[node] = node.lo if node.op == "const" else signed(operands[node])
        elif node.op in _EXACT:
            found[node] = int(_EXACT[node.op](*(found[arg] for arg in node.args)))
        else:
            found[node] = int(PRIMITIVES[node.op].value(node.attr, *(found[arg] for arg in node.args)))
    return found[root] & MASK


@functools.lru_cache(1 << 14)
def _with_numbers(root: Expr, known: tuple[tuple[Expr, int], ...]) -> tuple[Expr, dict[Expr, int]]:
    def spelled(expr: Expr) -> Expr:
        return (
            spelled_out(expr) if expr.op in ("divide", "mod") or (expr.op == "shift" and expr.attr != "floor") else expr
        )

    simpler = rewrite(substitute(root, dict(known)), after=spelled)
    return simpler, widths([(simpler, 32)])


def _term(node: Expr, found: Mapping[Expr, Any], width: int) -> Any:
    """Its low bits. An operand is whole wherever more than its low bits matter."""
    solver, sizes = z3(), [found[arg].size() for arg in node.args]
    wide = width if node.op in (*_RING, "where", "wrap", "within", "late") else max(width, *sizes) + 1
    if node.op == "wrap":
        wide = min(width, node.attr.bits)
    a, *_, b = (args := [resized(found[arg], wide, arg.lo < 0) for arg in node.args]) * 2
    one, zero = solver.BitVecVal(1, wide), solver.BitVecVal(0, wide)
    meanings: dict[str, Callable[[], Any]] = {
        "min": lambda: solver.If(b < a, b, a), "max": lambda: solver.If(a < b, b, a), "shl": lambda: a << b,
        "lt": lambda: solver.If(a < b, one, zero), "le": lambda: solver.If(a <= b, one, zero), "shift": lambda: a >> b,
        "eq": lambda: solver.If(a == b, one, zero), "where": lambda: solver.If(found[node.args[0]] != 0, args[1], b),
        "divide": lambda: a / b, "mod": lambda: solver.SRem(a, b),
        "clz": lambda: 32 - sum((solver.If(a >= 1 << n, one, zero) for n in range(sizes[0])), zero),
    }  # fmt: skip
    value = _RING[node.op](a, b) if node.op in _RING else meanings.get(node.op, lambda: a)()
    return resized(value, width, node.lo < 0)


def computed(root: Expr, operands: Mapping[Expr, Value]) -> Value:
    """The low 32 bits of an instruction's expression."""
    used = operands_of(root)
    known = tuple((operand, signed(value)) for operand in used if isinstance(value := operands[operand], int))
    if len(known) == len(used):
        return _exactly(root, operands)
    simpler, bits = _with_numbers(root, known)
    if not simpler.args:
        return simpler.lo & MASK if simpler.op == "const" else operands[simpler]
    found: dict[Expr, Any] = {}
    for node, width in bits.items():
        if node.op == "var":
            found[node] = resized(bits_of(operands[node]), width, True)
        else:
            found[node] = _term(node, found, width) if node.args else z3().BitVecVal(node.lo, width)
    secret = any(is_secret(operands[operand]) for operand in operands_of(simpler))
    return Term(resized(found[simpler], 32, simpler.lo < 0), secret)


def either(condition: Any, a: Value, b: Value, width: int = 32) -> Value:
    """The condition is no secret."""
    if a is b or (isinstance(a, int) and a == b):
        return a
    return Term(z3().If(condition, bits_of(a, width), bits_of(b, width)), is_secret(a) or is_secret(b))


def widened(value: Value, element: Element) -> Value:
    """As a load leaves it in a register."""
    if isinstance(value, int):
        return ((value - element.lo) % (1 << element.bits) + element.lo) & MASK
    return Term(resized(value.bits, 32, element.signed), value.secret)
