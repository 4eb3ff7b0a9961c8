"""A program that goes wrong gives an error that says where, and never harms the process."""

import re
from dataclasses import replace

import numpy as np
import pytest

from edgewright import frontends
from edgewright.artifact import Artifact
from edgewright.compiler import build_artifact
from edgewright.errors import SimulationError
from edgewright.program import Program
from edgewright.simulator.machine import UNWRITTEN, Machine
from edgewright.targets import cv32e40p, rv32imc, rv32imfc
from edgewright.toolchain.elf import Image
from support.riscv import FLASH, RAM, assemble, image_of, simulate
from support.tflite_models import Model, Tensor, constant

CHIP = rv32imc.chip()
RAM_END = RAM + CHIP.data_memory.size
ILLEGAL = "met an instruction that this core does not have"

# What x5 holds, the instruction that goes wrong, and what the message says of it.
FAULTS = {
    "runaway": (0, "1: j 1b", "was still running after 1,000,000 cycles"),
    "runaway by branch": (0, "1: beqz x5, 1b", "was still running after 1,000,000 cycles"),
    "load from null": (0, "lw x6, 0(x5)", "read 0x00000000, outside every memory"),
    "load before RAM": (RAM, "lb x6, -1(x5)", f"read 0x{RAM - 1:08x}, outside every memory"),
    "load after RAM": (RAM_END, "lb x6, 0(x5)", f"read 0x{RAM_END:08x}, outside every memory"),
    "load at the top": (0, "lw x6, -4(x5)", "read 0xfffffffc, outside every memory"),
    "store after RAM": (RAM_END, "sw x6, 0(x5)", f"wrote to 0x{RAM_END:08x}, outside writable memory"),
    "store to flash": (FLASH, "sb x6, 64(x5)", f"wrote to 0x{FLASH + 64:08x}, outside writable memory"),
    "jump to null": (0, "jr x5", "jumped to 0x00000000, outside the code"),
    "jump to RAM": (RAM, "jalr x5", f"jumped to 0x{RAM:08x}, outside the code"),
    "jump just past the code": (0, "j .+8", f"jumped to 0x{FLASH + 16:08x}, outside the code"),
    "branch before the code": (0, "beqz x5, .-12", f"jumped to 0x{FLASH - 4:08x}, outside the code"),
    "zeros": (0, ".word 0", ILLEGAL),
    "ones": (0, ".word -1", ILLEGAL),
    "ecall": (0, "ecall", ILLEGAL),
    "unknown control register": (0, "csrr x6, 0x7c0", ILLEGAL),
    "float arithmetic": (0, "fadd.s f0, f0, f0", ILLEGAL),
    "float status": (0, "csrr x6, fcsr", ILLEGAL),
    "misaligned load": (RAM, "lw x6, 2(x5)", f"made a misaligned access to 0x{RAM + 2:08x}, which this core cannot do"),
    "misaligned store": (
        RAM,
        "sh x6, 1(x5)",
        f"made a misaligned access to 0x{RAM + 1:08x}, which this core cannot do",
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_gives_its_address(case: str) -> None:
    value, instruction, problem = FAULTS[case]
    with pytest.raises(SimulationError) as raised:
        simulate(CHIP, f"lui x5, %hi({value}); addi x5, x5, %lo({value}); {instruction}")
    assert str(raised.value) == f"at address 0x{FLASH + 8:08x}, in the test, the program {problem}"


@pytest.mark.parametrize("source", ["nop; .insn r 0x53, 5, 0, f0, f0, f0", "csrwi frm, 5; fadd.s f0, f0, f0, dyn"])
def test_a_reserved_rounding_mode_is_illegal(source: str) -> None:
    with pytest.raises(SimulationError, match=f"0x{FLASH + 4:08x}, .* {ILLEGAL}"):
        simulate(rv32imfc.chip(), source)


@pytest.mark.parametrize("tail", ["", ".half 0x0013"], ids=["nothing", "half an instruction"])
def test_running_off_the_end_of_the_code_stops_there(tail: str) -> None:
    with pytest.raises(SimulationError, match=f"0x{FLASH + 4:08x}, .* {ILLEGAL}"):
        Machine(CHIP, image_of(assemble(f"nop; {tail}"))).run(100, "the test")


def test_a_word_that_straddles_the_end_of_memory_is_not_stored() -> None:
    machine = Machine(cv32e40p.chip(), image_of(assemble(f"li x5, {RAM_END - 3}; cv.sw x0, (x5), 4")))
    with pytest.raises(SimulationError, match=f"wrote to 0x{RAM_END - 3:08x}"):
        machine.run(100, "the test")
    assert (machine.memory(RAM_END - 3, 3).tolist(), machine.state.x[5]) == ([UNWRITTEN] * 3, RAM_END - 3)


def test_an_endless_hardware_loop_runs_out_of_cycles() -> None:
    with pytest.raises(SimulationError, match=f"0x{FLASH + 8:08x}, .* still running"):
        simulate(cv32e40p.chip(), "li x5, -1; cv.setup 0, 5, 1f; nop; nop; nop; 1:")


@pytest.fixture(scope="module")
def artifact(tmp_path_factory: pytest.TempPathFactory) -> Artifact:
    """Three dense layers, of different shapes so that each has its own function."""
    rng, model, flow = np.random.default_rng(0), Model(), Tensor((1, 32), "int8", 0.05)
    for width in 24, 16, 8:
        weights = constant(rng.integers(-127, 128, (width, flow.shape[1]), np.int8), scale=0.002)
        flow = model.add("FULLY_CONNECTED", [flow, weights, None], Tensor((1, width), "int8", 0.05))
    path = tmp_path_factory.mktemp("faults") / "dense.tflite"
    path.write_bytes(model.to_bytes())
    return build_artifact(frontends.load(path), CHIP, {}, "model")


def patched(artifact: Artifact, address: int, source: str) -> Program:
    (text,) = (section for section in Image.of(artifact.binary).sections if section.executable)
    at, code = artifact.binary.index(text.content) + address - text.address, assemble(source)
    return Program(replace(artifact, binary=artifact.binary[:at] + code + artifact.binary[at + len(code) :]), CHIP)


def layer_function(artifact: Artifact, number: int) -> int:
    return Image.of(artifact.binary).symbols[f"layer_{number}"]


VALUES = np.arange(-64, 64, 4, dtype=np.int8).reshape(1, 32)


@pytest.mark.parametrize(
    ("number", "instruction", "problem"),
    [
        (0, "lw x5, 0(x0)", "read 0x00000000"),
        (1, "1: j 1b", "was still running"),
        (1, "sw x5, 0(x1)", "wrote to 0x1000"),
        (1, "jr x0", "jumped to 0x00000000"),
        (2, ".word -1", ILLEGAL),
        (2, "lw x5, -3(x2)", "made a misaligned access"),
    ],
)
def test_a_fault_in_a_model_names_the_layer_each_time(
    artifact: Artifact, number: int, instruction: str, problem: str
) -> None:
    address = layer_function(artifact, number)
    program = patched(artifact, address, instruction)
    message = f"at address 0x{address:08x}, in layer {artifact.layers[number].name!r}, the program {problem}"
    for call in program.run, program.profile, program.run:
        with pytest.raises(SimulationError, match=re.escape(message)):
            call(VALUES)
        program.reset()


def test_an_ebreak_in_a_layer_is_not_taken_for_the_end(artifact: Artifact) -> None:
    with pytest.raises(SimulationError, match=f"in layer {artifact.layers[1].name!r}, the program stopped early"):
        patched(artifact, layer_function(artifact, 1), "ebreak").run(VALUES)


def test_a_program_works_again_after_a_fault(artifact: Artifact) -> None:
    # In place of the middle layer: a load that is misaligned if the first input is odd.
    first = Image.of(artifact.binary).symbols["board_buffer_0"]
    trap = f"li x5, {first}; lbu x6, 0(x5); andi x6, x6, 1; add x5, x5, x6; lw x6, 0(x5); ret"
    program = patched(artifact, layer_function(artifact, 1), trap)
    (before,), cycles = program.run(VALUES), program.profile(VALUES).cycles
    with pytest.raises(SimulationError, match=f"in layer {artifact.layers[1].name!r}, .* misaligned"):
        program.run(VALUES + 1)
    np.testing.assert_array_equal(program.run(VALUES)[0], before)
    assert program.profile(VALUES).cycles == cycles
