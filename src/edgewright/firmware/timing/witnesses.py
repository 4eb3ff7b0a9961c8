"""Running two secrets on the simulator, to see that they really differ where the solver says."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from edgewright.errors import SimulationError
from edgewright.firmware.building import CODE, DATA, ROOM
from edgewright.firmware.calling import A0, STACK
from edgewright.firmware.decoding import MASK
from edgewright.firmware.timing.paths import Explorer, Suspect
from edgewright.firmware.timing.questions import Assignment
from edgewright.firmware.timing.values import Term, computed
from edgewright.simulator import rows
from edgewright.simulator.faults import Stop

_MOST_CYCLES, _MOST_STOPS = 50_000_000, 200_000


@dataclass(frozen=True)
class Run:
    inputs: Mapping[str, bytes]  # as far as the routine reads them
    seen: tuple[int, ...]  # each time that the instruction ran: whether it jumped, its address, or its extra cycles
    cycles: int | None  # None, if the run was not followed to its end


def _inputs(explorer: Explorer, suspect: Suspect, value: Assignment) -> tuple[dict[str, bytes], dict[int, int]]:
    """By name, and the bytes of memory by address."""
    named = {name: value(own.bits).to_bytes(own.bits.size() // 8, "little") for name, own in explorer.scalars.items()}
    placed = {at: value(own.value.bits) for at, own in explorer.memory.first.items() if isinstance(own.value, Term)}
    for variable, group in itertools.groupby(sorted(placed), explorer.memory.variable_at):
        if variable and variable is not STACK:
            named[variable.name] = bytes(placed.get(at, 0) for at in range(variable.address, max(group) + 1))
    for address, own, away in suspect.path.strays:
        start, size = value(address), own.bits.size() // 8
        if value(away) and any(0 <= start - base <= ROOM - size for base in (CODE, DATA)):
            named[f"at 0x{start:08x}"] = value(own.bits).to_bytes(size, "little")
            placed |= dict(zip(itertools.count(start), named[f"at 0x{start:08x}"]))
    for number, terms in enumerate(suspect.path.marked):
        named[f"EW_SECRET {number}"] = bytes(value(own.bits) for own in terms)
    return named, placed


def replayed(explorer: Explorer, suspect: Suspect, value: Assignment) -> Run:
    """The simulator predicts no branches, so on a wrong path it is told where each goes."""
    (named, placed), path, decoder = _inputs(explorer, suspect, value), suspect.path, explorer.decoder
    machine, marks = explorer.routine.machine(named, placed), explorer.routine.binary.marks("secret")
    forced, branches = {number: target for number, _, target in path.forced}, set[int]()
    if forced:
        code = range(decoder.code.address, decoder.code.address + decoder.code.size, 2)
        branches = {at for at in code if (own := decoder.at(at)) and own.operation.condition is not None}
    for address in (path.pc, *marks, *branches):
        machine.break_at(address)
    instruction, seen, branch, mark = decoder.at(path.pc), [], itertools.count(), itertools.count()
    assert instruction is not None
    passed, state = -1, machine.state
    for _ in range(_MOST_STOPS):
        if machine.pc == path.pc and (not forced or passed + 1 == path.branches):
            words = (state.x[number] & MASK for number in (instruction.rs1, instruction.rs2, instruction.rs3))
            seen.append(computed(suspect.observed, dict(zip((rows.rs1, rows.rs2, rows.rs3), words))))
            if forced:
                break
        if machine.pc in marks and (content := named.get(f"EW_SECRET {next(mark)}")):
            machine.memory(state.x[A0] & MASK, len(content))[:] = np.frombuffer(content, np.uint8)
        if machine.pc in branches and (passed := next(branch)) in forced:
            state.pc = forced[passed]
            continue
        try:
            if machine.run(_MOST_CYCLES, "the routine") == Stop.HALTED:
                return Run(named, tuple(seen), machine.counters.cycles)  # type: ignore[arg-type]
        except SimulationError:
            break
    return Run(named, tuple(seen), None)  # type: ignore[arg-type]
