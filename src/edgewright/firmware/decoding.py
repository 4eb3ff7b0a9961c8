"""A binary's instructions one by one, by the simulator's own table."""

import functools
from dataclasses import replace
from typing import Any, NamedTuple

from edgewright.describe.core import Core
from edgewright.ir.elements import signed
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import substitute
from edgewright.simulator import rows
from edgewright.simulator.disassembly import disassemble
from edgewright.simulator.table import instruction_table
from edgewright.toolchain.elf import Image

MASK = 0xFFFF_FFFF


class Instruction(NamedTuple):
    """Its operation's expressions have only its registers left in them."""

    operation: rows.Operation
    rd: int
    rs1: int
    rs2: int
    rs3: int
    next: int  # the address after it

    @property
    def is_call(self) -> bool:
        return self.operation.target is not None and self.operation.condition is None and self.rd != 0


class Decoder:
    def __init__(self, core: Core, image: Image) -> None:
        self._core, self._rows = core, instruction_table(core)
        self.code = next(section for section in image.sections if section.executable)
        self.at = functools.cache(self._at)

    def _bytes(self, address: int) -> bytes:
        found = self.code.content[address - self.code.address :][:4] if address >= self.code.address else b""
        return found if found and found[0] & 3 == 3 else found[:2]

    def text(self, address: int) -> str:
        return disassemble(self._core, self._bytes(address), address).get(address, "")

    def landing(self, address: int) -> int:
        """Where code that starts there first branches, calls or returns; or where it first jumps back to."""
        while (own := self.at(address)) and own.operation.condition is None and not own.is_call:
            target = own.operation.target
            if target is not None and target.op != "const":
                break
            if (following := own.next if target is None else target.lo & MASK) <= address:
                return following
            address = following
        return address

    def _at(self, address: int) -> Instruction | None:
        if not (content := self._bytes(address)) or address % 2:
            return None
        word = int.from_bytes(content, "little")
        if (row := next((row for row in self._rows if word & row.encoding.mask == row.encoding.bits), None)) is None:
            return None
        parts = row.rd, row.rs1, row.rs2, row.rs3, row.imm, row.reserved
        rd, rs1, rs2, rs3, imm, reserved = (substitute(part, {rows.word: word}).lo for part in parts)
        known = {rows.imm: signed(imm), rows.pc: address, rows.next_pc: address + len(content)}
        known |= {operand: 0 for operand, number in ((rows.rs1, rs1), (rows.rs2, rs2), (rows.rs3, rs3)) if not number}
        meaning: dict[str, Any] = {
            name: substitute(own, known) for name, own in vars(row.operation).items() if isinstance(own, Expr)
        }
        operation = replace(row.operation, **meaning)
        return None if reserved else Instruction(operation, rd, rs1, rs2, rs3, address + len(content))
