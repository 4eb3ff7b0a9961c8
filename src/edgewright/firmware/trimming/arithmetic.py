"""The instructions that only compute, on values that are partly known."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from edgewright.firmware.llvm.places import steps_of
from edgewright.firmware.llvm.syntax import CASTS, FLOAT_CASTS, Instruction
from edgewright.firmware.trimming.constants import FLOATS, Constants, float_bits, float_of
from edgewright.firmware.trimming.values import (
    UNKNOWN,
    Pointer,
    Unknown,
    Value,
    anywhere_in,
    joined,
    made_from,
)
from edgewright.ir.elements import signed

Rule = Callable[[Sequence[Value]], Value]
DESCRIPTOR = 0x7ED0  # of a fixed file, as runtime.c gives it
_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_PLAIN: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "and": operator.and_, "or": operator.or_,
    "xor": operator.xor, "udiv": operator.floordiv, "urem": operator.mod, "shl": operator.lshift,
    "lshr": operator.rshift, "ashr": operator.rshift,
    "sdiv": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "srem": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
}  # fmt: skip
_PURE = (
    "fadd",
    "fsub",
    "fmul",
    "fdiv",
    "frem",
    "fneg",
    "freeze",
    "extractvalue",
    "insertvalue",
    "extractelement",
    "insertelement",
    "shufflevector",
)


def rule_for(own: Instruction, constants: Constants) -> Rule | None:
    """None, if it does more than compute. A rule takes the values of `own.operands`."""
    if own.op in _PURE:
        return made_from
    if own.op == "select":
        return lambda values: values[2 - c] if isinstance(c := values[0], int) else joined(values[1], values[2])
    if own.op not in (*_PLAIN, *CASTS, *FLOAT_CASTS, "icmp", "fcmp", "getelementptr"):
        return None
    given = own.operands[0].type
    if not (bits := constants.width(given)):
        return made_from
    if own.op == "getelementptr":
        return _address(own, constants)
    if own.op == "icmp":
        return lambda values: _compared(own.predicate, bits, *values)
    if own.op in _PLAIN:
        return lambda values: _combined(own.op, bits, *values)
    if not (wide := constants.width(own.type)):
        return made_from
    if own.op in CASTS:
        return lambda values: _cast(own.op, bits, wide, values[0])
    return lambda values: _of_floats(own, given, bits, wide, values)


def _combined(op: str, bits: int, a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        if (op in ("shl", "lshr", "ashr") and b >= bits) or (op[1:] in ("div", "rem") and not b):
            return UNKNOWN
        if op in ("ashr", "sdiv", "srem"):
            a, b = signed(a, bits), b if op == "ashr" else signed(b, bits)
        return int(_PLAIN[op](a, b)) % (1 << bits)
    if op in ("and", "mul") and 0 in (a, b):
        return 0
    if op == "or" and (1 << bits) - 1 in (a, b):
        return (1 << bits) - 1
    if op == "sub" and (distance := _distance(a, b)) is not None:
        return distance % (1 << bits)
    return made_from((a, b))


def _distance(a: Value, b: Value) -> int | None:
    """A local of a recursive function has escaped, and stands for those of all its calls."""
    if not isinstance(a, Pointer) or not isinstance(b, Pointer) or a.thing is not b.thing or a.spread or b.spread:
        return None
    return a.offset - b.offset if a.thing.name or not a.thing.escaped else None


def _compared(predicate: str, bits: int, a: Value, b: Value) -> Value:
    if isinstance(a, Pointer) and a.thing.file and isinstance(b, int):
        a = DESCRIPTOR
    if isinstance(b, Pointer) and b.thing.file and isinstance(a, int):
        b = DESCRIPTOR
    if isinstance(a, int) and isinstance(b, int):
        return int(_ORDERS[predicate[-2:]](*((signed(a, bits), signed(b, bits)) if predicate[0] == "s" else (a, b))))
    if (distance := _distance(a, b)) is not None:
        return int(_ORDERS[predicate[-2:]](distance, 0))
    return int(predicate == "ne") if predicate in ("eq", "ne") and (_differs(a, b) or _differs(b, a)) else UNKNOWN


def _differs(a: Value, b: Value) -> bool:
    if isinstance(a, Unknown):
        return a.unlike is not None and a.unlike == b
    if not isinstance(a, Pointer) or a.thing.existence:
        return False
    # Equal constants may be merged, and one thing may end where the next begins.
    apart = isinstance(b, Pointer) and b.thing is not a.thing and not (a.offset or a.spread or b.offset or b.spread)
    return b == 0 or (
        apart and isinstance(b, Pointer) and not any(own.constant or own.escaped for own in (a.thing, b.thing))
    )


def _cast(op: str, bits: int, wide: int, value: Value) -> Value:
    if isinstance(value, int):
        return (signed(value, bits) if op == "sext" else value) % (1 << wide)
    if isinstance(value, Pointer):
        return value if bits == wide or value.thing.file else made_from([value])
    return value if wide >= bits and (value.unlike or 0) < 1 << bits - 1 else Unknown(value.things)


def _of_floats(own: Instruction, given: str, bits: int, wide: int, values: Sequence[Value]) -> Value:
    """Only conversions and comparisons, of finite numbers. The C compiler folds the rest."""
    numbers = [
        float_of(given, x) if given in FLOATS else signed(x, bits) if own.op == "sitofp" else x
        for x in values if isinstance(x, int)
    ]  # fmt: skip
    if len(numbers) < len(values) or not all(math.isfinite(x) and abs(x) < 2**53 for x in numbers):
        return UNKNOWN
    if own.op == "fcmp":
        return int(_ORDERS[own.predicate[1:]](*numbers)) if own.predicate[1:] in _ORDERS else UNKNOWN
    return float_bits(own.type, numbers[0]) if own.type in FLOATS else int(numbers[0]) % (1 << wide)


def _address(own: Instruction, constants: Constants) -> Rule:
    steps, bits = list(steps_of(constants.layouts, own)), 8 * constants.layouts.pointer
    # A field's index is given as its offset.
    fixed = [int(step[0].value) if step[0] is not index else None for step, index in zip(steps, own.operands[1:])]
    widths = [constants.width(index.type) or bits for index, _, _ in steps]

    def rule(values: Sequence[Value]) -> Value:
        base, by, spread = values[0], 0, 0
        for number, ((_, size, count), field, width, index) in enumerate(zip(steps, fixed, widths, values[1:])):
            if field is not None or isinstance(index, int):
                by += field if field is not None else size * signed(index, width)  # type: ignore[arg-type]
            elif not isinstance(base, Pointer):
                return made_from(values if isinstance(base, int) else [base])
            elif count and count > 1 and not base.thing.may_be_longer:
                spread += size * (count - 1)  # C lets no index leave its array
            else:
                return anywhere_in(base.thing)
            if not number and by and isinstance(base, Pointer) and base.spread:
                return anywhere_in(base.thing)
        if isinstance(base, Pointer):
            return (
                base if base == anywhere_in(base.thing) else Pointer(base.thing, base.offset + by, base.spread + spread)
            )
        return (base + by) % (1 << bits) if isinstance(base, int) else Unknown(base.things)

    return rule
