"""The unknowns of a run, and what Z3 is asked about them. Two runs are compared that differ only in their secrets."""

import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from edgewright.firmware.timing.values import Term
from edgewright.symbolic.solver import z3

Assignment = Callable[[Any], int]  # the value of a term in one run
_GUESSES, _SHARE = 4, 0.25  # pairs of secrets that are tried before all are; of the time that is left, for one question
_NEAR, _MOST_NEAR = 10, 200  # the depth in a term, and the nodes at each, that count as near its top


class Undecided(Exception):
    """Its message says why, and what would help."""


@dataclass(frozen=True)
class Facts:
    """What holds in both runs on one path, and the terms that are known to be equal in the two."""

    conditions: tuple[Any, ...] = ()
    revealed: tuple[Any, ...] = ()

    def given(self, *conditions: Any) -> "Facts":
        return Facts((*self.conditions, *conditions), self.revealed)


class Oracle:
    def __init__(self, seconds: float) -> None:
        self.seconds, self.deadline = seconds, time.monotonic() + seconds
        self._secrets: list[tuple[Any, Any]] = []  # each with its twin
        self._publics: list[Any] = []
        self._count, self._chance = 0, random.Random(0)

    def unknown(self, bits: int, secret: bool) -> Term:
        self._count += 1
        made = z3().BitVec(f"x{self._count}", bits)
        self._secrets += [(made, z3().BitVec(f"twin{self._count}", bits))] if secret else []
        self._publics += [] if secret else [made]
        return Term(made, secret)

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def hurry(self, seconds: float) -> None:
        self.deadline = min(self.deadline, time.monotonic() + seconds)

    def require_time(self) -> None:
        if self.is_late:
            raise Undecided(
                f"{self.seconds:g} s did not suffice: raise --timeout, or narrow the inputs with --range or --loops"
            )

    def _solved(self, conditions: Sequence[Any], share: float = _SHARE) -> tuple[str, Any]:
        self.require_time()
        solver = z3().SolverFor("QF_BV")
        solver.set(timeout=max(round((self.deadline - time.monotonic()) * share * 1000), 1))
        solver.add(*conditions)
        return (verdict := str(solver.check())), solver.model() if verdict == "sat" else None

    def may_hold(self, facts: Facts, condition: Any) -> bool:
        """What is not refuted in time counts as possible."""
        return self._solved([*facts.conditions, condition], _SHARE / 20)[0] != "unsat"

    def example(self, facts: Facts, term: Any, *conditions: Any) -> int | None:
        """A value that it can have; None, if there is none."""
        verdict, model = self._solved([*facts.conditions, *conditions])
        if verdict == "unknown":
            raise Undecided("the solver ran out of time on an address: raise --timeout")
        return None if model is None else int(model.eval(term, model_completion=True).as_long())

    def _guess(self, number: int) -> list[list[tuple[Any, Any]]]:
        """Values for both runs' secrets."""

        def filled(fill: int | None) -> list[tuple[Any, Any]]:
            drawn = (self._chance.getrandbits(64) if fill is None else fill for _ in self._secrets)
            return [(own, z3().BitVecVal(value, own.size())) for (own, _), value in zip(self._secrets, drawn)]

        return [filled([0, -1, None, None][number]), filled(None)]

    def _attempts(self, term: Any) -> Iterator[tuple[list[list[tuple[Any, Any]]], list[tuple[Any, Any]]]]:
        """The secrets of both runs, and the public inputs that are fixed. The last attempt leaves all free.

        With its key and its other inputs fixed, a cipher is a constant to the solver. What it is compared with stays.
        """
        near = _unknowns_near(term)
        far = [(own, z3().BitVecVal(0, own.size())) for own in self._publics if own.get_id() not in near]
        for fixed in [far, []][not far :]:
            yield from ((self._guess(number), fixed) for number in range(_GUESSES))
        yield [[], self._secrets], []

    def difference(self, facts: Facts, term: Any, wishes: Sequence[Any] = ()) -> tuple[Assignment, Assignment] | None:
        """Two runs in which it differs, with the `wishes` granted if that can be; None, if there are none."""
        solver = z3()
        for granted in [wishes, ()][not wishes :]:
            parts = term, solver.And(*facts.conditions, *granted, solver.BoolVal(True)), *facts.revealed
            for sides, fixed in self._attempts(term):
                first, second = ([solver.substitute(own, *side, *fixed) for own in parts] for side in sides)
                wanted = [first[0] != second[0], first[1], second[1], *(a == b for a, b in zip(first[2:], second[2:]))]
                verdict, model = self._solved(wanted, _SHARE / (10 if sides[0] else 1))
                if model is not None:
                    return _assignment(model, [*sides[0], *fixed]), _assignment(model, [*sides[1], *fixed])
        if verdict == "unknown":
            raise Undecided("the solver ran out of time on whether a secret matters there: raise --timeout")
        return None


def _unknowns_near(term: Any) -> set[int]:
    level, found = [term], set[int]()
    for _ in range(_NEAR):
        found |= {own.get_id() for own in level}
        level = [*{child.get_id(): child for own in level for child in own.children()}.values()][:_MOST_NEAR]
    return found


def _assignment(model: Any, secrets: Sequence[tuple[Any, Any]]) -> Assignment:
    stand_ins = {own.get_id(): other for own, other in secrets}

    def value(term: Any) -> int:
        known = stand_ins.get(term.get_id(), term) if z3().is_const(term) else z3().substitute(term, *secrets)
        found = model.eval(known, model_completion=True)
        return int(z3().is_true(found) if z3().is_bool(found) else found.as_long())

    return value
