"""One tile of a contraction on a unit: its own memories loaded, the sums started, run and finished, and stored."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from edgewright.describe.tracing import field_value
from edgewright.ir.kernel import assign
from edgewright.ir.loops import Code, If, Launch, Pointer, Task, buffers
from edgewright.ir.scalar import ONE, ZERO, Expr, axis, equal
from edgewright.ir.tensors import index_of, read
from edgewright.ir.traverse import total
from edgewright.matching.binding import Bound, Piece, bind
from edgewright.matching.copies import transposes
from edgewright.matching.places import Constant, Places
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Access, Role
from edgewright.system.cores import splits
from edgewright.system.hardware import Hardware
from edgewright.system.nests import Nest, dense_like
from edgewright.system.paths import Path, clearing, overwriting
from edgewright.system.stages import Stage, drive, femtojoules, total_cycles
from edgewright.system.tiling import Sizes, Tiling

_FORK_CYCLES = 80


@dataclass(frozen=True)
class EngineWork:
    stage: Stage
    constants: list[Constant]
    lanes: dict[str, int]  # by the name of the axis
    private: dict[str, int]  # bytes of each private memory
    beats: float
    pieces: str = ""  # how a tile is cut for the private memories, if it is


def in_pieces(path: Path, piece: Piece, sizes: Sizes, serial: bool, hardware: Hardware, places: Places) -> EngineWork:
    return _Engine(path, piece, Nest(hardware, places, Tiling(sizes, "piece"), serial)).work(stationary=False)


def in_one_piece(path: Path, piece: Piece, hardware: Hardware, places: Places) -> EngineWork:
    """Its constants are left to the caller, who keeps them in place from tile to tile."""
    whole = Tiling({index: index.extent for index in piece.axes}, "piece")
    return _Engine(path, piece, Nest(hardware, places, whole, serial=True)).work(stationary=True)


class _Engine:
    def __init__(self, path: Path, piece: Piece, nest: Nest) -> None:
        self.path, self.nest, self.hardware, self.places, self.tiling = (
            path,
            nest,
            nest.hardware,
            nest.places,
            nest.tiling,
        )
        self.piece = _tiled(piece, self.tiling)
        self.kept = tuple(self.tiling.inner[index] for index in piece.axes if index in piece.result.free)
        self.summing = [counter for index, counter in self.tiling.counter_of.items() if index not in piece.result.free]
        self.placing = [counter for counter in self.tiling.counters if counter not in self.summing]

    def _slots(self, role: Role) -> dict[Expr, Expr]:
        return {slot: self.tiling.apply(value) for slot, value in self.path.slots.get(role, {}).items()}

    def _of_pixels(self, position: Expr) -> bool:
        assert self.piece.weight is not None
        return any(index in self.kept and index not in self.piece.weight.free for index in position.free)

    def _order(self, access: Access) -> Callable[[Expr], bool]:
        """Sorts the dimensions of a piece as the contraction wants them."""
        last = pixels_last(self.path.main, access)
        return lambda position: self._of_pixels(position) == last

    def work(self, stationary: bool) -> EngineWork:
        nest, piece, path, main = self.nest, self.piece, self.path, self.path.main
        assert main.source is not None and piece.source is not None
        source = nest.bring(piece.source, piece.axes, main.source.memory, 0, order=self._order(main.source))
        # A job on the same lane as the one before it follows that in the same step.
        later = [*path.maps, *[path.store] * (path.store is not None)]
        lanes = [role.lane for role in (main, *later) if role]
        steps = list(itertools.accumulate((a != b for a, b in itertools.pairwise(lanes)), initial=0))
        first = None if path.preset else overwriting(main, self.hardware)
        clears, starter = main.accumulates and not first, path.preset or clearing(main, self.hardware)
        lead = int(clears and (starter is None or starter.lane != main.lane))
        if path.store:
            like, index = dense_like(
                piece.result, self.kept, self._order(main.result) if transposes(path.store) else None
            )
            like = replace(like, element=main.result.view.element)
            sums = read(nest.buffer("sums", like, main.result.memory, self.placing, lead + steps[-1]), index)
        else:
            held = lead + steps[-1]
            sums = nest.send(piece.result, self.kept, main.result.memory, steps[-1], held, self._order(main.result))
        if clears:
            nest.add(self._clearing(sums, starter, -lead), -lead, self.placing)
        bound = bind(main, replace(piece, result=sums, source=source, slots=self._slots(main)), self.places)
        nest.add(nest.launched(bound, 0, self._starting(bound, first) if first else None), 0)
        for role, at in zip(filter(None, later), steps[1:]):
            written, taken = (piece.result, sums) if role is path.store else (sums, None)
            nest.add(
                self._beside(role, Piece(self.kept, written, taken, slots=self._slots(role)), at),
                at,
                self.placing,
                last=True,
            )
        nest.close(handing_over=stationary)
        lanes_by_name = {index.name: count for index, count in bound.lanes.items()}
        count, stage = self.tiling.count, self._as_one_stage()
        pieces = f"{count} pieces of {self.tiling.title}" * (count > 1)
        return EngineWork(stage, nest.constants, lanes_by_name, nest.private, bound.beats * count, pieces)

    def _beside(self, role: Role, piece: Piece, at: int) -> Stage:
        try:
            return self.nest.launched(bind(role, piece, self.places), at)
        except Refused as refusal:
            raise Refused(f"{role.title} does not suit its results: {refusal}") from None

    def _as_one_stage(self) -> Stage:
        stages, count, serial = self.nest.stages, self.tiling.count, self.nest.serial
        if count == 1 and len({(stage.at, stage.lane) for stage in stages}) == 1:
            issue, cycles = sum(stage.issue for stage in stages), sum(stage.cycles for stage in stages)
            lines = tuple(line for stage in stages for line in stage.code)
            return Stage(stages[0].lane, issue, cycles, femtojoules(stages, 1), lines)
        code = drive(stages, self.tiling, serial, self.hardware.chip)
        return Stage(None, total_cycles(stages, count, serial), 0, femtojoules(stages, count), tuple(code))

    def _starting(self, bound: Bound, first: Role) -> list[Code]:
        """The first launch of each sum overwrites, and the others add."""
        values = dict(zip(bound.role.job.fields, bound.launch.fields))
        settings = dict(first.settings)
        fields = tuple(settings.get(field_value(name, f), values[name]) for name, f in first.job.fields.items())
        condition = equal(total([*self.summing, *bound.summed]), 0)
        return [If(condition, (Launch(first.job.unit, first.job.name, fields),), (bound.launch,))]

    def _clearing(self, sums: Expr, starter: Role | None, at: int) -> Stage:
        nest, memory = self.nest, self.path.main.result.memory
        if starter:
            zeros = {step.slot: ZERO for step in starter.tail if step.slot is not None}
            return self._beside(starter, Piece(self.kept, sums, slots=zeros | self._slots(starter)), at)
        if not self.hardware.is_private(memory):
            return nest.on_cores(assign(self.kept, sums.attr, index_of(sums), ZERO), memory, at)
        hop, size = self.hardware.require_route(self.hardware.door(memory), memory)[-1], sums.attr.nbytes
        name = self.places.new("zeros", hop.source)
        nest.want([Constant(name, hop.source, size, (), lambda axes, _: np.zeros(size, np.uint8))], at)
        return nest.copy(hop, sums, read(replace(sums.attr, name=name), index_of(sums)), self.kept, at)


def pixels_last(main: Role, access: Access) -> bool:
    """Whether a contraction has pixels side by side in an operand, and not channels or terms."""
    assert main.weights is not None
    return any(stride is ONE and index not in main.weights.read.free for index, stride in access.strides.items())


def _tiled(piece: Piece, tiling: Tiling) -> Piece:
    assert piece.source is not None and piece.weight is not None
    result, source, weight = map(tiling.apply, (piece.result, piece.source, piece.weight))
    return Piece(tuple(tiling.inner[index] for index in piece.axes), result, source, weight)


def by_hand(path: Path, piece: Piece, grains: Sizes, hardware: Hardware, places: Places) -> EngineWork:
    """Each core calls the expert's function for its part of the tile."""
    role, kept = path.main, {index: index.extent for index in piece.axes if index in piece.result.free}
    if role.accumulates:
        raise Refused("a hand-written kernel must write its results, not add to them")
    ways = sorted(splits(kept, len(hardware.chip.cores), grains), key=lambda part: math.prod(part.values()))
    refusals = []
    for sizes in ways:
        parts = Tiling({index: sizes.get(index, index.extent) for index in piece.axes}, "part")
        slots = {slot: parts.apply(value) for slot, value in path.slots.get(role, {}).items()}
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
