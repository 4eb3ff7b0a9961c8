"""Choosing a design for a model, under a budget of multipliers and memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgewright.catalogue import description_of
from edgewright.compiler import Job
from edgewright.describe import KiB
from edgewright.errors import InputError, TargetError
from edgewright.hardware.exploring.designs import Design, shown
from edgewright.hardware.exploring.measuring import Candidate, Workload
from edgewright.hardware.exploring.search import Point, confirm, screen
from edgewright.hardware.plans.units import MOST_LANES
from edgewright.search.journal import digest
from edgewright.search.trials import Trials

DESIGNS = {name: Path(__file__).with_name("designs") / f"{name}.py" for name in ("instructions", "engine", "hybrid")}
MOST_MULTIPLIERS, MOST_MEMORY = MOST_LANES, 64 << 20
CLOSE = 1.05  # of the designs that come this near to the best, the smallest is chosen
_LEAST_MULTIPLIERS, _CONFIRMED = {"instructions": 4, "engine": 1, "hybrid": 2}, 3
_TRIMMED = {"memory": 4 * KiB, "drain": 1}  # parameters that are halved down to these, while that costs little
_WINDOW = 8  # beats; a block's sums should leave within those of a 3×3 window
_OUTPUTS = (64, 48, 32, 24, 16, 12, 8, 6, 5, 4, 3, 2, 1)


@dataclass(frozen=True)
class Budget:
    multipliers: int
    memory: int

    def __post_init__(self) -> None:
        if not 1 <= self.multipliers <= MOST_MULTIPLIERS:
            raise InputError(f"--multipliers is from 1 to {MOST_MULTIPLIERS:,}, not {self.multipliers:,}")
        if not 1 <= self.memory <= MOST_MEMORY:
            raise InputError(f"--memory is from 1 byte to {shown(MOST_MEMORY)}, not {self.memory:,}")


@dataclass(frozen=True)
class Choice:
    design: Design
    budget: Budget
    tried: Sequence[Point]


def _shapes(style: str, multipliers: int, alone: bool) -> Iterator[Mapping[str, object]]:
    """A hybrid that is asked for by name has a pipeline, even where shared engines would do better."""
    if multipliers < _LEAST_MULTIPLIERS[style]:
        return
    if style == "instructions":
        yield {}
    if style == "hybrid":
        yield from ({"multipliers": multipliers, "dedicated": n} for n in ((2, 3, 4, 6, 9, 13) if alone else (None,)))
    for pixels in (1, 2, 3, 4, 8) if style == "engine" else ():
        for inputs in 1, 2, 4, 8, 16:
            outputs = next((n for n in _OUTPUTS if pixels * n * inputs <= multipliers), 0)
            if 4 * pixels * outputs * inputs >= 3 * multipliers and 2 * outputs >= pixels:
                drain = min(-(-pixels * outputs // _WINDOW), outputs)
                yield {"pixels": pixels, "outputs": outputs, "inputs": inputs, "drain": drain}


def _best(points: Sequence[Point], by_energy: bool, count: int) -> list[Point]:
    """The smallest of those that are close to the best; and then the best."""
    ranked = sorted(points, key=lambda point: point.figures[by_energy])
    close = [point for point in ranked if point.figures[by_energy] <= CLOSE * ranked[0].figures[by_energy]]
    chosen = sorted(close, key=lambda point: point.kge)[: max(count - 1, 1)]
    return [*chosen, *(point for point in ranked if point not in chosen)][:count]


def _confirmed(trials: Trials, workload: Workload, points: list[Point], by_energy: bool) -> list[Point]:
    """Until the best by all that is known is a simulated one."""
    while usable := [point for point in points if point.fits and point.found.accelerated]:
        if not (waiting := [point for point in _best(usable, by_energy, _CONFIRMED) if not point.simulated]):
            break
        points = confirm(trials, workload, points, waiting)
    return points


def _refusal(job: Job, budget: Budget, style: str | None, points: Sequence[Point]) -> str:
    within = f"{budget.multipliers:,} multiplier(s) and {budget.memory:,} bytes of memory"
    if not points:
        return (
            f"the style {style} needs at least {_LEAST_MULTIPLIERS[style or 'engine']} multipliers: raise --multipliers"
        )
    if any(point.fits for point in points):
        return (
            f"no design with {within} takes any of the products of {job.source.name}. Raise the budget. Or, as they "
            "multiply bytes, make a float model int8 with `edgewright quantize`. Or give your own unit with -t"
        )
    return f"no design with {within} runs {job.source.name}: raise the budget. {points[-1].found.refusal}"


def choose(
    job: Job, budget: Budget, style: str | None, workers: int | None, progress: Callable[[str], object]
) -> Choice:
    """First the shape, with all the memory; then how little memory and scaling will do."""
    if style not in (None, *DESIGNS):
        raise InputError(f"--style is {', '.join(DESIGNS)}; not {style!r}")
    workload, by_energy = Workload((job,)), job.goals.objective == "energy"
    designs = [
        Design(description_of(path)).changed(**shape, memory=budget.memory)
        for name, path in DESIGNS.items()
        for shape in (_shapes(name, budget.multipliers, bool(style)) if style in (None, name) else ())
    ]
    with Trials(digest(workload.key, designs), workers, None, progress, "hardware") as trials:
        points = _confirmed(trials, workload, screen(trials, workload, [*map(Candidate, designs)]), by_energy)
        if not any(point.simulated for point in points):
            raise TargetError(_refusal(job, budget, style, points))
        for name, least in _TRIMMED.items():
            design = _best([point for point in points if point.simulated], by_energy, 1)[0].candidate.design
            now = dict(design.parameters).get(name, 0)
            assert isinstance(now, int)
            sizes = [1 << bits for bits in range(now.bit_length()) if least <= 1 << bits < now]
            smaller = [Candidate(design.changed(**{name: size})) for size in sizes]
            points = _confirmed(trials, workload, [*points, *screen(trials, workload, smaller)], by_energy)
    (best,) = _best([point for point in points if point.simulated], by_energy, 1)
    return Choice(best.candidate.design, budget, points)
