"""A circuit on shares, after Ishai, Sahai and Wagner. A factor of each product is refreshed, so they compose."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgewright.firmware.masking.circuits import Circuit, Slot, Wire

CROSS = -1  # the domain of a value in which two shares meet, and of fresh randomness


class Step(NamedTuple):
    """`op` is load, random, store, constant, or one of RISC-V's. A value is known by the number of its step."""

    op: str
    domain: int  # the share from which alone it is made
    operands: tuple[int, ...] = ()
    constant: int = 0
    slot: Slot | None = None


@dataclass
class Shared:
    shares: int
    steps: list[Step] = field(default_factory=list)
    random_words: int = 0

    def _add(self, op: str, domain: int, *operands: int, constant: int = 0, slot: Slot | None = None) -> int:
        self.steps.append(Step(op, domain, operands, constant, slot))
        return len(self.steps) - 1

    def _random(self) -> int:
        self.random_words += 1
        return self._add("random", CROSS, constant=self.random_words - 1)

    def _pairs(self) -> Iterator[tuple[int, int]]:
        return itertools.combinations(range(self.shares), 2)

    def _refreshed(self, given: Sequence[int]) -> list[int]:
        found = list(given)
        for i, j in self._pairs():
            mask = self._random()
            found[i], found[j] = self._add("xor", i, found[i], mask), self._add("xor", j, found[j], mask)
        return found

    def _product(self, a: Sequence[int], b: Sequence[int]) -> list[int]:
        found = [self._add("and", i, a[i], b[i]) for i in range(self.shares)]
        for i, j in self._pairs():
            blinded = mask = self._random()
            found[i] = self._add("xor", i, found[i], mask)
            for one, other in (i, j), (j, i):
                blinded = self._add("xor", CROSS, blinded, self._add("and", CROSS, a[one], b[other]))
            found[j] = self._add("xor", j, found[j], blinded)
        return found


def shared(circuit: Circuit, order: int) -> Shared:
    """Every input is read before any output is written, as a parameter may be both."""
    made, wires, every = Shared(order + 1), dict[int, list[int]](), range(order + 1)
    needed = {value.number for value in circuit.outputs.values() if isinstance(value, Wire)}
    for number, gate in reversed(list(enumerate(circuit.gates))):
        needed |= {gate.a, gate.a if gate.b is None else gate.b} if number in needed and gate.op != "input" else set()
    for number, gate in ((number, gate) for number, gate in enumerate(circuit.gates) if number in needed):
        a = wires.get(gate.a, [])
        if gate.op == "input":
            wires[number] = [made._add("load", i, slot=circuit.inputs[number]) for i in every]
        elif gate.op == "product":
            wires[number] = made._product(a, made._refreshed(wires[gate.b or 0]))
        elif gate.b is not None:
            wires[number] = [made._add("xor", i, a[i], wires[gate.b][i]) for i in every]
        else:
            changed = every[:1] if gate.op == "xor" else every
            wires[number] = [
                made._add(f"{gate.op}i", i, a[i], constant=gate.constant) if i in changed else a[i] for i in every
            ]
    for slot, value in circuit.outputs.items():
        for i in every:
            own = (
                wires[value.number][i]
                if isinstance(value, Wire)
                else made._add("constant", i, constant=value * (not i))
            )
            made._add("store", i, own, slot=slot)
    return made
