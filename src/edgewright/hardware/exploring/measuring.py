"""The trials: what some models cost on one design, by the cost model or on the simulator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from edgewright.analysis.places import memory_map
from edgewright.compiler import Job
from edgewright.describe.chip import Chip
from edgewright.describe.engines import Pool
from edgewright.errors import SimulationError, TargetError
from edgewright.frontends.tuned import with_levels
from edgewright.hardware.area import Area, area_of
from edgewright.hardware.exploring.designs import Design
from edgewright.hardware.launches import launches_in
from edgewright.ir.layers import layers
from edgewright.ir.loops import Launch, expressions, statements
from edgewright.ir.traverse import reductions, walk
from edgewright.pipeline import stop_early
from edgewright.program import Program
from edgewright.search.journal import digest

Result = TypeVar("Result")


@dataclass(frozen=True)
class Workload:
    """The jobs' chips stand for those of the designs. `most_kge` is the budget."""

    jobs: tuple[Job, ...]
    most_kge: float | None = None

    @property
    def key(self) -> str:
        return digest([(job.source.digest, sorted(job.shapes.items()), job.goals) for job in self.jobs], self.most_kge)


@dataclass(frozen=True)
class Candidate:
    design: Design
    level: int | None = None  # of the first model, if that is a result of `tune`

    def jobs(self, workload: Workload, chip: Chip) -> list[Job]:
        first, *others = (replace(job, chip=chip) for job in workload.jobs)
        return [replace(first, source=with_levels(first.source, self.level)), *others]


@dataclass(frozen=True)
class Cost:
    """Of one inference of each model."""

    cycles: tuple[int, ...]
    energy_uj: tuple[float, ...]


@dataclass(frozen=True)
class Screened:
    area: Area | None = None
    cost: Cost | None = None
    offloaded: float | None = None  # the share of MACs, where a unit on the bus could take any
    accelerated: bool = False  # whether any product is a unit's, or a described instruction's
    refusal: str = ""
    too_large: bool = False


class _Estimate(NamedTuple):
    cycles: int
    energy_uj: float
    macs: int
    offloaded_macs: int
    uses_instructions: bool
    launches: list[Launch]


def _estimated(job: Job) -> _Estimate:
    chip, module = job.chip, job.source.graph(job.shapes)
    stop_early(module, chip, job.goals, "allocate", None)
    for memory, _, offset, size, *_ in memory_map(module, chip):
        if offset + size > next((own.size for own in chip.memories if own.name == memory), chip.data_memory.size):
            raise TargetError(f"its tensors do not fit {memory}")
    energy, every = chip.core.energy, list(layers(module))
    typical = (energy.alu + energy.multiply + energy.memory + 4 * chip.near_memory.pj) / 3
    cycles = [layer.fact("estimated_cycles", 0) for layer in every]
    on_a_core = (own * (energy.base + typical + chip.leakage_uw / chip.mhz) for own in cycles)
    picojoules = sum(layer.fact("estimated_pj", own) for layer, own in zip(every, on_a_core))
    dots = {own.name for own in chip.core.commands if any(reductions(kernel.value) for kernel in own.meaning)}
    roots = (expr for layer in every for own in statements(layer.body) for expr in expressions(own))
    calls = not chip.units and any(part.op == "call" and part.name in dots for part in walk(*roots))
    macs, offloaded = (sum(layer.fact(name, 0) for layer in every) for name in ("macs", "offloaded_macs"))
    return _Estimate(sum(cycles), picojoules / 1e6, macs, offloaded, calls, launches_in(module))


def _each(jobs: Sequence[Job], work: Callable[[Job], Result]) -> Iterator[Result]:
    for job in jobs:
        try:
            yield work(job)
        except TargetError as refusal:
            raise TargetError(f"{PurePath(job.source.name).name}: {refusal}") from None


def screened(workload: Workload, candidate: Candidate) -> Screened:
    """A pool is built for each model, and the largest counts."""

    def too_large(area: Area) -> bool:
        return workload.most_kge is not None and area.kge > workload.most_kge

    try:
        chip = candidate.design.chip()
        if too_large(area := area_of(chip)):
            return Screened(area, too_large=True)
        found = list(_each(candidate.jobs(workload, chip), _estimated))
        if any(isinstance(unit.engines, Pool) for unit in chip.units):
            area = max((area_of(chip, own.launches) for own in found), key=lambda own: own.kge)
    except TargetError as refusal:
        return Screened(refusal=str(refusal))
    cost = Cost(tuple(own.cycles for own in found), tuple(own.energy_uj for own in found))
    share = sum(own.offloaded_macs for own in found) / max(sum(own.macs for own in found), 1)
    sums = any(reductions(kernel.value) for job in chip.jobs for kernel in job.kernels)
    accelerated = bool(share) or any(own.uses_instructions for own in found)
    return Screened(area, cost, share if sums else None, accelerated, too_large=too_large(area))


def simulated(workload: Workload, candidate: Candidate) -> Cost | str:
    """Or why it cannot be built after all."""
    try:
        chip = candidate.design.chip()
        profiles = list(_each(candidate.jobs(workload, chip), lambda job: Program(job.build(), chip).profile()))
    except (TargetError, SimulationError) as refusal:
        return str(refusal)
    return Cost(tuple(own.cycles or 0 for own in profiles), tuple(own.energy_uj or 0 for own in profiles))
