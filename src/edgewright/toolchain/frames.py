"""The true frames of RISC-V functions that spill vectors, which compilers leave out of the sizes that they report."""

import io

from elftools.elf.elffile import ELFFile

from edgewright.ir.elements import signed
from edgewright.toolchain.elf import symbols_in

_SP = 2
_ADD_IMMEDIATE, _UPPER_IMMEDIATE, _ARITHMETIC = 0x13, 0x37, 0x33


def _widened(half: int) -> int:
    """The full form of a compressed instruction that can move the stack pointer or make a constant; else zero."""
    rd, small = half >> 7 & 31, signed(half >> 7 & 32 | half >> 2 & 31, 6)
    match half & 3, half >> 13:
        case 1, 0 | 2:
            return small << 20 & 0xFFFF_FFFF | rd * (half >> 13 == 0) << 15 | rd << 7 | _ADD_IMMEDIATE
        case 1, 3 if rd == _SP:
            step = half >> 3 & 512 | half >> 2 & 16 | half << 1 & 64 | half << 4 & 384 | half << 3 & 32
            return signed(step, 10) << 20 & 0xFFFF_FFFF | _SP << 15 | _SP << 7 | _ADD_IMMEDIATE
        case 1, 3:
            return small << 12 & 0xFFFF_FFFF | rd << 7 | _UPPER_IMMEDIATE
        case 2, 0:
            return (small & 31) << 20 | rd << 15 | 1 << 12 | rd << 7 | _ADD_IMMEDIATE
    return 0


def _descent(code: bytes) -> int:
    """The sum of all that is taken from the stack pointer. With the registers' length fixed, each is a constant."""
    known, total, at = {0: 0}, 0, 0
    while at < len(code):
        size = 4 if code[at] & 3 == 3 else 2
        word, at = int.from_bytes(code[at : at + size], "little"), at + size
        word = word if size == 4 else _widened(word)
        opcode, rd, funct3, rs1, rs2 = word & 127, word >> 7 & 31, word >> 12 & 7, word >> 15 & 31, word >> 20 & 31
        immediate = signed(word >> 20, 12)
        if rd == rs1 == _SP and (opcode, funct3) == (_ADD_IMMEDIATE, 0):
            total += max(-immediate, 0)
        elif rd == rs1 == _SP and (opcode, funct3, word >> 25) == (_ARITHMETIC, 0, 32):
            total += known.get(rs2, 0)
        elif rd and opcode == _UPPER_IMMEDIATE:
            known[rd] = signed(word & ~0xFFF, 32)
        elif rd and opcode == _ADD_IMMEDIATE and rs1 in known and funct3 < 2:
            known[rd] = known[rs1] << rs2 if funct3 else known[rs1] + immediate
    return total


def frames_in_code(elf: bytes) -> dict[str, int]:
    file = ELFFile(io.BytesIO(elf))
    text = file.get_section_by_name(".text")
    assert text is not None
    code, base = text.data(), text["sh_addr"]
    functions = (symbol for symbol in symbols_in(elf) if symbol.is_function)
    return {f.name.partition(".")[0]: _descent(code[f.address - base :][: f.size]) for f in functions}
