"""What holds whenever the model is called: the registers of the call, the constants, and where the tensors lie."""

from dataclasses import dataclass

from edgewright.describe.chip import Chip
from edgewright.simulator.machine import Machine
from edgewright.toolchain.board import Request
from edgewright.toolchain.elf import Image
from edgewright.worst_case.refusals import NoBound

Extent = tuple[int, int]  # an address and a size
_START_UP_CYCLES = 1 << 32


@dataclass(frozen=True)
class Start:
    machine: Machine  # core 0 is at the function's first instruction, and the others are at the barrier
    known: list[Extent]
    tensors: list[Extent]
    stacks: Extent
    late_cycles: int  # for which other cores may still be starting up, in the first call


def _boot(machine: Machine, function: int) -> int:
    """Gives the cycles by which the last core to reach the barrier is later than core 0 is at the function."""
    machine.break_at(function)
    while machine.pc != function:
        machine.run(_START_UP_CYCLES, "start-up")
    others = machine.system.cores[1 : len(machine.chip.cores)]
    if not all(core.at_barrier for core in others):
        raise NoBound("the cycles of the first layer have no bound: other cores may still be starting up by then")
    return max([0, *(core.cycles - machine.state.cycles for core in others)])


def start_of(chip: Chip, image: Image, name: str) -> Start:
    machine = Machine(chip, image)
    machine.memory(image.symbols["board_request"], 4).view("<i4")[0] = Request.RUN
    late = _boot(machine, image.symbols[f"{name}_run"])
    top = image.symbols["board_stack_top"]
    written = [(section.address, section.size) for section in image.sections if section.writable]
    tensors = [(start, size) for start, size in written if not start < top <= start + size]
    floor = max((start + size for start, size in tensors if start + size <= top), default=0)
    stacks = image.symbols.get("board_stacks", floor)
    for memory in chip.memories:
        if memory.host is None and not image.within(chip.addresses[memory.name], memory.size).sections:
            tensors.append((chip.addresses[memory.name], memory.size * memory.copies))
    known = [(section.address, section.size) for section in image.sections if not section.writable]
    known.append((machine.stack_pointer, top - machine.stack_pointer))  # the arguments that registers cannot hold
    return Start(machine, known, tensors, (stacks, top - stacks), late)
