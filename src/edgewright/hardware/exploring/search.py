"""Screening every design, and simulating those that may lie on the frontier."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from edgewright.hardware.exploring.measuring import Candidate, Cost, Screened, Workload, screened, simulated
from edgewright.search.frontier import spread, undominated
from edgewright.search.trials import Trials

_FAILURES_A_POINT = 2  # builds that may fail, for each point that is to be simulated


@dataclass(frozen=True)
class Point:
    candidate: Candidate
    found: Screened
    quality: float | None = None
    simulated: Cost | None = None

    @property
    def fits(self) -> bool:
        return self.found.cost is not None and not (self.found.refusal or self.found.too_large)

    @property
    def kge(self) -> float:
        assert self.found.area is not None
        return self.found.area.kge

    @property
    def figures(self) -> tuple[float, float]:
        """Cycles and microjoules, as well as they are known."""
        cost = self.simulated or self.found.cost
        assert cost is not None
        return sum(cost.cycles), sum(cost.energy_uj)

    @property
    def estimates(self) -> tuple[float, float]:
        return replace(self, simulated=None).figures


def screen(
    trials: Trials, workload: Workload, candidates: Sequence[Candidate], qualities: Mapping[int | None, float] = {}
) -> list[Point]:
    results = trials.map("screening", screened, workload, candidates)
    unknown = [set(found.area.left_out) for found in results if found.area]
    for number, found in enumerate(results):
        if found.area and (lost := set(found.area.left_out) - set.intersection(*unknown)):
            reason = (
                f"the area of {', '.join(sorted(lost))} is unknown at this size, and known at others: state its kge="
            )
            results[number] = replace(found, refusal=reason)
    return [Point(own, found, qualities.get(own.level)) for own, found in zip(candidates, results)]


def confirm(trials: Trials, workload: Workload, points: Sequence[Point], wanted: Sequence[Point]) -> list[Point]:
    """All of `points`, with `wanted` simulated."""
    candidates = [point.candidate for point in wanted]
    results = dict(zip(candidates, trials.map("simulating", simulated, workload, candidates)))

    def known(point: Point) -> Point:
        if isinstance(result := results.get(point.candidate, point.simulated), str):
            return replace(point, found=replace(point.found, refusal=result))
        return replace(point, simulated=result)

    return [*map(known, points)]


def expected(point: Point, points: Sequence[Point]) -> tuple[float, float]:
    """Its cycles and energy. Estimates are taken to be out as those of the simulated point that is most like it are."""
    known = [own for own in points if own.simulated and all(own.estimates)]
    if point.simulated or not known or not all(point.estimates):
        return point.figures
    like = min(known, key=lambda own: sum(abs(math.log(a / b)) for a, b in zip(own.estimates, point.estimates)))
    cycles, energy = (own * a / b for own, a, b in zip(point.estimates, like.figures, like.estimates))
    return cycles, energy


def _costs(point: Point, known: Sequence[Point] = ()) -> tuple[float, ...]:
    return *(round(figure, 9) for figure in expected(point, known)), point.kge, -(point.quality or 0)


def frontier_of(points: Sequence[Point]) -> list[Point]:
    """The simulated points that no other beats in every respect, the smallest first."""
    return sorted(undominated([point for point in points if point.simulated], _costs), key=lambda point: point.kge)


def hopeful(points: Sequence[Point]) -> list[Point]:
    """Those that are not simulated, and by their estimates would join the frontier."""
    known, fitting = [p for p in points if p.simulated], [p for p in points if p.fits and not p.simulated]
    return [point for point in undominated([*known, *fitting], lambda own: _costs(own, known)) if not point.simulated]


def confirm_frontier(trials: Trials, workload: Workload, points: Sequence[Point], most: int) -> list[Point]:
    """A simulated point may drop off the frontier, and uncover others. The best in each respect come first."""
    builds = most * (1 + _FAILURES_A_POINT)
    while builds > 0:
        waiting, left = hopeful(points), most - sum(point.simulated is not None for point in points)
        if not waiting or left <= 0:
            break
        ends = [
            min(waiting, key=lambda point: (_costs(point)[n], _costs(point))) for n in range(len(_costs(waiting[0])))
        ]
        between = spread(waiting, lambda point: point.figures[0], left)
        wanted = {point.candidate: point for point in (*ends, *between)}
        points = confirm(trials, workload, points, list(wanted.values())[:left])
        builds -= min(len(wanted), left)
    return list(points)
