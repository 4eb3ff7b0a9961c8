"""A chip's costs by name, and the same chip with some of them changed."""

import copy
import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from edgewright.describe.checks import insist, is_amount
from edgewright.describe.costs import Costs
from edgewright.describe.jobs import Job
from edgewright.describe.units import Unit
from edgewright.ir.scalar import Expr, maximum

if TYPE_CHECKING:
    from edgewright.describe.chip import Chip

_ONE = 1 << 12  # a factor is kept in these parts
_OF_A_COMMAND = {"cycles_times": 1.0, "cycles_plus": 0, "energy_times": 1.0}


def costs_in(chip: "Chip") -> dict[str, float]:
    """Those that are whole numbers are ints."""
    found: dict[str, float] = {
        f"cycles.{name}": n for name, n in vars(chip.core.cycles).items() if name != "vector_bits"
    }
    found |= {f"energy.{name}": float(pj) for name, pj in vars(chip.core.energy).items()}
    for memory in (memory for memory in chip.memories if memory.host is not None):
        found |= {f"{memory.name}.latency": memory.latency, f"{memory.name}.pj": float(memory.pj)}
    commands = dict.fromkeys(".".join(job.command) for job in chip.jobs if not job.function)
    found |= {f"{command}.{name}": value for command in commands for name, value in _OF_A_COMMAND.items()}
    return found | {"leakage_uw": float(chip.leakage_uw)}


def _job(job: Job, own: Mapping[str, float]) -> Job:
    def times(amount: Expr, factor: str) -> Expr:
        return amount * round(own.get(factor, 1) * _ONE) // _ONE if factor in own else amount

    def changed(cycles: Expr, energy: Expr) -> tuple[Expr, Expr]:
        return maximum(times(cycles, "cycles_times") + int(own.get("cycles_plus", 0)), 1), times(energy, "energy_times")

    cycles, energy = changed(job.cycles, job.femtojoules)
    on_data = job.on_data and Costs(*changed(*job.on_data[:2]), job.on_data.traffic)
    return replace(job, cycles=cycles, femtojoules=energy, on_data=on_data) if own else job


def _under(prefix: str, costs: Mapping[str, float]) -> dict[str, float]:
    return {name.rpartition(".")[2]: value for name, value in costs.items() if name.rpartition(".")[0] == prefix}


def _unit(unit: Unit, costs: Mapping[str, float]) -> Unit:
    own = [_under(".".join(job.command), costs) for job in unit.jobs]
    if not any(own):
        return unit
    changed = copy.copy(unit)
    changed.jobs, changed.costs = list(map(_job, unit.jobs, own)), "fitted"
    return changed


def changed_costs(chip: "Chip", costs: Mapping[str, float]) -> "Chip":
    known = costs_in(chip)
    insist(isinstance(costs, Mapping), 'with_costs takes a mapping, as in {"cycles.load_use": 2}')
    for name, value in costs.items():
        close = "".join(f": did you mean {other}?" for other in difflib.get_close_matches(str(name), known, n=1))
        insist(name in known, f"{name!r} is no cost of this chip{close}")
        signed = name.endswith("cycles_plus") and isinstance(value, int) and abs(value) < 1 << 24
        insist(signed or (is_amount(value) and value < 1 << 24), f"{name} cannot be {value!r}")
        insist(isinstance(value, int) or isinstance(known[name], float), f"{name} is whole cycles, not {value!r}")
    cycles, energy = (replace(getattr(chip.core, kind), **_under(kind, costs)) for kind in ("cycles", "energy"))
    return replace(
        chip,
        cores=[replace(chip.core, cycles=cycles, energy=energy)] * len(chip.cores),
        memories=[replace(memory, **_under(memory.name, costs)) for memory in chip.memories],  # type: ignore[arg-type]
        units=[_unit(unit, costs) for unit in chip.units],
        leakage_uw=costs.get("leakage_uw", chip.leakage_uw),
    )
