"""Running images on the CV32E40P's own RTL, from the package pythondata-cpu-cv32e40p, under Verilator."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pytest

from edgewright.simulator.machine import UNWRITTEN, Machine, Stop
from edgewright.targets import cv32e40p
from edgewright.toolchain.board import Request
from edgewright.toolchain.cache import cached
from edgewright.toolchain.elf import Image
from edgewright.toolchain.native import load_library
from edgewright.toolchain.verilator import verilated
from support.riscv import assemble, image_of

CHIP, HANDLER = cv32e40p.chip(), 0x0F00_0000
_DECLARATIONS = """void *core_new(uint32_t, uint32_t); void core_map(void *, uint32_t, uint32_t, uint8_t *);
uint64_t core_run(void *, uint64_t);"""
# An ebreak traps, and the handler goes on behind it. It is a short one.
_RESUME = "csrw mscratch, t0\ncsrr t0, mepc\naddi t0, t0, 2\ncsrw mepc, t0\ncsrr t0, mscratch\nmret"


@functools.cache
def _library():
    root = Path(pytest.importorskip("pythondata_cpu_cv32e40p").data_location)
    if not all(map(shutil.which, ("verilator", "make", "g++"))):
        pytest.skip("it needs verilator, make and g++")
    lines = (root / "cv32e40p_manifest.flist").read_text().replace("${DESIGN_RTL_DIR}", str(root / "rtl")).splitlines()
    files = [Path(line) for line in lines if line.endswith(".sv") and "tracer" not in line and "tb_wrapper" not in line]
    harness = Path(__file__).with_name("core_harness.cpp").read_text()
    options = ["--top-module", "cv32e40p_top", "-GCOREV_PULP=1", "-Wno-BLKANDNBLK", "-O3", "--x-assign", "fast"]
    built = cached((harness, files, options), lambda: {"core": verilated(files, {"harness.cpp": harness}, options)})
    return load_library(built["core"], _DECLARATIONS)


@functools.cache
def _handler():
    return assemble(_RESUME)


class Core:
    def __init__(self, image):
        ffi, self._library = _library()
        self._core = self._library.core_new(image.entry, HANDLER)
        self._memories = {memory.host: np.full(memory.size, UNWRITTEN, np.uint8) for memory in CHIP.memories}
        self._memories[HANDLER] = np.frombuffer(_handler().ljust(64, b"\0"), np.uint8).copy()
        for base, content in self._memories.items():
            self._library.core_map(self._core, base, content.size, ffi.cast("uint8_t *", content.ctypes.data))
        for section in image.sections:
            self.memory(section.address, len(section.content))[:] = np.frombuffer(section.content, np.uint8)

    def memory(self, address, size):
        base = max(base for base in self._memories if base <= address)
        return self._memories[base][address - base :][:size]

    def run(self):
        """The cycles to the next ebreak, those of a trap and its return included."""
        cycles = self._library.core_run(self._core, 100_000_000)
        assert cycles, "the core is still running"
        return cycles


def _second_stretch(image, prepare):
    """Of the RTL and of our simulator: each machine, and its cycles from the first ebreak to the next."""
    core, machine = Core(image), Machine(CHIP, image)
    core.run()
    assert machine.run(10_000_000, "start-up") == Stop.HALTED
    prepare(core), prepare(machine)
    before, cycles = machine.counters.cycles, core.run()
    assert machine.run(100_000_000, "the program") == Stop.HALTED
    return (core, cycles), (machine, machine.counters.cycles - before)


@functools.cache
def _trap_cycles():
    (_, theirs), (_, ours) = _second_stretch(image_of(assemble("c.ebreak\nc.ebreak")), lambda _: None)
    return theirs - ours


def both(image, prepare=lambda _: None):
    (core, cycles), ours = _second_stretch(image, prepare)
    return (core, cycles - _trap_cycles()), ours


def inference(program, inputs):
    """Of the RTL and of our simulator: the bytes of the outputs, and the cycles."""
    image = Image.of(program._artifact.binary)

    def place(machine, symbol, size):
        return machine.memory(image.symbols[symbol], size)

    def prepare(machine):
        place(machine, "board_request", 4).view(np.int32)[:] = Request.RUN
        for number, values in enumerate(inputs):
            place(machine, f"board_buffer_{number}", values.nbytes)[:] = values.ravel().view(np.uint8)

    sizes = dict(enumerate((np.empty(info.shape, info.dtype).nbytes for info in program.outputs), len(inputs)))
    return [
        ([place(machine, f"board_buffer_{number}", size).tobytes() for number, size in sizes.items()], cycles)
        for machine, cycles in both(image, prepare)
    ]
