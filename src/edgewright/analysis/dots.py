"""The dot products among a core's instructions, read from their meaning alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from edgewright.analysis.meaning import inputs_of, lanes_of, register
from edgewright.describe.instructions import DESTINATION, Command
from edgewright.ir.elements import Element
from edgewright.ir.scalar import Expr, call
from edgewright.ir.tensors import index_of


@dataclass(frozen=True)
class Part:
    """One instruction of a dot product. It takes the elements of the second factor that are at `positions`."""

    command: Command
    positions: tuple[int, ...]
    widening: Command | None = None  # picks them out first


@dataclass(frozen=True)
class Dot:
    """In each of `lanes` 32-bit lanes: the sum of `depth` products, perhaps added to the destination.

    Where the second factor is the narrower, one word of it lasts for several `parts`, each with a word of the first.
    """

    name: str
    parts: tuple[Part, ...]
    factors: tuple[str, str]
    elements: tuple[Element, Element]
    lanes: int
    accumulates: bool

    @property
    def command(self) -> Command:
        return self.parts[0].command

    @property
    def width(self) -> int:
        """The products of one instruction, in each lane."""
        return len(self.parts[0].positions)

    @property
    def depth(self) -> int:
        return self.width * len(self.parts)

    def order_for(self, stored: Element, weight: Expr) -> int | None:
        """1 if inputs stored as `stored` can be the first factor, -1 if the second, None if neither."""
        for order in (1, -1)[: 1 + (len(self.parts) == 1)]:
            x, w = self.elements[::order]
            takes_input = stored == x or (self.depth == 1 and not stored.real and x.holds(stored.lo, stored.hi))
            if takes_input and weight.fits(w):
                return order
        return None

    def step(self, part: int, total: Expr, a: Expr, b: Expr) -> Expr:
        command, widening = self.parts[part].command, self.parts[part].widening
        b = b if widening is None else call(widening.name, [b], b.kind)
        values = {DESTINATION: total, self.factors[0]: a, self.factors[1]: b}
        result = call(command.name, [values[name] for name in inputs_of(command)], total.kind)
        return result if self.accumulates else total + result


def _terms(value: Expr) -> dict[object, int]:
    """The terms of a sum that wraps at 32 bits, with each product as the set of its factors."""
    match value:
        case Expr("wrap", (inner,), Element(bits=32)):
            return _terms(inner)
        case Expr("add", (a, b)):
            return Counter(_terms(a)) + Counter(_terms(b))
        case Expr("mul", factors):
            return {frozenset(factors): 1}
    return {value: 1}


@lru_cache(256)
def as_dot(command: Command) -> Dot | None:
    """Perhaps only one part of one."""
    lanes, sources = lanes_of(command), [name for name in inputs_of(command) if name != DESTINATION]
    if command.immediates or len(sources) != 2 or command.registers[DESTINATION].element.bits != 32:
        return None
    a, b = sorted((register(command, name) for name in sources), key=lambda factor: factor.size)
    total, width, accumulates = register(command, DESTINATION), a.size // len(lanes), DESTINATION in inputs_of(command)
    if any(factor.element.bits * factor.size != 32 * len(lanes) for factor in (a, b)):
        return None
    positions = tuple(range(width))
    if b.size > a.size:
        pairs = _terms(lanes[0])
        positions = tuple(m for n in range(width) for m in range(b.size) if frozenset([a[n], b[m]]) in pairs)
    if len(positions) != width or (b.size > a.size and len(lanes) > 1):
        return None
    for lane, value in enumerate(lanes):
        products = [frozenset([a[lane * width + n], b[lane * width + m]]) for n, m in enumerate(positions)]
        if _terms(value) != dict.fromkeys([*products, *[total[lane]] * accumulates], 1):
            return None
    part = Part(command, positions)
    return Dot(command.name, (part,), (a.name, b.name), (a.element, b.element), len(lanes), accumulates)


def has_twin(command: Command) -> bool:
    """Whether, on a core with FUSED_LOADS, it has a form that also loads."""
    dot = as_dot(command)
    return dot is not None and dot.width > 1 and inputs_of(command) == (DESTINATION, "rs1", "rs2")


def _widened(dot: Dot, command: Command) -> Dot | None:
    """A part of a dot product of narrower weights, if the command picks some of them out of a word for this one."""
    lanes, result = lanes_of(command), command.registers[DESTINATION]
    picks = len(inputs_of(command)) == 1 and not command.immediates and all(lane.op == "read" for lane in lanes)
    if not picks or (result.element, result.count, dot.lanes) != (dot.elements[1], dot.width, 1):
        return None
    element = lanes[0].attr.element
    if element.bits >= result.element.bits or dot.elements[0].bits != result.element.bits:
        return None
    part = Part(dot.command, tuple(index_of(lane)[0].lo for lane in lanes), command)
    return replace(dot, name=f"{dot.name}+{command.name}", parts=(part,), elements=(dot.elements[0], element))


def dots_among(commands: Sequence[Command]) -> list[Dot]:
    """Parts are joined if together they take each element of a word once."""
    found = [dot for command in commands if (dot := as_dot(command))]
    found += [part for dot in found for command in commands if (part := _widened(dot, command))]
    whole = [dot for dot in found if dot.elements[0].bits == dot.elements[1].bits]
    families: dict[object, list[Dot]] = {}
    for dot in (dot for dot in found if dot not in whole):
        widened = dot.command.name if dot.parts[0].widening else None
        families.setdefault((dot.elements, dot.factors, dot.accumulates, widened), []).append(dot)
    for family in families.values():
        parts = tuple(dot.parts[0] for dot in family)
        if sorted(n for part in parts for n in part.positions) == list(range(32 // family[0].elements[1].bits)):
            whole.append(replace(family[0], parts=parts))
    return whole
