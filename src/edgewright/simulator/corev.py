"""The CORE-V instructions behind a core's features: post-increment access and hardware loops."""

from collections.abc import Iterator

from edgewright.simulator.riscv import LOADS, STORES, i_type, r_type
from edgewright.simulator.rows import (
    I_IMMEDIATE,
    RD,
    RS1,
    RS2,
    S_IMMEDIATE,
    Operation,
    Row,
    bits,
    imm,
    loaded,
    row,
    rs1,
    rs2,
    rs3,
)  # fmt: skip

_CUSTOM_0, _CUSTOM_1 = "0001011", "0101011"


def post_increment() -> Iterator[Row]:
    for name, (funct3, element) in LOADS.items():
        code = funct3 & 3 | (funct3 & 4) << 1
        by_value = Operation(f"cv_{name}", "memory", address=rs1, load=element, new_base=rs1 + imm, result=loaded)
        yield row(i_type(funct3, _CUSTOM_0), by_value, rd=RD, rs1=RS1, imm=I_IMMEDIATE)
        by_register = Operation(
            f"cv_{name}_step", "memory", address=rs1, load=element, new_base=rs1 + rs2, result=loaded
        )
        yield row(r_type(code, 3, _CUSTOM_1), by_register, rd=RD, rs1=RS1, rs2=RS2)
        indexed = Operation(f"cv_{name}_indexed", "memory", address=rs1 + rs2, load=element, result=loaded)
        yield row(r_type(code | 4, 3, _CUSTOM_1), indexed, rd=RD, rs1=RS1, rs2=RS2)
    for name, (funct3, element) in STORES.items():
        by_value = Operation(f"cv_{name}", "memory", address=rs1, store=element, new_base=rs1 + imm)
        yield row(i_type(funct3, _CUSTOM_1), by_value, rs1=RS1, rs2=RS2, imm=S_IMMEDIATE)
        by_register = Operation(f"cv_{name}_step", "memory", address=rs1, store=element, new_base=rs1 + rs3)
        yield row(r_type(16 | funct3, 3, _CUSTOM_1), by_register, rs1=RS1, rs2=RS2, rs3=RD)
        indexed = Operation(f"cv_{name}_indexed", "memory", address=rs1 + rs3, store=element)
        yield row(r_type(20 | funct3, 3, _CUSTOM_1), indexed, rs1=RS1, rs2=RS2, rs3=RD)


def hardware_loops() -> Iterator[Row]:
    """`imm` holds the 12-bit field, and above it the 5-bit one. Lengths are in words, from the instruction itself."""
    long, short = bits(31, 20), RS1 << 12
    forms = [
        ("starti", "LOOP_START({}, pc + imm * 4)", {"imm": long}),
        ("start", "LOOP_START({}, rs1)", {"rs1": RS1}),
        ("endi", "LOOP_END({}, pc + imm * 4)", {"imm": long}),
        ("end", "LOOP_END({}, rs1)", {"rs1": RS1}),
        ("counti", "LOOP_COUNT({}, imm)", {"imm": long}),
        ("count", "LOOP_COUNT({}, rs1)", {"rs1": RS1}),
        ("setupi", "LOOP_SETUP({}, imm >> 12, imm & 0xfff)", {"imm": long + short}),
        ("setup", "LOOP_SETUP({}, imm, rs1)", {"imm": long, "rs1": RS1}),
    ]
    for code, (name, effect, fields) in enumerate(forms):
        for level in 0, 1:
            operation = Operation(f"cv_{name}{level}", effect=effect.format(level))
            yield row(f"............ ..... 100 {code:04b} {level} {_CUSTOM_1}", operation, **fields)
