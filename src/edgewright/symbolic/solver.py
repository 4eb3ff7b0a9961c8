"""Questions for Z3, in the scalar language."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from edgewright.extras import imported
from edgewright.ir.elements import Element
from edgewright.ir.expand import expand
from edgewright.ir.scalar import ONE, Expr
from edgewright.ir.tensors import guard_of, place_of
from edgewright.ir.traverse import walk
from edgewright.symbolic.engine import Beyond

_BITWISE, _SCALING = ("or", "xor", "clz"), ("mul", "divide", "mod", "shl", "shift")
_BIT = Element(1, signed=False)


@dataclass(frozen=True)
class Answer:
    """`vacuous` means that the assumptions cannot all hold, so that anything would follow from them."""

    verdict: Literal["holds", "fails", "unknown", "vacuous"]
    example: Mapping[Expr, int] | None = None  # of the unknowns, where it fails


def z3() -> Any:
    return imported("z3", "this proof", "proofs")


def _is_linear(expr: Expr) -> bool:
    """Whether the theory of integers decides it. That is far quicker for long sums than bit-vectors are."""
    if expr.op == "and":
        mask = expr.args[1]
        flags = any(arg.lo >= -1 and arg.hi <= 0 for arg in expr.args) or all(arg.fits(_BIT) for arg in expr.args)
        return flags or (mask.op == "const" and mask.lo > 0 and not mask.lo & (mask.lo + 1))
    return expr.args[1].op == "const" if expr.op in _SCALING else expr.op not in _BITWISE


class _Encoding:
    """Bit-vectors are as wide as the widest value, so both theories mean exact integers. Promises are assumed."""

    def __init__(self, roots: Sequence[Expr]) -> None:
        nodes, self.z3 = walk(*roots), z3()
        if any(node.real or node.op == "reduce" for node in nodes):
            raise Beyond("floats")
        self.context, self.assumed = self.z3.Context(), list[Any]()
        self.terms, self.unknowns = dict[Expr, Any](), list[Expr]()
        widest = max(max(-node.lo, node.hi).bit_length() for node in nodes) + 2
        self.bits = None if all(map(_is_linear, nodes)) else max(widest, 8)
        for node in nodes:
            self.terms[node] = self._term(node, *(self.terms[arg] for arg in node.args))

    def number(self, value: int) -> Any:
        return self.z3.BitVecVal(value, self.bits, self.context) if self.bits else self.z3.IntVal(value, self.context)

    def _unknown(self, node: Expr) -> Any:
        name = f"x{len(self.terms)}"
        made = self.z3.BitVec(name, self.bits, self.context) if self.bits else self.z3.Int(name, self.context)
        self.assumed += [made >= node.lo, made <= node.hi]
        return made

    def _entry(self, values: Sequence[int], index: Any, first: int = 0) -> Any:
        if min(values) == max(values):
            return self.number(values[0])
        half = len(values) // 2
        sides = self._entry(values[:half], index, first), self._entry(values[half:], index, first + half)
        return self.z3.If(index < first + half, *sides)

    def _read(self, node: Expr, index: Any) -> Any:
        """Past its table it may give anything."""
        values = np.int64(node.attr.values).ravel().tolist()
        return self.z3.If(self.z3.And(index >= 0, index < len(values)), self._entry(values, index), self._unknown(node))

    def _term(self, node: Expr, *x: Any) -> Any:
        choose, one, zero = self.z3.If, self.number(1), self.number(0)
        if node.op == "const":
            return self.number(node.lo)
        if node.op == "read" and node.attr.data is not None and guard_of(node) is ONE:
            return self._read(node, sum(at * math.prod(node.attr.shape[n + 1 :]) for n, at in enumerate(x[2:])))
        if node.op in ("var", "axis") or (node.op == "read" and place_of(node)[1].op == "const"):
            self.unknowns.append(node)
            return self._unknown(node)
        if node.op == "within":
            self.assumed += [x[0] >= node.lo, x[0] <= node.hi]
        plain: dict[str, Callable[..., Any]] = {
            "add": lambda a, b: a + b, "sub": lambda a, b: a - b, "mul": lambda a, b: a * b,
            "min": lambda a, b: choose(b < a, b, a), "max": lambda a, b: choose(a < b, b, a),
            "lt": lambda a, b: choose(a < b, one, zero), "le": lambda a, b: choose(a <= b, one, zero),
            "eq": lambda a, b: choose(a == b, one, zero), "where": lambda c, a, b: choose(c != 0, a, b),
            "mod": lambda a, b: a % b, "within": lambda a: a, "late": lambda a: a,
        }  # fmt: skip
        return plain[node.op](*x) if node.op in plain else (self._in_bits if self.bits else self._in_integers)(node, *x)

    def _in_integers(self, node: Expr, a: Any, b: Any = None) -> Any:
        last = node.args[-1]
        match node.op:
            case "shift":
                return a / (1 << last.lo)
            case "divide":
                return self.z3.If(a < 0, -(-a / b), a / b)
            case "wrap":
                return (a - node.attr.lo) % (1 << node.attr.bits) + node.attr.lo
            case "and" if last.op == "const" and last.lo > 0 and not last.lo & (last.lo + 1):
                return a % (last.lo + 1)
            case "and":
                flag, other = (b, a) if last.lo >= -1 and last.hi <= 0 else (a, b)
                return self.z3.If(flag == 0, self.number(0), other)
        raise Beyond(node.op)

    def _in_bits(self, node: Expr, a: Any, b: Any = None) -> Any:
        assert self.bits is not None
        if node.op == "wrap":
            element: Element = node.attr
            extend = self.z3.SignExt if element.signed else self.z3.ZeroExt
            return extend(self.bits - element.bits, self.z3.Extract(element.bits - 1, 0, a))
        if node.op == "clz":
            limits = range(node.args[0].hi.bit_length())
            return functools.reduce(lambda less, n: self.z3.If(a >= 1 << n, 31 - n, less), limits, self.number(32))
        names = {"shift": "rshift", "shl": "lshift", "divide": "truediv", "and": "and", "or": "or", "xor": "xor"}
        if node.op not in names:
            raise Beyond(node.op)
        return getattr(a, f"__{names[node.op]}__")(b)


def decide(claim: Expr, seconds: float, given: Sequence[Expr] = (), spelled: bool = False) -> Answer:
    """Whether `claim` is never zero while all of `given` are not. Unknowns keep within their bounds."""
    claim, *given = (root if spelled else expand(root) for root in (claim, *given))
    encoding = _Encoding([claim, *given])
    solver = z3().SolverFor("QF_BV" if encoding.bits else "QF_LIA", ctx=encoding.context)
    solver.set(timeout=max(round(seconds * 1000), 1))
    assumed = [*encoding.assumed, *(encoding.terms[condition] != 0 for condition in given)]
    solver.add(*assumed, encoding.terms[claim] == 0)
    if (found := str(solver.check())) == "sat":
        values = (solver.model().eval(encoding.terms[x], model_completion=True) for x in encoding.unknowns)
        numbers = (value.as_signed_long() if encoding.bits else value.as_long() for value in values)
        return Answer("fails", dict(zip(encoding.unknowns, numbers)))
    if found == "unknown":
        return Answer("unknown")
    solver.reset()
    solver.add(*assumed)
    verdicts: dict[str, Any] = {"sat": "holds", "unsat": "vacuous", "unknown": "unknown"}
    return Answer(verdicts[str(solver.check())])
