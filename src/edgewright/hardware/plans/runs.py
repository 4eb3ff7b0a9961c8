"""The elements that one beat reads or writes, gathered into runs of neighbours. Each word of a run takes a port."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edgewright.describe.memory import Memory
from edgewright.describe.tracing import Layout
from edgewright.hardware.plans.polynomials import Monomial, Polynomial
from edgewright.ir.elements import Element
from edgewright.ir.scalar import ZERO, Expr, apply, var, where, wrap
from edgewright.ir.traverse import rewrite, total, walk

WORD = 32


class Member(NamedTuple):
    offset: int  # in its run's units
    wanted: Expr
    value: Expr  # the variable that a read sets, or what a write stores


@dataclass(frozen=True)
class Run:
    """`address` counts `unit`s from the start of the memory: bytes, or elements where those are smaller."""

    memory: Memory
    element: Element
    address: Expr
    grain: int  # the bits by which its place in a word can differ
    members: tuple[Member, ...]
    strays: Expr = ZERO  # from its ring, in a way that one wrap does not mend

    @property
    def unit(self) -> int:
        return _unit(self.element)

    @property
    def length(self) -> int:
        return self.members[-1].offset + self.element.bits // self.unit

    @property
    def words(self) -> int:
        return -(-(self.length * self.unit + WORD - self.grain) // WORD)

    @property
    def address_bits(self) -> int:
        return address_bits(self.memory, self.unit)


def _unit(element: Element) -> int:
    return min(element.bits, 8)


def address_bits(memory: Memory, unit: int = 8) -> int:
    return max((memory.size * memory.copies * 8 // unit - 1).bit_length(), 6)


class Ring(NamedTuple):
    """In bytes. A view that does not wrap lies in a ring as large as the addresses go."""

    first: Expr
    size: Expr
    start: Expr  # of the view, from `first`
    wraps: Expr

    @staticmethod
    def of(view: Layout, memory: Memory) -> "Ring | None":
        if not view.ring or view.ring[1] is ZERO:
            return None
        bits, (first, given) = address_bits(memory), view.ring
        size = wrap(Element(bits + 1, signed=False), given)
        size, wraps = where(size > 0, size, 1 << bits), size > 0
        start = wrap(Element(bits + 1), view.offset - first) % apply("within", size, attr=(1, size.hi))
        return Ring(first, size, start, wraps)


@dataclass
class Addressing:
    """`grains` has a divisor of each field. A counter times fields becomes a register of its own."""

    grains: Mapping[Expr, int]
    products: dict[tuple[Expr, Expr], Expr] = field(default_factory=dict)  # by counter and factor
    _sides: dict[Expr, Expr] = field(default_factory=dict)  # of comparisons, which many lanes share

    def _is_static(self, atom: Expr) -> bool:
        return all(part in self.grains for part in walk(atom) if part.op in ("var", "axis"))

    def _moving(self, atoms: Monomial) -> list[Expr]:
        return [atom for atom in atoms if not self._is_static(atom)]

    def _is_stepped(self, atoms: Monomial) -> bool:
        return len(moving := self._moving(atoms)) == 1 and moving[0].op == "axis"

    def _product(self, counter: Expr, factor: Expr) -> Expr:
        if factor.op == "const":
            return counter * factor
        name = f"{counter.name}.times{len(self.products)}"
        return self.products.setdefault((counter, factor), var(name, (counter * factor).kind))

    def by_adding(self, form: Polynomial, offset: int) -> Expr:
        """What moves is summed first, since all the runs of a view share that."""
        counters = dict.fromkeys(self._moving(atoms)[0] for atoms, _ in form.terms if self._is_stepped(atoms))
        stepped = total(self._product(counter, form.factor_of(counter, self._is_stepped)) for counter in counters)
        other = form.part(lambda atoms: bool(self._moving(atoms)) and not self._is_stepped(atoms))
        return stepped + other + (form.part(lambda atoms: not self._moving(atoms)) + offset)

    def condition(self, root: Expr) -> Expr:
        def compared(expr: Expr) -> Expr:
            if expr.op not in ("lt", "le"):
                return expr
            for side in (side for side in expr.args if side not in self._sides):
                self._sides[side] = self.by_adding(form := Polynomial.of(side), form.offset)
            return apply(expr.op, *(self._sides[side] for side in expr.args))

        return rewrite(root, after=compared)

    def runs(self, view: Layout, memory: Memory, places: Sequence[tuple[Sequence[Expr], Expr, Expr]]) -> list[Run]:
        """Each place is an index, whether it is wanted, and its value. A run stays in one row of a ring."""
        unit, ring = _unit(view.element), Ring.of(view, memory)
        owned = ZERO if view.owner is None else view.owner * memory.size
        start = (view.offset + owned if ring is None else ring.start) * (8 // unit)
        groups: dict[object, list[tuple[Polynomial, Expr, Expr]]] = {}
        for index, wanted, value in places:
            cell = total(at * stride for at, stride in zip(index, view.strides))
            form = Polynomial.of(start + cell * (view.element.bits // unit))
            groups.setdefault((form.terms, ring and tuple(index[:-1])), []).append((form, wanted, value))
        found = []
        for group in groups.values():
            for members in _neighbours(sorted(group, key=lambda place: place[0].offset), view.element):
                form = members[0][0]
                own = tuple(Member(at.offset - form.offset, wanted, value) for at, wanted, value in members)
                step = math.gcd(form.grain(lambda atom: self.grains.get(atom, 1)), form.offset)
                run = Run(memory, view.element, self.by_adding(form, form.offset), math.gcd(step * unit, WORD), own)
                found += [run] if ring is None else _wrapped(run, ring, owned)
        return found


def _neighbours(
    places: Sequence[tuple[Polynomial, Expr, Expr]], element: Element
) -> Iterator[Sequence[tuple[Polynomial, Expr, Expr]]]:
    """A run ends where more than a word lies unused."""
    first = 0
    for number in range(1, len(places) + 1):
        ended = number == len(places)
        if ended or (places[number][0].offset - places[number - 1][0].offset) * _unit(element) > WORD + element.bits:
            yield places[first:number]
            first = number


def _wrapped(run: Run, ring: Ring, owned: Expr) -> list[Run]:
    """Elements past the ring's end lie at its start, and so make a run of their own."""
    scale, (head, *others) = 8 // run.unit, run.members
    ahead, size = wrap(Element(run.address_bits + 3), run.address), ring.size * scale
    inside = where(ahead >= size, ahead - size, ahead)
    room, address = size - inside, (ring.first + owned) * scale + inside
    strays, before, after = head.wanted & ((inside < 0) | (room <= 0)), [head], []
    for member in others:
        beyond = room <= member.offset
        strays |= member.wanted & (room + size <= member.offset)
        before.append(member._replace(wanted=member.wanted & (1 - beyond)))
        after.append(member._replace(offset=member.offset - others[0].offset, wanted=member.wanted & beyond))
    found = [Run(run.memory, run.element, address, run.unit, tuple(before), strays & ring.wraps)]
    if others:
        found.append(Run(run.memory, run.element, address - size + others[0].offset, run.unit, tuple(after)))
    return found
