"""What a core's described instructions are good for, read from their meaning alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from edgewright.describe.chip import Core
from edgewright.describe.tracing import DESTINATION, immediate
from edgewright.describe.units import Command, Insn
from edgewright.ir.elements import Element, i32
from edgewright.ir.expand import expand
from edgewright.ir.scalar import Expr, Kind, call, const, reduce_axes, reduce_terms, var
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import Linear, reads, rewrite, substitute, walk

_MAX_IMMEDIATE_VALUES = 1024


def inputs_of(command: Command) -> list[str]:
    """The registers that a command reads, in the order of its operands. A call's arguments are these, then immediates."""
    read = {access.attr.name for kernel in command.meaning for access in reads(kernel.value)}
    if sum(kernel.points for kernel in command.meaning) < command.registers[DESTINATION].count:
        read.add(DESTINATION)
    return [name for name in command.registers if name in read]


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


def _offset(access: Expr) -> Linear:
    return Linear.of(access.attr.offset(index_of(access)))


def _lane_by_lane(command: Command) -> Expr | None:
    """The value of one lane, if a single assignment fills the destination in order."""
    kernel, *others = command.meaning
    if others or len(kernel.axes) > 1 or kernel.points != command.registers[DESTINATION].count:
        return None
    in_order = Linear.of(kernel.output.offset(kernel.index)) == Linear(dict.fromkeys(kernel.axes, 1), 0)
    return kernel.value if in_order else None


def _as_dot(command: Command) -> Dot | None:
    value, destination = _lane_by_lane(command), command.registers[DESTINATION]
    if value is None or command.immediates or destination.element.bits != 32:
        return None
    (kernel,) = command.meaning
    value = value.args[0] if value.op == "wrap" and value.attr.bits == 32 else value
    own = kernel.output[kernel.index]
    accumulates = value.op == "add" and own in value.args
    summed = value.args[value.args[0] is own] if accumulates else value
    inner: tuple[Expr, ...] = ()
    if summed.op == "reduce" and summed.attr.kind == "sum" and summed.attr.rank == 1:
        inner, (summed,) = reduce_axes(summed), reduce_terms(summed)
    depth = math.prod(index.extent for index in inner)
    layout = Linear({**dict.fromkeys(kernel.axes, depth), **dict.fromkeys(inner, 1)}, 0)
    if summed.op != "mul" or not all(f.op == "read" and _offset(f) == layout for f in summed.args):
        return None
    a, b = (factor.attr for factor in summed.args)
    if len({a.name, b.name, DESTINATION}) < 3 or any(t.element.bits * depth != 32 for t in (a, b)):
        return None
    return Dot(command, (a.name, b.name), destination.count, depth, accumulates)


def _as_patterns(command: Command) -> list[Pattern]:
    value, registers = _lane_by_lane(command), command.registers
    choices = [range(operand.element.lo, operand.element.hi + 1) for operand in command.immediates.values()]
    if value is None or not isinstance(command.transport, Insn) or math.prod(map(len, choices)) > _MAX_IMMEDIATE_VALUES:
        return []
    own_lane = Linear(dict.fromkeys(command.meaning[0].axes, 1), 0)
    if any(_offset(access) != own_lane for access in reads(value)) or any(e.op == "reduce" for e in walk(value)):
        return []
    if len({reg.count for reg in registers.values()}) > 1:
        return []
    value = rewrite(value, lambda expr: var(expr.attr.name, expr.kind) if expr.op == "read" else None)
    names = [immediate(name, operand) for name, operand in command.immediates.items()]
    patterns = []
    for chosen in itertools.product(*choices):
        fixed = substitute(value, dict(zip(names, chosen)))
        for form in dict.fromkeys([fixed, expand(fixed)]):
            size = sum(bool(part.args) and part.op not in ("wrap", "within") for part in walk(form))
            patterns += [Pattern(command, form, chosen, size)] * (size > 0 and not form.free)
    return patterns


class Repertoire:
    """A core's instructions, sorted by what they can do."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.dots = {dot.command.name: dot for command in core.commands if (dot := _as_dot(command))}
        patterns = [pattern for command in core.commands for pattern in _as_patterns(command)]
        self._patterns: dict[str, list[Pattern]] = {}
        for pattern in sorted(patterns, key=lambda p: p.command.cycles - p.size):
            top = pattern.value
            self._patterns.setdefault(top.op, []).append(pattern)
            while top.op in ("wrap", "within", "and"):
                top = top.args[0]
                self._patterns.setdefault(top.op, []).append(pattern)
        usable = {*self.dots, *(pattern.command.name for pattern in patterns)}
        self.unusable = [command for command in core.commands if command.name not in usable]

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
        """Cover a scalar expression with instructions, greedily from the top. Addresses are left to the C compiler."""
        done: dict[Expr, Expr] = {}

        def cover(expr: Expr) -> Expr | None:
            if expr.constant or expr.op in ("read", "word") or expr.lanes > 1:
                return expr
            if expr not in done and (found := self.find(expr)):
                done[expr] = found[0].called([rewrite(operand, cover) for operand in found[1]], expr.kind)
            return done.get(expr)

        return rewrite(root, cover) if self._patterns else root
