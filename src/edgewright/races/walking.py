"""Lowered statements, each with the loops and conditions around it and its place in time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from edgewright.ir.loops import Code, For, If, Let, Shared, Task
from edgewright.ir.scalar import ONE, ZERO, Expr, equal
from edgewright.ir.traverse import substitute


class Race(Exception):
    """It says who touches what."""


@dataclass(frozen=True)
class Scope:
    loops: tuple[Expr, ...] = ()
    counters: Mapping[Expr, Expr] = field(default_factory=dict)  # that are worked out from the loops' own
    condition: Expr = ONE  # as far as no data decides it
    time: Expr = ZERO

    def spelled(self, expr: Expr) -> Expr:
        """In terms of the loops alone."""
        return substitute(expr, self.counters) if self.counters else expr


def _length(statement: Code) -> int:
    match statement:
        case For(index, body):
            return index.extent * sum(map(_length, body))
        case If(_, body, otherwise):
            return sum(map(_length, (*body, *otherwise)))
    return 1


def located(body: Sequence[Code], scope: Scope, timed: bool = False) -> Iterator[tuple[Code, Scope]]:
    """All but loops and conditions. A task, or a loop that threads share, is one statement."""
    for statement in body:
        match statement:
            case For(index, inner):
                time = scope.time + index * sum(map(_length, inner)) if timed else ZERO
                yield from located(inner, replace(scope, loops=(*scope.loops, index), time=time), timed)
            case If(condition, then, otherwise):
                known = scope.spelled(condition)
                later = scope.time + sum(map(_length, then)) if timed else ZERO
                yes, no = (1 - equal(known, 0), equal(known, 0)) if known.plain else (ONE, ONE)
                yield from located(then, replace(scope, condition=scope.condition & yes), timed)
                yield from located(otherwise, replace(scope, condition=scope.condition & no, time=later), timed)
            case Let(local, value) if local.op == "axis":
                scope = replace(scope, counters={**scope.counters, local: scope.spelled(value)})
            case _:
                yield statement, scope
        scope = replace(scope, time=scope.time + _length(statement)) if timed else scope


def is_parallel(statement: Code) -> bool:
    return isinstance(statement, Shared) or (isinstance(statement, Task) and statement.core.extent > 1)
