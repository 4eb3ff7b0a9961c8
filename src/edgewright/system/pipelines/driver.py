"""A pipeline's driver: a launch for each block of each layer, and the transfers between their buffers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewright.ir.elements import u8
from edgewright.ir.expand import expand
from edgewright.ir.kernel import grid
from edgewright.ir.loops import Await, Code, If, Let, nested
from edgewright.ir.scalar import Expr, axis, equal, lift, within
from edgewright.ir.tensors import Tensor
from edgewright.matching.binding import Bound, bind
from edgewright.matching.copies import in_elements
from edgewright.matching.places import Constant
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role
from edgewright.system.hardware import Hardware
from edgewright.system.nests import Nest
from edgewright.system.pipelines.pacing import Pace, Pacing
from edgewright.system.pipelines.tasks import Part, Settings, Slab, Task, placed
from edgewright.system.stages import Stage

HELD = "held"  # the buffer of the constants that stay from boot on


@dataclass(frozen=True)
class Station:
    """A layer in a pipeline: the engines that share it, and the settings of their lanes."""

    task: Task
    engines: Sequence[int]
    settings: Settings = ()


@dataclass(frozen=True)
class Pipeline:
    stations: Sequence[Station]
    most_blocks: int
    cycles: float
    title: str
    holds: bool = False  # its constants, from boot on

    @property
    def held_bytes(self) -> int:
        return self.holds * sum(s.task.constant_bytes(len(s.engines)) * len(s.engines) for s in self.stations)


@dataclass(frozen=True)
class _Buffer:
    slab: Slab
    engine: int = 0
    ring: int = 0  # its bytes, if it is shorter than the slab


def copying(hardware: Hardware, unit: str, source: str, target: str) -> Role:
    """The unit's own, so that its engines wait for it by themselves."""
    for role in (*hardware.spread, *hardware.roles):
        if role.job.unit == unit and role.moves_bytes and (role.source.memory, role.result.memory) == (source, target):  # type: ignore[union-attr]
            return role
    raise Refused(f"{unit} has no command that copies from {source} to {target}")


class _Driver:
    def __init__(self, pipeline: Pipeline, nest: Nest) -> None:
        self.pipeline, self.nest, self.places, self.hardware = pipeline, nest, nest.places, nest.hardware
        self.pacing = Pacing([station.task for station in pipeline.stations], pipeline.most_blocks)
        self.unit, self.step = pipeline.stations[0].task.role.job.unit, axis("step", self.pacing.steps)
        self.used, self.femtojoules = Counter[tuple[str, int]](), 0.0

    def _room(self, memory: str, engine: int, size: int) -> Tensor:
        if not self.hardware.is_private(memory):
            return self.nest.buffer("rows", Tensor("", (size,), u8), memory, (), 0)
        tensor, alignment = Tensor(self.places.new("rows", memory), (size,), u8), self.places.alignments[memory]
        self.nest.fix(tensor, self.used[memory, engine])
        self.used[memory, engine] += -(-size // alignment) * alignment
        return tensor

    def _buffer(self, slab: Slab, memory: str, engine: int, rows: int) -> _Buffer:
        size = min(rows, slab.rows) * slab.row_bytes
        return _Buffer(replace(slab, name=self._room(memory, engine, size).name), engine, size * (rows < slab.rows))

    def _placing(self, role: Role, source: _Buffer, result: _Buffer) -> Settings:
        assert role.source is not None
        return [
            setting
            for access, own in ((role.source, source), (role.result, result))
            for setting in placed(
                access, own.engine, (self.places.offset(own.slab.tensor), own.ring) if own.ring else None
            )
        ]

    def _launches(self, bound: Bound, times: int) -> list[Code]:
        self.femtojoules += bound.femtojoules * times
        return nested(bound.loops, [bound.launch])

    def _transfer(self, source: _Buffer, target: _Buffer, blocks: int, counter: Expr) -> list[Code]:
        """One block of the channels that both have."""
        old, new = source.slab, target.slab
        shared = range(max(old.channels.start, new.channels.start), min(old.channels.stop, new.channels.stop))
        if not shared or source is target:
            return []
        role = copying(self.hardware, self.unit, self.places.memory(old.tensor), self.places.memory(new.tensor))
        axes = row, pixel, channel = grid(
            (old.rows // blocks, old.tensor.size // old.rows // len(old.channels), len(shared))
        )
        sides = (slab.cell(counter * row.extent + row, pixel, channel + shared.start) for slab in (new, old))
        piece = in_elements(role, *sides, axes)  # type: ignore[call-arg, arg-type]
        role = replace(role, settings=(*role.settings, *self._placing(role, source, target)))
        return self._launches(bind(role, piece, self.places), blocks)

    def _loading(self, constants: Sequence[Constant], engine: int) -> list[Code]:
        code: list[Code] = []
        for constant in constants:
            content = Tensor.holding("block", constant.make((), self.nest.resolve).reshape(1, -1), u8)
            if self.pipeline.holds:
                held, alignment = Tensor(HELD, (self.pipeline.held_bytes,), u8), max(self.places.alignments.values())
                self.nest.alias(constant.name, held, self.used[HELD, 0])
                self.nest.at_boot(content, held, self.used[HELD, 0], content.size)
                self.used[HELD, 0] += -(-content.size // alignment) * alignment
                continue
            home, whole = self.hardware.chip.code_memory.name, range(content.size)
            stored = Constant(
                self.places.new("block", home), home, content.size, (), lambda *_, c=content: np.ravel(c.values)
            )
            local = self._room(constant.memory, engine, content.size)
            self.nest.constants.append(stored)
            self.nest.alias(constant.name, local, 0)
            ends = _Buffer(Slab(stored.tensor, whole, stored.name)), _Buffer(Slab(local, whole, local.name), engine)
            code += self._transfer(*ends, 1, lift(0))
        return code

    def _paced(self, pace: Pace, counter: Expr, first: Sequence[Code], each: Sequence[Code]) -> list[Code]:
        since = self.step - pace.delay
        inside = within(since, (0, (pace.blocks - 1) * pace.period))
        active = (since >= 0) & (since <= (pace.blocks - 1) * pace.period) & equal(inside % pace.period, 0)
        lets = [Let(counter, expand(inside // pace.period))] * (counter.extent > 1)
        return [*[If(equal(since, 0), tuple(first), ())] * bool(first), *[If(active, (*lets, *each), ())] * bool(each)]

    def _sources(self, number: int, earlier: Sequence[_Buffer]) -> list[_Buffer]:
        """A part reads the rows in place, if they lie in a memory that the engines share."""
        station = self.pipeline.stations[number]
        memory, parts = station.task.role.source.memory, station.task.parts(len(station.engines))  # type: ignore[union-attr]
        if len(earlier) == 1 and self.places.memory(earlier[0].slab.tensor) == memory and self._is_shared(memory):
            return [earlier[0]] * len(parts)
        rows = self.pacing.waiting[number]
        return [self._buffer(part.source, memory, engine, rows) for part, engine in zip(parts, station.engines)]

    def _is_shared(self, memory: str) -> bool:
        return self.hardware.chip.memory(memory).copies == 1

    def _result(self, number: int, part: Part, engine: int, output: _Buffer) -> _Buffer:
        memory, blocks = part.task.role.result.memory, self.pacing.paces[number + 1].blocks
        last = number + 1 == len(self.pipeline.stations)
        if last and self.places.memory(output.slab.tensor) == memory:
            return output
        rows = (
            self.pacing.waiting[number + 1] if self._is_shared(memory) and not last else 2 * part.result.rows // blocks
        )
        return self._buffer(part.result, memory, engine, rows)

    def stage(self) -> Stage:
        stations, paces = self.pipeline.stations, self.pacing.paces
        first, last = Part(stations[0].task, 0, 1).source, Part(stations[-1].task, 0, 1).result
        earlier, output = [_Buffer(replace(first, name=first.whole.name))], _Buffer(replace(last, name=last.whole.name))
        counters, code = [axis(f"block{number}", pace.blocks) for number, pace in enumerate(paces)], list[Code]()
        loading, work = list[Code](), list[Code]()
        for number, station in enumerate(stations):
            sources, before = self._sources(number, earlier), (paces[number].blocks, lift(counters[number]))
            work += [
                line for old in earlier for new in dict.fromkeys(sources) for line in self._transfer(old, new, *before)
            ]
            code += self._paced(paces[number], counters[number], loading, work)
            loading, work, earlier, blocks = [], [], [], paces[number + 1].blocks
            for part, engine, source in zip(station.task.parts(len(station.engines)), station.engines, sources):
                earlier.append(result := self._result(number, part, engine, output))
                role = station.task.role
                settings = [*station.settings, (role.job.engine, lift(engine)), *self._placing(role, source, result)]
                bound = part.bound(blocks, lift(counters[number + 1]), source.slab, result.slab, settings, self.places)  # type: ignore[arg-type]
                loading += self._loading(bound.constants, engine)
                work += self._launches(bound, blocks)
        work += [line for old in earlier for line in self._transfer(old, output, paces[-1].blocks, lift(counters[-1]))]
        code += self._paced(paces[-1], counters[-1], loading, work)
        return Stage(None, self.pipeline.cycles, 0, self.femtojoules, (*nested([self.step], code), Await(self.unit)))


def build(pipeline: Pipeline, nest: Nest) -> None:
    nest.add(_Driver(pipeline, nest).stage(), 0)
