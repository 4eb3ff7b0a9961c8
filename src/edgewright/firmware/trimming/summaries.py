"""One account of all the calls of a function. It is used again while what the function reads is no less known."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from edgewright.firmware.trimming.code import Code, Op
from edgewright.firmware.trimming.memory import Memory, State, common, merge
from edgewright.firmware.trimming.values import Thing, Value, joined, made_from

Locals = dict[Op | None, Thing]


@dataclass(eq=False)
class _Summary:
    values: list[Value]
    entry: State
    locals: Locals = field(default_factory=dict)
    result: Value | None = None  # None, if no call returns
    left: State = field(default_factory=dict)  # in what it writes
    versions: dict[Thing, int] = field(default_factory=dict)  # of what it touches
    is_valid: bool = False
    is_active: bool = False
    is_recursive: bool = False
    was_used: bool = False  # while it was active

    def covers(self, values: Sequence[Value], state: State) -> bool:
        if any(joined(old, new) != old for old, new in zip(self.values, values)):
            return False
        for thing, version in self.versions.items():
            if thing.version != version:
                return False
            old = self.entry.get(thing, thing.first)
            if old and not thing.escaped and common(old, state.get(thing, thing.first)) is not old:
                return False
        return True

    def widen(self, values: Sequence[Value], state: State) -> bool:
        before, self.values = self.values, [*map(joined, self.values, values)]
        return merge(self.entry, state) or before != self.values


class Summaries:
    """`follow` goes through a function from the memory's state, and leaves the state at its end there."""

    def __init__(self, memory: Memory, follow: Callable[[Code, Sequence[Value], Locals], Value | None]) -> None:
        self._memory, self._follow = memory, follow
        self._all: dict[tuple[Code, bool], _Summary] = {}
        self._finished: list[_Summary] = []

    def declare(self, code: Code, local: Thing) -> None:
        """A local of a function that calls itself stands for many, so nothing is known of it."""
        if (summary := self._all.get((code, self._memory.detached))) and summary.is_active and summary.is_recursive:
            self._memory.escape([local])

    def call(self, code: Code, values: Sequence[Value]) -> Value | None:
        memory, count = self._memory, len(code.function.parameters)
        values, state = [*values[:count], made_from(values[count:])], memory.state
        if (summary := self._all.get((code, memory.detached))) is None:
            summary = self._all[code, memory.detached] = _Summary(values, dict(state))
        if summary.is_active:
            summary.was_used = True
            summary.is_valid &= summary.is_recursive and not summary.widen(values, state)
            summary.widen(values, state)
            summary.is_recursive = True
        elif not summary.is_valid or not summary.covers(values, state):
            summary.widen(values, state)
            self._solve(code, summary)
        memory.touched.update(summary.versions)
        memory.written.update(summary.left)
        state.update(summary.left)
        memory.state = state
        return summary.result

    def _solve(self, code: Code, summary: _Summary) -> None:
        memory = self._memory
        outer, start = (memory.touched, memory.written), len(self._finished)
        summary.is_active, summary.is_valid = True, False
        while not summary.is_valid:
            for other in self._finished[start:]:  # they may rest on what this one was thought to do
                other.is_valid = False
            del self._finished[start:]
            summary.is_valid, summary.was_used = True, False
            memory.state, memory.touched, memory.written = dict(summary.entry), set(), set()
            result = self._follow(code, summary.values, summary.locals)
            if self._record(summary, result) and summary.was_used:
                summary.is_valid = False
        summary.is_active = False
        self._finished.append(summary)
        memory.touched, memory.written = outer

    def _record(self, summary: _Summary, result: Value | None) -> bool:
        """Whether it now does more than was thought."""
        memory, before = self._memory, (summary.result, dict(summary.left), summary.versions)
        summary.versions = {thing: thing.version for thing in (*summary.versions, *memory.touched)}
        if result is not None:
            for thing in (memory.written | summary.left.keys()) - set(summary.locals.values()):
                new = memory.state.get(thing, thing.first)
                summary.left[thing] = (
                    common(summary.left[thing], new) if thing in summary.left and summary.was_used else new
                )
            summary.result = (
                result if summary.result is None or not summary.was_used else joined(summary.result, result)
            )
        return before != (summary.result, summary.left, summary.versions)
