"""Walking, rebuilding and taking apart scalar expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from edgewright.ir.primitives import PRIMITIVES
from edgewright.ir.scalar import ONE, ZERO, Expr, Value, apply, lift, node, reduce
from edgewright.ir.tensors import read, word

_ASSOCIATIVE, _LONG_CHAIN = ("add", "mul", "min", "max", "and", "or", "xor"), 32


def walk(*roots: Expr, enter: Callable[[Expr], bool] = lambda _: True) -> list[Expr]:
    """Every node once, operands first. The operands of a node that is not entered are left out."""
    seen: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in seen:
            if enter(expr):
                for arg in expr.args:
                    visit(arg)
            seen[expr] = None

    for root in roots:
        visit(root)
    return list(seen)


def with_args(expr: Expr, args: tuple[Expr, ...]) -> Expr:
    if args == expr.args:
        return expr
    if expr.op in PRIMITIVES:
        return apply(expr.op, *args, attr=expr.attr)
    match expr.op:
        case "read":
            return read(expr.attr, args[2:], args[0], args[1])
        case "reduce":
            kind, rank, ordered = expr.attr
            return reduce(kind, args[:rank], *args[rank:], ordered=ordered)
        case "word":
            return word(expr.attr[0], args[0], expr.attr[1])
    return node(expr.op, args, expr.attr, expr.kind, constant=False)


def rewrite(
    root: Expr,
    before: Callable[[Expr], Expr | None] = lambda _: None,
    after: Callable[[Expr], Expr] = lambda expr: expr,
) -> Expr:
    """Rebuild an expression. `before` may replace a node whole; `after` sees each other node once rebuilt."""
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if expr not in done:
            replaced = before(expr)
            done[expr] = after(with_args(expr, tuple(map(visit, expr.args)))) if replaced is None else replaced
        return done[expr]

    return visit(root)


def substitute(root: Expr, mapping: Mapping[Expr, Value]) -> Expr:
    only_axes = all(old.op == "axis" for old in mapping)

    def replace(expr: Expr) -> Expr | None:
        if expr in mapping:
            return lift(mapping[expr])
        return expr if only_axes and expr.free.isdisjoint(mapping) else None

    return rewrite(root, replace)


def tree(combine: Callable[[Expr, Expr], Expr], values: Sequence[Expr]) -> Expr:
    half = len(values) // 2
    return combine(tree(combine, values[:half]), tree(combine, values[half:])) if half else values[0]


def balanced(root: Expr) -> Expr:
    """Each long chain of one operation on integers, as Python's own sum() makes, becomes a tree."""

    def regrouped(expr: Expr) -> Expr | None:
        parts, rest = [], expr
        while rest.op == expr.op and expr.op in _ASSOCIATIVE and not expr.real:
            rest, other = sorted(rest.args, key=lambda arg: -arg.depth)
            parts.append(other)
        return tree(partial(apply, expr.op), [*map(balanced, (*parts, rest))]) if len(parts) > _LONG_CHAIN else None

    return rewrite(root, regrouped) if root.depth > _LONG_CHAIN else root


def reads(*roots: Expr) -> list[Expr]:
    return [expr for expr in walk(*roots) if expr.op == "read"]


def loads(*roots: Expr) -> list[Expr]:
    return [expr for expr in walk(*roots) if expr.op in ("read", "word")]


def live_reads(*roots: Expr) -> list[Expr]:
    """The reads of tensors that are computed at run time."""
    return [access for access in reads(*roots) if access.attr.data is None]


def reductions(root: Expr) -> list[Expr]:
    """The reductions that are left for run time, inner ones first."""
    return [expr for expr in walk(root, enter=lambda e: not e.constant) if expr.op == "reduce" and not expr.constant]


def holds_data(expr: Expr) -> bool:
    """Whether it is a constant that must be stored, as opposed to a literal or plain index arithmetic."""
    return expr.constant and not expr.plain


def stored_constants(*roots: Expr) -> list[Expr]:
    """The largest subexpressions that are stored constants. Addresses are not looked into."""
    found = walk(*roots, enter=lambda expr: not expr.constant and expr.op != "read")
    return [expr for expr in found if holds_data(expr)]


def conjuncts(condition: Expr) -> list[Expr]:
    if condition.op == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition is ONE else [condition]


@dataclass(frozen=True)
class Linear:
    """An integer expression as `offset` plus a sum of terms with literal coefficients."""

    terms: dict[Expr, int]
    offset: int

    @staticmethod
    def of(expr: Expr) -> Linear:
        return _of_indices(expr) if expr.plain else Linear._gathered(expr)

    @staticmethod
    def _gathered(expr: Expr) -> Linear:
        terms: dict[Expr, int] = {}

        def gather(part: Expr, scale: int) -> int:
            match part:
                case Expr("const"):
                    return part.lo * scale
                case Expr("add" | "sub", (a, b)):
                    return gather(a, scale) + gather(b, scale if part.op == "add" else -scale)
                case Expr("mul", (a, Expr("const") as factor)):
                    return gather(a, scale * factor.lo)
            terms[part] = terms.get(part, 0) + scale
            return 0

        offset = gather(expr, 1)
        return Linear({term: scale for term, scale in terms.items() if scale}, offset)

    @property
    def affine(self) -> bool:
        return all(term.op in ("axis", "lane") for term in self.terms)

    def stride(self, index: Expr) -> int | None:
        """How far one step of `index` moves the value, or None if that varies."""
        if any(index in term.free and term is not index for term in self.terms):
            return None
        return self.terms.get(index, 0)

    def part(self, keep: Callable[[Expr], bool], offset: int = 0) -> Linear:
        return Linear({term: scale for term, scale in self.terms.items() if keep(term)}, offset)

    @property
    def expr(self) -> Expr:
        return total(term * scale for term, scale in self.terms.items()) + self.offset


_of_indices = lru_cache(1 << 14)(Linear._gathered)


def total(parts: Iterable[Expr]) -> Expr:
    return sum(parts, ZERO)
