"""A plain RISC-V core with a coprocessor: a dot product of bytes, saturation, minimum and maximum.

Its cycles are those of the RTL that `edgewright hardware` makes of it. Energies are assumed.
"""

from edgewright.describe import Chip, Insn, KiB, Memory, MiB, Reg, Sum, Unit, axis, cost, i8, i32, maximum, minimum, sat
from edgewright.targets import rv32imc

extension, word, four = Unit("extension", Insn(opcode=0x0B), costs="fitted"), Reg(i32), Reg(i8, 4)


@extension.command(funct3=0)
def dot(rd: word, rs1: four, rs2: four) -> None:
    k = axis(4)
    rd[0] += Sum(k, rs1[k] * rs2[k])
    cost(pj=0.3)


@extension.command(funct3=1)
def saturate(rd: word, rs1: word) -> None:
    rd[0] = sat(i8, rs1[0])


@extension.command(funct3=2)
def least(rd: word, rs1: word, rs2: word) -> None:
    rd[0] = minimum(rs1[0], rs2[0])


@extension.command(funct3=3)
def greatest(rd: word, rs1: word, rs2: word) -> None:
    rd[0] = maximum(rs1[0], rs2[0])


def chip(memory: int = 128 * KiB, flash: int = 16 * MiB) -> Chip:
    """`memory` is the RAM. Code and weights lie in flash, off the chip."""
    outside = Memory("flash", flash, width=16, latency=4, pj=10.0, host=0x2000_0000, readonly=True, off_chip=True)
    near = Memory("memory", memory, pj=0.5, host=0x1000_0000)
    return Chip(cores=rv32imc.chip().cores, memories=[outside, near], mhz=200, leakage_uw=60).with_units(extension)
