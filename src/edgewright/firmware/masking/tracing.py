"""Running a function's IR on numbers and wires, to get its circuit."""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

from edgewright.errors import InputError
from edgewright.firmware.llvm.places import constant_address, steps_of
from edgewright.firmware.llvm.syntax import CASTS, Function, Instruction, Typed, number_in
from edgewright.firmware.llvm.types import bits_of, leading_type, split
from edgewright.firmware.masking.circuits import Circuit, Slot, Word
from edgewright.ir.elements import signed

RESULT = "result"
MOST_GATES, _MOST_STEPS, _MOST_BYTES = 50_000, 2_000_000, 1 << 16
_COMPARISONS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


class Pointer(NamedTuple):
    root: str
    offset: int


Value = Word | Pointer


class _Refused(Exception):
    pass


def _of_numbers(op: str, a: int, b: int, bits: int) -> int:
    x, y = signed(a, bits), signed(b, bits)
    if op[1:] in ("div", "rem") and not b:
        raise _Refused("it divides by zero")
    rules: dict[str, Callable[[], int]] = {
        "add": lambda: a + b, "sub": lambda: a - b, "mul": lambda: a * b, "and": lambda: a & b, "or": lambda: a | b,
        "xor": lambda: a ^ b, "shl": lambda: a << b % bits, "lshr": lambda: a >> b, "ashr": lambda: x >> b,
        "udiv": lambda: a // b, "urem": lambda: a % b, "sdiv": lambda: abs(x) // abs(y) * (1 if x * y >= 0 else -1),
        "srem": lambda: abs(x) % abs(y) * (1 if x >= 0 else -1),
    }  # fmt: skip
    if op not in rules:
        raise _Refused(f"{op} is no operation on integers")
    return rules[op]() % (1 << bits)


class _Tracer:
    def __init__(self, function: Function) -> None:
        self.function, self.circuit = function, Circuit()
        self.values: dict[str | None, Value] = {}
        self.memory: dict[Pointer, tuple[Value, int, int]] = {}  # a byte of a value, and that value's size
        self.written: dict[Pointer, None] = {}
        self.pointers = {value for kind, value in function.parameters if kind == "ptr"}
        for kind, value in function.parameters:
            size = function.layouts.size(kind)
            self.values[value] = Pointer(value, 0) if kind == "ptr" else self.circuit.input(Slot(value[1:], 0, size))

    def value(self, operand: Typed) -> Value:
        if (number := number_in(operand.value)) is not None:
            return number % (1 << (bits_of(operand.type) or 32))
        if address := constant_address(operand.value):
            return self._address(address)
        return Pointer(operand.value, 0) if operand.value[0] == "@" else self.values.get(operand.value, 0)

    def number(self, operand: Typed, what: str) -> int:
        if not isinstance(found := self.value(operand), int):
            raise _Refused(f"{what} depends on the data; only bitwise operations, sums and fixed shifts may")
        return found

    def _address(self, own: Instruction) -> Pointer:
        steps = (
            (signed(self.number(i, "an address"), bits_of(i.type) or 32), step)
            for i, step, _ in steps_of(self.function.layouts, own)
        )
        return self._moved(self.value(own.operands[0]), sum(index * step for index, step in steps))

    @staticmethod
    def _moved(pointer: Value, by: int) -> Pointer:
        if not isinstance(pointer, Pointer):
            raise _Refused("it uses a pointer that comes from the data, or a device's address")
        return Pointer(pointer.root, pointer.offset + by)

    def _initial(self, kind: str, text: str) -> bytes:
        layouts, size = self.function.layouts, self.function.layouts.size(kind)
        if text.startswith('c"'):
            return re.sub(
                rb"\\(\\|\w\w)",
                lambda found: found[1][:1] if found[1] == b"\\" else bytes.fromhex(found[1].decode()),
                text[2:-1].encode(),
            )
        if text[0] not in "[{<":
            if (number := 0 if text in ("zeroinitializer", "undef") else number_in(text)) is None:
                raise _Refused("it reads a table that holds pointers or floats")
            return (number % (1 << 8 * size)).to_bytes(size, "little")
        parts, found = [self._initial(*leading_type(part)) for part in split(text.strip("<> ")[1:-1])], bytearray(size)
        offsets = range(0, size, len(parts[0])) if layouts.element(kind) else (at for at, _ in layouts.fields(kind))
        for offset, part in zip(offsets, parts):
            found[offset : offset + len(part)] = part
        return bytes(found)

    def _fill(self, at: Pointer, size: int) -> None:
        """What nothing has written is an input, or a constant."""
        missing = [place for n in range(size) if (place := self._moved(at, n)) not in self.memory]
        if missing and at.root in self.pointers:
            if not 0 <= at.offset < _MOST_BYTES:
                raise _Refused(f"it reads outside the first {_MOST_BYTES:,} bytes of {at.root[1:]}")
            for place, count in (
                [(at, size)] if len(missing) == size and not at.offset % size else [(p, 1) for p in missing]
            ):
                self._put(place, self.circuit.input(Slot(at.root[1:], place.offset, count)), count)
        elif missing:
            constant, kind, text = self.function.declared(at.root) or (False, "", "")
            if not (constant and text and 0 <= at.offset <= self.function.layouts.size(kind) - size):
                raise _Refused(f"it reads {at.root[1:]}, which is neither a parameter, nor const, nor written before")
            self.memory |= {Pointer(at.root, n): (byte, 0, 1) for n, byte in enumerate(self._initial(kind, text))}

    def _put(self, at: Pointer, value: Value, size: int) -> None:
        self.memory |= {self._moved(at, n): (value, n, size) for n in range(size)}

    def load(self, at: Pointer, size: int) -> Value:
        self._fill(at, size)
        cells, circuit = [self.memory[self._moved(at, n)] for n in range(size)], self.circuit
        if cells == [(cells[0][0], n, size) for n in range(size)]:
            return cells[0][0]
        found: Word = 0
        for number, (value, byte, _) in enumerate(cells):
            if isinstance(value, Pointer) or (size > 4 and not isinstance(value, int)):
                raise _Refused("it takes a pointer apart, or has data in 64 bits; use words of 32")
            part = (
                value >> 8 * byte & 255
                if isinstance(value, int)
                else circuit.both(circuit.shifted("srl", value, 8 * byte), 255)
            )
            found = circuit.xor(
                found, part << 8 * number if isinstance(part, int) else circuit.shifted("sll", part, 8 * number)
            )
        return found

    def store(self, at: Pointer, value: Value, size: int) -> None:
        if at.root[0] == "@" or (at.root in self.pointers and not 0 <= at.offset < _MOST_BYTES):
            raise _Refused(
                f"it writes to {at.root[1:]}, which is a global variable or lies too far; pass it as a parameter"
            )
        self._put(at, value, size)
        self.written |= {self._moved(at, n): None for n in range(size) if at.root in self.pointers}

    def _extended(self, value: Word, bits: int) -> Word:
        return self.circuit.shifted("sra", self.circuit.shifted("sll", value, 32 - bits), 32 - bits)

    def _of_data(self, own: Instruction, a: Word, b: Word, bits: int) -> Word:
        circuit, ones = self.circuit, (1 << bits) - 1
        if own.op in ("shl", "lshr", "ashr"):
            by = self.number(own.operands[1], "the amount of a shift") % bits
            op = {"shl": "sll", "lshr": "srl", "ashr": "sra"}[own.op]
            return circuit.both(circuit.shifted(op, self._extended(a, bits) if op == "sra" else a, by), ones)
        if own.op == "sub":
            return circuit.both(circuit.xor(circuit.sum(circuit.xor(a, ones), b), ones), ones)
        rules = {"xor": circuit.xor, "and": circuit.both, "or": circuit.either, "add": circuit.sum}
        if own.op not in rules:
            raise _Refused(f"it has {own.op} on the data; only bitwise operations, sums and fixed shifts can be masked")
        return circuit.both(rules[own.op](a, b), ones)

    def _call(self, own: Instruction) -> Value:
        name = re.sub(r"@(?:llvm\.)?(\w+).*", r"\1", own.callee or "")
        if name not in ("memcpy", "memmove", "memset"):
            raise _Refused(f"it calls {name}, which has no body here")
        to, source = (self.value(part) for part in own.operands[:2])
        count, to = self.number(own.operands[2], "a length"), self._moved(to, 0)
        if count > _MOST_BYTES or (name == "memset" and isinstance(source, Pointer)):
            raise _Refused(f"it copies or fills more than {_MOST_BYTES:,} bytes")
        size = 4 if name != "memset" and not (count | to.offset | self._moved(source, 0).offset) % 4 else 1
        if isinstance(source, Pointer):
            parts = [self.load(self._moved(source, at), size) for at in range(0, count, size)]
        else:
            parts = [self.circuit.both(source, 255)] * count
        for number, part in enumerate(parts):
            self.store(self._moved(to, number * size), part, size)
        return to

    def _compared(self, own: Instruction) -> int:
        a, b = (self.value(part) for part in own.operands)
        if isinstance(a, Pointer) or isinstance(b, Pointer):
            same = isinstance(a, Pointer) and isinstance(b, Pointer) and a.root == b.root
            return int(_COMPARISONS[own.predicate[-2:]](*((a[1], b[1]) if same else (0, 1))))  # type: ignore[index]
        sides, bits = [self.number(part, "a comparison") for part in own.operands], bits_of(own.operands[0].type) or 32
        return int(
            _COMPARISONS[own.predicate[-2:]](*(signed(n, bits) if own.predicate[0] == "s" else n for n in sides))
        )

    def execute(self, own: Instruction) -> Value:
        size = self.function.layouts.size
        match own.op:
            case "alloca":
                return Pointer(own.name or "", 0)
            case "getelementptr":
                return self._address(own)
            case "load":
                return self.load(self._moved(self.value(own.operands[0]), 0), size(own.type))
            case "store":
                value, pointer = own.operands
                self.store(self._moved(self.value(pointer), 0), self.value(value), size(value.type))
                return 0
            case "call":
                return self._call(own)
            case "icmp":
                return self._compared(own)
            case "select":
                return self.value(own.operands[1 if self.number(own.operands[0], "a choice") else 2])
        values, bits = [self.value(part) for part in own.operands], bits_of(own.type) or 0
        a, b, given = values[0], values[-1], bits_of(own.operands[0].type) or 0
        if isinstance(a, Pointer) or isinstance(b, Pointer) or not (bits and given):
            raise _Refused("it computes with pointers or floats")
        if isinstance(a, int) and isinstance(b, int):
            return (
                (signed(a, given) if own.op == "sext" else a) % (1 << bits)
                if own.op in CASTS
                else _of_numbers(own.op, a, b, bits)
            )
        if max(bits, given) > 32:
            raise _Refused("it has data in 64 bits; use words of 32")
        if own.op in CASTS:
            return self.circuit.both(self._extended(a, given) if own.op == "sext" else a, (1 << bits) - 1)
        return self._of_data(own, a, b, bits)

    def finish(self, last: Instruction) -> None:
        """Written bytes leave in the widest aligned pieces in which they lie."""
        outputs: dict[Slot, Value] = {}
        for at in sorted(self.written):
            if at in self.written:
                size = self.memory[at][2] if not self.memory[at][1] and not at.offset % self.memory[at][2] else 1
                size = size if size <= 4 and all(self._moved(at, n) in self.written for n in range(size)) else 1
                outputs[Slot(at.root[1:], at.offset, size)] = self.load(at, size)
                self.written = {
                    own: None for own in self.written if own.root != at.root or own.offset >= at.offset + size
                }
        for operand in last.operands:
            outputs[Slot(RESULT, 0, self.function.layouts.size(operand.type))] = self.value(operand)
        if not outputs or any(isinstance(value, Pointer) or slot.size > 4 for slot, value in outputs.items()):
            raise _Refused("it gives nothing, a pointer, or more than 32 bits")
        self.circuit.outputs = outputs  # type: ignore[assignment]


def circuit_of(function: Function) -> Circuit:
    tracer, block, before, steps = _Tracer(function), next(iter(function.blocks)), "", 0
    try:
        while True:
            lines = function.blocks[block]
            phis = {
                own.name: tracer.value(own.operands[[b for _, b in own.incoming].index(before)])
                for own in lines
                if own.op == "phi"
            }
            tracer.values |= phis
            for own in lines[len(phis) :]:
                if (steps := steps + 1) > _MOST_STEPS or len(tracer.circuit.gates) > MOST_GATES:
                    raise _Refused(
                        f"it has more than {MOST_GATES:,} operations on data, or {_MOST_STEPS:,} in all; mask a round"
                    )
                if own.op == "ret":
                    tracer.finish(own)
                    return tracer.circuit
                if own.op == "br":
                    before, block = (
                        block,
                        own.targets[len(own.targets) > 1 and not tracer.number(own.operands[0], "a branch")],
                    )
                else:
                    tracer.values[own.name] = tracer.execute(own)
    except _Refused as refusal:
        raise InputError(f"{function.line_of(own)} cannot be masked: {refusal}") from None
