"""What an ELF says of a routine: its parameters, the variables around it, and the source line of each instruction."""

import bisect
import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

from elftools.elf.elffile import ELFFile

from edgewright.errors import InputError
from edgewright.firmware.building import BODILESS, CODE, DATA
from edgewright.toolchain.elf import Image, symbols_in

_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type", "DW_TAG_atomic_type")
_BOOLEAN, _FLOAT, _SIGNED = 2, 4, (5, 6)  # DWARF's encodings


@dataclass(frozen=True)
class Type:
    kind: Literal["signed", "unsigned", "boolean", "float", "pointer", "aggregate"]
    size: int
    target_size: int = 0  # of a pointer: the bytes of one of the things that it points to


@dataclass(frozen=True)
class Variable:
    name: str
    address: int
    size: int
    writable: bool


def _attribute(entry: Any, name: str) -> Any:
    """An instance of a function that is also inlined has its facts in another entry."""
    while name not in entry.attributes:
        link = next((own for own in ("DW_AT_abstract_origin", "DW_AT_specification") if own in entry.attributes), None)
        if link is None:
            return None
        entry = entry.get_DIE_from_attribute(link)
    value = entry.get_DIE_from_attribute(name) if name == "DW_AT_type" else entry.attributes[name].value
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def _type_of(entry: Any, deep: bool = True) -> Type | None:
    """None is void."""
    while (entry := _attribute(entry, "DW_AT_type")) is not None and entry.tag in _ALIASES:
        pass
    if entry is None:
        return None
    size, encoding = _attribute(entry, "DW_AT_byte_size") or 0, _attribute(entry, "DW_AT_encoding")
    if entry.tag == "DW_TAG_pointer_type":
        return Type("pointer", 4, target.size if deep and (target := _type_of(entry, deep=False)) else 0)
    if entry.tag not in ("DW_TAG_base_type", "DW_TAG_enumeration_type"):
        return Type("aggregate", size)
    if encoding in (_BOOLEAN, _FLOAT):
        return Type("boolean" if encoding == _BOOLEAN else "float", size)
    return Type("signed" if encoding in _SIGNED else "unsigned", size)


class Binary:
    def __init__(self, elf: bytes, function: str) -> None:
        self.image, self.function = Image.of(elf), function
        self._file = ELFFile(io.BytesIO(elf))
        self._symbols = symbols_in(elf)
        self.entry = self.image.symbols[function]
        self._units = list(self._file.get_dwarf_info().iter_CUs()) if self._file.has_dwarf_info() else []
        entries = (entry for unit in self._units for entry in unit.get_top_DIE().iter_children())
        own = (e for e in entries if e.tag == "DW_TAG_subprogram" and _attribute(e, "DW_AT_name") == function)
        if (found := next((entry for entry in own if "DW_AT_low_pc" in entry.attributes), None)) is None:
            raise InputError(
                f"nothing says what the parameters of {function} are: compile it with -g. "
                "If it is written in assembly, name a function in C that calls it"
            )
        if "DW_AT_abstract_origin" in found.attributes:
            found = found.get_DIE_from_attribute("DW_AT_abstract_origin")
        if any(child.tag == "DW_TAG_unspecified_parameters" for child in found.iter_children()):
            raise InputError(f"{function} takes any number of arguments: name a function that calls it")
        formal = [child for child in found.iter_children() if child.tag == "DW_TAG_formal_parameter"]
        typed = ((_attribute(own, "DW_AT_name") or f"#{n}", _type_of(own)) for n, own in enumerate(formal))
        self.parameters = {name: kind for name, kind in typed if kind}
        self.result = _type_of(found)

    @cached_property
    def variables(self) -> list[Variable]:
        """By address. A stretch of constants without names, such as strings and jump tables, is one too."""
        named = sorted({
            Variable(s.name, s.address, s.size, s.address >= DATA)
            for s in self._symbols if s.is_variable and s.size
        }, key=lambda own: (own.address, own.name))  # fmt: skip
        return sorted([*named, *self._between(named)], key=lambda own: own.address)

    def _between(self, named: list[Variable]) -> Iterator[Variable]:
        for section in (own for own in self.image.sections if not own.executable):
            at, end = section.address, section.address + section.size
            for own in (*(own for own in named if at <= own.address < end), Variable("", end, 0, False)):
                if own.address > at:
                    yield Variable("unnamed data", at, own.address - at, section.writable)
                at = max(at, own.address + own.size)

    def marks(self, kind: str) -> set[int]:
        return {s.address for s in self._symbols if s.name.startswith(f"ew_{kind}_")}

    def function_at(self, address: int) -> str:
        for symbol in sorted(self._symbols, key=lambda own: len(own.name)):  # of its aliases, the plainest
            inside = symbol.is_function and 0 <= address - symbol.address < symbol.size
            if inside or (BODILESS <= address < CODE and address == symbol.address):
                return str(symbol.name)
        return f"0x{address:08x}"

    @cached_property
    def _lines(self) -> list[tuple[int, bool, str]]:
        """Where a sequence ends, it comes before one that starts there."""
        found = []
        for unit in self._units:
            program, last = unit.dwarfinfo.line_program_for_CU(unit), ""
            if program is None:
                continue
            for state in (entry.state for entry in program.get_entries() if entry.state):
                name = program["file_entry"][state.file - (program["version"] < 5)].name.decode("utf-8", "replace")
                last = "" if state.end_sequence else f"{PurePath(name).name}:{state.line}" if state.line else last
                found.append((state.address, not state.end_sequence, last))
        return sorted(found, key=lambda row: row[:2])

    def line_at(self, address: int) -> str:
        """Empty, if it is in the compiler's own run-time library."""
        place = bisect.bisect_right(self._lines, address, key=lambda row: row[0])
        line = self._lines[place - 1][2] if place else ""
        return "" if ".zig:" in line else line
