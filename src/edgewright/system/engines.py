"""One tile of a contraction on a unit: its own memories loaded, the sums started, run and finished, and stored."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.describe.tracing import field_value
from edgewright.ir.kernel import assign
from edgewright.ir.loops import Code, If, Launch, Pointer, Task, buffers
from edgewright.ir.scalar import ZERO, Expr, axis, equal
from edgewright.ir.tensors import index_of, read
from edgewright.ir.traverse import total
from edgewright.matching.assignments import divisors
from edgewright.matching.binding import Bound, Piece, bind
from edgewright.matching.places import Constant, Places
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.cores import splits
from edgewright.system.hardware import Hardware
from edgewright.system.nests import Nest, NoRoom, dense_like
from edgewright.system.sketches import Choice, Footprint, Sketch
from edgewright.system.stages import Stage, drive, femtojoules, step_cycles
from edgewright.system.tiling import Sizes, Tiling

Slots = Mapping[Expr, Expr]
_FORK_CYCLES = 80
_MAX_SHRINKS = 4
_GOOD_ENOUGH = 1.5  # times the beats of a unit whose lanes are all busy


@dataclass(frozen=True)
class Path:
    """The jobs that a sum goes through: a contraction, maps on its result, and perhaps a copy that converts it."""

    roles: tuple[Role, ...]
    slots: tuple[Slots, ...] = ()  # for each role

    @property
    def main(self) -> Role:
        return self.roles[0]


@dataclass(frozen=True)
class EngineWork:
    stage: Stage
    constants: list[Constant]
    lanes: dict[str, int]  # by the name of the axis
    private: dict[str, int]
    beats: float


def engine_work(path: Path, piece: Piece, grains: Sizes, hardware: Hardware, places: Places) -> EngineWork:
    """The piece's operands are at the doors of the unit's memories. `grains` are its axes' least extents."""
    if path.main.job.function:
        return _by_hand(path, piece, grains, hardware, places)
    memories = {memory for role in path.roles for memory in role.job.memories}
    if not any(map(hardware.is_private, memories)):
        return _Engine(path, piece, hardware, places, Choice({a: a.extent for a in piece.axes}, True, 0, 0)).work()
    sketch = _sketch(path, piece, hardware)
    found: list[tuple[EngineWork, Places]] = []
    refusals: list[Refused] = []
    for options in _families(path.main, piece, grains):
        for serial in False, True:
            try:
                found.append(_fitted(path, piece, sketch, options, serial, places))
            except Refused as refusal:
                refusals.append(refusal)
            if found and found[-1][0].beats < _GOOD_ENOUGH * least_beats(path.main, points(piece.axes)):
                break
    if not found:
        raise refusals[-1]
    best, own = min(found, key=lambda entry: entry[0].stage.issue + entry[0].stage.cycles)
    places.homes |= own.homes
    return best


def least_beats(role: Role, terms: int) -> float:
    return terms / math.prod(role.job.lanes[index] for index in role.axes)


def _fitted(
    path: Path, piece: Piece, sketch: Sketch, options: Mapping[Expr, Sequence[int]], serial: bool, places: Places
) -> tuple[EngineWork, Places]:
    """The sketch knows nothing of tables and factors, so tiles may have to shrink to leave them room."""
    room = {memory.name: float(memory.size) for memory in places.chip.memories}
    for _ in range(_MAX_SHRINKS):
        if not (choices := sketch.ranked(options, _orders(piece), room, serial)):
            break
        try:
            return _Engine(path, piece, sketch.hardware, own := places.copy(), choices[0]).work(), own
        except NoRoom as refusal:
            if refusal.memory not in choices[0].used:
                sketch.hold(
                    Footprint.over(
                        piece.axes, refusal.excess / math.prod(choices[0].sizes.values()) * room[refusal.memory]
                    ),
                    refusal.memory,
                    0,
                )
            else:
                room[refusal.memory] = choices[0].used[refusal.memory] * 0.95 / refusal.excess
    raise Refused("even its smallest tiles do not fit the unit's own memories")


def _families(role: Role, piece: Piece, grains: Sizes) -> Iterator[dict[Expr, list[int]]]:
    """A memory with rows of fixed length suits only tiles of that width, so each such axis is also tried held to it."""
    options = {a: [n for n in divisors(a.extent) if n % grains.get(a, 1) == 0] or [a.extent] for a in piece.axes}
    options |= {a: [a.extent] for a in piece.axes if a not in piece.result.free and not role.accumulates}
    holdable = [index for index in grains if len(options[index]) > 1]
    for count in range(len(holdable) + 1 if role.table_axis is None else 1):
        for held in itertools.combinations(holdable, count):
            yield options | {index: options[index][-1:] for index in held}


def _orders(piece: Piece) -> list[list[Expr]]:
    """The sum goes innermost, so that a tile of results is finished before the next is begun."""
    assert piece.weight is not None
    weight, kept = piece.weight, [index for index in piece.axes if index in piece.result.free]
    summed = [index for index in piece.axes if index not in kept]
    by_weights = sorted(kept, key=lambda index: index not in weight.free)
    return [[*kept, *summed]] + [[*by_weights, *summed]] * (by_weights != kept)


def _sketch(path: Path, piece: Piece, hardware: Hardware) -> Sketch:
    main, sketch = path.main, Sketch(hardware)
    assert main.source and main.weights and piece.source is not None and piece.weight is not None
    weights = Footprint.over(
        [a for a in piece.axes if a in piece.weight.free], max(main.weights.view.element.bits / 8, 1)
    )
    for access, footprint in (main.source, Footprint.of_read(piece.source, piece.axes)), (main.weights, weights):
        sketch.bring(footprint, hardware.route(hardware.door(access.memory), access.memory) or [], 0)
    result = Footprint.of_read(piece.result, piece.axes, main.result.view.element.bits / 8)
    if hardware.is_private(main.result.memory):
        sketch.hold(result, main.result.memory, 1)
    lanes = math.prod(main.job.lanes[index] for index in main.axes)
    sketch.work(0, main.lane, lambda sizes: 100 + math.prod(sizes.values()) / lanes)
    return sketch


class _Engine:
    def __init__(self, path: Path, piece: Piece, hardware: Hardware, places: Places, choice: Choice) -> None:
        self.path, self.hardware, self.places, self.tiling = path, hardware, places, Tiling(choice.sizes, "piece")
        self.nest = Nest(hardware, places, self.tiling, choice.serial)
        self.piece = _tiled(piece, self.tiling)
        self.kept = tuple(self.tiling.inner[index] for index in piece.axes if index in piece.result.free)
        self.summing = [counter for index, counter in self.tiling.counter_of.items() if index not in piece.result.free]
        self.placing = [counter for counter in self.tiling.counters if counter not in self.summing]

    def _slots(self, number: int) -> Slots:
        return {slot: self.tiling.apply(value) for slot, value in self.path.slots[number].items()}

    def work(self) -> EngineWork:
        nest, piece, (main, *later) = self.nest, self.piece, self.path.roles
        assert main.source is not None and piece.source is not None
        source = nest.bring(piece.source, piece.axes, main.source.memory, 0)
        # A job on the same lane as the one before it follows that in the same step.
        steps = list(
            itertools.accumulate((a.lane != b.lane for a, b in itertools.pairwise(self.path.roles)), initial=0)
        )
        first, memory = _overwriting(main, self.hardware), main.result.memory
        fill = next(iter(self.hardware.of_kind("fill", memory)), None)
        lead = int(main.accumulates and not first and (fill is None or fill.lane != main.lane))
        if later and later[-1].kind == "copy":
            like, index = dense_like(piece.result, self.kept)
            like = replace(like, element=main.result.view.element)
            sums = read(nest.buffer("sums", like, memory, self.placing, lead + steps[-1]), index)
        else:
            sums = nest.send(piece.result, self.kept, memory, steps[-1], lead + steps[-1])
        if main.accumulates and not first:
            self._clear(sums, fill, -lead)
        bound = bind(main, replace(piece, result=sums, source=source, slots=self._slots(0)), self.places)
        nest.add(nest.launched(bound, 0, self._starting(bound, first) if first else None), 0)
        for number, (role, at) in enumerate(zip(later, steps[1:]), 1):
            written, taken = (piece.result, sums) if role.kind == "copy" else (sums, None)
            try:
                finishing = bind(role, Piece(self.kept, written, taken, slots=self._slots(number)), self.places)
            except Refused as refusal:
                raise Refused(f"{role.title} does not suit its results: {refusal}") from None
            nest.add(nest.launched(finishing, at), at, self.placing, last=True)
        nest.close()
        return EngineWork(
            self._as_one_stage(),
            nest.constants,
            {a.name: n for a, n in bound.lanes.items()},
            nest.private,
            bound.beats * self.tiling.count,
        )

    def _as_one_stage(self) -> Stage:
        stages, count, serial = self.nest.stages, self.tiling.count, self.nest.serial
        if count == 1 and len({(stage.at, stage.lane) for stage in stages}) == 1:
            issue, cycles = sum(stage.issue for stage in stages), sum(stage.cycles for stage in stages)
            lines = tuple(line for stage in stages for line in stage.code)
            return Stage(stages[0].lane, issue, cycles, femtojoules(stages, 1), lines)
        code = drive(stages, self.tiling, serial, self.hardware.chip)
        return Stage(None, float(step_cycles(stages, count, serial).sum()), 0, femtojoules(stages, count), tuple(code))

    def _starting(self, bound: Bound, first: Role) -> list[Code]:
        """The first launch of each sum overwrites, and the others add."""
        values = dict(zip(bound.role.job.fields, bound.launch.fields))
        settings = dict(first.settings)
        fields = tuple(settings.get(field_value(name, f), values[name]) for name, f in first.job.fields.items())
        condition = equal(total([*self.summing, *bound.summed]), 0)
        return [If(condition, (Launch(first.job.unit, first.job.name, fields),), (bound.launch,))]

    def _clear(self, sums: Expr, fill: Role | None, at: int) -> None:
        nest, memory = self.nest, self.path.main.result.memory
        if fill:
            stage = nest.launched(bind(fill, Piece(self.kept, sums), self.places), at)
        elif not self.hardware.is_private(memory):
            stage = nest.on_cores(assign(self.kept, sums.attr, index_of(sums), ZERO), memory, at)
        else:
            hop = (self.hardware.route(self.hardware.door(memory), memory) or [])[-1]
            size = sums.attr.nbytes
            zeros = Constant(
                self.places.new("zeros", hop.source), hop.source, size, (), lambda axes, _: np.zeros(size, np.uint8)
            )
            nest.want([zeros], at)
            stage = nest.copy(hop, sums, read(replace(sums.attr, name=zeros.name), index_of(sums)), self.kept, at)
        nest.add(stage, at, self.placing)


def _tiled(piece: Piece, tiling: Tiling) -> Piece:
    assert piece.source is not None and piece.weight is not None
    result, source, weight = map(tiling.apply, (piece.result, piece.source, piece.weight))
    return Piece(tuple(tiling.inner[index] for index in piece.axes), result, source, weight)


def _overwriting(role: Role, hardware: Hardware) -> Role | None:
    """The variant of an adding command that starts from zero."""

    def meaning(of: Role) -> tuple[object, ...]:
        reads = [(access.read, access.view) for access in of.accesses]
        return of.lane, of.weight, reads, dict(of.job.extents), dict(of.job.fields)

    plain = (r for r in hardware.of_kind("contraction") if not r.accumulates and all(s.operand is None for s in r.tail))
    return next((other for other in plain if role.accumulates and meaning(other) == meaning(role)), None)


def _by_hand(path: Path, piece: Piece, grains: Sizes, hardware: Hardware, places: Places) -> EngineWork:
    """Each core calls the expert's function for its part of the tile."""
    role, kept = path.main, {index: index.extent for index in piece.axes if index in piece.result.free}
    if role.accumulates:
        raise Refused("a hand-written kernel must write its results, not add to them")
    ways = sorted(splits(kept, len(hardware.chip.cores), grains), key=lambda part: math.prod(part.values()))
    refusals = []
    for sizes in ways:
        parts = Tiling({index: sizes.get(index, index.extent) for index in piece.axes}, "part")
        slots = {slot: parts.apply(value) for slot, value in path.slots[0].items()}
        try:
            bound = bind(role, replace(_tiled(piece, parts), slots=slots), places)
        except Refused as refusal:
            refusals.append(refusal)
            continue
        nest, core = Nest(hardware, places, parts, serial=True), axis("core", parts.count)
        nest.add(nest.launched(bound, 0), 0)
        nest.close()
        (stage,) = nest.stages
        pointers = tuple(Pointer(tensor, tensor) for tensor in buffers(stage.code))
        task = Task(core, (*parts.lets(core, parts.counters), *stage.code), pointers)
        cycles = stage.issue + stage.cycles + _FORK_CYCLES
        return EngineWork(
            Stage(None, cycles, 0, stage.femtojoules * parts.count, (task,)),
            nest.constants,
            {},
            {},
            bound.beats * parts.count,
        )
    raise refusals[-1]
