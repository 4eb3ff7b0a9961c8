"""An Arm chip with a program loaded. Unicorn executes it, and the blocks that ran are then priced."""

import contextlib
import ctypes
import functools
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.errors import SimulationError, TargetError, ToolchainError
from edgewright.ir.elements import Array
from edgewright.simulator.arm_costs import cost_of, refills
from edgewright.simulator.faults import OF_A_CORE, Stop
from edgewright.simulator.machine import UNWRITTEN, Counters, bytes_at
from edgewright.simulator.thumb import instructions
from edgewright.toolchain.cache import cached
from edgewright.toolchain.elf import Image
from edgewright.toolchain.native import build_library, load_library

_SLICE_BYTES = 20_000_000  # of code, between returns to Python, where an interrupt is noticed
_PAGE = 1024
_NOWHERE = 1  # no instruction is at an odd address
_BKPT = 7  # QEMU's number for that exception
# ARMv7-M's system registers, by which start-up switches the FPU on and a self-test counts cycles.
_SYSTEM, _SYSTEM_BYTES, _CYCLE_COUNT = 0xE000_0000, 0x10000, 0x1004


def _unicorn() -> Any:
    try:
        import unicorn
    except ImportError:
        raise ToolchainError("running Arm code needs Unicorn: run `pip install 'edgewright[arm]'`") from None
    return unicorn


@functools.cache
def _hooks() -> tuple[Any, Any]:
    files = {name: Path(__file__).with_name(name).read_text("utf-8") for name in ("tally.c", "tally.h")}
    return load_library(cached("tally", lambda: {"hooks": build_library(files)})["hooks"], files["tally.h"])


class ArmMachine:
    """It is driven as `Machine` is."""

    stack_alignment = 4

    def __init__(self, chip: Chip, image: Image) -> None:
        self.chip, self.pc = chip, image.entry
        self._unicorn = unicorn = _unicorn()
        self._engine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        self._engine.ctl_set_cpu_model(unicorn.arm_const.UC_CPU_ARM_CORTEX_M4)
        self._contents = self._map_memories()
        for section in image.sections:
            content = np.frombuffer(section.content, np.uint8)
            self.memory(section.address, section.size)[: content.size] = content
        (code,) = (section for section in image.sections if section.executable)
        self._meter, self._breakpoints = _Meter(chip, code.address, code.content), set[int]()
        self._ffi, self._library = _hooks()
        self._tally = self._meter.tally
        self._tally.stop = self._ffi.cast("void *", ctypes.cast(self._api.uc_emu_stop, ctypes.c_void_p).value)
        self._hook(unicorn.UC_HOOK_BLOCK, self._library.on_block, 1, 0)  # an empty range means everywhere
        # These callbacks do not hold the machine, so that it is freed as soon as it is dropped.
        self._events: list[tuple[int, int | None]] = []
        self._engine.hook_add(unicorn.UC_HOOK_INTR, _on_exception, self._events)
        self._engine.hook_add(unicorn.UC_HOOK_MEM_INVALID, _on_stray, self._events)
        self._engine.mmio_map(_SYSTEM, _SYSTEM_BYTES, _system_register, self._meter, lambda *_: None, None)

    @property
    def _api(self) -> Any:
        """Unicorn's C functions: its Python ones take no hook that is written in C."""
        return self._unicorn.unicorn_py3.unicorn.uclib

    def _hook(self, kind: int, function: Any, first: int, last: int) -> None:
        callback, tally = (ctypes.c_void_p(int(self._ffi.cast("uintptr_t", p))) for p in (function, self._tally))
        handle, ends = ctypes.c_size_t(), map(ctypes.c_uint64, (first, last))
        if status := self._api.uc_hook_add(self._engine._uch, ctypes.byref(handle), kind, callback, tally, *ends):
            raise self._unicorn.UcError(status)

    def _map_memories(self) -> list[Array]:
        unicorn, contents = self._unicorn, []
        for memory in self.chip.memories:
            start = self.chip.addresses[memory.name]
            pages = np.full(-(-(start % _PAGE + memory.size) // _PAGE) * _PAGE, UNWRITTEN, np.uint8)
            rights = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE * (not memory.readonly)
            rights |= unicorn.UC_PROT_EXEC * (memory is self.chip.code_memory)
            if start + memory.size > _SYSTEM:
                raise TargetError(f"{memory.name} reaches Arm's system registers at 0x{_SYSTEM:08x}: move it lower")
            try:
                self._engine.mem_map_ptr(start - start % _PAGE, pages.size, rights, pages.ctypes.data)
            except unicorn.UcError:
                raise TargetError(f"{memory.name} shares a KiB of addresses with another memory: move it") from None
            contents.append(pages[start % _PAGE :][: memory.size])
        return contents

    def memory(self, address: int, size: int) -> Array:
        return bytes_at(self.chip, self._contents, address, size)

    @property
    def return_address(self) -> int:
        return int(self._engine.reg_read(self._unicorn.arm_const.UC_ARM_REG_LR)) & ~1

    @property
    def stack_pointer(self) -> int:
        return int(self._engine.reg_read(self._unicorn.arm_const.UC_ARM_REG_SP))

    @property
    def counters(self) -> Counters:
        return self._meter.total

    def break_at(self, address: int) -> None:
        if address not in self._breakpoints:
            self._breakpoints.add(address)
            self._hook(self._unicorn.UC_HOOK_CODE, self._library.on_breakpoint, address, address)
            self._engine.ctl_remove_cache(address, address + 2)

    def run(self, allowed_cycles: int, place: str) -> Stop:
        """Run to the next BKPT or breakpoint. `place` says what the program is doing, in case it goes wrong."""
        deadline = self.counters.cycles + allowed_cycles
        self._tally.resumed = self.pc if self.pc in self._breakpoints else _NOWHERE
        while (left := deadline - self.counters.cycles) > 0:
            if (stop := self._slice(min(left, _SLICE_BYTES), place)) != Stop.OUT_OF_CYCLES:
                return stop
        raise self._error(place, f"was still running after {allowed_cycles:,} cycles")

    def _slice(self, fuel: int, place: str) -> Stop:
        tally, library, unicorn = self._tally, self._library, self._unicorn
        tally.fuel, tally.end, tally.reason = fuel, self.pc, library.RUNNING
        self._events.clear()
        with contextlib.suppress(unicorn.UcError):  # the hooks note why
            self._engine.emu_start(self.pc | 1, _NOWHERE)
        stopped_at = self._engine.reg_read(unicorn.arm_const.UC_ARM_REG_PC)
        self.pc = stopped_at if tally.reason == library.RUNNING else tally.pc
        if tally.reason == library.AT_BREAKPOINT:
            self._meter.cut_short(self.pc)
        self._meter.settle()
        if (address := self._meter.unknown) is not None:
            self.pc = address
        elif tally.reason == library.OUTSIDE_CODE:
            raise self._error(place, OF_A_CORE[Stop.BAD_JUMP].format(self.pc))
        elif tally.reason != library.RUNNING:
            return Stop.AT_BREAKPOINT if tally.reason == library.AT_BREAKPOINT else Stop.OUT_OF_CYCLES
        elif self._events == [(_BKPT, None)]:
            self.pc += 2
            return Stop.HALTED
        raise self._error(place, self._problem())

    def _problem(self) -> str:
        unicorn = self._unicorn
        access, address = self._events[0] if self._events else (0, None)
        if address is None:
            return OF_A_CORE[Stop.BAD_INSTRUCTION]
        if access in (unicorn.UC_MEM_FETCH_UNMAPPED, unicorn.UC_MEM_FETCH_PROT):
            return OF_A_CORE[Stop.BAD_JUMP].format(address)
        return OF_A_CORE[Stop.BAD_LOAD if access == unicorn.UC_MEM_READ_UNMAPPED else Stop.BAD_STORE].format(address)

    def require_settled(self, place: str) -> None:
        """An Arm chip has no unit to wait for."""

    def _error(self, place: str, problem: str) -> SimulationError:
        return SimulationError(f"at address 0x{self.pc:08x}, in {place}, the program {problem}")


class _Meter:
    """Turns the hooks' counts of blocks into costs."""

    def __init__(self, chip: Chip, base: int, code: bytes) -> None:
        self._chip, self._base, self._code = chip, base, code
        self._runs, self._lengths = np.zeros(len(code) // 2 + 1, np.uint64), np.zeros(len(code) // 2 + 1, np.uint32)
        self._prices: dict[tuple[int, int], tuple[int, ...]] = {}
        self.total = Counters()
        self.unknown: int | None = None  # the address of an instruction that Unicorn has, and this core lacks
        ffi, _ = _hooks()
        self.tally = tally = ffi.new("Tally *", {"code_base": base, "code_size": len(code)})
        tally.runs, tally.lengths = (ffi.cast("void *", part.ctypes.data) for part in (self._runs, self._lengths))

    def _price(self, offset: int, length: int) -> tuple[int, ...]:
        if (offset, length) not in self._prices:
            block, address = self._code[offset : offset + length], self._base + offset
            for size, instruction in instructions(block) if self._chip.core.soft_float else ():
                if instruction.on_fpu and self.unknown is None:
                    self.unknown = address
                address += size
            self._prices[offset, length] = astuple(cost_of(block, self._chip))
        return self._prices[offset, length]

    def cut_short(self, address: int) -> None:
        """The latest block ran only up to `address`."""
        offset = self.tally.start - self._base
        self._runs[offset // 2] -= 1
        self.total += Counters(*self._price(offset, address - self.tally.start))

    def settle(self) -> None:
        ran = np.flatnonzero(self._runs)
        prices = [self._price(2 * at, length) for at, length in zip(ran.tolist(), self._lengths[ran].tolist())]
        sums = self._runs[ran].astype(np.int64) @ np.array(prices, np.int64).reshape(-1, 4)
        self.total += Counters(*sums.tolist()) + refills(self.tally.jumps, self._chip)
        self._runs[ran], self.tally.jumps = 0, 0


def _on_exception(engine: Any, number: int, events: list[tuple[int, int | None]]) -> None:
    events.append((number, None))
    engine.emu_stop()


def _on_stray(engine: Any, access: int, address: int, size: int, value: int, events: list[tuple[int, int]]) -> bool:
    events.append((access, address))
    return False


def _system_register(engine: Any, offset: int, size: int, meter: _Meter) -> int:
    if offset != _CYCLE_COUNT:
        return 0
    meter.settle()
    return meter.total.cycles & 0xFFFF_FFFF
