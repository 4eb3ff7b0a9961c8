"""The form of the instruction table: what an operation does, and the encodings that select it."""

from dataclasses import dataclass
from typing import Literal

from edgewright.describe.fields import Encoding
from edgewright.ir.elements import Element, i32, u32
from edgewright.ir.scalar import ZERO, Expr, Kind, Value, lift, var, wrap

Category = Literal["alu", "multiply", "divide", "memory", "branch", "float_op"]
FLOAT_REGISTERS, FUSED_REGISTERS = 32, 65  # the number of the first of each

rs1, rs2, rs3, imm, pc, next_pc, loaded = (
    var(name, Kind(i32.lo, i32.hi)) for name in ("rs1", "rs2", "rs3", "imm", "pc", "next_pc", "loaded")
)
old_total = var("total", Kind(i32.lo, i32.hi))
word = var("word", Kind(u32.lo, u32.hi))


@dataclass(frozen=True)
class Operation:
    """The parts happen in the order listed, all from the registers as they were before. Results wrap to 32 bits."""

    name: str
    category: Category = "alu"
    cycles: int = 1
    pj: float | None = None  # in place of its category's
    extra_cycles: Expr | None = None
    address: Expr | None = None
    load: Element | None = None  # gives `loaded`
    store: Element | None = None  # of rs2
    new_base: Expr | None = None  # written to rs1
    result: Expr | None = None  # written to rd
    added: Expr | None = None  # written to the register whose number is `imm`, and whose old value is `old_total`
    effect: str | None = None  # a macro of machine.c, for what is not a function of registers
    condition: Expr | None = None
    target: Expr | None = None
    in_loops: bool = True  # whether a hardware loop may hold it, though it is no jump


@dataclass(frozen=True)
class Row:
    """One encoding. Its fields are functions of `word`; a register that it does not use is x0."""

    encoding: Encoding
    operation: Operation
    rd: Expr = ZERO
    rs1: Expr = ZERO
    rs2: Expr = ZERO
    rs3: Expr = ZERO
    imm: Expr = ZERO
    reserved: Expr = ZERO  # where this is not zero, the word is no instruction


def row(pattern: str, operation: Operation, **fields: Value) -> Row:
    """`pattern` spells the word from its top bit, with a dot for each bit of a field."""
    spelled = pattern.replace(" ", "")
    assert len(spelled) in (16, 32), pattern
    encoding = Encoding(int(spelled.replace("0", "1").replace(".", "0"), 2), int(spelled.replace(".", "0"), 2))
    return Row(encoding, operation, **{name: lift(value) for name, value in fields.items()})


def bits(top: int, bottom: int) -> Expr:
    return word >> bottom & (1 << top - bottom + 1) - 1


def scattered(*places: tuple[int, int, int], signed: int | None = None) -> Expr:
    """An immediate from pieces: (top bit, bottom bit, position in the value). `signed` is its width, if signed."""
    value = sum((bits(top, bottom) << position for top, bottom, position in places), ZERO)
    return value if signed is None else wrap(Element(signed), value)


def unsigned(value: Expr) -> Expr:
    return wrap(u32, value)


RD, RS1, RS2, RS3 = bits(11, 7), bits(19, 15), bits(24, 20), bits(31, 27)
I_IMMEDIATE = scattered((31, 20, 0), signed=12)
S_IMMEDIATE = scattered((31, 25, 5), (11, 7, 0), signed=12)
