"""Modulo scheduling, placement and routing, in one search over the cells and the cycles of an iteration.

A new iteration starts every `interval` cycles, so whatever is taken in cycle t is taken in t + interval too.
"""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from edgewright.describe.fabric import Fabric
from edgewright.fabrics.dataflow import CARRIED, Node

OUTPUT = 0  # a cell's place for a value that its neighbours can read; its registers are 1 and up
_ATTEMPTS, _CANDIDATES, _MOST_STAGES = 8, 4, 32
_MOVE, _IN_OUTPUT, _IN_REGISTER, _LATER = 3.0, 0.8, 0.2, 0.7  # what the search is charged

Spot = tuple[int, int]  # a cell, and a place in it


class Step(NamedTuple):
    """One cell's work in one cycle: a node's operation, or a move of its value."""

    node: int
    moves: bool
    sources: tuple[Spot | int, ...]  # a number stands for what it does in a node
    output: bool = False
    register: int = 0


@dataclass(frozen=True)
class Schedule:
    interval: int
    steps: dict[tuple[int, int], Step]  # by cycle and cell

    @property
    def length(self) -> int:
        return max(cycle for cycle, _ in self.steps) + 1


class _Way(NamedTuple):
    """How a value comes to be in a spot in some cycle."""

    cost: float
    how: str  # "there", "stays", "tapped", "moved" or "made"
    source: Spot | None = None
    age: int = 1


class _Layout:
    def __init__(self, fabric: Fabric, nodes: Sequence[Node], interval: int) -> None:
        self.fabric, self.nodes, self.interval = fabric, nodes, interval
        self.cells, self.places = range(fabric.rows * fabric.columns), range(fabric.registers + 1)
        linked = [{fabric.source_of(cell, link) for link in range(len(fabric.links))} for cell in self.cells]
        self.readable = [
            [*((cell, place) for place in self.places), *((n, OUTPUT) for n in self.cells if n in near - {cell})]
            for cell, near in zip(self.cells, linked)
        ]
        self.steps: dict[tuple[int, int], Step] = {}
        self.busy: set[tuple[int, int]] = set()  # context and cell; a column's port is a cell below zero
        self.held: dict[tuple[int, Spot], tuple[int, int]] = {}  # by context: the value, and the cycle
        self.made: dict[int, int] = {}  # the cycle of each node that is placed

    def _needs(self, cycle: int, cell: int, memory: bool) -> list[tuple[int, int]]:
        return [(cycle % self.interval, cell), *[(cycle % self.interval, ~(cell % self.fabric.columns))] * memory]

    def is_free(self, cycle: int, cell: int, memory: bool = False) -> bool:
        context = cycle % self.interval
        return (context, cell) not in self.busy and not (
            memory and (context, ~(cell % self.fabric.columns)) in self.busy
        )

    def _start(self, cycle: int, cell: int, step: Step) -> bool:
        memory = self.nodes[step.node].uses_memory and not step.moves
        if not self.is_free(cycle, cell, memory):
            return False
        self.busy.update(self._needs(cycle, cell, memory))
        self.steps[cycle, cell] = step
        self.made.setdefault(step.node, cycle)
        return True

    def _hold(self, value: int, cycle: int, spot: Spot) -> bool:
        return self.held.setdefault((cycle % self.interval, spot), (value, cycle)) == (value, cycle)

    def _write(self, cycle: int, spot: Spot) -> None:
        step, place = self.steps[cycle, spot[0]], spot[1]
        self.steps[cycle, spot[0]] = step._replace(output=True) if place == OUTPUT else step._replace(register=place)

    def ways(self, value: int, first: int, last: int) -> dict[int, dict[Spot, _Way]]:
        """For each cycle up to `last`. A value that is not made yet may be made from cycle `first` on."""
        placed, memory = value in self.made, self.nodes[value].uses_memory
        found: dict[int, dict[Spot, _Way]] = {}
        before: dict[Spot, _Way] = {}
        for cycle in range((self.made[value] if placed else first) + 1, last + 1):
            now, context = dict[Spot, _Way](), cycle % self.interval
            for cell in self.cells:
                step, writing = self.steps.get((cycle - 1, cell)), None
                if step and step.node == value:
                    writing = _Way(0, "tapped")
                elif not placed and self.is_free(cycle - 1, cell, memory):
                    writing = _Way(1, "made")
                elif self.is_free(cycle - 1, cell) and (
                    near := [spot for spot in self.readable[cell] if spot in before]
                ):
                    source = min(near, key=lambda spot: before[spot].cost)
                    writing = _Way(before[source].cost + _MOVE, "moved", source)
                for place in self.places:
                    spot, price = (cell, place), _IN_REGISTER if place else _IN_OUTPUT
                    if (owner := self.held.get((context, spot))) is not None:
                        if owner == (value, cycle):
                            now[spot] = _Way(0, "there")
                        continue
                    best = None if writing and place and step and step.register else writing
                    if (old := before.get(spot)) and old.age < self.interval and (not best or old.cost < best.cost):
                        best = _Way(old.cost, "stays", spot, old.age + 1)
                    if best:
                        now[spot] = best._replace(cost=best.cost + price)
            found[cycle] = before = now
        return found

    def source(self, ways: dict[int, dict[Spot, _Way]], cycle: int, cell: int) -> Spot | None:
        here = ways.get(cycle, {})
        return min(
            (spot for spot in self.readable[cell] if spot in here), key=lambda spot: here[spot].cost, default=None
        )

    def route(self, value: int, ways: dict[int, dict[Spot, _Way]], cycle: int, spot: Spot) -> bool:
        """A long way may cross itself, an interval later."""
        while (way := ways[cycle][spot]).how != "there":
            own = self.nodes[value].operands if way.how == "made" else (way.source or 0,)
            starts = way.how in ("made", "moved")
            if not self._hold(value, cycle, spot) or (
                starts and not self._start(cycle - 1, spot[0], Step(value, way.how == "moved", own))
            ):
                return False
            if way.how != "stays":
                self._write(cycle - 1, spot)
            if way.source is None:
                break
            cycle, spot = cycle - 1, way.source
        return True

    def _spare_register(self, cell: int) -> int | None:
        contexts = range(self.interval)
        return next((n for n in self.places[:0:-1] if all((t, (cell, n)) not in self.held for t in contexts)), None)

    def place(self, number: int, cycle: int, cell: int, first: int) -> bool:
        node, sources = self.nodes[number], list[Spot | int]()
        if not self._start(cycle, cell, Step(number, False, ())):
            return False
        if CARRIED in node.operands:
            if (register := self._spare_register(cell)) is None:
                return False
            for later in range(cycle + 1, cycle + 1 + self.interval):
                self._hold(number, later, (cell, register))
            self._write(cycle, (cell, register))
        elif not node.is_store:  # its result must have somewhere to go, whatever is placed next
            if (place := next((n for n in self.places if self._hold(number, cycle + 1, (cell, n))), None)) is None:
                return False
            self._write(cycle, (cell, place))
        for operand in node.operands:
            spot = self.source(ways := self.ways(operand, first, cycle), cycle, cell) if operand >= 0 else None
            if operand >= 0 and not (spot and self.route(operand, ways, cycle, spot)):
                return False
            sources.append(spot or ((cell, self.steps[cycle, cell].register) if operand == CARRIED else operand))
        self.steps[cycle, cell] = self.steps[cycle, cell]._replace(sources=tuple(sources))
        return True

    def saved(self) -> tuple[object, ...]:
        return dict(self.steps), set(self.busy), dict(self.held), dict(self.made)

    def restore(self, saved: tuple[object, ...]) -> None:
        self.steps, self.busy, self.held, self.made = (part.copy() for part in saved)  # type: ignore[attr-defined]


def _depths(nodes: Sequence[Node]) -> tuple[list[int], list[int]]:
    """Each node's longest path from a source, and the latest cycle for it that delays no store."""
    depths: list[int] = []
    for node in nodes:
        depths.append(max((depths[operand] + 1 for operand in node.operands if operand >= 0), default=0))
    latest = [max(depths)] * len(nodes)
    for number, node in reversed(list(enumerate(nodes))):
        for operand in (operand for operand in node.operands if operand >= 0):
            latest[operand] = min(latest[operand], latest[number] - 1)
    return depths, latest


def _in_order(nodes: Sequence[Node], depths: Sequence[int]) -> list[int]:
    """Each as soon as possible after its operands, the deepest of those first. Sources are made where needed."""
    order: dict[int, None] = {}

    def visit(number: int) -> None:
        if number >= 0 and depths[number] and number not in order:
            for operand in sorted(nodes[number].operands, key=lambda n: -depths[n] if n >= 0 else 0):
                visit(operand)
            order[number] = None

    for number in (number for number, node in enumerate(nodes) if node.is_store):
        visit(number)
    return list(order)


def _candidates(
    layout: _Layout, number: int, first: int, last: int, chance: random.Random
) -> Iterator[tuple[int, int]]:
    node = layout.nodes[number]
    ways = [layout.ways(operand, first - 2, last) for operand in dict.fromkeys(node.operands) if operand >= 0]
    found = []
    for cycle in range(first, last + 1):
        for cell in (cell for cell in layout.cells if layout.is_free(cycle, cell, node.uses_memory)):
            if all(spots := [layout.source(own, cycle, cell) for own in ways]):
                cost = sum(own[cycle][spot].cost for own, spot in zip(ways, spots) if spot) + _LATER * cycle
                blocked = not node.is_store and ((cycle + 1) % layout.interval, (cell, OUTPUT)) in layout.held
                found.append((cost + _MOVE * blocked + chance.random(), cycle, cell))
    return (entry[1:] for entry in sorted(found)[:_CANDIDATES])


def _attempt(fabric: Fabric, nodes: Sequence[Node], interval: int, chance: random.Random) -> Schedule | None:
    layout, (depths, latest) = _Layout(fabric, nodes, interval), _depths(nodes)
    for number in _in_order(nodes, depths):
        ready = [layout.made[operand] + 1 for operand in nodes[number].operands if operand in layout.made]
        first, saved = max([*ready, 2 + latest[number] * (not ready or len(ready) < 2)]), layout.saved()
        for cycle, cell in _candidates(layout, number, first, first + min(interval, 4) + 2, chance):
            if layout.place(number, cycle, cell, first - 2):
                break
            layout.restore(saved)
        else:
            return None
    start = min(cycle for cycle, _ in layout.steps)
    found = Schedule(interval, {(cycle - start, cell): step for (cycle, cell), step in layout.steps.items()})
    return found if found.length <= _MOST_STAGES * interval else None


def least_interval(fabric: Fabric, nodes: Sequence[Node]) -> int:
    """By the cells and the ports alone."""
    accesses = sum(node.uses_memory for node in nodes)
    return max(math.ceil(len(nodes) / fabric.rows / fabric.columns), math.ceil(accesses / fabric.columns))


@lru_cache(1 << 10)
def schedule(fabric: Fabric, nodes: tuple[Node, ...], most: int) -> Schedule | None:
    """With the least interval for which one is found, up to `most`. The search is seeded."""
    for interval in range(least_interval(fabric, nodes), min(most, fabric.contexts) + 1):
        chance = random.Random(interval)
        for _ in range(_ATTEMPTS if len(nodes) > 24 else 4 * _ATTEMPTS):
            if found := _attempt(fabric, nodes, interval, chance):
                return found
    return None
