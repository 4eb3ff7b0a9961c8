"""What a core's described instructions are good for, read from their meaning alone."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from edgewright.analysis.dots import as_dot, dots_among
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
        self.dots = {dot.name: dot for dot in dots_among(core.commands)}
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


def unusable_instructions(chip: Chip) -> list[str]:
    """A note for each described instruction that no model could ever use."""
    notes, dots = [], dots_among(chip.core.commands)
    used = {c.name: dot for dot in dots for part in dot.parts for c in (part.command, part.widening) if c}
    for command in chip.core.commands:
        dot = used.get(command.name)
        if dot is None and as_dot(command):
            reason = "no other instructions take the rest of its narrower operand"
        elif dot is None and not _as_patterns(command):
            reason = "it is neither a dot product nor the same function of each lane"
        elif dot is not None and max(element.bits for element in dot.elements) < 8:
            reason = "inputs have at least 8 bits"
        else:
            continue
        notes.append(f"the compiler cannot use {command.name} ({command.origin}): {reason}")
    return notes
