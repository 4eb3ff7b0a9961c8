"""A function as a state machine: each block is scheduled on a few shared units and memory ports."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from edgewright.firmware.llvm.flow import Flow, Loop
from edgewright.firmware.llvm.syntax import Function, Instruction
from edgewright.firmware.offloading.operations import ACCESS, CALL, COPY, WIRE, Unit, unit_of, words_of
from edgewright.firmware.offloading.spans import ANYWHERE, Span, Spans

PORTS, BUS_PORTS, BUS_CYCLES = 2, 1, 2  # of each of its own memories; and to the core's memory, with a load's cycles
WORD = 4  # bytes that a copy moves in a cycle
_UNKNOWN_COPY, _REGISTER_GATES, _SHARING_GATES, _STATE_GATES = 64, 6 * 32, 150, 30


@dataclass(frozen=True)
class Timing:
    """Of one block. A loop of one block is pipelined, and starts a turn every `interval` cycles."""

    cycles: int
    interval: int | None
    critical_path: int  # its cycles with any number of units and ports
    port_cycles: float  # that its busiest memory needs
    on_core: float


def pointers_of(own: Instruction) -> list[tuple[str, bool]]:
    """Those that it accesses, and whether it writes there."""
    if own.op in ("load", "store"):
        return [(own.operands[-1].value, own.op == "store")]
    both = (
        [(part.value, not number) for number, part in enumerate(own.operands[:2]) if part.type == "ptr"]
        if own.op == "call"
        else []
    )
    return both if both and unit_of(own) is COPY else []


def bytes_of(own: Instruction, function: Function, spans: Spans) -> float:
    """That an access moves."""
    if own.op == "call":
        return length.high if (length := spans.of(own.operands[2].value)).is_bounded else _UNKNOWN_COPY
    return function.layouts.size(own.type if own.op == "load" else own.operands[0].type)


class Schedule:
    """With `in_place`, all but its local arrays are reached over the bus."""

    def __init__(self, function: Function, flow: Flow, spans: Spans, in_place: bool) -> None:
        self._function, self._spans, self._in_place = function, spans, in_place
        self._shared: dict[str, tuple[int, int]] = {}  # the most of each unit that are busy at once, and its gates
        self._own_gates = 0
        single = {loop.header: loop for loop in flow.loops if len(loop.blocks) == 1}
        self.blocks = {name: self._timed(function.blocks[name], single.get(name)) for name in flow.order}
        self.gates = self._own_gates + sum(count * gates for count, gates in self._shared.values())

    def _memory(self, own: Instruction) -> str:
        root = self._spans.of(own.operands[-1].value).root or ANYWHERE
        return "bus" if self._in_place and ":" not in root else root

    def _unit(self, own: Instruction) -> Unit:
        """A memory's ports are units too."""
        unit = unit_of(own) or WIRE
        if unit is COPY:
            length = bytes_of(own, self._function, self._spans)
            return unit._replace(
                cycles=unit.cycles + length // WORD * (1 + self._in_place), on_core=unit.on_core + length
            )
        if unit.name != ACCESS.name:
            return unit
        far = (memory := self._memory(own)) == "bus"
        cycles = (BUS_CYCLES if far and own.op == "load" else 1) + words_of(own) - 1
        return unit._replace(name=f"port {memory}", cycles=cycles, most=BUS_PORTS if far else PORTS, busy=words_of(own))

    def _may_meet(self, a: Instruction, b: Instruction) -> bool:
        if "call" in (a.op, b.op):
            return True
        x, y = (self._spans.of(own.operands[-1].value) for own in (a, b))
        if "store" not in (a.op, b.op) or (x.root != y.root and ANYWHERE not in (x.root, y.root)):
            return False
        return x.root != y.root or (x.low < y.high + self._size(b) and y.low < x.high + self._size(a))

    def _size(self, own: Instruction) -> float:
        return bytes_of(own, self._function, self._spans)

    def _timed(self, block: list[Instruction], loop: Loop | None) -> Timing:
        units = [self._unit(own) for own in block]
        numbers = {own.name: number for number, own in enumerate(block) if own.name}
        after = [[numbers[name] for name in own.uses if name in numbers] * (own.op != "phi") for own in block]
        ordered = [n for n, unit in enumerate(units) if unit.name.startswith(("port", CALL.name, COPY.name))]
        for place, number in enumerate(ordered):
            after[number] += [other for other in ordered[:place] if self._may_meet(block[other], block[number])]
        booked = Counter[tuple[str, int]]()
        ends = _ends(units, after, booked)
        cycles, needs = max(math.ceil(max(ends) - 1e-9), 1), Counter[str]()
        for unit in (unit for unit in units if unit.most):
            needs[unit.name] += unit.busy / unit.most  # type: ignore[assignment]
        self._count_gates(block, units, booked, cycles)
        interval = None
        if loop and not any(unit.name in (CALL.name, COPY.name) for unit in units):
            least = max([1, *needs.values(), *self._recurrences(block, loop, units, after, numbers)])
            interval = min(math.ceil(least - 1e-9), cycles)
        ports = max((need for name, need in needs.items() if name.startswith("port")), default=0)
        free = max(math.ceil(max(_ends(units, after, None)) - 1e-9), 1)
        return Timing(cycles, interval, free, ports, sum(unit.on_core for unit in units))

    def _recurrences(
        self,
        block: list[Instruction],
        loop: Loop,
        units: list[Unit],
        after: list[list[int]],
        numbers: Mapping[str, int],
    ) -> list[float]:
        """The cycles from each value that one turn takes to where it is made for the next."""
        pairs = [
            (number, numbers[value]) for number, own in enumerate(block) if own.op == "phi"
            for value, _ in own.incoming if value in numbers
        ]  # fmt: skip
        loads, stores = ([n for n, own in enumerate(block) if own.op == op] for op in ("load", "store"))
        pairs += [
            (a, b)
            for a in loads
            for b in stores
            if self._may_meet(block[a], block[b]) and not self._walk(block[a], block[b], loop)
        ]
        found = []
        for first, last in pairs:
            path = {first: units[first].cycles}
            for number in range(first + 1, last + 1):
                if before := [path[other] for other in after[number] if other in path]:
                    path[number] = max(before) + units[number].cycles
            found.append(path.get(last, 0))
        return found

    def _walk(self, load: Instruction, store: Instruction, loop: Loop) -> bool:
        """Whether they go through an array together, so that no turn reads what another wrote."""
        pointer = load.operands[0].value
        moving = self._spans.linear(pointer, loop)
        return pointer == store.operands[1].value and moving is not None and moving[1] != Span(0, 0)

    def _count_gates(
        self, block: list[Instruction], units: list[Unit], booked: Counter[tuple[str, int]], cycles: int
    ) -> None:
        self._own_gates += cycles * _STATE_GATES
        for own, unit in zip(block, units):
            held = own.op == "phi" or (unit.cycles >= 1 and own.name is not None)
            self._own_gates += (_SHARING_GATES if unit.most else unit.gates) + held * _REGISTER_GATES * words_of(own)
            if unit.most and not unit.name.startswith("port"):
                busy = max(count for (name, _), count in booked.items() if name == unit.name)
                count, gates = self._shared.get(unit.name, (0, 0))
                self._shared[unit.name] = max(count, busy), max(gates, unit.gates)


def _ends(units: list[Unit], after: list[list[int]], booked: Counter[tuple[str, int]] | None) -> list[float]:
    """Each operation starts as soon as it can. Without `booked`, no unit is ever busy."""
    ends: list[float] = []
    for unit, before in zip(units, after):
        start = max((ends[number] for number in before), default=0.0)
        if unit.cycles >= 1 or start % 1 + unit.cycles > 1 + 1e-9:
            start = cycle = math.ceil(start - 1e-9)
            while booked is not None and unit.most:
                taken = [(unit.name, cycle + later) for later in range(unit.busy)]
                if all(booked[own] < unit.most for own in taken):
                    booked.update(taken)
                    start = cycle
                    break
                cycle += 1
        ends.append(start + unit.cycles)
    return ends
