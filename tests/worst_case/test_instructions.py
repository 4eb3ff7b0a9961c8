"""The bound on programs in assembly, where the worst input is known."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import edgewright as ew
from edgewright.describe import Cache
from edgewright.simulator.machine import Machine
from edgewright.toolchain.elf import Image
from edgewright.toolchain.workshop import workshop
from edgewright.worst_case import NoBound, bound
from support.onnx_models import from_text
from support.riscv import FLASH, RAM, words

CORE = ew.target("cv32e40p")
EDGES = [0, 1, -1, 2, 31, 32, 127, 128, 255, 256, -128, -129, 65535, 65536, 2**31 - 1, -(2**31)]
BOARD = """
.section .text.start
.globl _start
_start: la sp, board_stack_top
  la a0, data
  call model_run
back: ebreak
.bss
board_request: .zero 64
data: .zero 16384
.text
model_run:
board_layer_0_0:
"""
SCRIPT = f"""ENTRY(_start) board_stack_top = {RAM + 32768};
SECTIONS {{ .text {FLASH} : {{ *(.text.start) *(.text) }} .bss {RAM} (NOLOAD) : {{ *(.bss) }} }}"""
DEAR = "li t0, 20000\n 9: addi t0, t0, -1\n bnez t0, 9b\n"


@functools.cache
def one_layer():
    return ew.compile(from_text("(int32[1] x) => (int32[1] y) { y = Neg(x) }"), CORE)._artifact


def built(source):
    """The source is the body of `model_run`, whose argument points to the data."""
    target = "-target", "riscv32-freestanding-none", "-mcpu=generic_rv32+m+c+xcvalu+xcvmem+zve32x"
    with workshop({"program.s": f"{BOARD}{source}\nret\n", "link.ld": SCRIPT}) as shop:
        shop.cc(*target, "-nostdlib", "-Wl,-T,link.ld", "program.s", "-o", "program.elf")
        return replace(one_layer(), binary=(shop.folder / "program.elf").read_bytes())


def simulated(artifact, chip, data):
    """The cycles, and the data afterwards."""
    image = Image.of(artifact.binary)
    machine, times = Machine(chip, image), []
    memory = machine.memory(image.symbols["data"], 16384).view(np.int32)
    memory[: len(data)] = np.frombuffer(words(data), np.int32)
    for label in "model_run", "back":
        machine.break_at(image.symbols[label])
        machine.run(1_000_000, "the test")
        times.append(machine.counters.cycles)
    return times[1] - times[0], memory.copy()


def random_steps(rng, count):
    """Lines that stir a1 to a4, through narrow intervals, branches and parts of words."""
    pick = lambda *choices: choices[rng.integers(len(choices))]  # noqa: E731
    for _ in range(count):
        d, a, b = (pick("a1", "a2", "a3", "a4") for _ in range(3))
        at, other = (f"{rng.integers(-12, -4)}(sp)" for _ in range(2))
        binary = "add sub and or xor sll srl sra slt sltu mul mulh mulhu mulhsu div divu rem remu cv.min cv.max"
        store = f"{pick('sb', 'sh', 'sw')} {a}, {at}"
        branch = f"{pick('beq', 'bne', 'blt', 'bge', 'bltu', 'bgeu')} {a}, {b}, 1f"
        yield pick(
            *[f"{pick(*binary.split())} {d}, {a}, {b}"] * 3,
            f"{pick('addi', 'andi', 'ori', 'xori', 'slti', 'sltiu')} {d}, {a}, {pick(-1, -4, 0, 7, 255, -77, 90)}",
            f"{pick('slli', 'srli', 'srai', 'srai')} {d}, {a}, {pick(1, 8, 16, 24, 28, 31)}",
            f"li {d}, {pick(*EDGES)}",
            f"{store}\n{pick('lb', 'lbu', 'lh', 'lhu', 'lw')} {d}, {other}",
            f"{branch}\n{pick(store, f'mv {a}, {b}', f'addi {d}, {a}, 3')}\n1:",
            f"{branch}\n{store}\nj 2f\n1: sw {b}, {other}\n2: lw {d}, {at}",
            f"sgtz {d}, {a}\nneg {d}, {d}\nand {d}, {d}, {pick(a, b)}",
            f"andi t1, {b}, 3\nadd t1, t1, sp\nsb {a}, -8(t1)\nlb {d}, {at}",
        )


@pytest.mark.parametrize("seed", range(4))
def test_no_value_that_a_run_computes_is_ruled_out(seed):
    """The dear part is reached only if every result equals that of one real run, so a wrong interval hides it."""
    rng, trials = np.random.default_rng(seed), 120
    data = [int(rng.choice(EDGES)) if rng.random() < 0.4 else int(rng.integers(2**32)) for _ in range(4 * trials)]
    places, parts = [(f"a{1 + n % 4}", n) for n in range(4 * trials)], []
    for own in (places[n : n + 4] for n in range(0, len(places), 4)):
        loads = [f"lw {name}, {4 * n}(a0)\nsrai {name}, {name}, {rng.choice([0, 16, 24, 29])}" for name, n in own]
        parts.append(("\n".join([*loads, *random_steps(rng, 10)]), own))
    start = "sw zero, -12(sp)\nsw zero, -8(sp)\nsw zero, -4(sp)\n"

    def program(ending):
        return start + "\n".join("\n".join([code, *(ending(*place) for place in own)]) for code, own in parts)

    _, results = simulated(built(program(lambda name, n: f"sw {name}, {4 * n}(a0)")), CORE, data)
    checked = built(program(lambda name, n: f"li t2, {results[n]}\nbeq {name}, t2, 1f\nret\n1:") + "\n" + DEAR)
    cycles, _ = simulated(checked, CORE, data)
    assert 60_000 < cycles <= bound(checked, CORE).cycles


@pytest.mark.parametrize(
    ("source", "worst", "usual"),
    [
        ("lw a1, 0(a0)\ndivu a2, a0, a1", 0, 1 << 30),
        ("lhu a1, 0(a0)\naddi a1, a1, 256\ndivu a2, a0, a1", 0, 60000),
        ("lbu a1, 0(a0)\nadd a1, a1, a0\nlw a2, 0(a1)", 3, 4),
        ("lw a1, 0(a0)\n1: srli a1, a1, 1\nbnez a1, 1b", -1, 5),
        ("lbu a1, 0(a0)\n1: addi a1, a1, -1\nbgez a1, 1b", 255, 5),
        (f"lw a1, 0(a0)\nsw zero, 8(a0)\nandi a1, a1, 15\nadd a1, a1, a0\nsb a1, 0(a1)\nlw a2, 8(a0)\n"
         f"beqz a2, 1f\n{DEAR}1:", 8, 4),
    ],
    ids=["division", "narrow divisor", "misaligned look-up", "shifting loop", "counted by a byte", "scatter"],
)  # fmt: skip
def test_the_bound_is_the_time_of_the_worst_input(source, worst, usual):
    artifact = built(source)
    assert simulated(artifact, CORE, [usual])[0] < simulated(artifact, CORE, [worst])[0] == bound(artifact, CORE).cycles


@pytest.mark.slow
def test_a_line_that_only_one_side_fetches_may_miss():
    chip = replace(CORE, cores=[replace(CORE.core, cache=Cache(1024))])
    artifact = built(
        "lw a1, 0(a0)\nlw a2, 4(a0)\nbeqz a1, 1f\nlw a2, 256(a0)\nj 2f\n1: div a2, a2, a1\n2: lw a2, 260(a0)"
    )
    assert max(simulated(artifact, chip, [x])[0] for x in (0, 1)) == bound(artifact, chip).cycles


def test_a_jump_that_data_decides_is_refused():
    with pytest.raises(NoBound, match="jumps to an address that data decides"):
        bound(built("lw a1, 0(a0)\njalr a1"), CORE)


def test_only_the_librarys_division_has_a_stated_limit():
    loop = "li a1, 0\nlhu a2, 0(a0)\n1: add a1, a1, a2\nsrli a3, a1, 16\nbeqz a3, 1b"
    artifact = built(f"compiler_rt.int.__udivmoddi4:\n{loop}")
    twice, _ = simulated(artifact, CORE, [0x8000])
    assert twice <= bound(artifact, CORE).cycles < 2 * twice
    with pytest.raises(NoBound, match="trip count"):
        bound(built(loop), CORE)
