"""Addresses multiplied out, so that neighbours can be recognised, and products of loop counters kept by adding."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from edgewright.ir.scalar import ONE, Expr, const, within
from edgewright.ir.traverse import total

Monomial = tuple[Expr, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...]  # in one order, however it was written
    offset: int

    @staticmethod
    def of(expr: Expr) -> "Polynomial":
        terms = dict(_multiplied_out(expr))
        offset = terms.pop((), 0)
        return Polynomial(tuple(sorted(terms.items(), key=lambda term: [*map(_rank, term[0])])), offset)

    def part(self, keep: Callable[[Monomial], bool]) -> Expr:
        return sum_of(term for term in self.terms if keep(term[0]))

    def factor_of(self, atom: Expr, keep: Callable[[Monomial], bool]) -> Expr:
        having = (term for term in self.terms if atom in term[0] and keep(term[0]))
        return sum_of((tuple(other for other in atoms if other is not atom), scale) for atoms, scale in having)

    def grain(self, grain_of: Callable[[Expr], int]) -> int:
        """A number that divides all its terms, given one for each atom."""
        return math.gcd(*(scale * math.prod(map(grain_of, atoms)) for atoms, scale in self.terms))


def sum_of(terms: Iterable[tuple[Monomial, int]]) -> Expr:
    return total(math.prod(reversed(atoms), start=ONE) * scale for atoms, scale in terms)


def by_blocks(expr: Expr) -> Expr:
    """A quotient or a remainder without what its lanes add, so that those of a blocked layout lie side by side."""
    floors = expr.op == "mod" or (expr.op in ("divide", "shift") and expr.attr == "floor")
    if not (floors and expr.plain and expr.args[1].op == "const"):
        return expr
    form, divisor = Polynomial.of(expr.args[0]), 1 << expr.args[1].lo if expr.op == "shift" else expr.args[1].lo
    if (grain := math.gcd(form.grain(lambda _: 1), divisor)) == divisor:
        blocks = sum_of((atoms, scale // divisor) for atoms, scale in form.terms)
        return const(form.offset % divisor) if expr.op == "mod" else blocks + form.offset // divisor
    first = sum_of(form.terms) + form.offset // grain * grain
    if expr.op != "mod":
        return first // divisor
    return within(first % divisor, (0, divisor - grain)) + form.offset % grain


@lru_cache(1 << 12)
def _rank(atom: Expr) -> str:
    return repr(atom)


@lru_cache(1 << 14)
def _multiplied_out(expr: Expr) -> tuple[tuple[Monomial, int], ...]:
    if expr.op == "const":
        return (((), expr.lo),)
    if expr.op not in ("add", "sub", "mul"):
        return (((expr,), 1),)
    left, right = map(_multiplied_out, expr.args)
    if expr.op == "mul":
        parts = [(tuple(sorted(a + b, key=_rank)), m * n) for a, m in left for b, n in right]
    else:
        parts = [*left, *((atoms, scale if expr.op == "add" else -scale) for atoms, scale in right)]
    terms: dict[Monomial, int] = {}
    for atoms, scale in parts:
        terms[atoms] = terms.get(atoms, 0) + scale
    return tuple(term for term in terms.items() if term[1])
