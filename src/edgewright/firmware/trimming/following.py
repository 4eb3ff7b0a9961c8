"""Following a program from its start, on all inputs at once but for the fixed ones.

Code is followed `once` where one pass stands for at most one run of it: each call is then taken apart from the
others, and each turn of a loop. The rest is followed until nothing more changes, with one summary for all the calls
of a function.
"""

import functools
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from edgewright.errors import InputError
from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.trimming.code import RETURN, Code, Op, Region
from edgewright.firmware.trimming.constants import Constants
from edgewright.firmware.trimming.library import Library
from edgewright.firmware.trimming.memory import Memory, State, merge
from edgewright.firmware.trimming.streams import Streams
from edgewright.firmware.trimming.summaries import Summaries
from edgewright.firmware.trimming.values import (
    UNKNOWN,
    Pointer,
    Thing,
    Unknown,
    Value,
    joined,
    made_from,
    things_of,
)
from edgewright.firmware.trimming.visits import Visit

_ENDINGS = "@exit", "@_exit", "@_Exit", "@quick_exit"
_MOST_ONCE = 1_500_000  # operations that are followed once
_MOST_TURNS, _MOST_FREE_TURNS = 300, 8  # of a loop that reads no fixed input: with known branches; with others
_MOST_FREE_WORK, _DEEPEST = 20_000, 8  # operations in a function's calls that read no fixed input; calls of itself


@dataclass
class Arrival:
    """At a block, with the values of its phis; or at the caller, with the result."""

    state: State
    values: list[Value]

    def absorb(self, other: "Arrival") -> bool:
        before, self.values = self.values, [*map(joined, self.values, other.values)]
        return merge(self.state, other.state) or before != self.values


Arrivals = dict[str, Arrival]


@dataclass
class Frame:
    code: Code
    values: dict[str, Value]
    locals: dict[Op | None, Thing]  # None stands for its variadic arguments
    tested: dict[object, tuple[Thing, bool]] = field(default_factory=dict)  # by tests for NULL; true if they hold then
    changed: bool = False
    decided: set[str] = field(default_factory=set)  # blocks whose branch was known, in this turn


def _arrive(arrivals: Arrivals, target: str, arrival: Arrival) -> bool:
    return arrivals.setdefault(target, arrival) is arrival or arrivals[target].absorb(arrival)


class Follower:
    def __init__(
        self,
        module: Module,
        constants: Constants,
        files: Mapping[bytes, str],
        sure: bool,
        seconds: float,
    ) -> None:
        self._module, self._memory, self._deadline = module, Memory(), time.monotonic() + seconds
        self._code = functools.cache(lambda name: Code(name, module.function(name), constants))
        self.library = Library(self._memory, constants, sure)
        self.streams, self._summaries = Streams(self._memory, constants, files), Summaries(self._memory, self._whole)
        self.reached: set[str] = set()
        self.shared: list[Visit] = []
        self.statuses: list[Value] = []  # with which the program may end
        self._work = self._forks = 0
        self._free_work, self._callers = Counter[str](), Counter[str]()

    def run(self, entry: str, outside: Sequence[Thing]) -> Visit:
        """Code that we cannot see knows the things `outside`."""
        self._memory.escape(outside)
        self._settle(None)
        code = self._code(entry)
        status, visit = self._apart(code, [UNKNOWN] * len(code.function.parameters))
        self.statuses += [] if status is None else [status]
        return visit

    def _settle(self, op: Op | None) -> None:
        """A function that has escaped may be called from now on, at any time."""
        memory = self._memory
        while memory.newly_escaped:
            thing = memory.newly_escaped.pop()
            if op and thing.file:
                self.streams.require_closed(op, thing)
            if thing.name in self._module.definitions:
                kept = memory.state, memory.detached, memory.touched, memory.written
                memory.state, memory.detached, memory.touched, memory.written = {}, True, set(), set()
                code = self._code(thing.name)
                result = self._summaries.call(code, [UNKNOWN] * len(code.function.parameters))
                memory.escape(things_of(result or 0))
                memory.state, memory.detached, memory.touched, memory.written = kept

    def _frame(self, code: Code, values: Sequence[Value], own: dict[Op | None, Thing]) -> Frame:
        names = [parameter.value for parameter in code.function.parameters]
        self.reached.add(code.name)
        self._memory.hold(own.setdefault(None, Thing()), made_from(values[len(names) :]).things)
        return Frame(code, dict(zip(names, values)), own)

    def _left(self, frame: Frame, arrivals: Arrivals) -> Value | None:
        if RETURN not in arrivals:
            return None
        self._memory.state = arrivals[RETURN].state
        for thing in frame.locals.values():
            self._memory.state.pop(thing, None)
        return arrivals[RETURN].values[0]

    def _whole(self, code: Code, values: Sequence[Value], own: dict[Op | None, Thing]) -> Value | None:
        """For a summary. None, if it does not return."""
        frame, visit = self._frame(code, values, own), Visit(code, code.whole, True)
        self.shared.append(visit)
        return self._left(frame, self._rolled(frame, visit, Arrival(self._memory.state, [])))

    def _apart(self, code: Code, values: Sequence[Value]) -> tuple[Value | None, Visit]:
        frame, visit = self._frame(code, values, {}), Visit(code, code.whole, not code.is_reducible)
        work, parsed = self._work, self._memory.parsed
        self._callers[code.name] += 1
        arrivals = (self._rolled if visit.rolled else self._once)(frame, visit, Arrival(self._memory.state, []))
        self._callers[code.name] -= 1
        visit.parses = self._memory.parsed > parsed
        self._free_work[code.name] += (self._work - work) * (not visit.parses)
        return self._left(frame, arrivals), visit

    def _once(self, frame: Frame, visit: Visit, start: Arrival) -> Arrivals:
        """Where one pass leads: out of the region, or back to its header."""
        region = visit.region
        arrivals = {region.header: start}
        for block in region.members:
            if arrival := arrivals.pop(block, None):
                if block in region.inner:
                    found = self._loop(frame, region.inner[block], arrival, visit.turns.setdefault(block, []))
                else:
                    found = self._block(frame, visit, block, arrival)
                for target, own in found.items():
                    _arrive(arrivals, target, own)
        return arrivals

    def _loop(self, frame: Frame, loop: Region, start: Arrival, turns: list[Visit]) -> Arrivals:
        """Turn by turn, while a known test keeps it going."""
        leaving: Arrivals = {}
        ends = [b for b in loop.blocks if not all(map(loop.holds, frame.code.ops[b][-1].own.targets))]
        plain, free, goes_on, arrival = 0, 0, True, start
        while True:
            turns.append(visit := Visit(frame.code, loop, not goes_on))
            parsed, forks = self._memory.parsed, self._forks
            frame.decided.difference_update(ends)
            before = Arrival(dict(arrival.state), arrival.values)
            found = (self._once if goes_on else self._rolled)(frame, visit, arrival)
            visit.parses, again = self._memory.parsed > parsed, found.pop(loop.header, None)
            for target, own in found.items():
                _arrive(leaving, target, own)
            if again is None:
                return leaving
            plain, free = (0, 0) if visit.parses else (plain + 1, free + (self._forks > forks))
            goes_on = not frame.decided.isdisjoint(ends) and again != before and self._work < _MOST_ONCE
            goes_on, arrival = goes_on and plain < _MOST_TURNS and free < _MOST_FREE_TURNS, again

    def _rolled(self, frame: Frame, visit: Visit, start: Arrival) -> Arrivals:
        region, epoch = visit.region, None
        arrivals = {region.header: start}
        while frame.changed or epoch != self._memory.epoch:
            frame.changed, epoch, done = False, self._memory.epoch, set()
            for block in region.blocks:
                if arrival := arrivals.get(block):
                    done.add(block)
                    for target, own in self._block(
                        frame, visit, block, Arrival(dict(arrival.state), arrival.values)
                    ).items():
                        frame.changed |= _arrive(arrivals, target, own) and target in done
        return {target: own for target, own in arrivals.items() if not region.holds(target)}

    def _block(self, frame: Frame, visit: Visit, block: str, arrival: Arrival) -> Arrivals:
        memory, code, known = self._memory, frame.code, frame.values
        memory.state, ops = arrival.state, code.ops[block]
        self._work += len(ops)
        if time.monotonic() > self._deadline:
            raise InputError("following the program takes too long: give a longer --timeout")
        for phi, value in zip(code.phis[block], arrival.values):
            self._define(frame, visit, phi.name or "", value)
        for number, op in enumerate(ops, 1):
            values = [known[own] if isinstance(own, str) else own for own in op.operands]
            if number == len(ops):
                break
            result = op.rule(values) if op.rule else self._effect(frame, visit, block, op, values)
            if memory.newly_escaped and not memory.detached:  # or one would seem to be called by another
                self._settle(op)
            if result is None:
                visit.progress[block] = max(number, visit.progress.get(block, 0))
                return {}
            if op.name:
                self._define(frame, visit, op.name, result)
        visit.progress[block] = len(ops)
        if op.kind == "ret":
            return {RETURN: Arrival(memory.state, values or [UNKNOWN])}
        targets = _targets(op, values)
        self._forks += len(targets) > 1
        if len(targets) == 1 < len(op.own.targets):
            frame.decided.add(block)
        visit.edges.update((block, target) for target in targets)
        found = {
            target: Arrival(
                dict(memory.state) if number else memory.state,
                [known[own] if isinstance(own, str) else own for own in code.passed.get((block, target), ())],
            )
            for number, target in enumerate(targets)
        }
        if len(targets) == 2 and op.kind == "br" and (tested := frame.tested.get(op.operands[0])):
            memory.state = found[targets[tested[1]]].state
            memory.store(Pointer(tested[0]), 1, 1)
        return found

    def _define(self, frame: Frame, visit: Visit, name: str, value: Value) -> None:
        if (old := visit.values.get(name)) is not None:
            value = joined(old, value)
        frame.values[name] = visit.values[name] = value

    def _effect(self, frame: Frame, visit: Visit, block: str, op: Op, values: list[Value]) -> Value | None:
        memory = self._memory
        if op.kind == "load":
            found = (
                Unknown(memory.held(values[0]))
                if op.own.is_volatile or not op.bits
                else memory.load(values[0], op.size)
            )
            return found % (1 << op.bits) if isinstance(found, int) and op.bits else found
        if op.kind == "store":
            memory.store(values[1], values[0], op.size)
        elif op.kind == "call":
            return self._call(frame, visit, op, values)
        elif op.kind == "null test":
            frame.tested.pop(op.name, None)
            if isinstance(pointer := values[0], Pointer) and (existence := pointer.thing.existence):
                if memory.load(Pointer(existence), 1) == 1:
                    return int(op.own.predicate == "ne")
                if pointer == Pointer(pointer.thing):
                    frame.tested[op.name] = existence, op.own.predicate == "eq"
            return op.compare(values)
        elif op.kind == "alloca":
            if block == frame.code.whole.header:
                memory.state.pop(thing := frame.locals.setdefault(op, Thing()), None)
                self._summaries.declare(frame.code, thing)
                return Pointer(thing)
        else:
            memory.escape(made_from(values).things)
        return UNKNOWN

    def _call(self, frame: Frame, visit: Visit, op: Op, operands: list[Value]) -> Value | None:
        *values, callee = operands
        if isinstance(callee, Pointer) and callee.thing.name in self._module.declarations:
            return self._outside(frame, visit, op, callee.thing.name, values)
        visit.note(op, None)
        if isinstance(callee, Pointer) and callee.thing.name in self._module.definitions:
            return self._inside(visit, op, callee.thing.name, values)
        # It may be any function that has escaped, and those have been followed already.
        self._memory.escape(made_from([callee, *values]).things)
        return self.library.call(op, "", [], False, Thing())[0]

    def _outside(self, frame: Frame, visit: Visit, op: Op, name: str, values: list[Value]) -> Value | None:
        if "returns_twice" in self._module.attributes(name) or name.startswith("@llvm.eh.sjlj"):
            raise InputError(
                f"{op.line} calls {name[1:]}, which returns twice, and cannot be followed: return errors instead"
            )
        if found := self.streams.redirected(op, name[1:], values):
            visit.note(op, found.call)
            result = self._inside(visit, op, found.call.callee or "", found.values, checked=False)
            return found.handle or result
        result, known = self.library.call(op, name[1:], values, not visit.rolled, frame.locals[None])
        visit.note(op, known)
        self.statuses += values[:1] * (name in _ENDINGS)
        return None if "noreturn" in self._module.attributes(name) else result

    def _inside(self, visit: Visit, op: Op, name: str, values: Sequence[Value], checked: bool = True) -> Value | None:
        code = self._code(name)
        kinds = [own.type for own in code.function.parameters]
        fits = not checked or (
            kinds == [own.type for own in op.own.operands[: len(kinds)]]
            and (not op.name or op.own.type == code.function.result)
        )
        if (
            not fits or "byval(" in code.function.header + op.own.text
        ):  # a call with no prototype; or the callee has a copy
            copied = values if not fits else [v for v, own in zip(values, op.own.operands) if own.type == "ptr"]
            self._memory.escape(made_from(copied).things)
            values = [
                own if fits and isinstance(own, int) else made_from([own])
                for own in (*values, *[UNKNOWN] * (len(kinds) - len(values)))
            ]
        if (
            visit.rolled
            or not fits
            or self._work > _MOST_ONCE
            or self._free_work[name] > _MOST_FREE_WORK
            or self._callers[name] >= _DEEPEST
        ):
            result = self._summaries.call(code, values)
            return result if fits or result is None else made_from([result])
        result, visit.calls[op] = self._apart(code, values)
        return result


def _targets(op: Op, values: Sequence[Value]) -> list[str]:
    targets, choice = op.own.targets, values[0] if values else 1
    if isinstance(choice, int) and targets:
        return [op.cases.get(choice, targets[0]) if op.kind == "switch" else targets[1 - choice]]
    if op.kind == "switch" and isinstance(choice, Unknown):
        targets = [targets[0], *(target for case, target in op.cases.items() if case != choice.unlike)]
    return list(dict.fromkeys(targets))
