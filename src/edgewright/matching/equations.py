"""Solving for a job's fields. Propagation proposes the values; every equation and rule is then checked in numbers."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from edgewright.describe.jobs import Job
from edgewright.describe.tracing import field_value
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, const, equal, within
from edgewright.ir.traverse import Linear, rewrite, substitute, total, walk
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import fields_in

_MAX_SEARCH = 1 << 16


def free_axes(*roots: Expr) -> list[Expr]:
    """In an order that is the same in every run."""
    free = frozenset().union(*(root.free for root in roots))
    return sorted(free, key=lambda index: index.attr)


def tightened(expr: Expr) -> Expr:
    """Index arithmetic, with the bounds that it really reaches."""
    values = evaluate(expr, free_axes(expr))
    return within(expr, (values.min(), values.max()))


def quotient(value: Expr, divisor: int) -> Expr:
    if value.op == "const":
        return const(value.lo // divisor)
    linear = Linear.of(value if divisor > 0 else -value)
    whole = linear.part(lambda term: linear.terms[term] % divisor == 0)
    rest = linear.part(lambda term: term not in whole.terms, linear.offset).expr
    divisor = abs(divisor)
    scaled = rest >> (divisor.bit_length() - 1) if divisor.bit_count() == 1 else rest // divisor
    return total(term * (scale // divisor) for term, scale in whole.terms.items()) + scaled


@lru_cache(1 << 14)
def _substituted(expr: Expr, values: tuple[tuple[Expr, Expr], ...]) -> Expr:
    return substitute(expr, dict(values)) if values else expr


class Equations:
    """A field's value may depend on the driver's loops, and on addresses. `probes` gives three that each might have."""

    def __init__(self, job: Job, probes: Callable[[Expr], Sequence[int]] = lambda _: (0, 0, 0)) -> None:
        self.job, self.probes = job, probes
        self.known: dict[Expr, Expr] = {}
        self._open: list[tuple[Expr, Expr]] = []
        self._stated: list[tuple[Expr, Expr, str]] = []

    def value(self, expr: Expr) -> Expr:
        return _substituted(expr, tuple((f, self.known[f]) for f in fields_in(expr) if f in self.known))

    def is_open(self, expr: Expr) -> bool:
        return any(unknown not in self.known for unknown in fields_in(expr))

    def state(self, left: Expr, right: Expr, what: str) -> None:
        """`what` finishes the sentence "it cannot …"."""
        self._stated.append((left, right, what))
        self._open.append((left, right))

    def prefer(self, left: Expr, right: Expr) -> None:
        """Settle a field this way, if nothing else has."""
        if self.is_open(left) and not self.is_open(right) and self._solved(left, self.value(right)):
            self.propagate()

    def propagate(self) -> None:
        count = -1
        while count != len(self.known):
            count = len(self.known)
            self._open = [pair for pair in self._open if not self._solved(*pair)]

    def settle_products(self) -> None:
        """Where only a product of fields is known, as of a stride and a pitch, the narrowest is 1."""
        for left, right in list(self._open):
            terms = [term for term in Linear.of(self.value(left)).terms if fields_in(term)]
            if right is not ZERO and len(terms) == 1 and terms[0].op == "mul" and len(fields_in(terms[0])) > 1:
                self.known[min(fields_in(terms[0]), key=lambda unknown: unknown.hi)] = ONE
                self.propagate()

    def _solved(self, left: Expr, right: Expr) -> bool:
        if not self.is_open(left):
            return True
        linear = Linear.of(self.value(left))
        unknown = [term for term in linear.terms if fields_in(term)]
        if len(unknown) != 1:
            return not unknown
        (term,) = unknown
        wanted = quotient(right - linear.part(lambda other: other is not term, linear.offset).expr, linear.terms[term])
        if term.op == "var":
            self.known[term] = wanted
            return True
        first, *others = fields_in(term)
        if others or wanted.op != "const" or term.free or any(e.op == "address" for e in walk(term)):
            return False
        trial = axis("trial", min(first.hi + 1, _MAX_SEARCH))
        hits = np.flatnonzero(evaluate(substitute(term, {first: trial}), [trial]) == wanted.lo)
        self.known[first] = const(hits[0] if hits.size else 0)
        return True

    def finish(self) -> tuple[Expr, ...]:
        """The fields' values. Of several that one equation leaves free, the narrowest are 0."""
        self.propagate()
        while self._open:
            free = [unknown for unknown in fields_in(self._open[0][0]) if unknown not in self.known]
            self.known[min(free, key=lambda unknown: unknown.hi)] = ZERO
            self.propagate()
        for left, right, what in self._stated:
            if (found := self.value(left)) is not right:
                self.insist(equal(Linear.of(found - right).expr, 0), f"it cannot {what}")
        for name, operand in self.job.fields.items():
            unknown = field_value(name, operand)
            value = self.known.setdefault(unknown, const(operand.origin))
            if value.fits(operand.element):
                continue
            shown = f"{value.lo:,}" if value.op == "const" else "the value needed"
            self.insist((value >= unknown.lo) & (value <= unknown.hi), f"its field {name} cannot hold {shown}")
        for rule in self.job.requirements:
            self.insist(rule.holds, f"it requires that {rule.reason} ({rule.origin})")
        return tuple(self.known[field_value(name, operand)] for name, operand in self.job.fields.items())

    def insist(self, condition: Expr, reason: str) -> None:
        condition = self.value(condition)
        for side in range(3) if condition is not ONE else ():
            probed = rewrite(condition, lambda e, side=side: const(self.probes(e)[side]) if e.op == "address" else None)  # type: ignore[misc]
            if not evaluate(probed, free_axes(probed)).all():
                raise Refused(reason)

    def amount(self, cost: Expr) -> float:
        """A cost's mean over the driver's loops."""
        if (known := self.value(cost)).op == "const":
            return float(known.lo)
        known = rewrite(known, lambda e: const(self.probes(e)[0]) if e.op == "address" else None)
        return float(known.lo if known.op == "const" else evaluate(known, free_axes(known)).mean())
