"""Choosing tile sizes, from a rough model of a nest that is quick enough to try hundreds."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from edgewright.ir.elements import narrowest
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import Linear
from edgewright.matching.equations import free_axes
from edgewright.matching.refusal import Refused
from edgewright.system.hardware import Hardware, Hop
from edgewright.system.stages import Lane, Stage, total_cycles
from edgewright.system.tiling import Sizes

_COPY_SETUP, _CORE_COPY_RATE = 20, 1.5  # cycles; bytes a cycle
_PATIENCE = 3


class NoRoom(Refused):
    def __init__(self, memory: str, needed: float, room: float) -> None:
        super().__init__(f"its smallest tiles need {needed:,.0f} bytes of {memory}, which has {room:,.0f} free")
        self.memory, self.excess = memory, needed / max(room, 1)


@dataclass(frozen=True)
class Footprint:
    """For each dimension: its extent, the span that no tiling changes, and the step of each axis along it."""

    dimensions: tuple[tuple[int, int, tuple[tuple[Expr, int], ...]], ...]
    element_bytes: float

    @staticmethod
    def of_read(access: Expr, tiled: Collection[Expr], element_bytes: float | None = None) -> "Footprint":
        dimensions = []
        for position, extent in zip(index_of(access), access.attr.shape):
            linear = Linear.of(position)
            steps = tuple((term, abs(scale)) for term, scale in linear.terms.items() if term in tiled)
            rest = linear.part(lambda term: term not in tiled).expr
            regular = position.plain and rest.free.isdisjoint(tiled)
            dimensions.append((extent, rest.hi - rest.lo + 1, steps) if regular else (extent, extent, ()))
        return Footprint(tuple(dimensions), element_bytes or access.attr.element.bits / 8)

    @staticmethod
    def over(axes: Sequence[Expr], element_bytes: float) -> "Footprint":
        """Packed for each tile, and so copied in one run."""
        return Footprint(tuple((0, 1, ((index, 1),)) for index in axes), element_bytes)

    @staticmethod
    def of_constant(constant: Expr) -> "Footprint":
        return Footprint.over(free_axes(constant), 4 if constant.real else narrowest(constant.lo, constant.hi).bits / 8)

    @cached_property
    def axes(self) -> set[Expr]:
        return {index for _, _, steps in self.dimensions for index, _ in steps}

    def period(self, counts: Sizes) -> int:
        """For how many tiles in a row it stays the same."""
        depth = max((n + 1 for n, index in enumerate(counts) if index in self.axes), default=0)
        return math.prod(list(counts.values())[depth:])

    @cached_property
    def _known(self) -> dict[tuple[int | None, ...], tuple[float, int, int]]:
        return {}

    def measure(self, sizes: Sizes) -> tuple[float, int, int]:
        """A tile's bytes, the rows of contiguous bytes in a plane of it, and its planes."""
        if (key := tuple(map(sizes.get, self.axes))) not in self._known:
            counts: list[int] = []
            elements, whole = 1, True
            for extent, span, steps in reversed(self.dimensions):
                size = span + sum(step * (sizes.get(index, index.extent) - 1) for index, step in steps)
                size = min(size, extent or size)
                if not whole and size > 1:
                    counts.append(size)
                elif counts:
                    counts[-1] *= size
                elements, whole = elements * size, (whole or size > 1) and extent in (0, size)
            self._known[key] = elements * self.element_bytes, math.prod(counts[:1]), math.prod(counts[1:])
        return self._known[key]

    def bytes(self, sizes: Sizes) -> float:
        return self.measure(sizes)[0]


@dataclass(frozen=True)
class Choice:
    sizes: dict[Expr, int]  # in the order of the loops
    serial: bool
    cycles: float
    fill: float  # of the fullest memory
    used: Mapping[str, float] = field(default_factory=dict)


@dataclass
class Sketch:
    """`head_start` is the bytes of constants that the layer before could fetch, and the cycles that it would hide."""

    hardware: Hardware
    head_start: tuple[float, float] = (0, 0)
    _buffers: list[tuple[str, Footprint, int]] = field(default_factory=list)
    _copies: list[tuple[Hop, Footprint, int, bool, bool]] = field(default_factory=list)
    _workers: list[tuple[int, Lane | None, Callable[[Sizes], float]]] = field(default_factory=list)

    def hold(self, footprint: Footprint, memory: str, steps: int) -> None:
        self._buffers.append((memory, footprint, steps))

    def work(self, at: int, lane: Lane | None, cycles: Callable[[Sizes], float]) -> None:
        self._workers.append((at, lane, cycles))

    def bring(self, footprint: Footprint, route: Sequence[Hop], at: int, constant: bool = False) -> None:
        for number, hop in enumerate(route):
            self.hold(footprint, hop.target, 1)
            self._copies.append((hop, footprint, at - len(route) + number, False, constant and len(route) == 1))

    def send(self, footprint: Footprint, route: Sequence[Hop], at: int) -> None:
        for number, hop in enumerate(route):
            self.hold(footprint, hop.source, 1)
            self._copies.append((hop, footprint, at + 1 + number, True, False))

    def _copy(self, hop: Hop, footprint: Footprint, sizes: Sizes) -> tuple[Lane | None, float, float]:
        moved, rows, launches = footprint.measure(sizes)
        if hop.role is None:
            return None, _COPY_SETUP + moved / _CORE_COPY_RATE / len(self.hardware.chip.cores), 0
        return hop.role.lane, launches * hop.issue, moved / hop.width + launches * (_COPY_SETUP + rows)

    @property
    def least_cycles(self) -> float:
        """No tiling makes its slowest stage much quicker than it is untiled."""
        return max(cycles({}) for _, _, cycles in self._workers)

    def bytes(self, sizes: Sizes, serial: bool) -> dict[str, float]:
        counts, used = _counts(sizes), dict[str, float]()
        for memory, footprint, steps in self._buffers:
            copies = slots(footprint.period(counts), steps, math.prod(counts.values()), serial)
            used[memory] = used.get(memory, 0) + footprint.bytes(sizes) * copies
        return used

    def shortage(self, options: Mapping[Expr, Sequence[int]], serial: bool, room: Mapping[str, float]) -> NoRoom:
        """The memory that the smallest tiles fill most."""
        needs = self.bytes({index: sizes[-1] for index, sizes in options.items()}, serial) or dict.fromkeys(room, 0.0)
        memory = max(needs, key=lambda name: needs[name] / max(room[name], 1))
        return NoRoom(memory, needs[memory], room[memory])

    def judge(self, sizes: dict[Expr, int], serial: bool, room: Mapping[str, float]) -> Choice:
        counts = _counts(sizes)
        count = math.prod(counts.values())
        used = self.bytes(sizes, serial)
        stages = [
            Stage(lane, _COPY_SETUP, cycles(sizes), at=at) if lane else Stage(None, cycles(sizes), at=at)
            for at, lane, cycles in self._workers
        ]
        spare, hidden = self.head_start
        for hop, footprint, at, last, early in self._copies:
            lane, issue, cycles = self._copy(hop, footprint, sizes)
            period = footprint.period(counts)
            if early and period == count and footprint.bytes(sizes) <= spare:
                cycles, hidden = max(cycles - hidden, 0), max(hidden - cycles, 0)
            stages.append(Stage(lane, issue, cycles, at=at, period=period, last=last))
        fill = max((used[memory] / max(room[memory], 1) for memory in used), default=0)
        return Choice(sizes, serial, total_cycles(stages, count, serial), fill, used)

    def ranked(
        self, options: Mapping[Expr, Sequence[int]], orders: Sequence[Sequence[Expr]], room: Mapping[str, float],
        serial: bool = False,
    ) -> list[Choice]:  # fmt: skip
        """Tilings that fit, the quickest first. `options` has each axis's sizes, largest first."""
        found = [choice for order in orders for choice in self._descent(options, order, room, serial)]
        distinct = {tuple((a, n) for a, n in choice.sizes.items() if n < a.extent): choice for choice in found}
        return sorted((choice for choice in distinct.values() if choice.fill <= 1), key=lambda choice: choice.cycles)

    def _descent(
        self, options: Mapping[Expr, Sequence[int]], order: Sequence[Expr], room: Mapping[str, float], serial: bool
    ) -> Iterator[Choice]:
        """Shrink one axis at a time: whichever gains most room for its cost, and once it fits, most time."""
        if self.shortage({index: options[index] for index in order}, serial, room).excess > 1:
            return
        here = self.judge({index: options[index][0] for index in order}, serial, room)
        best, tries = math.inf, 0
        yield here
        while tries < _PATIENCE:
            smaller = ((index, next((n for n in options[index] if n < here.sizes[index]), 0)) for index in order)
            near = [self.judge({**here.sizes, index: size}, serial, room) for index, size in smaller if size]
            if here.fill <= 1:
                best, tries = (here.cycles, 0) if here.cycles < best else (best, tries + 1)
            if not near:
                return
            yield from near
            if here.fill > 1 and min(choice.fill for choice in near) > 1:
                gaining = [choice for choice in near if choice.fill < here.fill * 0.98] or near
                here = min(gaining, key=lambda choice: choice.cycles**2 * choice.fill)
            else:
                here = min(near, key=lambda choice: (choice.fill > 1, choice.cycles))


def _counts(sizes: Sizes) -> dict[Expr, int]:
    return {index: -(-index.extent // size) for index, size in sizes.items() if size < index.extent}


def slots(period: int, steps: int, count: int, serial: bool) -> int:
    """The copies of a buffer that is filled once a period, and still read `steps` steps later."""
    return 1 if serial else min(1 + -(-steps // period), count // period)


def tile_sizes(extent: int, grain: int = 1) -> list[int]:
    """Sizes in whole grains that waste little, each some way below the last."""
    sizes, count = [extent], 2
    while sizes[-1] > grain:
        near = (-(-extent // (n * grain)) * grain for n in range(count, count + count // 3 + 1))
        size = min(near, key=lambda n: n * -(-extent // n))
        sizes += [size] * (size < sizes[-1])
        count += count // 3 + 1
    return sizes
