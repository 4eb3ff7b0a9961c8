"""Calling one routine of a binary: where its arguments lie, and a run on the simulator."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgewright.describe import Chip, Memory
from edgewright.errors import InputError
from edgewright.firmware.binary import Binary, Type, Variable
from edgewright.firmware.building import CODE, DATA, RETURN, ROOM
from edgewright.simulator.disassembly import disassemble
from edgewright.simulator.faults import Stop
from edgewright.simulator.machine import Machine
from edgewright.simulator.rows import FLOAT_REGISTERS

USUAL_BYTES, MOST_BYTES = 256, 1 << 16  # behind a pointer
STACK = Variable("the stack", DATA + ROOM - (1 << 20), 1 << 20, True)
STACK_POINTER = STACK.address + STACK.size - 1024
RA, SP, A0 = 1, 2, 10
_SPACING, _ARGUMENT_REGISTERS, _MOST_BUFFERS = 2 * MOST_BYTES, 8, 23
_MOST_CYCLES = 20_000_000


def alone(chip: Chip) -> Chip:
    """One of its cores, with room for anything, at the speed of the memory that is nearest to it."""
    near = replace(chip.near_memory, name="data", size=ROOM, host=DATA, banks=None)
    return Chip(cores=[chip.core], memories=[Memory("code", ROOM, host=CODE, readonly=True), near])


@dataclass(frozen=True)
class Argument:
    """`words` are registers' numbers, or addresses on the stack. They hold its bytes, or the address of its buffer."""

    name: str
    type: Type
    words: tuple[int, ...]
    buffer: Variable | None

    @property
    def size(self) -> int:
        return self.buffer.size if self.buffer else self.type.size


class Outcome(NamedTuple):
    left: Mapping[str, bytes]  # its result, and all that it may have changed, by name
    cycles: int
    fences: int  # that it ran


@dataclass(frozen=True)
class Routine:
    """Each pointer gets a buffer of its own, far from any other, unless it is among the `nulls`."""

    binary: Binary
    core_of: Chip
    sizes: Mapping[str, int]
    nulls: tuple[str, ...] = ()
    rearranged: bool = False  # the buffers lie in falling order, and are aligned to no more than words

    def __post_init__(self) -> None:
        for name, size in self.sizes.items():
            if self.binary.parameters.get(name, Type("signed", 0)).kind != "pointer":
                raise InputError(f"--size {name}: {self.binary.function} has no pointer of that name; {self.listed}")
            if not 1 <= size <= MOST_BYTES:
                raise InputError(f"--size {name} is from 1 to {MOST_BYTES:,} bytes, not {size:,}")
        if len(self.binary.parameters) >= _MOST_BUFFERS:
            raise InputError(
                f"{self.binary.function} has more than {_MOST_BUFFERS - 1} parameters: wrap it in one with fewer"
            )

    @property
    def listed(self) -> str:
        return f"its parameters are {', '.join(self.binary.parameters) or 'none'}"

    @cached_property
    def chip(self) -> Chip:
        return alone(self.core_of)

    @cached_property
    def arguments(self) -> list[Argument]:
        return list(self._placed())

    def _placed(self) -> Iterator[Argument]:
        """By the RISC-V calling convention. A large result is written through a first, hidden pointer."""
        result, used, floats, stacked = self.binary.result, 0, 0, STACK_POINTER
        hidden = {"the result": result} if result and result.size > 8 else {}
        for number, (name, kind) in enumerate((hidden | self.binary.parameters).items()):
            size = self.sizes.get(name, max(USUAL_BYTES, kind.target_size)) if kind.kind == "pointer" else kind.size
            indirect = kind.kind == "pointer" or kind.size > 8
            start = (_MOST_BUFFERS - number) * _SPACING + 4 if self.rearranged else (number + 1) * _SPACING
            buffer = Variable(name, DATA + ROOM // 2 + start, min(size, MOST_BYTES), True)
            if kind == Type("float", 4) and not self.chip.core.soft_float and floats < _ARGUMENT_REGISTERS:
                yield Argument(name, kind, (FLOAT_REGISTERS + A0 + floats,), None)
                floats += 1
                continue
            if kind.kind == "aggregate" and not indirect and not self.chip.core.soft_float:
                raise InputError(f"{name} is a small structure, which may lie in float registers: pass it by pointer")
            words, count = [], 1 if indirect else -(-kind.size // 4)
            stacked += stacked % 8 * (count == 2 and used >= _ARGUMENT_REGISTERS and kind.kind != "aggregate")
            for _ in range(count):
                words.append(A0 + used if used < _ARGUMENT_REGISTERS else stacked)
                used, stacked = used + 1, stacked + 4 * (used >= _ARGUMENT_REGISTERS)
            yield Argument(name, kind, tuple(words), buffer if indirect else None)

    def pointer(self, buffer: Variable) -> int:
        return 0 if buffer.name in self.nulls else buffer.address

    def pointer_near(self, address: int) -> str | None:
        buffers = (own.buffer for own in self.arguments if own.buffer and own.type.kind == "pointer")
        return next((own.name for own in buffers if -1024 <= address - own.address <= own.size + 1024), None)

    def machine(self, values: Mapping[str, bytes], placed: Mapping[int, int] = {}) -> Machine:
        """Ready to call it. `values` are arguments' bytes, and `placed` any others, by address."""
        machine = Machine(self.chip, replace(self.binary.image, entry=self.binary.entry))
        for section in (own for own in self.binary.image.sections if not own.content):
            machine.memory(section.address, section.size)[:] = 0
        machine.state.x[RA], machine.state.x[SP] = self.binary.image.symbols[RETURN], STACK_POINTER
        machine.state.status = 0x2000  # the floating-point unit is on
        for argument in self.arguments:
            content = values.get(argument.name, b"").ljust(argument.size, b"\0")
            if argument.buffer:
                machine.memory(argument.buffer.address, len(content))[:] = np.frombuffer(content, np.uint8)
            whole = int.from_bytes(content, "little", signed=argument.type.kind == "signed")
            for number, place in enumerate(argument.words):
                word = np.array(
                    [(self.pointer(argument.buffer) if argument.buffer else whole) >> 32 * number & 0xFFFF_FFFF], "<u4"
                )
                if place < len(machine.state.x):
                    machine.state.x[place] = int(word.view("<i4")[0])
                else:
                    machine.memory(place, 4)[:] = word.view(np.uint8)
        for address, byte in placed.items():
            machine.memory(address, 1)[0] = byte
        return machine

    def call(self, values: Mapping[str, bytes]) -> Outcome:
        """`values` may also name variables."""
        given = (own for own in self.binary.variables if own.name in values and own.name not in self.binary.parameters)
        placed = {own.address + n: byte for own in given for n, byte in enumerate(values[own.name][: own.size])}
        machine, fences = self.machine(values, placed), 0
        for address in self._fences:
            machine.break_at(address)
        while machine.run(_MOST_CYCLES - machine.state.cycles, self.binary.function) != Stop.HALTED:
            fences += 1
        buffers = [own.buffer for own in self.arguments if own.buffer and own.name in (*self.pointers, "the result")]
        changed = [*buffers, *(own for own in self.binary.variables if own.writable and own.name != "unnamed data")]
        found = {own.name: machine.memory(own.address, own.size).tobytes() for own in changed}
        if (result := self.binary.result) and result.size <= 8:
            first = A0 + FLOAT_REGISTERS * (result == Type("float", 4) and not self.chip.core.soft_float)
            found["the result"] = np.array([*machine.state.x[first : first + 2]], "<i4").tobytes()[: result.size]
        return Outcome(found, machine.counters.cycles, fences)

    @cached_property
    def _fences(self) -> list[int]:
        (code,) = (section for section in self.binary.image.sections if section.executable)
        return [at for at, text in disassemble(self.chip.core, code.content, code.address).items() if text == "fence"]

    @property
    def pointers(self) -> list[str]:
        return [name for name, kind in self.binary.parameters.items() if kind.kind == "pointer"]
