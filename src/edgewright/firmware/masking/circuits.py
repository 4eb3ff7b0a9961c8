"""A bitwise routine as a circuit on words. Its loops and its addresses are worked out, and only the data is left."""

from dataclasses import dataclass, field
from typing import NamedTuple

WORD = 0xFFFF_FFFF


class Wire(NamedTuple):
    number: int
    bits: int  # those that may be set


class Gate(NamedTuple):
    """Every gate but `product` is linear. One without `b` has `constant` in its place."""

    op: str  # input, xor, product, or with a constant: xor, and, sll, srl, sra
    a: int = 0
    b: int | None = None
    constant: int = 0


class Slot(NamedTuple):
    """Bytes of a parameter's first share."""

    parameter: str
    offset: int
    size: int


Word = Wire | int


@dataclass
class Circuit:
    gates: list[Gate] = field(default_factory=list)
    inputs: dict[int, Slot] = field(default_factory=dict)
    outputs: dict[Slot, Word] = field(default_factory=dict)
    _known: dict[Gate, Wire] = field(default_factory=dict)

    def _gate(self, gate: Gate, bits: int) -> Word:
        if bits and gate not in self._known:
            self.gates.append(gate)
            self._known[gate] = Wire(len(self.gates) - 1, bits)
        return self._known[gate] if bits else 0

    def input(self, slot: Slot) -> Wire:
        self.gates.append(Gate("input"))
        self.inputs[len(self.gates) - 1] = slot
        return Wire(len(self.gates) - 1, (1 << 8 * slot.size) - 1)

    def xor(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            return a ^ b if isinstance(b, int) else self.xor(b, a)
        if isinstance(b, int):
            return self._gate(Gate("xor", a.number, None, b), a.bits | b) if b else a
        return 0 if a == b else self._gate(Gate("xor", *sorted((a.number, b.number))), a.bits | b.bits)

    def both(self, a: Word, b: Word) -> Word:
        if isinstance(a, int):
            return a & b if isinstance(b, int) else self.both(b, a)
        if isinstance(b, int):
            return self._gate(Gate("and", a.number, None, b), a.bits & b) if a.bits & ~b else a
        return a if a == b else self._gate(Gate("product", *sorted((a.number, b.number))), a.bits & b.bits)

    def either(self, a: Word, b: Word) -> Word:
        return self.xor(self.xor(a, b), self.both(a, b))

    def shifted(self, op: str, a: Word, by: int) -> Word:
        """`op` is sll, srl or sra."""

        def moved(word: int) -> int:
            return (
                word << by if op == "sll" else word >> by if op == "srl" else ((word ^ 1 << 31) - (1 << 31)) >> by
            ) & WORD

        if isinstance(a, int):
            return moved(a)
        return self._gate(Gate(op, a.number, None, by), moved(a.bits)) if by else a

    def sum(self, a: Word, b: Word) -> Word:
        """Kogge and Stone's adder: the carries reach twice as far in each step."""
        passing, carrying = (plain := self.xor(a, b)), self.both(a, b)
        for reach in 1, 2, 4, 8, 16:
            carrying = self.xor(carrying, self.both(passing, self.shifted("sll", carrying, reach)))
            passing = self.both(passing, self.shifted("sll", passing, reach)) if reach < 16 else 0
        return self.xor(plain, self.shifted("sll", carrying, 1))
