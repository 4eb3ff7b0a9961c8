"""The cost of straight-line Thumb-2 code, by sections 3.3 and 7.2.3 of the Cortex-M4 Technical Reference Manual."""

from edgewright.describe.chip import Chip
from edgewright.describe.core import Energy, Timing
from edgewright.simulator.machine import Counters
from edgewright.simulator.thumb import Class, Instruction, instructions

_ON_INTEGERS = Class.ALU, Class.MULTIPLY, Class.LONG_MULTIPLY, Class.DIVIDE
_ON_FLOATS = Class.FLOAT_ARITHMETIC, Class.FLOAT_ACCUMULATE, Class.FLOAT_DIVIDE


def _cycles(this: Instruction, before: Instruction, after_narrow: bool, timing: Timing) -> int:
    depends = before.result in this.needs
    stall = depends and before.kind in (*_ON_INTEGERS, *_ON_FLOATS)
    pipelined = before.kind is Class.LOAD and not depends
    return stall + {
        Class.MULTIPLY: timing.mul,
        Class.LONG_MULTIPLY: timing.mulh,
        Class.DIVIDE: (timing.divide + timing.divide_least) // 2,  # the operands are not seen
        Class.IF_THEN: int(not after_narrow),
        Class.LOAD: 2 - pipelined,
        Class.SLOW_STORE: 2 - pipelined,
        Class.MULTIPLE: 1 + this.moved // 4,
        Class.FLOAT_TRANSFER: 2,
        Class.FLOAT_ARITHMETIC: timing.float_op,
        Class.FLOAT_ACCUMULATE: 2 * timing.float_op + 1,
        Class.FLOAT_DIVIDE: timing.float_divide,
    }.get(this.kind, 1)  # fmt: skip


def _picojoules(this: Instruction, energy: Energy, byte: float) -> float:
    if this.moved:
        return energy.memory + this.moved * byte
    return {
        Class.MULTIPLY: energy.multiply,
        Class.LONG_MULTIPLY: energy.multiply,
        Class.DIVIDE: energy.divide,
        Class.BRANCH: energy.branch,
    }.get(this.kind, energy.float_op if this.kind in _ON_FLOATS else energy.alu)


def cost_of(code: bytes, chip: Chip) -> Counters:
    """With no branch taken. Addresses are not seen, so each access counts as an aligned one to the data memory."""
    core, before, after_narrow = chip.core, Instruction(Class.BRANCH), False
    count = cycles = stalls = femtojoules = 0
    for length, this in instructions(code):
        taken = _cycles(this, before, after_narrow, core.cycles)
        count, cycles, stalls = count + 1, cycles + taken, stalls + max(taken - 1, 0)
        femtojoules += round(1000 * (core.energy.base + _picojoules(this, core.energy, chip.data_memory.pj)))
        before, after_narrow = this, length == 2
    return Counters(count, cycles, stalls, femtojoules)


def refills(jumps: int, chip: Chip) -> Counters:
    """What that many taken branches add."""
    cycles = jumps * max(chip.core.cycles.taken_branch - 1, 0)
    return Counters(cycles=cycles, stalls=cycles)
