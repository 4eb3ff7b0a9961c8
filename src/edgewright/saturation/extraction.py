"""Choosing one member of each class, for the least cost of the whole graph.

Costs summed up a tree would count a shared tensor once for each reader, and double with each residual block. So the
model is the starting point, and one class at a time is given whichever member frees more than it adds.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.saturation.egraph import members_of

_WORTH_CHANGING = 0.98  # estimates are not finer than this
_MAX_DEPTH = 48
Picks = dict[SSAValue, SSAValue]  # a member for each class


class Move(NamedTuple):
    member: SSAValue
    cost: float
    instead_of: float


def _classes_read(member: SSAValue) -> list[SSAValue]:
    return [value for value in nn.inputs_of(member) if members_of(value)]


class Extraction:
    def __init__(self, picks: Picks, roots: Sequence[SSAValue], cost: Callable[[SSAValue], float]) -> None:
        self.picks, self.cost = dict(picks), cost
        self.readers = Counter[SSAValue]()
        self.taken: dict[SSAValue, Move] = {}
        self.declined: dict[SSAValue, list[Move]] = {}
        self._count(roots, 1)

    def _count(self, classes: Iterable[SSAValue], step: int) -> list[SSAValue]:
        """Add a reader to each, or take one away. Gives the members that this brings into use, or out of it."""
        pending, changed = list(classes), []
        while pending:
            self.readers[own := pending.pop()] += step
            if self.readers[own] == (step > 0):
                changed.append(self.picks[own])
                pending += _classes_read(self.picks[own])
        return changed

    def _switch(self, member: SSAValue, step: int) -> float:
        return sum(map(self.cost, [member, *self._count(_classes_read(member), step)]))

    def _depends(self, start: SSAValue, on: SSAValue, known: dict[SSAValue, bool]) -> bool:
        pending, seen = [start], {start}
        while pending:
            if (own := pending.pop()) is on or known.get(own):
                known[start] = True
                return True
            fresh = [] if own in known else [value for value in _classes_read(self.picks[own]) if value not in seen]
            seen.update(fresh)
            pending += fresh
        known.update(dict.fromkeys(seen, False))
        return False

    def _completed(self, own: SSAValue, member: SSAValue) -> Picks | None:
        """The cheapest members for the classes that it reads and nothing else does. None if all lead back to `own`."""
        best: dict[SSAValue, tuple[float, SSAValue | None]] = {}
        upstream: dict[SSAValue, bool] = {}

        def added(candidate: SSAValue, depth: int) -> float:
            inputs = sum(least(value, depth + 1) for value in dict.fromkeys(_classes_read(candidate)))
            return inputs if inputs == math.inf else inputs + self.cost(candidate)

        def least(value: SSAValue, depth: int) -> float:
            if self.readers[value]:
                return math.inf if self._depends(value, own, upstream) else 0
            if value not in best and depth < _MAX_DEPTH:
                best[value] = math.inf, None  # while it is being worked out, it cannot be built from itself
                best[value] = min(((added(m, depth), m) for m in members_of(value)), key=lambda entry: entry[0])
            return best.get(value, (math.inf,))[0]

        if added(member, 0) == math.inf:
            return None
        return {value: found for value, (cost, found) in best.items() if found is not None and cost < math.inf}

    def _improve(self, own: SSAValue) -> bool:
        old = self.picks[own]
        freed, kept, offers = self._switch(old, -1), dict[SSAValue, SSAValue](), []
        for member in members_of(own):
            if member is not old and (picks := self._completed(own, member)) is not None:
                kept = {value: self.picks[value] for value in picks if value in self.picks}
                self.picks |= picks
                offers.append((Move(member, self._switch(member, 1), freed), picks))
                self._switch(member, -1)
                self.picks |= kept
        move, picks = min(offers, key=lambda offer: offer[0].cost, default=(Move(old, freed, freed), {}))
        better = move.cost < freed * _WORTH_CHANGING
        if better:
            self.picks |= {**picks, own: move.member}
            earlier = self.taken.get(own, Move(old, freed, freed))
            self.taken[own] = move._replace(instead_of=earlier.instead_of + freed - earlier.cost)
        self.declined[own] = [offer for offer, _ in offers if offer.member is not self.picks[own]]
        self._switch(self.picks[own], 1)
        return better

    def improve(self, order: Sequence[SSAValue]) -> None:
        """Until no class gains. `order` has the model's own classes; those that rules made come after them."""
        while True:
            used = [own for own in dict.fromkeys([*order, *self.picks]) if len(members_of(own)) > 1]
            if not sum(self.readers[own] > 0 and self._improve(own) for own in used):
                return
