"""Sorting Thumb-2 instructions into the classes that their timings depend on. Encodings are ARMv7-M's."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

_SP, _PC = 13, 15
_S0 = 16  # the floating-point registers are numbered after the core's


class Class(enum.Enum):
    ALU = enum.auto()
    MULTIPLY = enum.auto()
    LONG_MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    BRANCH = enum.auto()
    IF_THEN = enum.auto()
    LOAD = enum.auto()
    STORE = enum.auto()  # at an immediate offset
    SLOW_STORE = enum.auto()  # at a register's offset, or of a float
    MULTIPLE = enum.auto()  # a transfer that no other overlaps
    FLOAT_MOVE = enum.auto()  # also signs and comparisons
    FLOAT_TRANSFER = enum.auto()  # to or from the core's registers
    FLOAT_ARITHMETIC = enum.auto()
    FLOAT_ACCUMULATE = enum.auto()
    FLOAT_DIVIDE = enum.auto()


@dataclass(frozen=True)
class Instruction:
    """`needs` are the registers that cannot come late: an address's parts, and floats other than an addend."""

    kind: Class
    result: int | None = None
    needs: tuple[int, ...] = ()
    moved: int = 0  # bytes of memory
    on_fpu: bool = False


def instructions(code: bytes) -> Iterator[tuple[int, Instruction]]:
    """Each instruction of straight-line code, after its length in bytes."""
    halves = (int.from_bytes(code[at : at + 2], "little") for at in range(0, len(code), 2))
    for half in halves:
        yield (4, _wide(half, next(halves))) if half >= 0xE800 else (2, _narrow(half))


def _single(loads: int, register: int, address: tuple[int, ...], moved: int) -> Instruction:
    if loads:
        return Instruction(Class.MULTIPLE if register == _PC else Class.LOAD, register, address, moved)
    return Instruction(Class.STORE if len(address) == 1 else Class.SLOW_STORE, None, address, moved)


def _narrow(half: int) -> Instruction:
    low, base, high, loads = half & 7, half >> 3 & 7, half >> 8 & 7, half & 0x800
    match half >> 12:
        case 0 | 1:
            return Instruction(Class.ALU, low)
        case 2 | 3 | 10:
            return Instruction(Class.ALU, None if half >> 11 == 5 else high)  # CMP has no result
        case 4 if loads:
            return _single(True, high, (_PC,), 4)
        case 4 if half & 0x400:  # ADD, CMP, MOV and BX, on any register
            operation, result = half >> 8 & 3, half >> 4 & 8 | low
            if operation == 3 or (result == _PC and operation != 1):
                return Instruction(Class.BRANCH)
            return Instruction(Class.ALU, None if operation == 1 else result)
        case 4:
            operation = half >> 6 & 15
            compares = operation in (8, 10, 11)
            return Instruction(Class.MULTIPLY if operation == 13 else Class.ALU, None if compares else low)
        case 5:
            operation = half >> 9 & 7
            return _single(operation >= 3, low, (base, half >> 6 & 7), (4, 2, 1, 1, 4, 2, 1, 2)[operation])
        case 6 | 7 | 8:
            return _single(loads, low, (base,), {6: 4, 7: 1, 8: 2}[half >> 12])
        case 9:
            return _single(loads, high, (_SP,), 4)
        case 11:
            return _miscellaneous(half)
        case 12:
            return Instruction(Class.MULTIPLE, None, (high,), 4 * (half & 0xFF).bit_count())
    return Instruction(Class.BRANCH)


def _miscellaneous(half: int) -> Instruction:
    if half & 0x500 == 0x100:  # CBZ and CBNZ
        return Instruction(Class.BRANCH)
    if half & 0x600 == 0x400:  # PUSH and POP
        return Instruction(Class.MULTIPLE, None, (_SP,), 4 * (half & 0x1FF).bit_count())
    if half >> 8 == 0xBF and half & 15:
        return Instruction(Class.IF_THEN)
    return Instruction(Class.ALU, {0xB0: _SP, 0xB2: half & 7, 0xBA: half & 7}.get(half >> 8))


def _wide(first: int, second: int) -> Instruction:
    base, result = first & 15, second >> 8 & 15
    if first & 0xFE40 == 0xE800:
        return Instruction(Class.MULTIPLE, None, (base,), 4 * second.bit_count())
    if first & 0xFE40 == 0xE840:  # LDRD and STRD; else a table branch or an exclusive access
        return Instruction(Class.MULTIPLE, None, (base,), 8 if first & 0x120 else 4)
    if first & 0xEC00 == 0xEC00:
        return _on_fpu(first, second)
    if first & 0xF800 == 0xF000 and second & 0x8000:
        return Instruction(Class.BRANCH)
    if first & 0xFE00 == 0xF800:
        indexed = not first & 0x80 and not second & 0xFC0 and base != _PC
        return _single(first & 0x10, second >> 12, (base, second & 15)[: 1 + indexed], 1 << (first >> 5 & 3))
    if first & 0xFFD0 == 0xFB90:
        return Instruction(Class.DIVIDE, result)
    if first >> 8 == 0xFB:
        return Instruction(Class.LONG_MULTIPLY if first & 0x80 else Class.MULTIPLY, result)
    return Instruction(Class.ALU, None if result == _PC else result)


def _on_fpu(first: int, second: int) -> Instruction:
    d = _S0 + (second >> 11 & 30 | first >> 6 & 1)
    n = _S0 + (first << 1 & 30 | second >> 7 & 1)
    m = _S0 + (second << 1 & 30 | second >> 5 & 1)
    to_core, double, base = first & 0x10, second & 0x100, first & 15
    if first & 0x3E0 == 0x040:
        return Instruction(Class.FLOAT_TRANSFER, None, (m, m + 1) if to_core else (), on_fpu=True)
    if not first & 0x200:
        if first & 0x120 != 0x100:  # VLDM, VSTM, VPUSH and VPOP
            return Instruction(Class.MULTIPLE, None, (base,), 4 * (second & 0xFF), True)
        if double:
            return Instruction(Class.MULTIPLE, None, (base,), 8, True)
        if first & 0x10:
            return Instruction(Class.LOAD, d, (base,), 4, True)
        return Instruction(Class.SLOW_STORE, None, (base, d), 4, True)
    if second & 0x10:
        kind = Class.FLOAT_MOVE if first & 0xE0 or double else Class.FLOAT_TRANSFER
        return Instruction(kind, None, (n,) if to_core and kind is Class.FLOAT_TRANSFER else (), on_fpu=True)
    match first >> 4 & 0xB:
        case 2 | 3:
            return Instruction(Class.FLOAT_ARITHMETIC, d, (n, m), on_fpu=True)
        case 8:
            return Instruction(Class.FLOAT_DIVIDE, d, (n, m), on_fpu=True)
        case 11 if not second & 0x40:  # an immediate
            return Instruction(Class.FLOAT_MOVE, d, on_fpu=True)
        case 11 if base == 1 and second & 0x80:  # VSQRT
            return Instruction(Class.FLOAT_DIVIDE, d, (m,), on_fpu=True)
        case 11 if base in (4, 5):  # VCMP, with a register or with zero
            return Instruction(Class.FLOAT_MOVE, None, (d, m) if base == 4 else (d,), on_fpu=True)
        case 11:
            return Instruction(Class.FLOAT_MOVE if base < 2 else Class.FLOAT_ARITHMETIC, d, (m,), on_fpu=True)
    return Instruction(Class.FLOAT_ACCUMULATE, d, (n, m), on_fpu=True)
