"""Windows of steps, as plain loops. A window's turns are counted from its start, which the loops around it move."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from edgewright.ir.loops import For
from edgewright.ir.scalar import Expr, axis
from edgewright.ir.traverse import Linear, substitute, walk
from edgewright.locality.nests import Path, chord, path_of


def cycle_of(loop: For) -> int:
    """After how many of its turns the windows in it open in the same pattern again."""
    starts = [inner.start for inner in loop.body if isinstance(inner, For) and inner.start is not None]
    cycle = math.lcm(*(part.args[1].hi for part in walk(*starts) if part.op == "mod" and loop.axis in part.free))
    return 1 if loop.axis.extent % cycle else cycle


@dataclass(frozen=True)
class Around:
    """The loops around a statement, the outermost first; and what the code's other axes are, in terms of theirs."""

    trips: Mapping[Expr, int] = field(default_factory=dict)
    values: Mapping[Expr, Expr] = field(default_factory=dict)

    def path(self, index: Expr) -> Path:
        return path_of(Linear.of(substitute(index, self.values) if self.values else index), self.trips)

    def in_phases(self, index: Expr, cycle: int) -> tuple[int, list[Around]]:
        """A loop that takes `cycle` turns at a time: its trips, and the surroundings of each of those turns."""
        if cycle == 1:
            return index.extent, [Around({**self.trips, index: index.extent}, self.values)]
        rounds = axis(f"{index.name} round", index.extent // cycle)
        trips = {**self.trips, rounds: rounds.extent}
        return rounds.extent, [Around(trips, {**self.values, index: rounds * cycle + n}) for n in range(cycle)]

    def in_window(self, window: For) -> tuple[Around, float]:
        """Also the share of its turns that lie on its axis."""
        assert window.start is not None
        opening, turn = chord(substitute(window.start, self.values)), axis(f"{window.axis.name} turn", window.count)
        steps = {index: round(opening.steps[index]) for index in self.trips if opening.steps.get(index)}
        value = Linear({**steps, turn: 1}, round(opening.start)).expr
        share = (min(value.hi, window.axis.hi) - max(value.lo, 0) + 1) / (value.hi - value.lo + 1)
        return Around({**self.trips, turn: window.count}, {**self.values, window.axis: value}), max(share, 0)
