"""Arm's Cortex-M4 with its DSP instructions. It runs on Unicorn, and its cycles are estimated.

Cycles are from its Technical Reference Manual, for memories without wait states; energies are assumed.
"""

from edgewright.describe import MISALIGNED_ACCESS, Assembly, Chip, Core, KiB, Memory, MiB, Reg, Sum, Timing, Unit
from edgewright.describe import axis, i8, i16, i32, maximum, minimum, u, wrap

dsp = Unit("dsp", Assembly(), costs="published")
word, halves, quarters = Reg(i32), Reg(i16, 2), Reg(i8, 4)


@dsp.command(assembly="smlad {rd}, {rs1}, {rs2}, {rd}")
def smlad(rd: word, rs1: halves, rs2: halves) -> None:
    k = axis(2)
    rd[0] += Sum(k, rs1[k] * rs2[k])


@dsp.command(assembly="mla {rd}, {rs1}, {rs2}, {rd}")
def mla(rd: word, rs1: word, rs2: word) -> None:
    rd[0] += rs1[0] * rs2[0]


@dsp.command(assembly="smmul {rd}, {rs1}, {rs2}")
def smmul(rd: word, rs1: word, rs2: word) -> None:
    rd[0] = rs1[0] * rs2[0] >> 32


@dsp.command(assembly="smmla {rd}, {rs1}, {rs2}, {rs3}")
def smmla(rd: word, rs1: word, rs2: word, rs3: word) -> None:
    rd[0] = wrap(i32, (rs1[0] * rs2[0] >> 32) + rs3[0])


@dsp.command(assembly="ssat {rd}, #({n} + 1), {rs1}")
def ssat(rd: word, rs1: word, n: u(5)) -> None:
    rd[0] = minimum(maximum(rs1[0], -(1 << n)), (1 << n) - 1)


@dsp.command(assembly="usat {rd}, #{n}, {rs1}")
def usat(rd: word, rs1: word, n: u(5)) -> None:
    rd[0] = minimum(maximum(rs1[0], 0), (1 << n) - 1)


@dsp.command(assembly="sxtb16 {rd}, {rs1}")
def sxtb16(rd: halves, rs1: quarters) -> None:
    k = axis(2)
    rd[k] = rs1[2 * k]


@dsp.command(assembly="sxtb16 {rd}, {rs1}, ror #8")
def sxtb16_ror8(rd: halves, rs1: quarters) -> None:
    k = axis(2)
    rd[k] = rs1[2 * k + 1]


def chip(ram: int = 512 * KiB, flash: int = 4 * MiB, mhz: float = 100, fpu: bool = True) -> Chip:
    cycles = Timing(divide=12, divide_least=2, taken_branch=3, float_divide=14)
    core = Core("armv7em+fp" if fpu else "armv7em", units=[dsp], features=[MISALIGNED_ACCESS], cycles=cycles)
    memories = [
        Memory("flash", flash, pj=1.5, host=0x0800_0000, readonly=True),
        Memory("ram", ram, pj=0.9, host=0x2000_0000),
    ]
    return Chip(cores=[core], memories=memories, mhz=mhz, leakage_uw=50)
