"""From a description's parameters to their frontier."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath

from edgewright.compiler import Job
from edgewright.errors import InputError, TargetError
from edgewright.frontends.tuned import TunedSource
from edgewright.hardware.exploring.designs import MOST_DESIGNS, Design
from edgewright.hardware.exploring.measuring import Candidate, Workload
from edgewright.hardware.exploring.results import Exploration
from edgewright.hardware.exploring.search import Point, confirm_frontier, screen
from edgewright.search.journal import digest
from edgewright.search.trials import Trials


def _qualities(job: Job) -> Mapping[int | None, float]:
    """By level, where there are several to choose from."""
    if isinstance(job.source, TunedSource) and len(job.source.numbers) > 1:
        return {number: job.source.frontier.points[number].quality for number in job.source.numbers}
    return {}


def _why_none_fits(points: Sequence[Point], most_kge: float | None) -> str:
    if large := [point.found.area for point in points if point.found.too_large and point.found.area]:
        smallest = min(large, key=lambda area: area.kge)
        return f"no design fits the budget of {most_kge:,.0f} kGE; the smallest takes {smallest}. Raise --area"
    return f"no design can be used. The last: {points[-1].found.refusal}"


def explore(
    jobs: Sequence[Job], designs: Sequence[Design], varied: Sequence[str], *, most_kge: float | None, confirmed: int,
    workers: int | None, scheduler: str | None, progress: Callable[[str], object],
) -> Exploration:  # fmt: skip
    """The first job may have levels, and then each is tried on each design."""
    if not jobs[0].chip.core.simulated:
        raise InputError(f"{jobs[0].chip.name} has no cycles or area to explore: choose a simulated chip with -t")
    workload, qualities = Workload(tuple(jobs), most_kge), _qualities(jobs[0])
    if len(designs) * len(qualities) > MOST_DESIGNS:
        raise InputError(f"designs times levels are more than {MOST_DESIGNS:,}: take fewer --points or --levels")
    candidates = [Candidate(design, level) for design in designs for level in qualities or [None]]
    with Trials(digest(workload.key, designs[0].description), workers, scheduler, progress, "hardware") as trials:
        points = confirm_frontier(trials, workload, screen(trials, workload, candidates, qualities), confirmed)
    if not any(point.simulated for point in points):
        raise TargetError(_why_none_fits(points, most_kge))
    source, names = jobs[0].source, [PurePath(job.source.name).name for job in jobs]
    metric = source.frontier.metric if qualities and isinstance(source, TunedSource) else None
    return Exploration(designs[0].description.name, names, varied, points, most_kge, metric)
