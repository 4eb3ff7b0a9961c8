"""Zve32x, the integer part of the vector extension 1.0 with elements of up to 32 bits, as rows of the table."""

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from edgewright.ir.scalar import ZERO, Expr, Kind, divide, equal, maximum, minimum, var, where
from edgewright.simulator.rows import RD, RS1, RS2, Category, Operation, Row, bits, row

# What a register field names. SAME to QUARTER are relative to SEW; a FIRST is element 0 of one register; ENCODED has
# the width that a load or store spells; WHOLE ignores vtype; PACKED is a mask's bytes. The last three are not vectors.
Shape = enum.Enum(
    "Shape", "NONE SAME WIDE HALF QUARTER HALFWORDS ENCODED MASK FIRST WIDE_FIRST WHOLE PACKED SCALAR SIMM UIMM"
)
# How cycles follow from the elements: a datapath's width of them a cycle, then a tree, one a cycle, or a division each.
Pace = enum.Enum("Pace", "PARALLEL TREE SERIAL DIVIDING")
ROUNDING = var("rounding", Kind(0, 3))


@dataclass(frozen=True)
class Lane:
    """An element each of vs2, of vs1 or the scalar, and of vd or the carries; `bits` is the width of vs2's."""

    a: Expr
    b: Expr
    c: Expr
    bits: int


@dataclass(frozen=True)
class VectorOperation:
    name: str
    runner: str = "lanes"  # a function of vectors.h
    meaning: Callable[[Lane], Expr] | None = None  # exact; the result wraps unless it saturates
    signs: str = "ss"  # of a and b; the result has a's
    vd: Shape = Shape.SAME
    vs2: Shape = Shape.SAME
    vs1: Shape = Shape.SAME
    category: Category = "alu"
    pace: Pace = Pace.PARALLEL
    saturates: bool = False
    accumulates: bool = False  # c is vd
    carries: bool = False  # c is v0's bit, which then masks nothing
    apart: bool = False  # vd may overlap no source
    stores: bool = False  # vd is a source


@dataclass(frozen=True)
class VectorRow:
    pattern: str
    operation: VectorOperation


def _rounded(value: Expr, places: Expr | int) -> Expr:
    """The specification's roundoff. Its modes are to nearest with ties up, with ties to even, down, and to odd."""
    kept, unit = value >> places, (ZERO + 1) << places
    dropped, odd = value & unit - 1, kept & 1
    nearest = 2 * dropped + where(equal(ROUNDING, 0), 1, odd) > unit
    return kept + where(ROUNDING < 2, nearest & (dropped > 0), (ROUNDING & 1) & (1 - odd) & (dropped > 0))


def _places(x: Lane) -> Expr:
    return x.b & x.bits - 1


def _quotient(x: Lane) -> Expr:
    return where(equal(x.b, 0), -1, divide(where(x.b < 0, -x.a, x.a), maximum(abs(x.b), 1), "zero"))


def _forms(funct6: int, forms: str, operation: VectorOperation, vm: str = ".", vs2: str = ".....") -> list[VectorRow]:
    """Small letters are OPIVV, OPIVX, and OPIVI signed or unsigned; capitals are OPMVV and OPMVX."""
    known = {
        "v": (0, operation.vs1), "x": (4, Shape.SCALAR), "i": (3, Shape.SIMM), "u": (3, Shape.UIMM),
        "V": (2, operation.vs1), "X": (6, Shape.SCALAR),
    }  # fmt: skip
    return [
        VectorRow(f"{funct6:06b} {vm} {vs2} ..... {funct3:03b} ..... 1010111", replace(operation, vs1=vs1))
        for funct3, vs1 in map(known.__getitem__, forms)
    ]


def _unary(funct6: int, vs1: int, operation: VectorOperation, vm: str = ".", vs2: str = ".....") -> VectorRow:
    return VectorRow(f"{funct6:06b} {vm} {vs2} {vs1:05b} 010 ..... 1010111", replace(operation, vs1=Shape.NONE))


_Entry = tuple[str, int, str, str, Callable[[Lane], Expr]]  # name, funct6, forms, signs, meaning


def _family(like: VectorOperation, *entries: _Entry, vm: str = ".") -> Iterator[VectorRow]:
    for name, funct6, forms, signs, meaning in entries:
        yield from _forms(funct6, forms, replace(like, name=name, signs=signs, meaning=meaning), vm)


def _single_width() -> Iterator[VectorRow]:
    plain, product = VectorOperation(""), VectorOperation("", category="multiply")
    yield from _family(
        plain,
        ("vadd", 0b000000, "vxi", "ss", lambda x: x.a + x.b),
        ("vsub", 0b000010, "vx", "ss", lambda x: x.a - x.b),
        ("vrsub", 0b000011, "xi", "ss", lambda x: x.b - x.a),
        ("vminu", 0b000100, "vx", "uu", lambda x: minimum(x.a, x.b)),
        ("vmin", 0b000101, "vx", "ss", lambda x: minimum(x.a, x.b)),
        ("vmaxu", 0b000110, "vx", "uu", lambda x: maximum(x.a, x.b)),
        ("vmax", 0b000111, "vx", "ss", lambda x: maximum(x.a, x.b)),
        ("vand", 0b001001, "vxi", "ss", lambda x: x.a & x.b),
        ("vor", 0b001010, "vxi", "ss", lambda x: x.a | x.b),
        ("vxor", 0b001011, "vxi", "ss", lambda x: x.a ^ x.b),
        ("vsll", 0b100101, "vxu", "ss", lambda x: x.a << _places(x)),
        ("vsrl", 0b101000, "vxu", "us", lambda x: x.a >> _places(x)),
        ("vsra", 0b101001, "vxu", "ss", lambda x: x.a >> _places(x)),
    )
    yield from _family(
        product,
        ("vmulhu", 0b100100, "VX", "uu", lambda x: x.a * x.b >> x.bits),
        ("vmul", 0b100101, "VX", "ss", lambda x: x.a * x.b),
        ("vmulhsu", 0b100110, "VX", "su", lambda x: x.a * x.b >> x.bits),
        ("vmulh", 0b100111, "VX", "ss", lambda x: x.a * x.b >> x.bits),
    )
    yield from _family(
        replace(product, accumulates=True),
        ("vmadd", 0b101001, "VX", "ss", lambda x: x.a + x.b * x.c),
        ("vnmsub", 0b101011, "VX", "ss", lambda x: x.a - x.b * x.c),
        ("vmacc", 0b101101, "VX", "ss", lambda x: x.c + x.a * x.b),
        ("vnmsac", 0b101111, "VX", "ss", lambda x: x.c - x.a * x.b),
    )
    yield from _family(
        replace(plain, category="divide", pace=Pace.DIVIDING),
        ("vdivu", 0b100000, "VX", "uu", _quotient),
        ("vdiv", 0b100001, "VX", "ss", _quotient),
        ("vremu", 0b100010, "VX", "uu", lambda x: x.a - _quotient(x) * x.b),
        ("vrem", 0b100011, "VX", "ss", lambda x: x.a - _quotient(x) * x.b),
    )
    yield from _family(
        replace(plain, carries=True),
        ("vadc", 0b010000, "vxi", "ss", lambda x: x.a + x.b + x.c),
        ("vsbc", 0b010010, "vx", "ss", lambda x: x.a - x.b - x.c),
        ("vmerge", 0b010111, "vxi", "ss", lambda x: where(x.c, x.b, x.a)),
        vm="0",
    )
    yield from _forms(0b010111, "vxi", VectorOperation("vmv", meaning=lambda x: x.b, vs2=Shape.NONE), "1", "00000")


def _mixed_width() -> Iterator[VectorRow]:
    widening = VectorOperation("", vd=Shape.WIDE)
    for suffix, funct6, vs2 in ("", 0b110000, Shape.SAME), ("_w", 0b110100, Shape.WIDE):
        yield from _family(
            replace(widening, vs2=vs2),
            (f"vwaddu{suffix}", funct6, "VX", "uu", lambda x: x.a + x.b),
            (f"vwadd{suffix}", funct6 + 1, "VX", "ss", lambda x: x.a + x.b),
            (f"vwsubu{suffix}", funct6 + 2, "VX", "uu", lambda x: x.a - x.b),
            (f"vwsub{suffix}", funct6 + 3, "VX", "ss", lambda x: x.a - x.b),
        )
    yield from _family(
        replace(widening, category="multiply"),
        ("vwmulu", 0b111000, "VX", "uu", lambda x: x.a * x.b),
        ("vwmulsu", 0b111010, "VX", "su", lambda x: x.a * x.b),
        ("vwmul", 0b111011, "VX", "ss", lambda x: x.a * x.b),
    )
    yield from _family(
        replace(widening, category="multiply", accumulates=True),
        ("vwmaccu", 0b111100, "VX", "uu", lambda x: x.c + x.a * x.b),
        ("vwmacc", 0b111101, "VX", "ss", lambda x: x.c + x.a * x.b),
        ("vwmaccus", 0b111110, "X", "su", lambda x: x.c + x.a * x.b),
        ("vwmaccsu", 0b111111, "VX", "us", lambda x: x.c + x.a * x.b),
    )
    yield from _family(
        VectorOperation("", vs2=Shape.WIDE),
        ("vnsrl", 0b101100, "vxu", "us", lambda x: x.a >> _places(x)),
        ("vnsra", 0b101101, "vxu", "ss", lambda x: x.a >> _places(x)),
    )
    for suffix, vs1, vs2 in ("vf4", 0b00100, Shape.QUARTER), ("vf2", 0b00110, Shape.HALF):
        yield _unary(0b010010, vs1, VectorOperation(f"vzext_{suffix}", meaning=lambda x: x.a, signs="uu", vs2=vs2))
        yield _unary(0b010010, vs1 + 1, VectorOperation(f"vsext_{suffix}", meaning=lambda x: x.a, vs2=vs2))


def _fixed_point() -> Iterator[VectorRow]:
    saturating = VectorOperation("", saturates=True)
    yield from _family(
        saturating,
        ("vsaddu", 0b100000, "vxi", "uu", lambda x: x.a + x.b),
        ("vsadd", 0b100001, "vxi", "ss", lambda x: x.a + x.b),
        ("vssubu", 0b100010, "vx", "uu", lambda x: x.a - x.b),
        ("vssub", 0b100011, "vx", "ss", lambda x: x.a - x.b),
    )
    yield from _family(
        VectorOperation(""),
        ("vaaddu", 0b001000, "VX", "uu", lambda x: _rounded(x.a + x.b, 1)),
        ("vaadd", 0b001001, "VX", "ss", lambda x: _rounded(x.a + x.b, 1)),
        ("vasubu", 0b001010, "VX", "uu", lambda x: _rounded(x.a - x.b, 1)),
        ("vasub", 0b001011, "VX", "ss", lambda x: _rounded(x.a - x.b, 1)),
        ("vssrl", 0b101010, "vxu", "us", lambda x: _rounded(x.a, _places(x))),
        ("vssra", 0b101011, "vxu", "ss", lambda x: _rounded(x.a, _places(x))),
    )
    yield from _family(
        replace(saturating, category="multiply"),
        ("vsmul", 0b100111, "vx", "ss", lambda x: _rounded(x.a * x.b, x.bits - 1)),
    )
    yield from _family(
        replace(saturating, vs2=Shape.WIDE),
        ("vnclipu", 0b101110, "vxu", "us", lambda x: _rounded(x.a, _places(x))),
        ("vnclip", 0b101111, "vxu", "ss", lambda x: _rounded(x.a, _places(x))),
    )


def _reductions() -> Iterator[VectorRow]:
    """`b` is the result so far."""
    reduction = VectorOperation("", "fold", vd=Shape.FIRST, vs1=Shape.FIRST, pace=Pace.TREE)
    yield from _family(
        reduction,
        ("vredsum", 0b000000, "V", "ss", lambda x: x.a + x.b),
        ("vredand", 0b000001, "V", "ss", lambda x: x.a & x.b),
        ("vredor", 0b000010, "V", "ss", lambda x: x.a | x.b),
        ("vredxor", 0b000011, "V", "ss", lambda x: x.a ^ x.b),
        ("vredminu", 0b000100, "V", "uu", lambda x: minimum(x.a, x.b)),
        ("vredmin", 0b000101, "V", "ss", lambda x: minimum(x.a, x.b)),
        ("vredmaxu", 0b000110, "V", "uu", lambda x: maximum(x.a, x.b)),
        ("vredmax", 0b000111, "V", "ss", lambda x: maximum(x.a, x.b)),
    )
    yield from _family(
        replace(reduction, vd=Shape.WIDE_FIRST, vs1=Shape.WIDE_FIRST),
        ("vwredsumu", 0b110000, "v", "uu", lambda x: x.a + x.b),
        ("vwredsum", 0b110001, "v", "ss", lambda x: x.a + x.b),
    )


def _masks() -> Iterator[VectorRow]:
    test, of_mask = VectorOperation("", vd=Shape.MASK), VectorOperation("", vs2=Shape.MASK)
    yield from _family(
        test,
        ("vmseq", 0b011000, "vxi", "ss", lambda x: equal(x.a, x.b)),
        ("vmsne", 0b011001, "vxi", "ss", lambda x: 1 - equal(x.a, x.b)),
        ("vmsltu", 0b011010, "vx", "uu", lambda x: x.a < x.b),
        ("vmslt", 0b011011, "vx", "ss", lambda x: x.a < x.b),
        ("vmsleu", 0b011100, "vxi", "uu", lambda x: x.a <= x.b),
        ("vmsle", 0b011101, "vxi", "ss", lambda x: x.a <= x.b),
        ("vmsgtu", 0b011110, "xi", "uu", lambda x: x.a > x.b),
        ("vmsgt", 0b011111, "xi", "ss", lambda x: x.a > x.b),
    )
    yield from _family(
        replace(test, carries=True),
        ("vmadc", 0b010001, "vxi", "uu", lambda x: (x.a + x.b + x.c) >> x.bits),
        ("vmsbc", 0b010011, "vx", "uu", lambda x: x.a - x.b - x.c < 0),
    )
    yield from _family(
        VectorOperation("", "logic", vd=Shape.MASK, vs2=Shape.MASK, vs1=Shape.MASK),
        ("vmandn", 0b011000, "V", "ss", lambda x: x.a & ~x.b),
        ("vmand", 0b011001, "V", "ss", lambda x: x.a & x.b),
        ("vmor", 0b011010, "V", "ss", lambda x: x.a | x.b),
        ("vmxor", 0b011011, "V", "ss", lambda x: x.a ^ x.b),
        ("vmorn", 0b011100, "V", "ss", lambda x: x.a | ~x.b),
        ("vmnand", 0b011101, "V", "ss", lambda x: ~(x.a & x.b)),
        ("vmnor", 0b011110, "V", "ss", lambda x: ~(x.a | x.b)),
        ("vmxnor", 0b011111, "V", "ss", lambda x: ~(x.a ^ x.b)),
        vm="1",
    )
    yield _unary(0b010000, 0b10000, replace(of_mask, name="vcpop", runner="count", vd=Shape.SCALAR))
    yield _unary(0b010000, 0b10001, replace(of_mask, name="vfirst", runner="find", vd=Shape.SCALAR))
    for vs1, name in enumerate(["vmsbf", "vmsof", "vmsif"], 1):
        yield _unary(0b010100, vs1, replace(of_mask, name=name, runner="mark_first", vd=Shape.MASK, apart=True))
    yield _unary(0b010100, 0b10000, replace(of_mask, name="viota", runner="iota", pace=Pace.SERIAL, apart=True))
    yield _unary(0b010100, 0b10001, VectorOperation("vid", "number", vs2=Shape.NONE), vs2="00000")


def _permutations() -> Iterator[VectorRow]:
    yield _unary(0b010000, 0, VectorOperation("vmv_x_s", "extract", vd=Shape.SCALAR, vs2=Shape.FIRST), "1")
    yield from _forms(0b010000, "X", VectorOperation("vmv_s_x", "insert", vd=Shape.FIRST, vs2=Shape.NONE), "1", "00000")
    yield from _forms(0b001110, "xu", VectorOperation("vslideup", "slide_up", apart=True))
    yield from _forms(0b001111, "xu", VectorOperation("vslidedown", "slide_down"))
    yield from _forms(0b001110, "X", VectorOperation("vslide1up", "push_first", apart=True))
    yield from _forms(0b001111, "X", VectorOperation("vslide1down", "push_last"))
    gather = VectorOperation("vrgather", "gather", pace=Pace.SERIAL, apart=True)
    yield from _forms(0b001100, "vxu", gather)
    yield from _forms(0b001110, "v", replace(gather, name="vrgatherei16", vs1=Shape.HALFWORDS))
    yield from _forms(0b010111, "V", replace(gather, name="vcompress", runner="compress", vs1=Shape.MASK), "1")
    whole = VectorOperation("vmvr", "copy", vd=Shape.WHOLE, vs2=Shape.WHOLE, vs1=Shape.NONE)
    yield from (VectorRow(f"100111 1 ..... {count - 1:05b} 011 ..... 1010111", whole) for count in (1, 2, 4, 8))


def _accesses() -> Iterator[VectorRow]:
    """The top three bits count a segment's fields, or whole registers. The widths are 8, 16 and 32 bits."""
    for letter, opcode, stores in ("l", "0000111", False), ("s", "0100111", True):
        unit = VectorOperation(
            f"v{letter}e", "unit", vd=Shape.ENCODED, vs2=Shape.NONE, vs1=Shape.SCALAR, category="memory", stores=stores
        )
        strided = replace(unit, name=f"v{letter}se", runner="strided", vs2=Shape.SCALAR, pace=Pace.SERIAL)
        indexed = replace(strided, name=f"v{letter}xei", runner="indexed", vd=Shape.SAME, vs2=Shape.ENCODED)
        for width in "000", "101", "110":
            ways = {"... 0 00 . 00000": unit, "... 0 10 . .....": strided, "... 0 .1 . .....": indexed}
            if not stores:
                ways["... 0 00 . 10000"] = replace(unit, name="vleff", runner="until_fault")
            if not stores or width == "000":
                ways["... 0 00 1 01000"] = replace(unit, name=f"v{letter}r", vd=Shape.WHOLE)
            if width == "000":
                ways["000 0 00 1 01011"] = replace(unit, name=f"v{letter}m", vd=Shape.PACKED)
            yield from (VectorRow(f"{top} ..... {width} ..... {opcode}", way) for top, way in ways.items())


@cache
def vector_rows() -> tuple[VectorRow, ...]:
    groups = _single_width, _mixed_width, _fixed_point, _reductions, _masks, _permutations, _accesses
    return tuple(entry for group in groups for entry in group())


def _configuration() -> Iterator[Row]:
    by_immediate = Operation("vsetvli", effect="VECTOR_SET(imm, op->rs1 ? rs1 : -1, !op->rs1 && op->rd == SINK)")
    yield row("0 ........... ..... 111 ..... 1010111", by_immediate, rd=RD, rs1=RS1, imm=bits(30, 20))
    immediates = Operation("vsetivli", effect="VECTOR_SET(imm >> 5, imm & 31, 0)")
    yield row("11 .......... ..... 111 ..... 1010111", immediates, rd=RD, imm=bits(29, 15))
    by_register = Operation("vsetvl", effect="VECTOR_SET(rs2, op->rs1 ? rs1 : -1, !op->rs1 && op->rd == SINK)")
    yield row("1000000 ..... ..... 111 ..... 1010111", by_register, rd=RD, rs1=RS1, rs2=RS2)
    # vl, vtype and vlenb, which no instruction may write; then vstart, vxsat, vxrm and vcsr.
    reading = Operation("vcsr_read", effect="VECTOR_CSR(imm, old)")
    yield row("1100001000.. 00000 .1. ..... 1110011", reading, rd=RD, imm=bits(31, 20))
    for funct3, change in (1, "{}"), (2, "old | {}"), (3, "old & ~{}"):
        operation = Operation(f"vcsr{funct3}", effect=f"VECTOR_CSR(imm & 15, {change.format('(rs1 | imm >> 4)')})")
        yield row(f"000000001... ..... 0{funct3:02b} ..... 1110011", operation, rd=RD, rs1=RS1, imm=bits(23, 20))
        yield row(f"000000001... ..... 1{funct3:02b} ..... 1110011", operation, rd=RD, imm=bits(23, 20) + (RS1 << 4))


def vectors() -> Iterator[Row]:
    """These come before the base rows, which take every control register. `imm` is laid out as in vector_plans.h."""
    yield from _configuration()
    for number, entry in enumerate(vector_rows()):
        operation = entry.operation
        named = ("rd", RD, operation.vd), ("rs1", RS1, operation.vs1), ("rs2", RS2, operation.vs2)
        scalars = {name: field for name, field, shape in named if shape is Shape.SCALAR}
        handler = Operation(f"vector_{operation.runner}", pj=0, effect=f"VECTOR(run_{operation.runner})")
        yield row(entry.pattern, handler, imm=bits(25, 7) + (bits(31, 29) << 19) + (number << 22), **scalars)
