"""The trials: what some models cost on one design, by the cost model or on the simulator."""

from dataclasses import dataclass, replace

from edgewright.analysis.places import memory_map
from edgewright.compiler import Job
from edgewright.describe.chip import Chip
from edgewright.describe.engines import Pool
from edgewright.errors import TargetError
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
    accelerated: bool = False  # whether any product is a unit's, or a described instruction's
    refusal: str = ""
    too_large: bool = False


def _estimated(job: Job) -> tuple[int, float, bool, list[Launch]]:
    """Cycles, microjoules, whether any sum is accelerated, and the launches."""
    chip, module = job.chip, job.source.graph(job.shapes)
    stop_early(module, chip, job.goals, "allocate", None)
    for memory, _, offset, size, *_ in memory_map(module, chip) if job.goals.ram is None else ():
        if offset + size > next((own.size for own in chip.memories if own.name == memory), chip.data_memory.size):
            raise TargetError(f"the tensors of {job.source.name} do not fit {memory}")
    energy, busy = chip.core.energy, chip.near_memory
    of_a_core = (
        energy.base + (energy.alu + energy.multiply + energy.memory + 4 * busy.pj) / 3 + chip.leakage_uw / chip.mhz
    )
    cycles = [layer.fact("estimated_cycles", 0) for layer in layers(module)]
    picojoules = sum(layer.fact("estimated_pj", own * of_a_core) for layer, own in zip(layers(module), cycles))
    summing = [layer for layer in layers(module) if layer.fact("macs", 0)]
    dots = {own.name for own in chip.core.commands if any(reductions(kernel.value) for kernel in own.meaning)}
    roots = (expr for layer in summing for own in statements(layer.body) for expr in expressions(own))
    calls = not chip.units and any(part.op == "call" and part.name in dots for part in walk(*roots))
    return (
        sum(cycles),
        picojoules / 1e6,
        calls or any(own.fact("offloaded_macs", 0) for own in summing),
        launches_in(module),
    )


def screened(workload: Workload, candidate: Candidate) -> Screened:
    """A pool is built for each model, and the largest counts."""

    def too_large(area: Area) -> bool:
        return workload.most_kge is not None and area.kge > workload.most_kge

    try:
        chip = candidate.design.chip()
        if too_large(area := area_of(chip)):
            return Screened(area, too_large=True)
        cycles, energy, accelerated, launches = zip(*map(_estimated, candidate.jobs(workload, chip)))
        if any(isinstance(unit.engines, Pool) for unit in chip.units):
            area = max((area_of(chip, own) for own in launches), key=lambda own: own.kge)
    except TargetError as refusal:
        return Screened(refusal=str(refusal))
    return Screened(area, Cost(cycles, energy), any(accelerated), too_large=too_large(area))


def simulated(workload: Workload, candidate: Candidate) -> Cost | str:
    """Or why it cannot be built after all."""
    try:
        chip = candidate.design.chip()
        profiles = [Program(job.build(), chip).profile() for job in candidate.jobs(workload, chip)]
    except TargetError as refusal:
        return str(refusal)
    return Cost(tuple(own.cycles or 0 for own in profiles), tuple(own.energy_uj or 0 for own in profiles))
