"""A module's variables and functions as things, and its constants as values."""

import functools
import re
import struct
from collections.abc import Iterator

from edgewright.firmware.llvm.modules import Module, Variable, names_in
from edgewright.firmware.llvm.places import constant_address, steps_of
from edgewright.firmware.llvm.syntax import Typed, number_in
from edgewright.firmware.llvm.types import bits_of, split
from edgewright.firmware.trimming.memory import MOST_KNOWN, cells_of, paged
from edgewright.firmware.trimming.values import Cell, Content, Pointer, Thing, Unknown, Value
from edgewright.ir.elements import signed

FLOATS = {"float": struct.Struct("<f"), "double": struct.Struct("<d")}


def float_bits(kind: str, number: float) -> int:
    return int.from_bytes(FLOATS[kind].pack(number), "little")


def float_of(kind: str, bits: int) -> float:
    return float(FLOATS[kind].unpack(bits.to_bytes(FLOATS[kind].size, "little"))[0])


class Constants:
    def __init__(self, module: Module) -> None:
        self.layouts, self.of = module.layouts, functools.cache(self._of)
        self.things = {name: Thing(name, constant=True) for name in (*module.definitions, *module.declarations)}
        for name, variable in module.variables.items():
            first = functools.partial(self._content, variable)
            self.things[name] = Thing(name, variable.sort == "constant", first)
        for name, variable in module.variables.items():
            self.things[name].held = frozenset(self.things[own] for own in names_in(variable.value))
            self.things[name].existence = Thing() if "extern_weak" in variable.linkage else None
            self.things[name].may_be_longer = not variable.value
        for name, line in module.declarations.items():
            self.things[name].existence = Thing() if "extern_weak" in line else None

    def width(self, kind: str) -> int | None:
        """In bits, of a type whose values can be known."""
        return 8 * self.layouts.size(kind) if kind == "ptr" or kind in FLOATS else bits_of(kind)

    def stored_size(self, kind: str) -> int:
        return -(-bits // 8) if (bits := bits_of(kind)) else self.layouts.size(kind)

    def _of(self, constant: Typed) -> Value:
        kind, text = constant
        if (bits := self.width(kind)) and kind not in FLOATS and (number := number_in(text)) is not None:
            return number % (1 << bits)
        if text in self.things:
            return Pointer(self.things[text])
        if kind in FLOATS and re.fullmatch(r"-?\d\.\d+e[-+]\d+", text):
            return float_bits(kind, float(text))
        if kind in FLOATS and re.fullmatch(r"0x(?![7F]FF)[0-9A-F]{16}", text):
            return float_bits(kind, float_of("double", int(text, 16)))
        if (address := constant_address(text)) and isinstance(base := self.of(address.operands[0]), Pointer):
            steps = [(number_in(index.value), size) for index, size, _ in steps_of(self.layouts, address)]
            if all(number is not None for number, _ in steps):
                return base.moved(signed(sum((n or 0) * size for n, size in steps) % (1 << (bits or 64)), bits or 64))
        if found := re.fullmatch(r"inttoptr \(i\d+ (-?\d+) to ptr\)", text):
            return int(found[1]) % (1 << 8 * self.layouts.pointer)
        return Unknown(frozenset(self.things[name] for name in names_in(text)))

    def _content(self, variable: Variable) -> Content:
        if not variable.value or variable.sort not in ("global", "constant"):
            return ()
        size = self.layouts.size(variable.type)
        cells: list[Cell] = [0] * (size if variable.value != "zeroinitializer" else min(size, MOST_KNOWN))
        for offset, part in self._parts(Typed(variable.type, variable.value), 0):
            cells[offset : offset + len(part)] = part
        return paged(cells if variable.sort == "constant" else cells[:MOST_KNOWN])

    def _parts(self, constant: Typed, offset: int) -> Iterator[tuple[int, list[Cell]]]:
        kind, text = constant
        if text.startswith('c"'):
            yield offset, list(re.sub(rb"\\([0-9A-F]{2}|\\)", _unescaped, text[2:-1].encode()))
        elif text[0] in "[{" or text.startswith("<{"):
            parts = [Typed.of(part) for part in split(text.strip("<>")[1:-1])]
            step = self.layouts.size(parts[0].type) if parts else 0
            places = (
                range(0, step * len(parts), step or 1)
                if text[0] == "["
                else [at for at, _ in self.layouts.fields(kind)]
            )
            for place, part in zip(places, parts):
                yield from self._parts(part, offset + place)
        elif text != "zeroinitializer":
            yield offset, list(cells_of(self.of(constant), self.stored_size(kind)))


def _unescaped(found: re.Match[bytes]) -> bytes:
    return found[1] if found[1] == b"\\" else bytes([int(found[1], 16)])


def spelled(content: bytes) -> str:
    """As a constant, with its type."""
    return f'[{len(content)} x i8] c"{"".join(f"{chr(92)}{byte:02X}" for byte in content)}"'
