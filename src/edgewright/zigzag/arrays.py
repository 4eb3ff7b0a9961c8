"""A chip as ZigZag knows hardware: one array of multipliers, under a chain of memories for each operand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgewright.analysis.contractions import Contraction
from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.errors import TargetError
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.hardware import Hardware, Hop
from edgewright.system.paths import paths_of
from edgewright.zigzag.modes import Mode, distinct, mode_of, modes_of_cores, taps_of


@dataclass(frozen=True)
class Array:
    """`chains` has the memories of the operands I, W and O, from the multipliers outwards."""

    chip: Chip
    unit: str
    modes: Sequence[Mode]
    chains: Mapping[str, tuple[str, ...]]
    external: str | None

    def mode_for(self, layer: Contraction) -> Mode | None:
        """The quickest, but a depthwise layer goes to a mode that is made for it."""
        able = (mode for mode in self.modes if mode.takes(layer))
        return min(able, key=lambda mode: (mode.dense, mode.beats(layer) * mode.slowness, mode.pj), default=None)

    def unrolling(self, layer: Contraction) -> dict[str, int]:
        mode = self.mode_for(layer)
        found = mode.unrolling(layer) if mode else {}
        if mode and found and mode.beats(layer) == 1:  # ZigZag 3.10 cannot print a mapping with no loop in time
            widest = max(found, key=found.__getitem__)
            found[widest] = -(-found[widest] // 2)
        return found


def require_simulated(chip: Chip) -> None:
    if not chip.core.simulated:
        raise TargetError(
            f"ZigZag needs a chip's memories and energies, and {chip.name} describes none: "
            "give a simulated target: `edgewright targets` lists them"
        )


def arrays_of(chip: Chip) -> dict[str, Array]:
    """By unit: those that sum integer products, the largest first, and then the cores."""
    require_simulated(chip)
    hardware = Hardware.under(chip, "hardware")
    hardware = hardware.with_roles(hardware.spread)
    found = [array for unit in chip.units if (array := _of_unit(unit.name, hardware))]
    found.sort(key=lambda array: -array.modes[0].multipliers)
    return {array.unit: array for array in (*found, _of_cores(hardware))}


def _upwards(memory: str, route: Sequence[Hop]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([memory, *(hop.source for hop in reversed(route))]))


def _of_cores(hardware: Hardware) -> Array:
    """They work in the near memory if a unit fills it for them."""
    chip, near = hardware.chip, hardware.chip.near_memory.name

    def chain(home: str) -> tuple[str, ...]:
        route = hardware.route(home, near, by_cores=False)
        return (home,) if route is None else _upwards(near, route)

    data = chain(chip.data_memory.name)
    chains = {"I": data, "W": chain(chip.code_memory.name), "O": data}
    return Array(chip, CORES, list(modes_of_cores(chip)), chains, hardware.external)


def _of_unit(unit: str, hardware: Hardware) -> Array | None:
    chip, by_job = hardware.chip, dict[int, list[Role]]()
    for role in hardware.of_kind("contraction"):
        if role.job.unit == unit and not role.job.function:
            by_job.setdefault(id(role.job), []).append(role)
    found: list[tuple[Mode, dict[str, tuple[str, ...]]]] = []
    for roles in by_job.values():
        role = max(roles, key=lambda role: _as_meant(role, chip))
        try:
            found.append((mode_of(role, chip), _chains(role, hardware)))
        except Refused:  # its operands have no way in or out, so the compiler cannot use it either
            continue
    if not found:
        return None
    chains = max(found, key=lambda entry: entry[0].multipliers)[1]
    return Array(chip, unit, distinct([mode for mode, own in found if own == chains]), chains, hardware.external)


def _as_meant(role: Role, chip: Chip) -> tuple[bool, ...]:
    """Either factor of a product could be the input. These are the signs that this one is."""
    assert role.source is not None
    memory = role.source.memory
    return not chip.memory(memory).resident, bool(taps_of(role)), memory == role.result.memory


def _chains(role: Role, hardware: Hardware) -> dict[str, tuple[str, ...]]:
    assert role.source is not None and role.weights is not None
    chip, source, weights = hardware.chip, role.source.memory, role.weights.memory
    data, stored = chip.data_memory.name, weights if chip.memory(weights).resident else chip.code_memory.name
    left_in = next(paths_of(role, hardware)).roles[-1].result.memory
    onwards = (hop.target for hop in hardware.require_route(left_in, data))
    return {
        "I": _upwards(source, hardware.require_route(data, source)),
        "W": _upwards(weights, hardware.require_route(stored, weights)),
        "O": tuple(dict.fromkeys([role.result.memory, left_in, *onwards])),
    }
