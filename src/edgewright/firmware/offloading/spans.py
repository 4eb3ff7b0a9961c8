"""The values that a function's integers and pointers take in one call, and how often its loops turn."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgewright.firmware.llvm.flow import Flow, Loop
from edgewright.firmware.llvm.places import constant_address, steps_of
from edgewright.firmware.llvm.syntax import Function, Instruction, number_in
from edgewright.firmware.llvm.types import bits_of
from edgewright.firmware.offloading.operations import name_of

ANYWHERE, FAR = "anywhere", 2.0**40
_COPIES = ("zext", "sext", "trunc", "freeze", "ptrtoint", "inttoptr")
_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_DEEPEST = 60  # operations that are looked through


class Span(NamedTuple):
    """Offsets in `root`, if there is one: a variable, a buffer or ANYWHERE."""

    low: float = -FAR
    high: float = FAR
    root: str | None = None

    @property
    def is_bounded(self) -> bool:
        return self.low > -FAR / 2 and self.high < FAR / 2

    def plus(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high, self.root or other.root).settled()

    def minus(self, other: "Span") -> "Span":
        return Span(self.low - other.high, self.high - other.low, None if other.root else self.root).settled()

    def times(self, other: "Span") -> "Span":
        ends = [a * b for a in self[:2] for b in other[:2]]
        return Span(min(ends), max(ends)).settled()

    def with_(self, other: "Span") -> "Span":
        root = self.root if other.root in (None, self.root) else ANYWHERE if self.root else other.root
        return Span(min(self.low, other.low), max(self.high, other.high), root)

    def settled(self) -> "Span":
        return self if self.is_bounded else Span(root=self.root)


def exactly(number: float) -> Span:
    return Span(number, number)


class Count(NamedTuple):
    """Of a loop's turns, if nothing but the test in block `at` ends it."""

    mean: float
    most: float
    at: str


class Spans:
    """These guide estimates, and prove nothing: sums are taken not to overflow."""

    def __init__(self, name: str, function: Function, flow: Flow, arguments: Sequence[Span]) -> None:
        self._name, self._function, self._flow, self._depth = name, function, flow, 0
        self.made = {own.name: own for own in function if own.name}
        self._homes = {own.name: block for block, body in function.blocks.items() for own in body}
        self._loops = {loop.header: loop for loop in flow.loops}
        self._found = {parameter.value: given for parameter, given in zip(function.parameters, arguments)}
        self._counts: dict[str, Count | None] = {}

    def of(self, value: str) -> Span:
        if (number := number_in(value)) is not None:
            return exactly(number)
        if value not in self._found:
            own = self.made.get(value) or constant_address(value)
            if own is None or self._depth > _DEEPEST:
                return Span(0, 0, value) if value[0] == "@" else Span()
            self._found[value], self._depth = Span(), self._depth + 1
            if own.op == "phi":  # so that a pointer which is made from itself keeps its root
                self._found[value] = Span(root=self._entering(own).root)
            self._found[value], self._depth = self._made(own), self._depth - 1
        return self._found[value]

    def _entering(self, phi: Instruction) -> Span:
        loop = self._loops.get(self._homes[phi.name])
        found = [self.of(value) for value, block in phi.incoming if not loop or block not in loop.blocks]
        return functools.reduce(Span.with_, found) if found else Span()

    def _made(self, own: Instruction) -> Span:
        name = name_of(own)
        if name == "alloca":
            return Span(0, 0, f"{self._name}:{own.name}")
        if name == "phi":
            return self._carried(own, loop) if (loop := self._loops.get(self._homes[own.name])) else self._entering(own)
        if name in ("load", "call", "extractvalue"):
            return Span(root=ANYWHERE if own.type == "ptr" else None)
        if name == "getelementptr":
            found = self.of(own.operands[0].value)
            for index, step, count in steps_of(self._function.layouts, own):
                span = self.of(index.value)
                span = Span(0, count - 1) if count and not span.is_bounded else span
                found = found.plus(span.times(exactly(step)))
            return found
        parts = [self.of(part.value) for part in own.operands]
        a, b = (parts[0], parts[min(1, len(parts) - 1)]) if parts else (Span(), Span())
        if name in _COPIES:
            return (
                Span(0, 2 ** (bits_of(own.operands[0].type) or 32) - 1)
                if name == "zext" and a.low < 0 and not a.is_bounded and own.operands[0].type == "i8"
                else a
            )
        return _combined(name, a, b, parts[-1] if parts else a)

    def _carried(self, phi: Instruction, loop: Loop) -> Span:
        start, moving, count = self._entering(phi), self.linear(phi.name or "", loop), self.count(loop)
        if moving and count:
            return start.plus(moving[1].times(Span(0, count.most - 1)))
        for value, _ in phi.incoming:
            start = start.with_(self.of(value))
        return start

    def linear(self, value: str, loop: Loop, depth: int = 0) -> tuple[Span, Span] | None:
        """Its first value and its step, if it moves by the same in every turn."""
        own = self.made.get(value)
        if own is None or self._homes[value] not in loop.blocks:
            return self.of(value), exactly(0)
        if own.op == "phi":
            again = {made for made, block in own.incoming if block in loop.blocks}
            step = (
                self._step(again.pop(), value, loop, 0)
                if self._homes[value] == loop.header and len(again) == 1
                else None
            )
            return step and (self._entering(own), step)
        terms = self._terms(own) if depth < 8 else None
        parts = [self.linear(part, loop, depth + 1) for part, _ in terms or ()]
        if not terms or not all(parts):
            return None
        first, step = exactly(0), exactly(0)
        for (_, gain), (start, stride) in zip(terms, filter(None, parts)):
            scaled = start if gain == exactly(1) else start.times(gain)
            first, step = first.plus(scaled), step.plus(stride.times(gain))
        return first, step

    def _terms(self, own: Instruction) -> list[tuple[str, Span]] | None:
        """As a weighted sum."""
        one, names = exactly(1), [part.value for part in own.operands]
        if own.op == "getelementptr":
            return [
                (names[0], one),
                *((index.value, exactly(size)) for index, size, _ in steps_of(self._function.layouts, own)),
            ]
        if own.op in ("add", "sub") or own.text.startswith("or disjoint"):
            return [(names[0], one), (names[1], exactly(-1) if own.op == "sub" else one)]
        if own.op in ("mul", "shl") and (fixed := self.of(names[1])).low == fixed.high and abs(fixed.low) < 2**20:
            return [(names[0], fixed if own.op == "mul" else exactly(2 ** min(fixed.low, 32)))]
        return [(names[0], one)] if own.op in _COPIES else None

    def _step(self, value: str, phi: str, loop: Loop, depth: int) -> Span | None:
        """What was added to the phi to give this value."""
        if value == phi:
            return exactly(0)
        terms = self._terms(self.made[value]) if value in self.made and depth < 8 else None
        inner = [term for term in terms or () if self._homes.get(term[0]) in loop.blocks]
        if not terms or len(inner) != 1 or inner[0][1] != exactly(1):
            return None
        step = self._step(inner[0][0], phi, loop, depth + 1)
        for part, gain in (term for term in terms if term != inner[0]):
            step = step and step.plus(self.of(part).times(gain))
        return step

    def count(self, loop: Loop) -> Count | None:
        if loop.header not in self._counts:
            self._counts[loop.header] = None
            tests = (block for block, _ in self._flow.exits(loop) if self._flow.loop_of(block) == loop)
            self._counts[loop.header] = min(filter(None, (self._tested(block, loop) for block in tests)), default=None)
        return self._counts[loop.header]

    def _tested(self, block: str, loop: Loop) -> Count | None:
        end = self._function.blocks[block][-1]
        test = self.made.get(end.operands[0].value) if end.op == "br" else None
        if test is None or test.op != "icmp":
            return None
        stays = test.predicate[-2:] if end.targets[0] in loop.blocks else _OPPOSITE[test.predicate[-2:]]
        a, b = (self.linear(part.value, loop) for part in test.operands)
        if not a or not b or stays == "eq":
            return None
        gap, step = b[0].minus(a[0]), a[1].minus(b[1])
        if step.high < 0:
            gap, step, stays = gap.times(exactly(-1)), step.times(exactly(-1)), _MIRRORED.get(stays, stays)
        if not gap.is_bounded or step.low <= 0 or stays[0] == "g":
            return None
        if gap.high < 0 and (stays == "ne" or test.predicate[0] == "u"):
            return None  # it wraps round
        mean = ((gap.low + gap.high) / 2 + (stays == "le")) / ((step.low + step.high) / 2)
        return Count(max(math.ceil(mean), 0) + 1, max(math.ceil((gap.high + (stays == "le")) / step.low), 0) + 1, block)

    def chance(self, condition: str, usual: Mapping[str, float], depth: int = 0) -> float:
        """That it holds. `usual` gives that by predicate, where the spans do not."""
        own = self.made.get(condition)
        if own is None or depth > 8:
            return 0.5 if (number := number_in(condition)) is None else number
        if own.op in ("and", "or", "xor", "select", "freeze"):
            a, *others = (self.chance(part.value, usual, depth + 1) for part in own.operands)
            b, c = (*others, a, a)[:2]
            return {"and": a * b, "or": a + b - a * b, "xor": a + b - 2 * a * b, "select": a * b + (1 - a) * c}.get(
                own.op, a
            )
        if own.op != "icmp":
            return 0.5
        x, y = (self.of(part.value) for part in own.operands)
        gap, relation = x.minus(y), own.predicate[-2:]
        if bool(x.root) != bool(y.root):
            equal = 0.15 * (ANYWHERE in (x.root, y.root))
        elif gap.is_bounded:
            equal = (gap.low <= 0 <= gap.high) / (gap.high - gap.low + 1)
        else:
            equal = usual["zero" if exactly(0) in (x, y) else "equal"]
        below = min(max(-gap.low / (gap.high - gap.low + 1), 0), 1) if gap.is_bounded else (1 - equal) / 2
        holds = {"eq": equal, "lt": below, "le": min(below + equal, 1)}
        return holds[relation] if relation in holds else 1 - holds[_OPPOSITE[relation]]


def _combined(name: str, a: Span, b: Span, last: Span) -> Span:
    fixed = b.low == b.high and b.low >= 0
    if name in ("add", "or") and (name == "add" or min(a.low, b.low) >= 0):
        return a.plus(b)
    if name == "and" and a.is_bounded and a.low == a.high and b.low == b.high:
        return exactly(int(a.low) & int(b.low))
    if name in ("and", "urem") and b.is_bounded and b.low >= 0:
        return Span(0, min(b.high - (name == "urem"), a.high if a.low >= 0 else FAR))
    if name in ("lshr", "ashr", "udiv", "sdiv") and fixed and a.is_bounded:
        divisor = 2 ** min(b.low, 64) if name.endswith("shr") else max(b.low, 1)
        return Span(a.low // divisor, a.high // divisor)
    if name in ("smin", "umin", "smax", "umax"):
        pick = min if name.endswith("min") else max
        return Span(pick(a.low, b.low), pick(a.high, b.high), a.root).settled()
    rules = {
        "sub": lambda: a.minus(b), "mul": lambda: a.times(b), "select": lambda: b.with_(last),
        "shl": lambda: a.times(exactly(2 ** min(b.low, 64))) if fixed else Span(),
        "xor": lambda: exactly(-1).minus(a) if b == exactly(-1) else Span(),
    }  # fmt: skip
    return rules[name]() if name in rules else Span()
