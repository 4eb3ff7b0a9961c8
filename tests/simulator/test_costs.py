"""Cycles, by hand from the pipeline table of the CV32E40P's user manual; and energy, from a description's figures."""

from dataclasses import replace

import pytest

from edgewright.describe import Chip, Core, KiB, Memory, Timing
from edgewright.describe.core import Energy
from edgewright.simulator.machine import Counters, Machine, Stop
from edgewright.targets import cv32e40p
from support.riscv import FLASH, RAM, assemble, image_of, simulate, words

# Its three instructions take a cycle each, and leave the next one aligned.
POINT_AT_RAM = f"li x5, {RAM}; nop; nop"
DIVISORS = {"0": 35, "1": 34, "255": 27, "0x7fffffff": 4, "0x80000000": 3}

CYCLES = {
    "dependent arithmetic": ("addi x6, x0, 1; add x7, x6, x6; mul x8, x7, x7; add x9, x8, x8", 4),
    "high products": ("mulh x6, x5, x5; mulhu x6, x5, x5; mulhsu x6, x5, x5", 3 * 5),
    "dot products": ("cv.sdotsp.b x6, x5, x5; cv.sdotsp.b x6, x6, x5; cv.mac x6, x5, x5", 3),
    "load, unused": ("lw x6, 0(x5); add x7, x8, x9", 2),
    "load, used later": ("lw x6, 0(x5); nop; add x7, x6, x6", 3),
    "load, used at once": ("lw x6, 0(x5); add x7, x8, x6", 2 + 1),
    "load, stored at once": ("lw x6, 0(x5); sw x6, 4(x5)", 2 + 1),
    "load, accumulated into": ("lw x6, 0(x5); cv.sdotsp.b x6, x7, x8", 2 + 1),
    "load, named by an immediate": ("lw x6, 0(x5); cv.clip x7, x8, 6", 2),
    "advanced pointer, used at once": ("cv.lw x6, (x5), 4; cv.lw x7, (x5), 4", 2),
    "misaligned word": ("lw x6, 1(x5); sw x7, 2(x5)", 2 + 2),
    "halfword within a word": ("lh x6, 1(x5)", 1),
    "halfword across words": ("lh x6, 3(x5)", 2),
    "branch not taken": ("bnez x0, 1f; nop; 1:", 2),
    "branch taken": ("beqz x0, 1f; nop; 1:", 3),
    "branch to a misaligned word": ("beqz x0, 1f; c.nop; 1: nop; c.nop", 4 + 2),
    "branch to a compressed instruction": ("beqz x0, 1f; c.nop; 1: c.nop", 3 + 1),
    "counted loop": ("li x6, 10; 1: addi x6, x6, -1; bnez x6, 1b", 1 + 10 + 9 * 3 + 1),
    "jump": ("j 1f; nop; 1:", 2),
    "jump to a misaligned word": ("j 1f; c.nop; 1: nop; c.nop", 3 + 2),
    "jump by an old register": ("lla x6, 1f; nop; jr x6; 1:", 3 + 2),
    "jump by a new register": ("lla x6, 1f; jr x6; 1:", 2 + 2 + 1),
    "jump by a loaded register": ("lla x6, 1f; sw x6, 0(x5); lw x7, 0(x5); jr x7; 1:", 4 + 2 + 1 + 1),
    "hardware loop": ("cv.setupi 0, 100, 1f; nop; nop; nop; 1:", 1 + 100 * 3),
    "nested loops": ("cv.setupi 1, 5, 2f; cv.setupi 0, 7, 1f; nop; nop; nop; 1: nop; nop; 2:", 1 + 5 * (1 + 7 * 3 + 2)),
    "load, used across the back edge": ("cv.setupi 0, 10, 1f; add x7, x7, x6; nop; lw x6, 0(x5); 1:", 1 + 30 + 9),
    "load, used after the loop": ("cv.setupi 0, 10, 1f; nop; nop; lw x6, 0(x5); 1: add x7, x7, x6", 1 + 30 + 1 + 1),
    **{
        f"division by {divisor}": (f"lui x6, %hi({divisor}); addi x6, x6, %lo({divisor}); divu x7, x5, x6", 2 + cycles)
        for divisor, cycles in DIVISORS.items()
    },
    # The manual is silent on these, so they are as its RTL runs them.
    "jump soon after its load": ("lla x6, 1f; sw x6, 0(x5); lw x7, 0(x5); nop; jr x7; 1:", 5 + 2 + 1),
    "call through its link register": ("lla x1, 1f; jalr x1, 0(x1); 1:", 2 + 2 + 1 + 1),
    "division by -1": ("li x6, -1; div x7, x5, x6", 1 + 34),
    "remainder by -3": ("li x6, -3; rem x7, x5, x6", 1 + 32),
    "unsigned remainder by -3": ("li x6, -3; remu x7, x5, x6", 1 + 3),
}


def cost(chip: Chip, source: str) -> Counters:
    """Without the four plain instructions around the source: the three before it, and the ebreak."""
    around = Counters(4, 4, 0, round(4000 * (chip.core.energy.base + chip.core.energy.alu)))
    return simulate(chip, f"{POINT_AT_RAM}\n{source}").counters - around


@pytest.mark.parametrize("case", CYCLES)
def test_cycles_follow_the_pipeline_table(case: str) -> None:
    source, cycles = CYCLES[case]
    assert cost(cv32e40p.chip(), source).cycles == cycles


ENERGY = Energy(base=2, alu=0.25, multiply=1.5, divide=7, memory=0.5, branch=0.75, float_op=3, stall=0.125)
TIMING = Timing(mul=2, divide=9, divide_least=9, jump=4, taken_branch=6, float_op=3, float_divide=11, load_use=2)
MADE_UP = Chip(
    cores=[Core("rv32imfc", energy=ENERGY, cycles=TIMING)],
    memories=[
        Memory("flash", 64 * KiB, width=1, pj=10, host=FLASH, readonly=True),
        Memory("ram", 64 * KiB, pj=1, host=RAM),
    ],
    mhz=50,
    leakage_uw=200,
)


@pytest.mark.parametrize(
    ("source", "instructions", "cycles", "picojoules"),
    [
        ("add x6, x5, x5; c.li x6, 1", 2, 2, 2 * 0.25),
        ("mul x6, x5, x5", 1, 2, 1.5),
        ("div x6, x5, x5; remu x6, x5, x0", 2, 2 * 9, 2 * 7),
        ("bnez x0, 1f; beqz x0, 1f; 1: j 2f; 2:", 3, 1 + 6 + 4, 3 * 0.75),
        ("fmadd.s f0, f1, f2, f3; fsqrt.s f0, f1", 2, 3 + 11, 2 * 3),
        ("sb x6, 0(x5); lh x6, 0(x5); fsw f0, 0(x5)", 3, 3, 3 * 0.5 + (1 + 2 + 4) * 1),
        ("flw f6, 0(x5); add x7, x6, x6", 2, 2, 0.5 + 4 + 0.25),
        ("flw f6, 0(x5); fadd.s f7, f6, f6", 2, 1 + 2 + 3, 0.5 + 4 + 3),
        (f"li x6, {FLASH}; lw x7, 0(x6); lh x8, 0(x6); lb x9, 0(x6)", 4, 1 + 4 + 2 + 1, 0.25 + 3 * 0.5 + 7 * 10),
    ],
)
def test_costs_follow_the_description(source: str, instructions: int, cycles: int, picojoules: float) -> None:
    femtojoules = round(1000 * (instructions * 2 + picojoules))
    assert cost(MADE_UP, source) == Counters(instructions, cycles, cycles - instructions, femtojoules)


def test_described_instructions_cost_their_own_energy_or_their_class() -> None:
    chip = replace(MADE_UP, cores=[replace(cv32e40p.chip().core, energy=ENERGY)])
    assert cost(chip, "cv.mac x6, x7, x8").femtojoules == 2000 + 1100
    assert cost(chip, "cv.max x6, x7, x8").femtojoules == 2000 + 250


def test_total_energy_adds_stalls_and_leakage() -> None:
    # 2 + 7 pJ for the division, 8 stalled cycles of 0.125 pJ, and 200 uW for 9 cycles of 20 ns, which is 36 pJ.
    assert cost(MADE_UP, "div x6, x5, x5").microjoules(MADE_UP) == pytest.approx((9 + 1 + 36) * 1e-6, rel=1e-12)


def test_stopping_at_breakpoints_changes_no_cost() -> None:
    source = f"{POINT_AT_RAM}; cv.setupi 0, 5, 1f; add x7, x7, x6; nop; lw x6, 0(x5); 1: beqz x0, 2f; nop; 2:"
    code, whole = assemble(f"{source}; ebreak"), simulate(cv32e40p.chip(), source, words([3]))
    stepped, stops = Machine(whole.chip, image_of(code, words([3]))), 0
    for offset in range(0, len(code), 4):
        stepped.break_at(FLASH + offset)
    while stepped.run(100, "the test") == Stop.AT_BREAKPOINT:
        stops += 1
    assert (stepped.counters, stepped.state.x[7], stops) == (whole.counters, 4 * 3, whole.counters.instructions - 1)
