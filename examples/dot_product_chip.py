"""The plain RISC-V core, with a dot product of four bytes and a saturation added."""

from edgewright.describe import Chip, Insn, KiB, Reg, Sum, Unit, axis, cost, i8, i32, sat
from edgewright.targets import rv32imc

extra = Unit("extra", Insn(opcode=0x0B), costs="estimate")


@extra.command(funct3=0)
def dot4(rd: Reg(i32), rs1: Reg(i8, 4), rs2: Reg(i8, 4)) -> None:
    k = axis(4)
    rd[0] += Sum(k, rs1[k] * rs2[k])
    cost(pj=0.3)


@extra.command(funct3=1)
def saturate(rd: Reg(i32), rs1: Reg(i32)) -> None:
    rd[0] = sat(i8, rs1[0])


def chip(ram: int = 512 * KiB) -> Chip:
    return rv32imc.chip(ram=ram).with_units(extra)
