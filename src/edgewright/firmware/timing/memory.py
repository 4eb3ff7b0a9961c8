"""Memory in a run on unknown inputs. It consists of variables, and an access must keep inside one."""

import bisect
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from edgewright.firmware.binary import Variable
from edgewright.firmware.calling import STACK
from edgewright.firmware.timing.questions import Facts, Oracle
from edgewright.firmware.timing.values import Term, Value, bits_of, either, is_secret
from edgewright.symbolic.solver import z3
from edgewright.toolchain.elf import Image

_MOST_CHOICES, _FEW_CHOICES = 4096, 64


class Cell(NamedTuple):
    """A byte of a value, which is kept whole so that loading it again costs nothing."""

    value: Value
    byte: int = 0

    @property
    def alone(self) -> Value:
        if isinstance(self.value, int):
            return self.value >> 8 * self.byte & 255
        whole = self.value.bits.size() == 8
        return (
            self.value
            if whole
            else Term(z3().Extract(8 * self.byte + 7, 8 * self.byte, self.value.bits), self.value.secret)
        )


Cells = dict[int, Cell]


def joined(cells: Sequence[Cell]) -> Value:
    first = cells[0].value
    if isinstance(first, Term) and all(cell == (first, byte) for byte, cell in enumerate(cells)):
        whole = first.bits.size() == 8 * len(cells)
        return first if whole else Term(z3().Extract(8 * len(cells) - 1, 0, first.bits), first.secret)
    parts = [cell.alone for cell in cells]
    if all(isinstance(part, int) for part in parts):
        return int.from_bytes(bytes(parts), "little")  # type: ignore[arg-type]
    bits = [bits_of(part, 8) for part in reversed(parts)]
    return Term(z3().Concat(*bits) if len(bits) > 1 else bits[0], any(map(is_secret, parts)))


class Memory:
    """What all paths share: the variables, and what they held at first. Any that can be written held anything."""

    def __init__(
        self, image: Image, variables: Sequence[Variable], secrets: Collection[Variable], oracle: Oracle
    ) -> None:
        self._image, self._secrets, self._oracle = image, secrets, oracle
        self._variables = sorted(variables, key=lambda own: own.address)
        self.first: Cells = {}

    def variable_at(self, address: int, size: int = 1) -> Variable | None:
        place = bisect.bisect_right(self._variables, address, key=lambda own: own.address)
        own = self._variables[place - 1] if place else None
        return own if own and address + size <= own.address + own.size else None

    def cell(self, cells: Cells, address: int) -> Cell:
        if address not in cells and address not in self.first:
            own = self.variable_at(address)
            if own is None or own.writable or own in self._secrets:
                self.first[address] = Cell(self._oracle.unknown(8, own in self._secrets))
            else:
                (section,) = (s for s in self._image.sections if 0 <= address - s.address < s.size)
                self.first[address] = Cell(section.content[address - section.address])
        return cells.get(address) or self.first[address]

    def read(self, cells: Cells, address: int, size: int) -> Value:
        return joined([self.cell(cells, at) for at in range(address, address + size)])

    def outside(self, address: Any, size: int, variable: Variable) -> Any:
        return z3().UGT(address - variable.address, variable.size - size)

    def reach(self, facts: Facts, address: Any, size: int, variable: Variable) -> range:
        """The addresses that it can have, of those in a variable. It is narrowed only while that is quick."""
        low, high = variable.address, variable.address + variable.size - size
        inside = facts.given(z3().Not(self.outside(address, size, variable)))
        for upper in (False, True) if high - low > _FEW_CHOICES else ():
            near, far = (low, high)
            while near < far:
                middle = (near + far + upper) // 2
                if self._oracle.may_hold(inside, z3().UGE(address, middle) if upper else z3().ULE(address, middle)):
                    near, far = (middle, far) if upper else (near, middle)
                else:
                    near, far = (near, middle - 1) if upper else (middle + 1, far)
            low, high = (low, near) if upper else (near, high)
        return range(low, high + 1)

    def read_anywhere(self, cells: Cells, facts: Facts, address: Any, size: int, variable: Variable) -> Value:
        """At an address that is unknown but no secret. From a large table, what is read is just another unknown."""

        def holds_secrets(span: range) -> bool:
            return variable in self._secrets or any(at in span and is_secret(own.value) for at, own in cells.items())

        if variable.size > _FEW_CHOICES and not holds_secrets(
            range(variable.address, variable.address + variable.size)
        ):
            if variable.writable and variable is not STACK:
                return self._oracle.unknown(8 * size, False)
            if variable.size > 4 * _FEW_CHOICES and not variable.name.startswith(("unnamed", STACK.name)):
                return self._oracle.unknown(8 * size, False)
        span = self.reach(facts, address, size, variable)
        if len(span) > _MOST_CHOICES:
            return self._oracle.unknown(8 * size, holds_secrets(range(span.start, span.stop + size)))
        found = self.read(cells, span[0], size)
        for at in span[1:]:
            found = either(address == at, self.read(cells, at, size), found, 8 * size)
        return found

    def write_anywhere(self, cells: Cells, span: range, address: Any, value: Value, size: int) -> None:
        for at in span:
            for byte in range(size):
                cells[at + byte] = Cell(
                    either(address == at, Cell(value, byte).alone, self.cell(cells, at + byte).alone, 8)
                )

    def merged(self, condition: Any, one: Cells, other: Cells) -> Cells:
        found = dict(one)
        for address in (at for at in one.keys() | other.keys() if one.get(at) != other.get(at)):
            found[address] = Cell(either(condition, self.cell(one, address).alone, self.cell(other, address).alone, 8))
        return found
