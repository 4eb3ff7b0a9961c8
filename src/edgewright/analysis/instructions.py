"""What a core's described instructions are good for, read from their meaning alone."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from edgewright.analysis.meaning import inputs_of, lanes_of, register
from edgewright.describe.chip import Chip
from edgewright.describe.core import Core
from edgewright.describe.instructions import DESTINATION, Command, Intrinsic
from edgewright.describe.tracing import field_value
from edgewright.ir.elements import Element, i32
from edgewright.ir.expand import expand
from edgewright.ir.scalar import Expr, Kind, call, const, var
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import Linear, reads, rewrite, substitute, total, walk, with_args


@dataclass(frozen=True)
class Dot:
    """In each of `lanes` 32-bit lanes: the sum of `depth` products, perhaps added to the destination."""

    command: Command
    factors: tuple[str, str]
    lanes: int
    depth: int
    accumulates: bool

    @property
    def elements(self) -> tuple[Element, Element]:
        a, b = (self.command.registers[name].element for name in self.factors)
        return a, b

    def order_for(self, stored: Element, weight: Expr) -> int | None:
        """1 if inputs stored as `stored` can be the first factor, -1 if the second, None if neither."""
        for order in 1, -1:
            x, w = self.elements[::order]
            takes_input = stored == x or (self.depth == 1 and not stored.real and x.holds(stored.lo, stored.hi))
            if takes_input and weight.fits(w):
                return order
        return None

    def step(self, total: Expr, a: Expr, b: Expr) -> Expr:
        values = {DESTINATION: total, self.factors[0]: a, self.factors[1]: b}
        result = call(self.command.name, [values[name] for name in inputs_of(self.command)], total.kind)
        return result if self.accumulates else total + result


@dataclass(frozen=True)
class Pattern:
    """A command, with its immediates fixed, as a function of one element of each register."""

    command: Command
    value: Expr
    immediates: tuple[int, ...]
    size: int

    @property
    def element(self) -> Element:
        return self.command.registers[DESTINATION].element

    @property
    def selections(self) -> int:
        return sum(part.op in ("min", "max", "where") for part in walk(self.value))

    @property
    def packed(self) -> bool:
        return self.element.bits < 32

    def match(self, expr: Expr) -> list[Expr] | None:
        """The operands with which the command computes `expr`."""
        bound = next(_matches(self.value, expr, {}), None) if expr.fits(self.element) and expr.fits(i32) else None
        if bound is None or not bound.keys() >= set(inputs_of(self.command)):
            return None
        return [bound[name] for name in inputs_of(self.command)]

    def called(self, operands: list[Expr], kind: Kind) -> Expr:
        return call(self.command.name, [*operands, *map(const, self.immediates)], kind)


def _matches(pattern: Expr, expr: Expr, bound: dict[str, Expr]) -> Iterator[dict[str, Expr]]:
    if expr.real:
        return
    inside = pattern.lo <= expr.lo and expr.hi <= pattern.hi
    match pattern:
        case Expr("var"):
            if inside and expr.fits(i32) and bound.get(pattern.name, expr) is expr:
                yield {**bound, pattern.name: expr}
            return
        case Expr("within", (inner,)):
            yield from _matches(inner, expr, bound)
            return
        # A wrap or a mask does nothing to a value that is already in its range.
        case Expr("wrap", (inner,)) if inside:
            yield from _matches(inner, expr, bound)
        case Expr("and", (inner, Expr("const") as mask)) if inside and mask.lo & (mask.lo + 1) == 0:
            yield from _matches(inner, expr, bound)
    if expr.op == "within":
        yield from _matches(pattern, expr.args[0], bound)
    elif (pattern.op, pattern.attr) == (expr.op, expr.attr):
        commutes = pattern.op in ("add", "mul", "min", "max", "and", "or", "xor", "eq")
        for args in (expr.args, expr.args[::-1])[: 1 + commutes]:
            found = [bound]
            for wanted, arg in zip(pattern.args, args):
                found = [more for earlier in found for more in _matches(wanted, arg, earlier)]
            yield from found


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


def _as_dot(command: Command) -> Dot | None:
    lanes, sources = lanes_of(command), [name for name in inputs_of(command) if name != DESTINATION]
    if command.immediates or len(sources) != 2 or command.registers[DESTINATION].element.bits != 32:
        return None
    a, b, total = (register(command, name) for name in (*sources, DESTINATION))
    depth, accumulates = a.size // len(lanes), DESTINATION in inputs_of(command)
    if any(factor.element.bits * depth != 32 or factor.size != a.size for factor in (a, b)):
        return None
    for lane, value in enumerate(lanes):
        products = [frozenset([a[n], b[n]]) for n in range(lane * depth, (lane + 1) * depth)]
        if _terms(value) != dict.fromkeys([*products, *[total[lane]] * accumulates], 1):
            return None
    return Dot(command, (a.name, b.name), len(lanes), depth, accumulates)


def _as_patterns(command: Command) -> list[Pattern]:
    choices = [range(operand.element.lo, operand.element.hi + 1) for operand in command.immediates.values()]
    if isinstance(command.transport, Intrinsic) or len({reg.count for reg in command.registers.values()}) > 1:
        return []
    registers = [register(command, name) for name in command.registers]
    value, *others = (
        substitute(value, {tensor[lane]: var(tensor.name, tensor[lane].kind) for tensor in registers})
        for lane, value in enumerate(lanes_of(command))
    )
    if reads(value) or any(other is not value for other in others):
        return []
    names = [field_value(name, operand) for name, operand in command.immediates.items()]
    patterns = []
    for chosen in itertools.product(*choices):
        fixed = substitute(value, dict(zip(names, chosen)))
        for form in dict.fromkeys([fixed, expand(fixed)]):
            size = sum(bool(part.args) and part.op not in ("wrap", "within") for part in walk(form))
            patterns += [Pattern(command, form, chosen, size)] * (size > 0)
    return patterns


class Repertoire:
    """A core's instructions, sorted by what they can do."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.dots = {dot.command.name: dot for command in core.commands if (dot := _as_dot(command))}
        patterns = [pattern for command in core.commands for pattern in _as_patterns(command)]
        self._patterns: dict[str, list[Pattern]] = {}
        # A slow instruction is worth using only in place of enough others; a selection takes a branch or two.
        worthwhile = [p for p in patterns if p.packed or p.command.cycles <= p.size + 2 * p.selections]
        for pattern in sorted(worthwhile, key=lambda p: p.command.cycles - p.size):
            top = pattern.value
            self._patterns.setdefault(top.op, []).append(pattern)
            while top.op in ("wrap", "within", "and"):
                top = top.args[0]
                self._patterns.setdefault(top.op, []).append(pattern)

    def find(self, expr: Expr, packed: Element | None = None) -> tuple[Pattern, list[Expr]] | None:
        """The instruction that covers most of `expr` from its root, on whole registers or on `packed` lanes."""
        for pattern in self._patterns.get(expr.op, ()):
            suits = (
                not pattern.packed
                if packed is None
                else all(r.element == packed for r in pattern.command.registers.values())
            )
            if suits and (operands := pattern.match(expr)) is not None:
                return pattern, operands
        return None

    def select(self, root: Expr) -> Expr:
        """Cover a scalar expression with instructions, greedily from the top. Addresses' sums are left alone."""
        done: dict[Expr, Expr] = {}

        def cover(expr: Expr) -> Expr | None:
            if expr.op == "read" and expr.lanes == 1 and len(index_of(expr)) == 1 and not index_of(expr)[0].constant:
                place = Linear.of(*index_of(expr))
                covered = total(rewrite(term, cover) * scale for term, scale in place.terms.items()) + place.offset
                return with_args(expr, (*expr.args[:-1], covered))
            if expr.constant or expr.op in ("read", "word") or expr.lanes > 1:
                return expr
            if expr not in done and (found := self.find(expr)):
                done[expr] = found[0].called([rewrite(operand, cover) for operand in found[1]], expr.kind)
            return done.get(expr)

        return rewrite(root, cover) if self._patterns else root


def _widens(command: Command) -> bool:
    """Whether each lane of the result is one narrower element of a source."""
    bits = command.registers[DESTINATION].element.bits
    return all(lane.op == "read" and lane.attr.element.bits < bits for lane in lanes_of(command))


def unusable_instructions(chip: Chip) -> list[str]:
    """A note for each described instruction that no model could ever use."""
    notes = []
    for command in chip.core.commands:
        dot = _as_dot(command)
        if dot is None and not _as_patterns(command) and not _widens(command):
            reason = "it is neither a dot product nor the same function of each lane"
        elif dot is not None and max(element.bits for element in dot.elements) < 8:
            reason = "inputs have at least 8 bits"
        else:
            continue
        notes.append(f"the compiler cannot use {command.name} ({command.origin}): {reason}")
    return notes
