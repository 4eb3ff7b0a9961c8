"""A simulated chip with a program loaded. It sees only the ELF's image and the chip's description."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.fabric import Fabric
from edgewright.describe.jobs import Job
from edgewright.describe.transports import WINDOW, Transport
from edgewright.errors import SimulationError
from edgewright.ir.elements import Array
from edgewright.simulator.faults import Stop, explain, lane_names
from edgewright.simulator.observing import Observer
from edgewright.toolchain.cache import cached
from edgewright.toolchain.elf import Image
from edgewright.toolchain.native import build_library, load_library

UNWRITTEN = 0xA5  # memory starts with this in every byte
_SLICE_CYCLES = 20_000_000  # between returns to Python, where an interrupt is noticed
_TURNS = 4096  # as in units.h
_TABLE_ROOM = 1 << 26  # only the pages that a job touches are ever mapped
_INTERPRETERS: dict[str, tuple[Any, Any]] = {}


@dataclass(frozen=True)
class Counters:
    instructions: int = 0  # of all cores
    cycles: int = 0  # elapsed
    stalls: int = 0  # cycles in which a core was awake and finished no instruction
    femtojoules: int = 0  # of instructions, commands and memory accesses

    def __add__(self, other: "Counters") -> "Counters":
        return Counters(*(a + b for a, b in zip(vars(self).values(), vars(other).values())))

    def __sub__(self, other: "Counters") -> "Counters":
        return Counters(*(a - b for a, b in zip(vars(self).values(), vars(other).values())))

    def microjoules(self, chip: Chip) -> float:
        """With the energy of stalled cycles, and leakage."""
        stalled = self.stalls * chip.core.energy.stall
        return (self.femtojoules / 1000 + stalled + self.cycles / chip.mhz * chip.leakage_uw) * 1e-6


def interpreter_key(chip: Chip, observed: bool = False) -> str:
    """Covers all of a chip that its interpreter's code depends on."""
    system = (
        [unit if isinstance(unit, Fabric) else (unit.name, unit.transport, unit.engines) for unit in chip.units],
        chip.jobs,
        chip.barrier,
        [(m.name, m.resident, m.size * (m.copies > 1)) for m in chip.memories],
    )
    return repr((chip.core, chip.core.commands, system if chip.is_system else None, observed))


def _interpreter(chip: Chip, observed: bool, outside: Sequence[str]) -> tuple[Any, Any]:
    def build() -> dict[str, bytes]:
        from edgewright.simulator.generate import interpreter_sources

        return {"interpreter": build_library(interpreter_sources(chip, observed, outside))}

    key = interpreter_key(chip, observed) + "".join(f" {unit.name}" for unit in chip.core.units if unit.name in outside)
    if key not in _INTERPRETERS:
        declarations = Path(__file__).with_name("machine.h").read_text("utf-8")
        _INTERPRETERS[key] = load_library(cached(key, build)["interpreter"], declarations)
    return _INTERPRETERS[key]


class Listener:
    """Hears what the cores tell the units."""

    def before_launch(self, job: Job, bits: int) -> None:
        """`bits` are the unit's registers, or the words of a queue, the first in the lowest bits."""

    def after_access(self, address: int, value: int, writes: int) -> None:
        pass


def bytes_at(chip: Chip, contents: Sequence[Array], address: int, size: int) -> Array:
    """A view, into the contents of its memories."""
    for memory, content in zip(chip.memories, contents):
        if 0 <= (offset := address - chip.addresses[memory.name]) <= memory.size - size:
            return content[offset:][:size]
    raise SimulationError(f"{size} bytes at 0x{address:08x} lie outside the memories of {chip.name}")


class Machine:
    """`state` is core 0's. The units that are named `outside` need `stand_in` before it runs."""

    stack_alignment = 16

    def __init__(self, chip: Chip, image: Image, observed: bool = False, outside: Sequence[str] = ()) -> None:
        self.chip, self._outside = chip, outside
        self._ffi, self._library = _interpreter(chip, observed, outside)
        self.system = self._ffi.new("System *")
        self.state = self._ffi.addressof(self.system.cores, 0)
        self._owned: list[Array] = []
        self._raised: list[BaseException] = []
        self._contents = [np.full(memory.size * memory.copies, UNWRITTEN, np.uint8) for memory in chip.memories]
        self.wear: dict[str, Array] = {}  # how often each byte was written, in the memories that wear out
        self._map_memories()
        for section in image.sections:
            content = np.frombuffer(section.content, np.uint8)
            self.memory(section.address, section.size)[: content.size] = content
        (code,) = (section for section in image.sections if section.executable)
        self._code = self._ffi.new("Op[]", code.size // 2 + 2)
        self._plans = self._ffi.new("VectorPlan[]", code.size // 4 + 1 if chip.core.vectors else 0)
        self.system.core_count = len(chip.cores)
        for number, core in enumerate(self._cores):
            core.number, core.system, core.pc = number, self.system, image.entry
            core.code, core.code_base, core.code_size = self._code, code.address, code.size
            core.vector.plans = self._plans
        self._library.machine_decode(self.state, code.content)
        self._lines = np.zeros(chip.core.cache.size // chip.core.cache.line if chip.core.cache else 0, np.uint32)
        self.state.lines = self._pointer("uint32_t", self._lines)
        names = [memory.name for memory in chip.memories]
        self.observer = (
            Observer(self._ffi, self.system.seen, code.address, len(self._code), names) if observed else None
        )

    def empty_cache(self) -> None:
        self._lines[:] = 0

    @property
    def _cores(self) -> list[Any]:
        return list(self.system.cores[0 : len(self.chip.cores)])

    @property
    def pc(self) -> int:
        return int(self.state.pc)

    @property
    def return_address(self) -> int:
        return int(self.state.x[1]) & 0xFFFF_FFFF

    @property
    def stack_pointer(self) -> int:
        return int(self.state.x[2]) & 0xFFFF_FFFF

    @property
    def stopped(self) -> Any:
        """The core that ended the last run."""
        return self.system.cores[self.system.fault_core]

    def _pointer(self, type: str, array: Array) -> Any:
        self._owned.append(array)
        return self._ffi.cast(f"{type} *", array.ctypes.data)

    def _map_memories(self) -> None:
        chip, seen = self.chip, []
        for region, memory, content in zip(self.system.memories, chip.memories, self._contents):
            region.bytes = self._pointer("uint8_t", content)
            region.base, region.size, region.writable = chip.addresses[memory.name], content.size, not memory.readonly
            region.wait_cycles, region.femtojoules = -(-4 // memory.width) - 1, round(memory.pj * 1000)
            region.latency, region.banks, region.width = memory.latency, memory.banks or 0, memory.width
            region.number = chip.memories.index(memory)
            if cache := chip.core.cache:  # the core meets only the cache, and the cache the memory
                region.fill_cycles, region.fill_femtojoules = cache.fill_cycles(memory), region.femtojoules * cache.line
                region.wait_cycles, region.latency, region.femtojoules = 0, 0, round(cache.pj * 1000)
                region.width = cache.line
            if chip.is_system:
                region.owners = self._pointer("Owner", np.zeros(content.size, np.uint64))
                region.turns = self._pointer("uint64_t", np.zeros(_TURNS, np.uint64))
            if memory.endurance:
                self.wear[memory.name] = np.zeros(content.size, np.uint64)
                region.wear, region.endurance = self._pointer("uint64_t", self.wear[memory.name]), memory.endurance
            seen += [(memory is not chip.near_memory, region)] * (memory.host is not None)
        for core in self._cores:
            core.regions = [region for _, region in sorted(seen, key=lambda entry: entry[0])]
        if chip.units:
            self.system.tables = self._pointer("int32_t", np.empty(_TABLE_ROOM, np.int32))
            self.system.table_room = _TABLE_ROOM

    def memory(self, address: int, size: int) -> Array:
        return bytes_at(self.chip, self._contents, address, size)

    @property
    def counters(self) -> Counters:
        instructions, awake, energy = np.sum(
            [(c.instructions, c.cycles - c.asleep, c.femtojoules) for c in self._cores], 0
        ).tolist()
        return Counters(instructions, self.state.cycles, awake - instructions, energy + self.system.femtojoules)

    def break_at(self, address: int) -> None:
        assert 0 <= address - self.state.code_base < self.state.code_size
        self._library.machine_break_at(self.state, address)

    def listen(self, listener: Listener) -> None:
        """What the listener raises is raised by `run`, once the program has stopped."""
        jobs = self.chip.jobs

        def launched(number: int, words: Any) -> None:
            listener.before_launch(jobs[number], int.from_bytes(self._ffi.buffer(words, WINDOW), "little"))

        def keep(_: object, problem: BaseException, __: object) -> None:
            self._raised.append(problem)

        self._callbacks = (
            self._ffi.callback("void(uint32_t, const uint32_t *)", launched, onerror=keep),
            self._ffi.callback("void(uint32_t, uint32_t, int)", listener.after_access, onerror=keep),
        )
        self.system.before_launch, self.system.after_access = self._callbacks

    def stand_in(self, access: int, execute: int) -> None:
        """Give the addresses of the C functions that machine.h declares."""
        system, on_bus = self.system, [unit for unit in self.chip.units if isinstance(unit.transport, Transport)]
        system.units_outside = sum(1 << number for number, unit in enumerate(on_bus) if unit.name in self._outside)
        system.access_outside = self._ffi.cast(self._ffi.typeof(system.access_outside), access)
        system.execute_outside = self._ffi.cast(self._ffi.typeof(system.execute_outside), execute)

    def run(self, allowed_cycles: int, place: str) -> Stop:
        """Run to the next ebreak or breakpoint. `place` says what the program is doing, in case it goes wrong."""
        deadline, stop = self.state.cycles + allowed_cycles, Stop.OUT_OF_CYCLES
        while stop == Stop.OUT_OF_CYCLES and (now := max(core.cycles for core in self._cores)) < deadline:
            stop = Stop(self._library.system_run(self.system, min(deadline, now + _SLICE_CYCLES)))
            if self._raised:
                raise self._raised[0]
        if stop in (Stop.HALTED, Stop.AT_BREAKPOINT):
            return stop
        runaway = f"was still running after {allowed_cycles:,} cycles"
        raise self._error(place, runaway if stop == Stop.OUT_OF_CYCLES else explain(stop, self.chip, self.system))

    def access(self, address: int, value: int | None, place: str) -> None:
        """Write a unit's register, or without a value, poll it."""
        word = self._ffi.new("uint32_t *", value or 0)
        if (stop := Stop(self._library.system_access(self.system, address, word, value is not None))) != Stop.HALTED:
            raise SimulationError(f"{place} {explain(stop, self.chip, self.system)}")

    def content(self, name: str) -> Array:
        """A view of all the bytes of a memory, with each engine's copy in turn."""
        return self._contents[self.chip.memories.index(self.chip.memory(name))]

    def apply(self, job: int, arguments: Sequence[int], place: str) -> None:
        """Do what a hand-written function is said to mean."""
        words = [argument & 0xFFFF_FFFF for argument in arguments]
        if (stop := Stop(self._library.system_apply(self.system, job, words))) != Stop.HALTED:
            raise self._error(place, explain(stop, self.chip, self.system))

    def require_settled(self, place: str) -> None:
        """A layer ends with every command waited for, so that a hook between layers sees finished results."""
        for name, lane, known in zip(lane_names(self.chip), self.system.lanes, self.system.knowledge.finished):
            if lane.launched > known:
                raise self._error(place, f"went on without waiting for {name}")
            if list(lane.pushed) != list(lane.popped):
                raise self._error(place, f"left a token for {name} that no command took")

    def _error(self, place: str, problem: str) -> SimulationError:
        number = self.system.fault_core
        who = f"core {number}" if len(self.chip.cores) > 1 else "the program"
        return SimulationError(f"at address 0x{self.system.cores[number].pc:08x}, in {place}, {who} {problem}")
