"""The area of a chip, in thousands of gates: kGE. A gate is a NAND with two inputs, or four transistors."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgewright.describe.chip import Chip
from edgewright.describe.transports import Extern
from edgewright.errors import TargetError
from edgewright.hardware import parts
from edgewright.hardware.parts import Parts
from edgewright.hardware.plans.units import Plan, instruction_plans, unit_plan
from edgewright.ir.loops import Launch

# Fitted to Yosys by benchmarks/areas.py.
GATES = {"stored": 7.17, "product": 9.22, "adder": 6.58, "selector": 3.8}
# Assumed: six transistors for a bit of memory, and a core with its base instructions.
_GATES_A_BYTE, _CORE_KGE, _FLOAT_KGE, _KGE_A_VECTOR_BIT = 12, 50.0, 40.0, 1.0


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
                kge = kge_of(parts.of_unit(unit_plan(unit, chip, launches)))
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
