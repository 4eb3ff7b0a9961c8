"""The area of a chip, in thousands of gates: kGE. A gate is a NAND with two inputs, or four transistors."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.describe.transports import Extern
from edgewright.describe.units import Unit
from edgewright.errors import TargetError
from edgewright.hardware import parts
from edgewright.hardware.parts import Parts
from edgewright.hardware.plans.units import MOST_LANES, Plan, instruction_plans, lanes_in, unit_plan
from edgewright.ir.loops import Launch

# Fitted to Yosys by benchmarks/areas.py.
GATES = {"stored": 7.17, "product": 9.22, "adder": 6.58, "selector": 3.8}
# Assumed: six transistors for a bit of memory, and a core with its base instructions.
_GATES_A_BYTE, _CORE_KGE, _FLOAT_KGE, _KGE_A_VECTOR_BIT = 12, 50.0, 40.0, 1.0
_MOST_EXTRAPOLATED = 1 << 14  # lanes; more are taken for a way of writing, as with bit planes, and not for circuits


def kge_of(counted: Parts) -> float:
    return sum(GATES[part] * count for part, count in counted.items()) / 1000


def parts_of(plan: Plan) -> Parts:
    found = parts.of_instructions(plan.instructions.values()) if plan.instructions else Parts()
    return sum(map(parts.of_unit, plan.units), found)


@dataclass(frozen=True)
class Area:
    cores: float
    memories: float
    units: float
    left_out: tuple[str, ...]  # the units of which neither RTL nor the description tells

    @property
    def kge(self) -> float:
        return self.cores + self.memories + self.units

    def __str__(self) -> str:
        return f"{self.kge:,.0f} kGE: cores {self.cores:,.0f}, memory {self.memories:,.0f}, units {self.units:,.0f}"


def _narrowed(job: Job, times: int) -> Job:
    lanes = dict(job.lanes)
    while lanes_in(replace(job, lanes=lanes)) * times > max(lanes_in(job), times * MOST_LANES // 16):
        widest = max(lanes, key=lambda index: min(lanes[index], index.extent))
        lanes[widest] = -(-min(lanes[widest], widest.extent) // 2)
    return replace(job, lanes=lanes)


def _on_bus(unit: Unit, chip: Chip, launches: Sequence[Launch]) -> float:
    """An array that is too large to plan is taken to grow as it does between two smaller ones."""
    lanes = max((lanes_in(job) for job in unit.jobs if not job.sized), default=1)
    if not MOST_LANES < lanes <= _MOST_EXTRAPOLATED:
        return kge_of(parts.of_unit(unit_plan(unit, chip, launches)))
    known, times = [], -(-lanes // MOST_LANES)
    for smaller, own in ((copy.copy(unit), own) for own in (times, 4 * times)):
        smaller.jobs = [_narrowed(job, own) for job in unit.jobs]
        known.append((max(map(lanes_in, smaller.jobs)), kge_of(parts.of_unit(unit_plan(smaller, chip, launches)))))
    (most, large), (fewer, small) = known
    return large + (large - small) / (most - fewer) * (lanes - most)


def area_of(chip: Chip, launches: Sequence[Launch] = ()) -> Area:
    """A pool counts the engines that `launches` use. Memory that is read-only counts as off the chip."""
    core, own, beside, left_out = chip.core, 0.0, 0.0, []
    for unit in (unit for unit in (*core.units, *chip.units) if not isinstance(unit.transport, Extern)):
        try:
            if unit.kge is not None:
                kge = unit.kge
            elif unit.in_core:
                kge = kge_of(parts.of_instructions(instruction_plans([unit]).values()))
            else:
                kge = _on_bus(unit, chip, launches)
        except TargetError:
            left_out.append(unit.name)
            continue
        own, beside = own + kge * unit.in_core, beside + kge * (not unit.in_core)
    own += (
        _CORE_KGE + _FLOAT_KGE * (not core.soft_float) + _KGE_A_VECTOR_BIT * (core.vectors.bits if core.vectors else 0)
    )
    held = sum(memory.size * memory.copies for memory in chip.memories if not (memory.off_chip or memory.readonly))
    held += core.cache.size if core.cache else 0
    return Area(own * len(chip.cores), held * _GATES_A_BYTE / 1000, beside, tuple(left_out))
