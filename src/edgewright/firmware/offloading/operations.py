"""What each operation takes in a synthesised circuit, and roughly on a core. Every figure here is assumed."""

import re
from typing import NamedTuple

from edgewright.firmware.llvm.syntax import Instruction, number_in
from edgewright.firmware.llvm.types import bits_of


class Unit(NamedTuple):
    """At 32 bits. Operations of less than a cycle are chained, and each has a circuit of its own."""

    name: str
    cycles: float
    gates: int
    on_core: float  # cycles
    most: int = 0  # of a unit that operations share
    busy: int = 1  # cycles before it takes the next operation


WIRE = Unit("wire", 0, 0, 0)
_MOVE, _LOGIC, _SUM = Unit("move", 0, 0, 0.8), Unit("logic", 0.1, 60, 1), Unit("sum", 0.35, 250, 1)
_CHOICE, _SHIFT = Unit("choice", 0.15, 90, 3), Unit("shift", 0.35, 450, 1)
_PRODUCT, _QUOTIENT = Unit("product", 2, 5000, 1, most=2), Unit("quotient", 17, 2500, 34, most=1, busy=17)
_FLOAT_SUM, _FLOAT_PRODUCT = Unit("float sum", 3, 3500, 70, most=2), Unit("float product", 3, 5500, 70, most=2)
_FLOAT_QUOTIENT = Unit("float quotient", 14, 5000, 150, most=1, busy=14)
_CONVERSION, _FUSED = Unit("conversion", 1, 1200, 30, most=1), Unit("float sum of product", 6, 9000, 140, most=2)
ACCESS, _BRANCH = Unit("access", 1, 150, 1.3), Unit("branch", 0, 20, 1.8)
CALL, COPY = Unit("call", 1, 100, 12), Unit("copy", 2, 600, 20)
_UNITS = {
    name: unit
    for names, unit in {
        "phi alloca trunc bitcast ptrtoint inttoptr freeze extractvalue insertvalue unreachable": WIRE,
        "zext sext fneg fabs bswap bitreverse": _MOVE,
        "and or xor copysign": _LOGIC,
        "add sub icmp getelementptr uadd usub sadd ssub": _SUM,
        "select": _CHOICE,
        "smin smax umin umax abs scmp ucmp": Unit("extreme", 0.5, 340, 3),
        "ctpop ctlz cttz": Unit("count", 0.6, 400, 18),
        "shl lshr ashr fshl fshr": _SHIFT,
        "mul umul smul": _PRODUCT,
        "udiv sdiv urem srem": _QUOTIENT,
        "fadd fsub": _FLOAT_SUM,
        "fmul": _FLOAT_PRODUCT,
        "fmuladd": _FUSED,
        "fdiv": _FLOAT_QUOTIENT,
        "fcmp fpext fptrunc sitofp uitofp fptosi fptoui": _CONVERSION,
        "load store": ACCESS,
        "br switch ret": _BRANCH,
        "memcpy memmove memset": COPY,
    }.items()
    for name in names.split()
}
_IDLE = re.compile(r"@llvm\.(lifetime|assume|dbg|experimental\.noalias|prefetch)")


def is_work(own: Instruction) -> bool:
    return not _IDLE.match(own.callee or "")


def name_of(own: Instruction) -> str:
    """An intrinsic is an operation like any other."""
    return own.callee.split(".")[1] if own.callee and own.callee.startswith("@llvm.") else own.op


def words_of(own: Instruction) -> int:
    kinds = [own.type] if own.op == "load" else [part.type for part in own.operands[:2]]
    return 1 + any(kind == "double" or (bits_of(kind) or 0) > 32 for kind in kinds)


def unit_of(own: Instruction) -> Unit | None:
    """None, if no circuit is known for it."""
    name = name_of(own)
    unit = WIRE if not is_work(own) else CALL if name == "call" else _UNITS.get(name)
    if unit is None or unit is WIRE:
        return unit
    last = number_in(own.operands[-1].value) if own.operands else None
    if name == "getelementptr" and all(number_in(part.value) is not None for part in own.operands[1:]):
        return _SUM._replace(cycles=0.2, gates=80, on_core=0.2)
    if last is not None and (unit is _SHIFT or (unit in (_PRODUCT, _QUOTIENT) and last & (last - 1) == 0)):
        unit = _MOVE._replace(on_core=1 if name[0] != "f" else 3)
    elif last is not None and unit is _QUOTIENT and words_of(own) == 1:
        unit = _PRODUCT._replace(cycles=3, on_core=8)
    if words_of(own) == 1 or unit in (CALL, COPY, _BRANCH):
        return unit
    slower = 2 if unit in (ACCESS, _LOGIC, _MOVE) else 4
    return unit._replace(
        cycles=unit.cycles * 1.5 if unit.cycles < 0.6 else unit.cycles * 2 if unit.busy > 1 else unit.cycles + 1,
        gates=unit.gates * (3 if unit.most else 2), on_core=unit.on_core * slower, busy=unit.busy * 2 - 1,
    )  # fmt: skip
