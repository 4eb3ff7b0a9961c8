"""A simulated chip with a program loaded. It sees only the ELF's image and the chip's description."""

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.describe.chip import Chip, Core
from edgewright.errors import SimulationError
from edgewright.ir.elements import Array
from edgewright.toolchain.cache import cached
from edgewright.toolchain.elf import Image
from edgewright.toolchain.native import build_library, load_library

UNWRITTEN = 0xA5  # memory starts with this in every byte
_SLICE_CYCLES = 100_000_000  # between returns to Python, where an interrupt is noticed
_INTERPRETERS: dict[str, tuple[Any, Any]] = {}


class Stop(enum.IntEnum):
    """As in machine.h."""

    HALTED = 0
    AT_BREAKPOINT = 1
    OUT_OF_CYCLES = 2
    BAD_INSTRUCTION = 3
    BAD_JUMP = 4
    BAD_LOAD = 5
    BAD_STORE = 6
    MISALIGNED = 7
    BAD_LOOP = 8


_FAULTS = {
    Stop.BAD_INSTRUCTION: "met an instruction that this core does not have",
    Stop.BAD_JUMP: "jumped to 0x{:08x}, outside the code",
    Stop.BAD_LOAD: "read 0x{:08x}, outside every memory",
    Stop.BAD_STORE: "wrote to 0x{:08x}, outside writable memory",
    Stop.MISALIGNED: "made a misaligned access to 0x{:08x}, which this core cannot do",
    Stop.BAD_LOOP: (
        "broke a rule of hardware loops: a body is aligned, holds three or more instructions, and no jump, fence, "
        "ebreak or compressed one; it is entered at the top and not changed while it runs; and loop 0 ends two or "
        "more instructions before a loop 1 around it"
    ),
}


@dataclass(frozen=True)
class Counters:
    instructions: int = 0
    cycles: int = 0
    femtojoules: int = 0  # of instructions and memory accesses

    def __sub__(self, other: "Counters") -> "Counters":
        return Counters(*(a - b for a, b in zip(vars(self).values(), vars(other).values())))

    def microjoules(self, chip: Chip) -> float:
        """With the energy of stalled cycles, and leakage."""
        stalled = (self.cycles - self.instructions) * chip.core.energy.stall
        return (self.femtojoules / 1000 + stalled + self.cycles / chip.mhz * chip.leakage_uw) * 1e-6


def _interpreter(core: Core) -> tuple[Any, Any]:
    def build() -> dict[str, bytes]:
        from edgewright.simulator.generate import interpreter_sources

        return {"interpreter": build_library(interpreter_sources(core))}

    key = repr((core, core.commands))
    if key not in _INTERPRETERS:
        declarations = Path(__file__).with_name("machine.h").read_text("utf-8")
        _INTERPRETERS[key] = load_library(cached(key, build)["interpreter"], declarations)
    return _INTERPRETERS[key]


class Machine:
    def __init__(self, chip: Chip, image: Image) -> None:
        self.chip = chip
        ffi, self._library = _interpreter(chip.core)
        self.state = ffi.new("Machine *")
        self._memories = [(memory, np.full(memory.size, UNWRITTEN, np.uint8)) for memory in chip.memories]
        for region, (memory, content) in zip(self.state.regions, self._memories):
            region.bytes = ffi.cast("uint8_t *", content.ctypes.data)
            region.base, region.size, region.writable = memory.address, memory.size, not memory.readonly
            region.wait_cycles, region.femtojoules = -(-4 // memory.width) - 1, round(memory.pj * 1000)
        for section in image.sections:
            self.memory(section.address, section.size)[: len(section.content)] = np.frombuffer(
                section.content, np.uint8
            )
        (code,) = (section for section in image.sections if section.executable)
        self._code = self.state.code = ffi.new("Op[]", code.size // 2 + 2)
        self.state.code_base, self.state.code_size, self.state.pc = code.address, code.size, image.entry
        self._library.machine_decode(self.state, code.content)

    def memory(self, address: int, size: int) -> Array:
        """A view of the chip's bytes."""
        for memory, content in self._memories:
            if 0 <= address - memory.address <= memory.size - size:
                return content[address - memory.address :][:size]
        raise SimulationError(f"{size} bytes at 0x{address:08x} lie outside the memories of {self.chip.name}")

    @property
    def counters(self) -> Counters:
        return Counters(self.state.instructions, self.state.cycles, self.state.femtojoules)

    def break_at(self, address: int) -> None:
        assert 0 <= address - self.state.code_base < self.state.code_size
        self._library.machine_break_at(self.state, address)

    def run(self, allowed_cycles: int, place: str) -> Stop:
        """Run to the next ebreak or breakpoint. `place` says what the program is doing, in case it goes wrong."""
        deadline, stop = self.state.cycles + allowed_cycles, Stop.OUT_OF_CYCLES
        while stop == Stop.OUT_OF_CYCLES and self.state.cycles < deadline:
            stop = Stop(self._library.machine_run(self.state, min(deadline, self.state.cycles + _SLICE_CYCLES)))
        if stop in (Stop.HALTED, Stop.AT_BREAKPOINT):
            return stop
        problem = _FAULTS.get(stop, f"was still running after {allowed_cycles:,} cycles").format(
            self.state.fault_address
        )
        raise SimulationError(f"at address 0x{self.state.pc:08x}, in {place}, the program {problem}")
