"""What the simulator and the reports need from an ELF file."""

import io
from dataclasses import dataclass, replace

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection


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
        sections, symbols = [], {}
        thumb = int(file["e_machine"] == "EM_ARM")  # this bit of a function's address is no part of its place
        for section in file.iter_sections():
            flags = section["sh_flags"]
            if isinstance(section, SymbolTableSection):
                symbols = {
                    symbol.name: symbol["st_value"] & ~(thumb * (symbol["st_info"]["type"] == "STT_FUNC"))
                    for symbol in section.iter_symbols()
                }
            elif flags & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
                content = b"" if section["sh_type"] == "SHT_NOBITS" else section.data()
                writable, executable = bool(flags & SH_FLAGS.SHF_WRITE), bool(flags & SH_FLAGS.SHF_EXECINSTR)
                sections.append(Section(section["sh_addr"], section["sh_size"], content, writable, executable))
        return Image(file["e_entry"] & ~thumb, tuple(sections), symbols)

    def within(self, start: int, size: int) -> "Image":
        return replace(self, sections=tuple(s for s in self.sections if 0 <= s.address - start < size))

    def bytes_in(self, writable: bool) -> int:
        return sum(section.size for section in self.sections if section.writable == writable)
