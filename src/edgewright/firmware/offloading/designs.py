"""A function and all that it calls, as one accelerator: its schedule, what is copied to it, and its area."""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edgewright.firmware.llvm.flow import Flow
from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.llvm.syntax import Function, Instruction
from edgewright.firmware.offloading.frequencies import Guess, frequencies
from edgewright.firmware.offloading.operations import CALL, unit_of
from edgewright.firmware.offloading.scheduling import WORD, Schedule, bytes_of, pointers_of
from edgewright.firmware.offloading.spans import ANYWHERE, Span, Spans, exactly

LAUNCH_CYCLES, COPY_CYCLES = 24, 4  # to start it and see it end; to start each copy
USUAL_BYTES, USUAL_VALUE, MOST_COPIED = 256, 32, 1 << 16
_INTERFACE_GATES, _RAM_GATES, _ROM_GATES = 1500, 8, 2  # the last two for a byte
_MOST_CONTEXTS = 8  # of a function: sets of arguments for which it is estimated
Runs = Mapping[tuple[str, str], float]  # of each function's blocks


class NoCircuit(Exception):
    """Says where, and why."""


@dataclass(frozen=True)
class Call:
    """What a function is called with, by the names of its parameters."""

    values: Mapping[str, int] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)

    def arguments(self, function: Function) -> tuple[Span, ...]:
        return tuple(
            Span(0, 0, name)
            if kind == "ptr"
            else exactly(min(self.values.get(name[1:], USUAL_VALUE), (1 << int(kind[1:])) - 1))
            if kind[0] == "i"
            else Span()
            for kind, name in function.parameters
        )


class Contexts:
    """The functions of a module, each with the arguments that calls give it."""

    def __init__(self, module: Module) -> None:
        self.module, self.flow = module, functools.cache(lambda name: Flow(module.function(name)))
        self._spans: dict[str, dict[tuple[Span, ...], Spans]] = defaultdict(dict)
        self._runs: dict[tuple[Spans, Guess], Runs] = {}

    def spans(self, name: str, arguments: tuple[Span, ...]) -> Spans:
        known = self._spans[name]
        if arguments not in known and len(known) >= _MOST_CONTEXTS:
            arguments = tuple(Span(root=own.root and ANYWHERE) for own in arguments)
        if arguments not in known:
            known[arguments] = Spans(name, self.module.function(name), self.flow(name), arguments)
        return known[arguments]

    def calls(self, name: str, spans: Spans) -> list[tuple[str, str, Spans]]:
        """Of the module's own functions: the block, the function, and its context."""
        return [
            (block, own.callee, self.spans(own.callee, tuple(spans.of(part.value) for part in own.operands)))
            for block, body in self.module.function(name).blocks.items() for own in body
            if own.callee and own.callee in self.module.definitions
        ]  # fmt: skip

    def own_runs(self, name: str, spans: Spans, guess: Guess) -> dict[str, float]:
        return frequencies(self.module.function(name), self.flow(name), spans, guess)

    def runs(self, name: str, spans: Spans, guess: Guess) -> Runs:
        """For one call. A function that calls itself is counted once."""
        if (spans, guess) not in self._runs:
            self._runs[spans, guess] = {}
            own = self.own_runs(name, spans, guess)
            found = defaultdict[tuple[str, str], float](float, {(name, block): count for block, count in own.items()})
            for block, callee, inner in self.calls(name, spans):
                for place, count in self.runs(callee, inner, guess).items():
                    found[place] += own.get(block, 0) * count
            self._runs[spans, guess] = found
        return self._runs[spans, guess]


class Design:
    """It copies in what it may read, and out what it may write. If that is unknown or large, it works `in_place`."""

    def __init__(self, module: Module, name: str, call: Call) -> None:
        self.module, self.name, self.call, self.contexts = module, name, call, Contexts(module)
        self.spans = self.contexts.spans(name, call.arguments(module.function(name)))
        self.members: dict[str, Spans] = {}  # each function, with the first of its contexts
        self._reached: dict[bool, dict[str, Span]] = {False: {}, True: {}}  # by whether it writes there
        self._visit(name, self.spans, (), set())
        self.extents = {root: self._extent(root) for reached in self._reached.values() for root in reached}
        self.read, self.written = (
            [root for root in self._reached[writes] if self._is_outside(root)] for writes in (False, True)
        )
        copied = sum(self.extents[root] for root in {*self.read, *self.written})
        self.in_place = ANYWHERE in self.extents or copied > MOST_COPIED
        self.schedules = {
            own: Schedule(module.function(own), self.contexts.flow(own), spans, self.in_place)
            for own, spans in self.members.items()
        }

    def _visit(self, name: str, spans: Spans, callers: Sequence[str], seen: set[Spans]) -> None:
        function = self.module.function(name)
        if spans in seen:
            return
        seen.add(spans)
        self.members.setdefault(name, spans)
        for own in function:
            if reason := self._obstacle(own, (*callers, name)):
                raise NoCircuit(f"{function.line_of(own)} {reason}")
            for pointer, writes in pointers_of(own):
                span = spans.of(pointer).plus(Span(0, bytes_of(own, function, spans)))
                root = span.root or ANYWHERE
                self._reached[writes][root] = span.with_(self._reached[writes].get(root, span))
        if not self.contexts.flow(name).is_reducible:
            raise NoCircuit(f"{name[1:]} jumps into the middle of a loop")
        for _, callee, inner in self.contexts.calls(name, spans):
            self._visit(callee, inner, (*callers, name), seen)

    def _obstacle(self, own: Instruction, callers: Sequence[str]) -> str | None:
        unit, callee = unit_of(own), own.callee or ""
        if own.is_volatile:
            return "makes a volatile or atomic access"
        if unit is None or (own.op == "alloca" and any(part.value[0] == "%" for part in own.operands)):
            return f"has an operation with no circuit ({callee[1:] or own.op})"
        if unit is not CALL:
            return None
        if callee[:1] != "@":
            return "has assembly" if callee == "asm" else "calls through a pointer"
        if callee not in self.module.definitions:
            return f"calls {callee[1:]}, which these files do not define"
        return "is recursive" if callee in callers else None

    def _is_outside(self, root: str) -> bool:
        variable = self.module.variables.get(root)
        return ":" not in root and not (variable and variable.sort == "constant")

    def _extent(self, root: str) -> int:
        """Its bytes, as far as it is accessed."""
        first, *others = (reached[root] for reached in self._reached.values() if root in reached)
        span, layouts = first.with_(others[0]) if others else first, self.module.layouts
        if ":" in root:
            name, _, local = root.partition(":")
            return layouts.size(self.members[name].made[local].type)
        if root in self.module.variables:
            whole = layouts.size(self.module.variables[root].type) or USUAL_BYTES
            return min(whole, int(span.high - span.low))
        return self.call.sizes.get(root[1:]) or (
            max(int(span.high), 0) + self.behind(root) if span.is_bounded else USUAL_BYTES
        )

    def behind(self, root: str) -> int:
        """The bytes that are accessed in front of where a pointer points."""
        spans = (reached[root] for reached in self._reached.values() if root in reached)
        return max([0, *(-int(span.low) for span in spans if span.is_bounded)])

    @property
    def transfer_cycles(self) -> int:
        copies = () if self.in_place else (*self.read, *self.written)
        arguments = len(self.module.function(self.name).parameters)
        return LAUNCH_CYCLES + arguments + sum(COPY_CYCLES + math.ceil(self.extents[root] / WORD) for root in copies)

    @property
    def gates(self) -> int:
        memories = Counter[int]()
        for root, size in self.extents.items():
            if ":" in root or not self.in_place:
                memories[_RAM_GATES if ":" in root or self._is_outside(root) else _ROM_GATES] += size
        held = sum(gates * size for gates, size in memories.items())
        return _INTERFACE_GATES + held + sum(schedule.gates for schedule in self.schedules.values())

    def estimated_runs(self, guess: Guess) -> Runs:
        return self.contexts.runs(self.name, self.spans, guess)

    def cycles(self, runs: Runs) -> float:
        """Of one call, with its transfers. A pipeline fills each time that its loop is entered."""
        total = float(self.transfer_cycles)
        for (name, block), count in runs.items():
            timing = self.schedules[name].blocks[block]
            if timing.interval is None:
                total += count * timing.cycles
                continue
            before = (own for own in self.contexts.flow(name).graph.predecessors(block) if own != block)
            entries = min(sum(runs.get((name, own), 0) for own in before), count)
            total += count * timing.interval + entries * (timing.cycles - timing.interval)
        return total

    def core_cycles(self, runs: Runs) -> float:
        """A rough estimate."""
        return 1 + sum(count * self.schedules[name].blocks[block].on_core for (name, block), count in runs.items())
