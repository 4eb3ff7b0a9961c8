"""RV32I with the M, F and C extensions, as rows of the instruction table."""

from collections.abc import Iterator, Mapping

from edgewright.describe.core import Timing
from edgewright.ir.elements import i8, i16, i32, u8, u16
from edgewright.ir.scalar import Expr, apply, divide, equal, maximum, minimum, where
from edgewright.simulator.rows import (
    FLOAT_REGISTERS,
    I_IMMEDIATE,
    RD,
    RS1,
    RS2,
    RS3,
    S_IMMEDIATE,
    Operation,
    Row,
    bits,
    imm,
    loaded,
    next_pc,
    pc,
    row,
    rs1,
    rs2,
    scattered,
    unsigned,
)  # fmt: skip

LOADS = {"lb": (0, i8), "lh": (1, i16), "lw": (2, i32), "lbu": (4, u8), "lhu": (5, u16)}
STORES = {"sb": (0, i8), "sh": (1, i16), "sw": (2, i32)}


def r_type(funct7: int, funct3: int, opcode: str) -> str:
    return f"{funct7:07b} ..... ..... {funct3:03b} ..... {opcode}"


def i_type(funct3: int, opcode: str) -> str:
    return f"....... ..... ..... {funct3:03b} ..... {opcode}"


def _arithmetic(b: Expr) -> dict[str, tuple[int, int, Expr]]:
    """funct7, funct3 and meaning, with `b` as the second operand."""
    return {
        "add": (0, 0, rs1 + b),
        "sub": (32, 0, rs1 - b),
        "sll": (0, 1, rs1 << (b & 31)),
        "slt": (0, 2, rs1 < b),
        "sltu": (0, 3, unsigned(rs1) < unsigned(b)),
        "xor": (0, 4, rs1 ^ b),
        "srl": (0, 5, unsigned(rs1) >> (b & 31)),
        "sra": (32, 5, rs1 >> (b & 31)),
        "or": (0, 6, rs1 | b),
        "and": (0, 7, rs1 & b),
    }


def base(timing: Timing) -> Iterator[Row]:
    for name, (funct7, funct3, result) in _arithmetic(rs2).items():
        yield row(r_type(funct7, funct3, "0110011"), Operation(name, result=result), rd=RD, rs1=RS1, rs2=RS2)
    for name, (funct7, funct3, result) in _arithmetic(imm).items():
        pattern = r_type(funct7, funct3, "0010011") if funct3 in (1, 5) else i_type(funct3, "0010011")
        if name != "sub":
            yield row(pattern, Operation(f"{name}i", result=result), rd=RD, rs1=RS1, imm=I_IMMEDIATE)
    for name, (funct3, element) in LOADS.items():
        load = Operation(name, "memory", address=rs1 + imm, load=element, result=loaded)
        yield row(i_type(funct3, "0000011"), load, rd=RD, rs1=RS1, imm=I_IMMEDIATE)
    for name, (funct3, element) in STORES.items():
        store = Operation(name, "memory", address=rs1 + imm, store=element)
        yield row(i_type(funct3, "0100011"), store, rs1=RS1, rs2=RS2, imm=S_IMMEDIATE)
    conditions = {
        "beq": (0, equal(rs1, rs2)), "bne": (1, 1 - equal(rs1, rs2)), "blt": (4, rs1 < rs2), "bge": (5, rs1 >= rs2),
        "bltu": (6, unsigned(rs1) < unsigned(rs2)), "bgeu": (7, unsigned(rs1) >= unsigned(rs2)),
    }  # fmt: skip
    offset = scattered((31, 31, 12), (30, 25, 5), (11, 8, 1), (7, 7, 11), signed=13)
    for name, (funct3, condition) in conditions.items():
        branch = Operation(name, "branch", condition=condition, target=pc + imm)
        yield row(i_type(funct3, "1100011"), branch, rs1=RS1, rs2=RS2, imm=offset)
    anything, upper = "." * 25, scattered((31, 12, 12), signed=32)
    yield row(anything + "0110111", Operation("lui", result=imm), rd=RD, imm=upper)
    yield row(anything + "0010111", Operation("auipc", result=pc + imm), rd=RD, imm=upper)
    offset = scattered((31, 31, 20), (30, 21, 1), (20, 20, 11), (19, 12, 12), signed=21)
    yield row(
        anything + "1101111",
        Operation("jal", "branch", timing.jump, result=next_pc, target=pc + imm),
        rd=RD,
        imm=offset,
    )
    jalr = Operation("jalr", "branch", timing.jump, result=next_pc, target=(rs1 + imm) & -2)
    yield row(i_type(0, "1100111"), jalr, rd=RD, rs1=RS1, imm=I_IMMEDIATE)
    yield row(i_type(0, "0001111"), Operation("fence", in_loops=False))
    # The hardware allows an ebreak in a loop, but here it ends a run, which would lose the back edge.
    yield row("0000000 00001 00000 000 00000 1110011", Operation("ebreak", effect="HALT()", in_loops=False))
    for funct3, change in (1, "{}"), (2, "old | {}"), (3, "old & ~{}"):
        by_register = Operation(f"csr{funct3}", effect=f"CSR(imm, {change.format('rs1')})")
        yield row(i_type(funct3, "1110011"), by_register, rd=RD, rs1=RS1, imm=bits(31, 20))
        by_value = Operation(f"csri{funct3}", effect=f"CSR(imm & 0xfff, {change.format('(imm >> 12)')})")
        yield row(i_type(funct3 + 4, "1110011"), by_value, rd=RD, imm=bits(31, 20) + (RS1 << 12))


def multiplication(timing: Timing) -> Iterator[Row]:
    products = {
        "mul": rs1 * rs2,
        "mulh": rs1 * rs2 >> 32,
        "mulhsu": rs1 * unsigned(rs2) >> 32,
        "mulhu": unsigned(rs1) * unsigned(rs2) >> 32,
    }
    operations = [
        Operation(n, "multiply", timing.mul if n == "mul" else timing.mulh, result=r) for n, r in products.items()
    ]
    for wants_remainder in False, True:
        for suffix, a, b in ("", rs1, rs2), ("u", unsigned(rs1), unsigned(rs2)):
            quotient = where(equal(b, 0), -1, divide(where(b < 0, -a, a), maximum(abs(b), 1), "zero"))
            name, result = (f"rem{suffix}", a - quotient * b) if wants_remainder else (f"div{suffix}", quotient)
            least = min(timing.divide_least, timing.divide)
            # A negative divisor's leading ones count likewise, but for the sign bit itself.
            extra = minimum(apply("clz", unsigned(where(b < 0, ~b, b))) - (b < 0), timing.divide - least)
            operations.append(Operation(name, "divide", least, extra_cycles=extra, result=result))
    for funct3, operation in enumerate(operations):
        yield row(r_type(1, funct3, "0110011"), operation, rd=RD, rs1=RS1, rs2=RS2)


def floats(timing: Timing, known: Mapping[str, Operation]) -> Iterator[Row]:
    """Registers hold bit patterns; floats.h does the arithmetic. `imm` is the rounding mode."""
    fd, f1, f2, f3, mode = *(field + FLOAT_REGISTERS for field in (RD, RS1, RS2, RS3)), bits(14, 12)

    def rounded(name: str, call: str, cycles: int = timing.float_op) -> Operation:
        return Operation(name, "float_op", cycles, effect=f"ROUNDED({call})")

    yield row(i_type(2, "0000111"), known["lw"], rd=fd, rs1=RS1, imm=I_IMMEDIATE)
    yield row(i_type(2, "0100111"), known["sw"], rs1=RS1, rs2=f2, imm=S_IMMEDIATE)
    for code, (name, a, c) in enumerate(
        [("fmadd", "", ""), ("fmsub", "", "-"), ("fnmsub", "-", ""), ("fnmadd", "-", "-")]
    ):
        operands = f"rs1{' ^ SIGN' * bool(a)}, rs2, rs3{' ^ SIGN' * bool(c)}"
        pattern = f".....00 ..... ..... ... ..... 100{code:02b}11"
        yield row(pattern, rounded(name, f"float_fused, {operands}"), rd=fd, rs1=f1, rs2=f2, rs3=f3, imm=mode)
    for funct7, operation in [
        (0, rounded("fadd", "float_fused, rs1, ONE, rs2")),
        (4, rounded("fsub", "float_fused, rs1, ONE, rs2 ^ SIGN")),
        (8, rounded("fmul", "float_multiply, rs1, rs2")),
        (12, rounded("fdiv", "float_divide, rs1, rs2", timing.float_divide)),
    ]:
        yield row(f"{funct7:07b} ..... ..... ... ..... 1010011", operation, rd=fd, rs1=f1, rs2=f2, imm=mode)
    for prefix, operation, result, source in [
        ("0101100 00000", rounded("fsqrt", "float_root, rs1", timing.float_divide), fd, f1),
        ("1100000 00000", rounded("fcvt_w_s", "float_to_integer, rs1, INT32_MIN, INT32_MAX"), RD, f1),
        ("1100000 00001", rounded("fcvt_wu_s", "float_to_integer, rs1, 0, UINT32_MAX"), RD, f1),
        ("1101000 00000", rounded("fcvt_s_w", "float_round, rs1"), fd, RS1),
        ("1101000 00001", rounded("fcvt_s_wu", "float_round, (uint32_t)rs1"), fd, RS1),
    ]:
        yield row(f"{prefix} ..... ... ..... 1010011", operation, rd=result, rs1=source, imm=mode)
    for funct3, sign in enumerate([rs2, ~rs2, rs1 ^ rs2]):
        injection = Operation(f"fsgnj{funct3}", result=(rs1 & i32.hi) | (sign & i32.lo))
        yield row(r_type(16, funct3, "1010011"), injection, rd=fd, rs1=f1, rs2=f2)
    for funct7, funct3, name, result in (
        (20, 0, "min", fd),
        (20, 1, "max", fd),
        (80, 0, "le", RD),
        (80, 1, "lt", RD),
        (80, 2, "eq", RD),
    ):
        exact = Operation(f"f{name}", "float_op", effect=f"x[op->rd] = float_{name}(&m->flags, rs1, rs2)")
        yield row(r_type(funct7, funct3, "1010011"), exact, rd=result, rs1=f1, rs2=f2)
    yield row("1110000 00000 ..... 000 ..... 1010011", known["addi"], rd=RD, rs1=f1)
    yield row("1111000 00000 ..... 000 ..... 1010011", known["addi"], rd=fd, rs1=RS1)
    yield row(
        "1110000 00000 ..... 001 ..... 1010011",
        Operation("fclass", effect="x[op->rd] = float_class(rs1)"),
        rd=RD,
        rs1=f1,
    )


def compressed(known: Mapping[str, Operation], has_floats: bool) -> Iterator[Row]:
    """Short spellings of the operations above. Where two rows fit a word, the first counts."""
    sp, ra, rd, source, high, low = 2, 1, RD, bits(6, 2), bits(9, 7) + 8, bits(4, 2) + 8
    small = scattered((12, 12, 5), (6, 2, 0), signed=6)
    spread = scattered((12, 11, 4), (10, 7, 6), (6, 6, 2), (5, 5, 3))
    yield row("000 ........ ... 00", known["addi"], rd=low, rs1=sp, imm=spread, reserved=equal(spread, 0))
    for code, bank in [("10", 0), ("11", FLOAT_REGISTERS)][: 1 + has_floats]:
        offset = scattered((12, 10, 3), (6, 6, 2), (5, 5, 6))
        yield row(f"0{code} ... ... .. ... 00", known["lw"], rd=low + bank, rs1=high, imm=offset)
        yield row(f"1{code} ... ... .. ... 00", known["sw"], rs2=low + bank, rs1=high, imm=offset)
        offset = scattered((12, 12, 5), (6, 4, 2), (3, 2, 6))
        yield row(
            f"0{code} . ..... ..... 10", known["lw"], rd=rd + bank, rs1=sp, imm=offset, reserved=equal(rd + bank, 0)
        )
        yield row(
            f"1{code} ...... ..... 10", known["sw"], rs2=source + bank, rs1=sp, imm=scattered((12, 9, 2), (8, 7, 6))
        )
    yield row("000 . ..... ..... 01", known["addi"], rd=rd, rs1=rd, imm=small)
    yield row("010 . ..... ..... 01", known["addi"], rd=rd, imm=small)
    offset = scattered((12, 12, 9), (6, 6, 4), (5, 5, 6), (4, 3, 7), (2, 2, 5), signed=10)
    yield row("011 . 00010 ..... 01", known["addi"], rd=sp, rs1=sp, imm=offset, reserved=equal(offset, 0))
    yield row("011 . ..... ..... 01", known["lui"], rd=rd, imm=small << 12, reserved=equal(small, 0))
    for code, name in ("0 00", "srli"), ("0 01", "srai"), (". 10", "andi"):
        yield row(f"100 {code} ... ..... 01", known[name], rd=high, rs1=high, imm=small)
    for number, name in enumerate(["sub", "xor", "or", "and"]):
        yield row(f"100 0 11 ... {number:02b} ... 01", known[name], rd=high, rs1=high, rs2=low)
    offset = scattered(
        (12, 12, 11), (11, 11, 4), (10, 9, 8), (8, 8, 10), (7, 7, 6), (6, 6, 7), (5, 3, 1), (2, 2, 5), signed=12
    )
    yield row("001 ........... 01", known["jal"], rd=ra, imm=offset)
    yield row("101 ........... 01", known["jal"], imm=offset)
    offset = scattered((12, 12, 8), (11, 10, 3), (6, 5, 6), (4, 3, 1), (2, 2, 5), signed=9)
    yield row("110 ... ... ..... 01", known["beq"], rs1=high, imm=offset)
    yield row("111 ... ... ..... 01", known["bne"], rs1=high, imm=offset)
    yield row("000 0 ..... ..... 10", known["slli"], rd=rd, rs1=rd, imm=small)
    yield row("100 0 ..... 00000 10", known["jalr"], rs1=rd, reserved=equal(rd, 0))
    yield row("100 0 ..... ..... 10", known["add"], rd=rd, rs2=source)
    yield row("100 1 00000 00000 10", known["ebreak"])
    yield row("100 1 ..... 00000 10", known["jalr"], rd=ra, rs1=rd)
    yield row("100 1 ..... ..... 10", known["add"], rd=rd, rs1=rd, rs2=source)
