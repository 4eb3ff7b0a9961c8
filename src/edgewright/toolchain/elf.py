"""What the simulator and the reports need from an ELF file."""

import io
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

_OBJECT, _FUNCTION = 1, 2


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    is_function: bool
    is_variable: bool
    is_local: bool
    is_defined: bool


def symbols_in(elf: bytes) -> list[Symbol]:
    return _symbols(ELFFile(io.BytesIO(elf)))


def _symbols(file: ELFFile) -> list[Symbol]:
    """Unpacked here, since pyelftools takes longer over a table than the linker does over the program."""
    found, thumb = [], file["e_machine"] == "EM_ARM"  # its lowest bit is no part of a function's place
    for table in file.iter_sections("SHT_SYMTAB"):
        names, wide = file.get_section(table["sh_link"]).data(), file.elfclass == 64
        for start, *rest in struct.iter_unpack("<IBxHQQ" if wide else "<IIIBxH", table.data()):
            info, section, address, size = rest if wide else (*rest[2:], *rest[:2])
            name, kind = names[start : names.index(0, start)].decode(errors="replace"), info & 15
            address &= ~int(thumb and kind == _FUNCTION)
            found.append(Symbol(name, address, size, kind == _FUNCTION, kind == _OBJECT, info < 16, section != 0))
    return found


@dataclass(frozen=True)
class Section:
    address: int
    size: int
    content: bytes
    writable: bool
    executable: bool


@dataclass(frozen=True)
class Image:
    entry: int
    sections: tuple[Section, ...]
    symbols: dict[str, int]

    @staticmethod
    def of(elf: bytes) -> "Image":
        file = ELFFile(io.BytesIO(elf))
        sections, symbols = [], {symbol.name: symbol.address for symbol in _symbols(file)}
        for section in file.iter_sections():
            flags = section["sh_flags"]
            if flags & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
                content = b"" if section["sh_type"] == "SHT_NOBITS" else section.data()
                writable, executable = bool(flags & SH_FLAGS.SHF_WRITE), bool(flags & SH_FLAGS.SHF_EXECINSTR)
                sections.append(Section(section["sh_addr"], section["sh_size"], content, writable, executable))
        return Image(file["e_entry"] & ~int(file["e_machine"] == "EM_ARM"), tuple(sections), symbols)

    def within(self, start: int, size: int) -> "Image":
        return replace(self, sections=tuple(s for s in self.sections if 0 <= s.address - start < size))

    def bytes_in(self, writable: bool) -> int:
        return sum(section.size for section in self.sections if section.writable == writable)
