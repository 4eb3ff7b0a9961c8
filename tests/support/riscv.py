"""Running RISC-V assembly on the simulator, and on Unicorn. LLVM encodes it, so our own table plays no part in that."""

import io
from collections.abc import Iterable

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from edgewright.describe import Chip
from edgewright.simulator.machine import UNWRITTEN, Machine, Stop
from edgewright.toolchain.elf import Image, Section
from edgewright.toolchain.workshop import workshop

FLASH, RAM = 0x1000_0000, 0x2000_0000
WORD = 0xFFFF_FFFF
C_EBREAK = 0x9002

# LLVM has no hardware loops, so these follow the encoding table of the CV32E40P's user manual.
_PREAMBLE = r"""
.option norelax
.option exact
.macro loop_word code, level, long, short
  .word (\long) << 20 | (\short) << 15 | 4 << 12 | \code << 8 | \level << 7 | 0x2b
.endm
.macro cv.starti level, label; loop_word 0, \level, (\label-.)/4, 0; .endm
.macro cv.start level, register; loop_word 1, \level, 0, \register; .endm
.macro cv.endi level, label; loop_word 2, \level, (\label-.)/4, 0; .endm
.macro cv.end level, register; loop_word 3, \level, 0, \register; .endm
.macro cv.counti level, count; loop_word 4, \level, \count, 0; .endm
.macro cv.count level, register; loop_word 5, \level, 0, \register; .endm
.macro cv.setupi level, count, label; loop_word 6, \level, \count, (\label-.)/4; .endm
.macro cv.setup level, register, label; loop_word 7, \level, (\label-.)/4, \register; .endm
"""


def assemble(source: str) -> bytes:
    """Nothing is compressed unless it is spelled so. Hardware-loop instructions take a register by its bare number."""
    cpu = "-mcpu=generic_rv32+m+f+c+xcvmem+xcvalu+xcvmac+xcvsimd+zve32x"
    with workshop({"program.s": f"{_PREAMBLE}{source}\n"}) as shop:
        shop.cc("-target", "riscv32-freestanding-none", cpu, "-g0", "-c", "program.s", "-o", "program.o")
        file = ELFFile(io.BytesIO((shop.folder / "program.o").read_bytes()))
    assert file.get_section_by_name(".rela.text") is None, "the program uses a label that it does not define"
    return bytes(file.get_section_by_name(".text").data())


def image_of(code: bytes, data: bytes = b"") -> Image:
    sections = Section(FLASH, len(code), code, False, True), Section(RAM, len(data), data, True, False)
    return Image(FLASH, sections, {})


def simulate(chip: Chip, source: str, data: bytes = b"") -> Machine:
    """The machine after the source, and the ebreak that is added to it. `data` lies at the start of RAM."""
    machine = Machine(chip, image_of(assemble(f"{source}\nebreak"), data))
    assert machine.run(1_000_000, "the test") == Stop.HALTED
    return machine


def registers(machine: Machine) -> list[int]:
    """x0 to x31, then f0 to f31."""
    return [value & WORD for value in machine.state.x[0:64]]


def words(values: Iterable[int]) -> bytes:
    return np.array([value & WORD for value in values], "<u4").tobytes()


class Reference:
    """Unicorn, with a chip's memories and an image in them."""

    def __init__(self, chip: Chip, image: Image) -> None:
        unicorn = pytest.importorskip("unicorn")
        self._unicorn, self._names = unicorn, unicorn.riscv_const
        self.emulator = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        for memory in chip.memories:
            self.emulator.mem_map(memory.host, memory.size)
        self.emulator.mem_write(chip.data_memory.host, bytes([UNWRITTEN]) * chip.data_memory.size)
        for section in image.sections:
            self.emulator.mem_write(section.address, section.content)
        self.emulator.reg_write(self._names.UC_RISCV_REG_MSTATUS, 0x2000)  # switches floating point on
        self.trace: list[int] = []

    def record_trace(self) -> None:
        """From now on, `trace` gets the address of each instruction executed."""
        self.emulator.hook_add(self._unicorn.UC_HOOK_CODE, lambda _, address, *__: self.trace.append(address))

    def run(self, start: int, end: int) -> None:
        """Stops before the instruction at `end`."""
        self.emulator.emu_start(start, end, timeout=60_000_000)
        assert self.emulator.reg_read(self._names.UC_RISCV_REG_PC) == end

    def registers(self) -> list[int]:
        names = [f"UC_RISCV_REG_{bank}{number}" for bank in "XF" for number in range(32)]
        return [self.emulator.reg_read(getattr(self._names, name)) & WORD for name in names]

    def fcsr(self) -> int:
        return int(self.emulator.reg_read(self._names.UC_RISCV_REG_FCSR))

    def memory(self, address: int, size: int) -> bytes:
        return bytes(self.emulator.mem_read(address, size))
