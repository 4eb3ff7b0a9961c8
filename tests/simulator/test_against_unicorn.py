"""The standard instructions, against Unicorn (QEMU's RISC-V core)."""

import functools
import itertools
import random
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright.describe import MiB
from edgewright.errors import SimulationError
from edgewright.simulator.machine import Machine, Stop
from edgewright.simulator.table import instruction_table
from edgewright.targets import rv32imfc
from edgewright.toolchain.elf import Image
from support import tflite_models
from support.riscv import C_EBREAK, FLASH, RAM, Reference, assemble, image_of, registers, words
from support.riscv_programs import (
    AWKWARD_FLOATS,
    AWKWARD_INTEGERS,
    EXACT_FLOATS,
    REGISTER_OPERATIONS,
    ROUNDED_FLOATS,
    ROUNDING_MODES,
    is_nan,
    is_signalling,
    random_float,
    random_program,
)

unicorn = pytest.importorskip("unicorn")

QUICK_SEEDS = range(8)
INEXACT, INVALID, INFINITY = 1, 16, 0x7F80_0000


def seeds(quick: range, end: int) -> list[object]:
    return [*quick, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick.stop, end))]


def on_unicorn(seed: int) -> tuple[Image, Reference]:
    source, data = random_program(seed)
    code = assemble(source)
    image, ebreak = image_of(code, data), FLASH + len(code) - (2 if seed % 2 else 4)
    reference = Reference(rv32imfc.chip(), image)
    reference.record_trace()
    reference.run(FLASH, ebreak)
    reference.trace.append(ebreak)
    return image, reference


quick_on_unicorn = functools.cache(on_unicorn)


@pytest.mark.parametrize("seed", seeds(QUICK_SEEDS, 400))
def test_random_programs_end_in_the_same_state(seed: int) -> None:
    image, reference = quick_on_unicorn(seed) if seed in QUICK_SEEDS else on_unicorn(seed)
    machine = Machine(rv32imfc.chip(), image)
    assert machine.run(10_000_000, "the test") == Stop.HALTED
    size = machine.chip.data_memory.size
    np.testing.assert_array_equal(
        machine.memory(RAM, size).view("<u4"), np.frombuffer(reference.memory(RAM, size), "<u4")
    )
    assert registers(machine) == reference.registers()
    assert machine.state.rounding << 5 | machine.state.flags == reference.fcsr()
    assert machine.counters.instructions == len(reference.trace)


def test_the_random_programs_execute_every_row_of_the_table() -> None:
    executed = set()
    for image, reference in map(quick_on_unicorn, QUICK_SEEDS):
        code = image.sections[0].content
        for offset in {address - FLASH for address in reference.trace}:
            executed.add(int.from_bytes(code[offset : offset + (4 if code[offset] & 3 == 3 else 2)], "little"))
    left = np.array(list(executed))
    for row in instruction_table(rv32imfc.chip().core):
        selected = left & row.encoding.mask == row.encoding.bits
        assert selected.any(), f"no program executes {row.operation.name} as 0x{row.encoding.bits:x}"
        left = left[~selected]
    assert not left.size


def correct_unicorn(instructions: list[str], operands: list[tuple[int, int, int]], results: np.ndarray) -> None:
    """It predates two rules of the F extension, version 2.2. `results` holds a value and flags for each case."""
    fused = [n for n, text in enumerate(instructions) if text.startswith(("fmadd", "fmsub", "fnm"))]
    extremes = [n for n, text in enumerate(instructions) if text.startswith(("fmin", "fmax"))]
    for case, (a, b, _) in enumerate(operands):
        # Infinity times zero is invalid "even when the addend is a quiet NaN".
        if {a & 0x7FFF_FFFF, b & 0x7FFF_FFFF} == {0, INFINITY}:
            results[case, fused, 1] |= INVALID
        # "If only one operand is a NaN, the result is the non-NaN operand", even if it signals.
        for nan, number in (a, b), (b, a):
            if is_signalling(nan) and not is_nan(number):
                results[case, extremes, 0] = number


def assert_same_results(instructions: list[str], operands: list[tuple[int, int, int]], fcsr: int = 0) -> None:
    """Each instruction reads registers 11 to 13 of either bank, and writes register 10. Each starts from `fcsr`."""
    body = [f"lw x{11 + n}, {4 * n}(x5); flw f{11 + n}, {4 * n}(x5)" for n in range(3)]
    for number, instruction in enumerate(instructions):
        store = "fsw f10" if " f10" in instruction else "sw x10"
        body += [instruction, f"{store}, {8 * number}(x6)", "csrrw x10, fcsr, x8", f"sw x10, {8 * number + 4}(x6)"]
    results, stride = RAM + 12 * len(operands), 8 * len(instructions)
    start = [f"li x8, {fcsr}", "csrw fcsr, x8", f"li x5, {RAM}", f"li x6, {results}", "mv x7, x6", "1:"]
    code = assemble("\n".join([*start, *body, "addi x5, x5, 12", f"addi x6, x6, {stride}", "bne x5, x7, 1b", "ebreak"]))
    chip, image = rv32imfc.chip(ram=8 * MiB), image_of(code, words(itertools.chain(*operands)))
    machine, reference = Machine(chip, image), Reference(chip, image)
    assert machine.run(100_000_000, "the test") == Stop.HALTED
    reference.run(FLASH, FLASH + len(code) - 4)
    found, wanted = (
        np.frombuffer(memory(results, stride * len(operands)), "<u4").reshape(len(operands), -1, 2).copy()
        for memory in (machine.memory, reference.memory)
    )
    correct_unicorn(instructions, operands, wanted)
    wrong = [
        f"{instructions[n]} of {list(map(hex, operands[case]))} gives {found[case, n]}, not {wanted[case, n]}"
        for case, n in np.argwhere((found != wanted).any(axis=2))[:5]
    ]
    assert not wrong


def float_instructions() -> list[str]:
    return [
        f"{name} {', '.join(f'{bank}{10 + n}' for n, bank in enumerate(banks))}"
        for name, banks in (ROUNDED_FLOATS | EXACT_FLOATS).items()
    ]


def test_every_pair_of_awkward_integers() -> None:
    pairs = [(a, b, 0) for a, b in itertools.product(AWKWARD_INTEGERS, repeat=2)]
    assert_same_results([f"{name} x10, x11, x12" for name in REGISTER_OPERATIONS], pairs)


# Rounding to nearest takes a shorter path once the inexact flag is set.
STATES = {**{name: mode << 5 for mode, name in enumerate(ROUNDING_MODES)}, "rne, inexact": INEXACT}


@pytest.mark.parametrize("state", STATES)
def test_every_pair_of_awkward_floats(state: str) -> None:
    addends = 0, 0x8000_0000, 0x8080_0000, 0xFF80_0000, 0x7FC0_0000, 0x7F80_0001
    operands = [*itertools.product(AWKWARD_FLOATS, AWKWARD_FLOATS, addends), *((a, 0, 0) for a in AWKWARD_INTEGERS)]
    assert_same_results(float_instructions(), operands, STATES[state])


@pytest.mark.parametrize("seed", seeds(range(len(STATES)), 240))
def test_floats_that_cancel_or_land_on_the_edge_of_the_range(seed: int) -> None:
    rng, count = random.Random(seed), 2000
    a, b, c = (np.array([random_float(rng) for _ in range(count)], np.uint32).view(np.float32) for _ in range(3))
    edges = np.array(rng.choices([2.0**-126, 2.0**-149, 2.0**-150, 2.0**128], k=count))

    def nudged(values: np.ndarray) -> np.ndarray:
        steps = np.array(rng.choices([-1, 0, 0, 1], k=count), np.int32)
        return (values.astype(np.float32).view(np.int32) + steps).view(np.float32)

    with np.errstate(all="ignore"):
        families = [(a, b, c), (a, b, nudged(-a * b)), (a, nudged(edges / a), c), (a, nudged(a / edges), c)]
    operands = np.concatenate([np.stack(family, axis=1) for family in families]).view(np.uint32)
    assert_same_results(float_instructions(), operands.tolist(), list(STATES.values())[seed % len(STATES)])


@pytest.mark.parametrize("state", STATES)
def test_a_fused_sum_is_rounded_only_once(state: str) -> None:
    # Each product lies midway between two floats, and the addend is too small to change it as a double.
    factors = [0x3F80_0800 + (odd << 12) for odd in range(8)]
    operands = list(itertools.product(factors, factors, (0, 0x0D80_0000, 0x8D80_0000)))
    assert_same_results(float_instructions(), operands, STATES[state])


COMPRESSED = [half for half in range(1 << 16) if half & 3 != 3]
COMPRESSED_IMAGE = image_of(words(half | C_EBREAK << 16 for half in COMPRESSED))


@functools.cache
def illegal_on_unicorn() -> set[int]:
    emulator, illegal, causes = Reference(rv32imfc.chip(), COMPRESSED_IMAGE).emulator, set(), []

    def trapped(_: object, cause: int, __: object) -> None:
        causes.append(cause)
        emulator.emu_stop()

    emulator.hook_add(unicorn.UC_HOOK_INTR, trapped)
    for number, half in enumerate(COMPRESSED):
        causes.clear()
        try:
            emulator.emu_start(FLASH + 4 * number, 0, count=1)
        except unicorn.UcError as error:
            assert error.errno != unicorn.UC_ERR_INSN_INVALID or half == C_EBREAK  # Unicorn's way to report an ebreak
        if causes == [2]:  # the cause of an illegal instruction
            illegal.add(half)
    return illegal


def is_of_another_extension(half: int, has_floats: bool) -> bool:
    """Unicorn lets all of these pass."""
    quadrant, funct3, bit_12 = half & 3, half >> 13, half >> 12 & 1
    doubles = quadrant != 1 and funct3 in (1, 5)
    singles = quadrant != 1 and funct3 in (3, 7)
    zcb = (quadrant, funct3) == (0, 4)
    # Shifts by 32 or more, and the row of c.subw and c.addw; c.andi lies between them.
    rv64 = bit_12 and ((quadrant, funct3) == (2, 0) or ((quadrant, funct3) == (1, 4) and half >> 10 & 3 != 2))
    return bool(doubles or zcb or rv64 or (singles and not has_floats))


@pytest.mark.parametrize("target", ["rv32imfc", "rv32imc"])
def test_each_compressed_encoding_is_legal_or_not_as_on_unicorn(target: str) -> None:
    machine, illegal = Machine(ew.target(target), COMPRESSED_IMAGE), set()
    for number, half in enumerate(COMPRESSED):
        machine.state.pc = FLASH + 4 * number
        try:
            machine.run(1, "the test")
        except SimulationError as error:
            illegal |= {half} if "does not have" in str(error) else set()
    absent = {half for half in COMPRESSED if is_of_another_extension(half, target == "rv32imfc")}
    assert len(COMPRESSED) == 49_152
    assert sorted(map(hex, illegal ^ (illegal_on_unicorn() | absent))) == []


@pytest.mark.parametrize(("target", "quantised"), [("rv32imc", True), ("rv32imfc", False)])
def test_a_compiled_model_gives_the_same_outputs_in_as_many_instructions(
    target: str, quantised: bool, tmp_path: Path
) -> None:
    content = tflite_models.random_graph(3, quantised)
    (tmp_path / "model.tflite").write_bytes(content)
    program, (values,) = ew.compile(tmp_path / "model.tflite", target), tflite_models.random_inputs(content, 0)
    program.save(tmp_path / "saved")
    image = Image.of((tmp_path / "saved/model.elf").read_bytes())
    reference, symbols = Reference(ew.target(target), image), image.symbols
    ebreak = next(a for a in itertools.count(symbols["main"], 2) if reference.memory(a, 2) == words([C_EBREAK])[:2])
    reference.record_trace()
    reference.run(image.entry, ebreak)
    reference.emulator.mem_write(symbols["board_request"], bytes(4))
    reference.emulator.mem_write(symbols["board_buffer_0"], values.tobytes())
    reference.run(ebreak + 2, ebreak)

    entered = reference.trace.index(symbols["model_run"])
    call = reference.trace[entered - 1]
    count = next(n for n, address in enumerate(reference.trace[entered:]) if address in (call + 2, call + 4))
    assert program.profile(values).instructions == count > 1000
    for number, output in enumerate(program.run(values), 1):
        assert reference.memory(symbols[f"board_buffer_{number}"], output.nbytes) == output.tobytes()
        assert len(np.unique(output)) > 1
