"""Single operations that would show a secret: an access at a secret address, and whatever becomes a branch."""

import re

from edgewright.firmware.hardening.secrets import FILLS, Secrets, calls
from edgewright.firmware.hardening.writing import Refusal, Writer
from edgewright.firmware.llvm.places import ANYWHERE
from edgewright.firmware.llvm.syntax import Function, Instruction, number_in
from edgewright.firmware.llvm.types import bits_of

MOST_SCANNED, _MOST_SPELLED = 1 << 14, 32  # bytes
_EXTREMES = {"smin": "slt", "smax": "sgt", "umin": "ult", "umax": "ugt"}


def scanning(function: Function, secrets: Secrets, own: Instruction) -> list[Instruction] | None:
    """An access at a secret address touches every place that it could."""
    if own.op not in ("load", "store") or (pointer := own.operands[-1]).value not in secrets.values:
        return None
    kind, write = own.type if own.op == "load" else own.operands[0].type, Writer(function, own)
    if own.is_volatile or (bits := bits_of(kind)) not in (8, 16, 32, 64):
        raise Refusal(function, own, "a secret decides its address, and it is volatile or of no integer")
    size, value = (bits or 0) // 8, "0" if own.op == "load" else own.operands[0].value
    style, step = ("whole", size) if own.alignment >= size else ("loose", 1)
    for root, low, high in sorted(secrets.places.of(pointer.value)):
        if limit := secrets.places.size(root):
            low, high = max(low, 0), min(high, limit - size)
        elif root != ANYWHERE and (low, high) != (0, 0):
            remedy = f"give {root[1:]} a --size" if root[0] == "%" else f"declare {root[1:]} with its length"
            raise Refusal(function, own, f"a secret decides its address, in a buffer of unknown size: {remedy}")
        if root == ANYWHERE or not 0 <= high - low <= MOST_SCANNED:
            reason = f"a secret decides its address, among more than {MOST_SCANNED:,} bytes"
            raise Refusal(function, own, f"{reason}: index a table that is smaller")
        first = write(f"getelementptr i8, ptr {root}, i32 {low}")
        arguments = f"{style}{bits}(ptr {first}, i32 {(high - low) // step + 1}, {pointer}, {kind} {value})"
        if own.op == "load":
            value = write(f"call {kind} @ew_load_{arguments}")
        else:
            write.do(f"call void @ew_store_{arguments}")
    return write.as_result(f"freeze {kind} {value}") if own.op == "load" else write.lines


def by_helper(function: Function, own: Instruction) -> list[Instruction]:
    """A call of the C library."""
    write, name = Writer(function, own), re.sub(r"@(llvm\.)?(\w+).*", r"\2", own.callee or "")
    first, second, count = own.operands[:3]
    if name != "memcmp" and 0 < (size := number_in(count.value) or 0) <= _MOST_SPELLED:
        return _byte_by_byte(write, own, size)
    if calls(own, FILLS) and second.type != "i32":
        second = second._replace(type="i32", value=write(f"zext {second} to i32"))
    call = f"call {'i32' if name == 'memcmp' else 'ptr'} @ew_{name}({first}, {second}, {count})"
    write(call, own.name)
    return write.lines


def _byte_by_byte(write: Writer, own: Instruction, size: int) -> list[Instruction]:
    """With no loop, it is plain which bytes it reaches, and so those beside them can stay public."""
    target, source = own.operands[:2]
    fill = source.value if source.type in ("i8", "ptr") else write(f"trunc {source} to i8")
    for at in range(size):
        byte = (
            fill
            if calls(own, FILLS)
            else write(f"load i8, ptr {write(f'getelementptr i8, {source}, i32 {at}')}, align 1")
        )
        write.do(f"store i8 {byte}, ptr {write(f'getelementptr i8, {target}, i32 {at}')}, align 1")
    return write.as_result(f"getelementptr i8, {target}, i32 0") if own.name else write.lines


def _wide_comparison(write: Writer, own: Instruction) -> list[Instruction]:
    highs = [write(f"trunc i64 {write(f'lshr {side}, 32')} to i32") for side in own.operands]
    lows = [write(f"trunc {side} to i32") for side in own.operands]
    sign, order, strictness = tuple(own.predicate)
    above, level = (write(f"icmp {rule} i32 {highs[0]}, {highs[1]}") for rule in (f"{sign}{order}t", "eq"))
    below = write(f"icmp u{order}{strictness} i32 {lows[0]}, {lows[1]}")
    words = [write.hidden(write(f"zext i1 {flag} to i32")) for flag in (above, level, below)]
    by_lows = write(f"and i32 {words[1]}, {words[2]}")
    return write.as_result(f"trunc i32 {write(f'or i32 {words[0]}, {by_lows}')} to i1")


def spelled_out(
    function: Function, secrets: Secrets, own: Instruction, slow_division: bool
) -> list[Instruction] | None:
    """What the back end, or the divider, would take more or less time over."""
    if own.name not in secrets.values:
        return None
    write, operands = Writer(function, own), own.operands
    by_secret, wide = (
        bool(operands) and operands[-1].value in secrets.values,
        bool(operands) and operands[0].type == "i64",
    )
    if calls(own, ["@memcmp"]):
        return by_helper(function, own)
    if own.op in ("udiv", "sdiv", "urem", "srem") and (wide or (by_secret and slow_division)):
        if own.type in ("i32", "i64"):
            return write.as_result(f"call {own.type} @ew_{own.op}{own.type[1:]}({operands[0]}, {operands[1]})")
        a, b = (write(f"{'z' if own.op[0] == 'u' else 's'}ext {side} to i32") for side in operands)
        return write.as_result(f"trunc i32 {write(f'{own.op} i32 {a}, {b}')} to {own.type}")
    if own.op in ("shl", "lshr", "ashr") and wide and by_secret:
        return write.as_result(f"call i64 @ew_{own.op}64({operands[0]}, {operands[1]})")
    if own.op == "icmp" and wide and own.predicate not in ("eq", "ne"):
        return _wide_comparison(write, own)
    if name := next((name for name in _EXTREMES if calls(own, [f"@llvm.{name}"])), None):
        first = write(f"icmp {_EXTREMES[name]} {operands[0]}, {operands[1].value}")
        return write.as_result(f"select i1 {first}, {operands[0]}, {operands[1]}")
    if calls(own, ["@llvm.usub.sat"]):
        fits, rest = (write(f"{rule} {operands[0]}, {operands[1].value}") for rule in ("icmp ugt", "sub"))
        return write.as_result(f"select i1 {fits}, {own.type} {rest}, {own.type} 0")
    if calls(own, ["@llvm.abs"]):
        negative, negated = write(f"icmp slt {operands[0]}, 0"), write(f"sub {own.type} 0, {operands[0].value}")
        return write.as_result(f"select i1 {negative}, {own.type} {negated}, {operands[0]}")
    return None


def masked_choice(function: Function, secrets: Secrets, own: Instruction) -> list[Instruction] | None:
    """A choice by a secret becomes arithmetic on a mask that no optimiser can see through."""
    if own.op != "select" or own.operands[0].value not in secrets.values:
        return None
    write, kind = Writer(function, own), own.type
    bits = bits_of(kind) or {"ptr": 32, "float": 32, "double": 64}.get(kind)
    if bits is None:
        raise Refusal(function, own, "a secret chooses between two structures; choose between their fields")
    there, back = ("ptrtoint", "inttoptr") if kind == "ptr" else ("bitcast", "bitcast")
    mask = write.hidden(write(f"sext {own.operands[0]} to i32"))
    mask = mask if bits == 32 else write(f"{'sext' if bits > 32 else 'trunc'} i32 {mask} to i{bits}")
    a, b = (write(f"{there} {kind} {write(f'freeze {side}')} to i{bits}") for side in own.operands[1:])
    change = write(f"and i{bits} {write(f'xor i{bits} {a}, {b}')}, {mask}")
    return write.as_result(f"{back} i{bits} {write(f'xor i{bits} {b}, {change}')} to {kind}")
