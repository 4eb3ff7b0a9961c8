"""Running two secrets on the simulator, to see that they really differ where the solver says."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from edgewright.errors import SimulationError
from edgewright.firmware.building import CODE, DATA, ROOM, TAKEN
from edgewright.firmware.calling import A0, STACK
from edgewright.firmware.decoding import MASK, Instruction
from edgewright.firmware.timing.inputs import Threat
from edgewright.firmware.timing.paths import Explorer, Suspect
from edgewright.firmware.timing.questions import Assignment
from edgewright.firmware.timing.values import Term, Value, computed, widened
from edgewright.ir.elements import signed
from edgewright.ir.scalar import Expr
from edgewright.simulator import rows
from edgewright.simulator.faults import Stop
from edgewright.simulator.machine import Machine

_MOST_CYCLES, _MOST_STOPS = 50_000_000, 200_000


@dataclass(frozen=True)
class Run:
    inputs: Mapping[str, bytes]  # as far as the routine reads them
    seen: tuple[int, ...]  # each time that the instruction ran: whether it jumped, its address, or its extra cycles
    cycles: int | None  # None, if the run was not followed to its end


def _readings(suspect: Suspect, value: Assignment) -> list[Term]:
    return [own for own, is_read in suspect.readings if value(is_read)]


def _inputs(explorer: Explorer, suspect: Suspect, value: Assignment) -> tuple[dict[str, bytes], dict[int, int]]:
    """By name, and the bytes of memory by address."""
    named = {name: value(own.bits).to_bytes(own.bits.size() // 8, "little") for name, own in explorer.scalars.items()}
    first = ((at, own.value) for at, own in explorer.memory.first.items() if at in TAKEN)
    placed = {at: value(own.bits) for at, own in first if isinstance(own, Term)}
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
    if read := [value(own.bits).to_bytes(own.bits.size() // 8, "little") for own in _readings(suspect, value)]:
        named["devices' readings"] = b"".join(read)
    return named, placed


def _operands(machine: Machine, instruction: Instruction) -> dict[Expr, Value]:
    words = (machine.state.x[number] & MASK for number in (instruction.rs1, instruction.rs2, instruction.rs3))
    return dict(zip((rows.rs1, rows.rs2, rows.rs3), words))


def _stood_in(machine: Machine, access: Instruction | None, threat: Threat, readings: Iterator[int]) -> bool:
    """Take a load or a store in the simulator's place, if it goes to a device."""
    assert access is not None and access.operation.address is not None
    operation, operands = access.operation, _operands(machine, access)
    if threat.device_at(computed(access.operation.address, operands)) is None:
        return False
    operands[rows.loaded] = widened(next(readings, 0), operation.load) if operation.load else 0
    for number, result in (access.rs1, operation.new_base), (access.rd, operation.result):
        if number and result is not None and isinstance(word := computed(result, operands), int):
            machine.state.x[number] = signed(word)
    machine.state.pc = access.next
    return True


def replayed(explorer: Explorer, suspect: Suspect, value: Assignment) -> Run:
    """The simulator predicts no branches, so on a wrong path it is told where each goes."""
    (named, placed), path, decoder = _inputs(explorer, suspect, value), suspect.path, explorer.decoder
    machine, marks = explorer.routine.machine(named, placed), explorer.routine.binary.marks("secret")
    forced, branches = {number: target for number, _, target in path.forced}, set[int]()
    if forced:
        code = range(decoder.code.address, decoder.code.address + decoder.code.size, 2)
        branches = {at for at in code if (own := decoder.at(at)) and own.operation.condition is not None}
    for address in (path.pc, *marks, *branches, *explorer.device_accesses):
        machine.break_at(address)
    instruction, seen, branch, mark = decoder.at(path.pc), [], itertools.count(), itertools.count()
    assert instruction is not None
    passed, state, readings = -1, machine.state, (value(own.bits) for own in _readings(suspect, value))
    for _ in range(_MOST_STOPS):
        if machine.pc == path.pc and (not forced or passed + 1 == path.branches):
            seen.append(computed(suspect.observed, _operands(machine, instruction)))
            if forced:
                break
        if machine.pc in marks and (content := named.get(f"EW_SECRET {next(mark)}")):
            machine.memory(state.x[A0] & MASK, len(content))[:] = np.frombuffer(content, np.uint8)
        if machine.pc in branches and (passed := next(branch)) in forced:
            state.pc = forced[passed]
            continue
        if machine.pc in explorer.device_accesses and _stood_in(
            machine, decoder.at(machine.pc), explorer.threat, readings
        ):
            continue
        try:
            if machine.run(_MOST_CYCLES, "the routine") == Stop.HALTED:
                return Run(named, tuple(seen), machine.counters.cycles)  # type: ignore[arg-type]
        except SimulationError:
            break
    return Run(named, tuple(seen), None)  # type: ignore[arg-type]
