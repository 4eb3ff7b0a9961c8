"""OpenHW's CV32E40P: RV32IMC with CORE-V dot products, post-increment and hardware loops.

Encodings and cycles are from its user manual and its RTL; energies are assumed. It has only what the compiler can use.
"""

from collections.abc import Callable

from edgewright.describe import FUSED_LOADS, HARDWARE_LOOPS, MISALIGNED_ACCESS, POST_INCREMENT, Chip, Core, Insn, KiB
from edgewright.describe import MiB, Reg, Sum, Timing, Unit, axis, cost, i, i8, i16, i32, maximum, minimum, u, u8, u16
from edgewright.describe import wrap
from edgewright.targets.rv32imc import memories

alu = Unit("xcvalu", Insn(opcode=0x2B))
simd = Unit("xcvsimd", Insn(opcode=0x7B))
word = Reg(i32)


def dot(name: str, code: int, a: Reg, b: Reg) -> None:
    @simd.command(name=name, funct3=int(a.count == 4), funct7=code << 2)
    def _(rd: word, rs1: a, rs2: b) -> None:
        k = axis(a.count)
        rd[0] += Sum(k, rs1[k] * rs2[k])
        cost(pj=1.2 / a.count)


def extreme(name: str, unit: Unit, funct3: int, funct7: int, reg: Reg, choose: Callable[..., object]) -> None:
    @unit.command(name=name, funct3=funct3, funct7=funct7)
    def _(rd: reg, rs1: reg, rs2: reg) -> None:
        k = axis(reg.count)
        rd[k] = choose(rs1[k], rs2[k])


for suffix, signed, unsigned in ("b", Reg(i8, 4), Reg(u8, 4)), ("h", Reg(i16, 2), Reg(u16, 2)):
    dot(f"cv.sdotsp.{suffix}", 21, signed, signed)
    dot(f"cv.sdotusp.{suffix}", 20, unsigned, signed)
    dot(f"cv.sdotup.{suffix}", 19, unsigned, unsigned)

extreme("cv.min", alu, 3, 0x2B, word, minimum)
extreme("cv.max", alu, 3, 0x2D, word, maximum)
extreme("cv.min.b", simd, 1, 4 << 2, Reg(i8, 4), minimum)
extreme("cv.minu.b", simd, 1, 5 << 2, Reg(u8, 4), minimum)
extreme("cv.max.b", simd, 1, 6 << 2, Reg(i8, 4), maximum)
extreme("cv.maxu.b", simd, 1, 7 << 2, Reg(u8, 4), maximum)


@alu.command(name="cv.mac", funct3=3, funct7=0x48)
def mac(rd: word, rs1: word, rs2: word) -> None:
    rd[0] += rs1[0] * rs2[0]
    cost(pj=1.1)


@alu.command(name="cv.clip", funct3=3, funct7=0x38)
def clip(rd: word, rs1: word, n: u(5) @ 20) -> None:
    top = maximum((1 << n >> 1) - 1, 0)
    rd[0] = minimum(maximum(rs1[0], -top - 1), top)


@alu.command(name="cv.clipu", funct3=3, funct7=0x39)
def clipu(rd: word, rs1: word, n: u(5) @ 20) -> None:
    rd[0] = minimum(maximum(rs1[0], 0), maximum((1 << n >> 1) - 1, 0))


@alu.command(name="cv.addnr", funct3=3, funct7=0x40)
def add_and_shift(rd: word, rs1: word, rs2: word) -> None:
    rd[0] = wrap(i32, rd[0] + rs1[0]) >> (rs2[0] & 31)


def packed_dots() -> Unit:
    """Four bytes times four of the 4-bit or 2-bit weights in a word."""
    unit = Unit("xpulpnn", Insn(opcode=0x7B))

    def part(kind: str, code: int, inputs: Reg, bits: int, first: int) -> None:
        name = f"nn.sdot{kind}.{'n' if bits == 4 else 'c'}{first // 4}"

        @unit.command(name=name, funct3=2 + (bits == 2), funct7=code << 2 | first // 4)
        def _(rd: word, rs1: inputs, rs2: Reg(i(bits), 32 // bits)) -> None:
            k = axis(4)
            rd[0] += Sum(k, rs1[k] * rs2[first + k])
            cost(pj=0.15 * bits / 4)

    for bits in 4, 2:
        for first in range(0, 32 // bits, 4):
            part("sp", 21, Reg(i8, 4), bits, first)
            part("usp", 20, Reg(u8, 4), bits, first)
    return unit


def chip(ram: int = 512 * KiB, flash: int = 4 * MiB, mhz: float = 100, xpulpnn: bool = False) -> Chip:
    """`xpulpnn` adds dot products of packed weights and fused loads, after XpulpNN but in encodings of our own."""
    cycles = Timing(mulh=5, divide_least=3, jump_register=1, load_overwrite=1, misaligned_target=1, hidden_jump=1)
    features = [POST_INCREMENT, HARDWARE_LOOPS, MISALIGNED_ACCESS, *[FUSED_LOADS] * xpulpnn]
    core = Core("rv32imc", units=[alu, simd, *([packed_dots()] if xpulpnn else [])], features=features, cycles=cycles)
    return Chip(cores=[core], memories=memories(ram, flash), mhz=mhz, leakage_uw=60)
