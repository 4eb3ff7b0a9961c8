"""What a search of designs found: as a table, and as JSON."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from edgewright.hardware.exploring.designs import shown
from edgewright.hardware.exploring.measuring import Cost
from edgewright.hardware.exploring.search import Point, frontier_of, hopeful
from edgewright.text import printable, table

VERSION = 1
_SHOWN_REASONS = 3


def _cost(cost: Cost | None) -> dict[str, Any] | None:
    if cost is None:
        return None
    each = [{"cycles": cycles, "energy_uj": energy} for cycles, energy in zip(cost.cycles, cost.energy_uj)]
    return {"cycles": sum(cost.cycles), "energy_uj": sum(cost.energy_uj), "models": each}


@dataclass(frozen=True)
class Exploration:
    target: str
    models: Sequence[str]
    varied: Sequence[str]
    points: Sequence[Point]
    most_kge: float | None = None
    metric: str | None = None  # of the points' quality

    @cached_property
    def frontier(self) -> list[Point]:
        return frontier_of(self.points)

    def to_dict(self) -> dict[str, Any]:
        places = {point.candidate: number for number, point in enumerate(self.points)}
        rows = [
            {
                "parameters": dict(point.candidate.design.parameters),
                "level": point.candidate.level,
                "quality": point.quality,
                "area_kge": (area := point.found.area) and {"total": area.kge, **vars(area)},
                "offloaded": point.found.offloaded,
                "estimated": _cost(point.found.cost),
                "simulated": _cost(point.simulated),
                "refused": point.found.refusal or ("it is over the budget of area" if point.found.too_large else None),
            }
            for point in self.points
        ]
        head = {"format": "edgewright exploration", "version": VERSION, "target": self.target}
        found = {"models": list(self.models), "area_budget_kge": self.most_kge, "metric": self.metric}
        return {**head, **found, "frontier": [places[point.candidate] for point in self.frontier], "points": rows}

    def table(self) -> list[str]:
        tuned = ["level", printable(self.metric)] if self.metric else []
        shares = any(point.found.offloaded is not None for point in self.frontier)
        rows = [["#", *self.varied, *tuned, *["offloaded"] * shares, "units' kGE", "area kGE", "cycles", "energy uJ"]]
        for number, point in enumerate(self.frontier):
            values, (cycles, energy) = dict(point.candidate.design.parameters), point.figures
            own = [str(point.candidate.level), f"{point.quality:.4g}"] if self.metric else []
            own += [f"{point.found.offloaded or 0:.0%}"] * shares
            units = point.found.area.units if point.found.area else 0
            settings = (printable(shown(values[name])) for name in self.varied)
            rows.append(
                [str(number), *settings, *own, f"{units:,.0f}", f"{point.kge:,.0f}", f"{cycles:,.0f}", f"{energy:,.2f}"]
            )
        return table(rows).splitlines()

    def notes(self) -> list[str]:
        points = self.points
        simulated, large = [point for point in points if point.simulated], sum(p.found.too_large for p in points)
        cycles, energy = (max(abs(p.estimates[n] / (p.figures[n] or 1) - 1) for p in simulated) for n in (0, 1))
        lines = [
            f"{len(points):,} point(s): {sum(point.fits for point in points):,} fit, {len(simulated):,} were "
            f"simulated, and {len(self.frontier):,} of those form the frontier.",
            f"Its cycles are simulated; energy and area are estimated. The screen was out by up to {cycles:.0%} in "
            f"cycles, and {energy:.0%} in energy.",
        ]
        if len(self.models) > 1:
            lines.append("Cycles and energy are for one inference of each model.")
        if waiting := hopeful(points):
            lines.append(f"By their estimates, {len(waiting):,} more would join it: raise --confirm to simulate them.")
        if idle := sum(point.fits and point.found.offloaded == 0 for point in points):
            lines.append(f"In {idle:,}, the cores do all the work: `edgewright run` with their --set has the reason.")
        if large:
            lines.append(f"{large:,} are over the budget of {self.most_kge:,.0f} kGE.")
        reasons = Counter(point.found.refusal for point in points if point.found.refusal)
        lines += [f"{count:,} refused: {reason}" for reason, count in reasons.most_common(_SHOWN_REASONS)]
        if more := sum(count for _, count in reasons.most_common()[_SHOWN_REASONS:]):
            lines.append(f"{more:,} more are refused, each with its reason in the JSON.")
        if unknown := sorted({name for point in points if point.found.area for name in point.found.area.left_out}):
            lines.append(f"The area leaves out {', '.join(unknown)}, of which no RTL can be made: give the Unit kge=.")
        return lines
