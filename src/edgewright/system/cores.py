"""A kernel as a task for the cores: split among them, lowered, and its constants cut out for each tile."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.analysis.work import operations
from edgewright.ir.elements import Array, u8
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import Kernel, case_axis, tensor_names
from edgewright.ir.loops import Code, Let, Pointer, Store, Task, Update, buffers, expressions, map_code, statements
from edgewright.ir.scalar import ONE, Expr, axis, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor, guard_of, outside_of, place_of, read, word
from edgewright.ir.traverse import Linear, live_reads, loads, reductions, rewrite
from edgewright.mapping.choose import Mapper, Room
from edgewright.mapping.products import Products
from edgewright.matching.equations import free_axes
from edgewright.matching.places import Constant, Places
from edgewright.schedule.lower import lower
from edgewright.schedule.plan import plan
from edgewright.schedule.site import Site
from edgewright.system.hardware import Hardware
from edgewright.system.sketches import Footprint
from edgewright.system.stages import Stage
from edgewright.system.tiling import Anchors, Sizes, Tiling
from edgewright.system.timing import task_stage

_FORK_CYCLES, _CALL_CYCLES = 60, 40
_BLOCK = 4  # registers along each side of a typical block


@cache
def _part_counts(rank: int, cores: int) -> list[tuple[int, ...]]:
    """Those that leave no room for one more part along any axis."""
    if rank <= 1:
        return [(cores,)[:rank]]
    firsts = sorted({cores // others for others in range(1, cores + 1)}, reverse=True)
    return [(first, *rest) for first in firsts for rest in _part_counts(rank - 1, cores // first)]


def splits(sizes: Sizes, cores: int, grains: Sizes, overlap: bool = True) -> list[dict[Expr, int]]:
    """The ways to cut a tile into at most `cores` equal parts. The last leaves it whole."""
    sides = [(extent, grains.get(index, 1)) for index, extent in sizes.items()]
    found = dict.fromkeys(
        tuple(min(-(-extent // (count * grain)) * grain, extent) for (extent, grain), count in zip(sides, counts))
        for counts in (*_part_counts(len(sides), cores), [1] * len(sides))
    )
    return [dict(zip(sizes, part)) for part in found if overlap or not any(e % n for (e, _), n in zip(sides, part))]


@dataclass(frozen=True)
class CoreModel:
    """Rough cycles of a kernel on the cores, for any tile of it."""

    kernel: Kernel
    hardware: Hardware

    @cached_property
    def _facts(self) -> tuple[float, int, float, int, set[Expr], list[Footprint]]:
        value, core = self.kernel.value, self.hardware.chip.core
        soft = core.soft_float
        padded = [Footprint.of_read(a, self.kernel.axes) for a in live_reads(value) if guard_of(a) is not ONE]
        each = operations(value, soft_float=soft) + len(live_reads(value)) + 1.5
        if not (found := reductions(value)):
            return (0.8 if value.op == "read" else each + 0.5), 0, 0, 1, set(), []
        count, products = points(reduce_axes(found[0])), Products.of(found[0])
        if products is None or (soft and found[0].real):
            return each + count * (operations(*reduce_terms(found[0]), soft_float=soft) + 2), 0, 0, 1, set(), padded
        columns = {index for index in self.kernel.axes if index not in products.access.free}
        dots = [dot.width for dot in self.hardware.repertoire.dots.values() if dot.elements[0].bits >= 8]
        depth = max(dots, default=1) if columns and not found[0].real else 1
        return each + 1, count, 1 if dots else 2, depth, columns, padded

    def _part_cycles(self, sizes: Sizes) -> float:
        each, count, step, depth, columns, padded = self._facts
        results = math.prod(sizes.values())
        across = math.prod(size for index, size in sizes.items() if index in columns)
        loading = _reloads(across) + _reloads(results // across) if columns else 0.9
        innermost = [1, *sizes.values()][-1]
        staging = sum(footprint.bytes(sizes) for footprint in padded)
        return results * (each + 3 / innermost + -(-count // depth) * (step + loading)) + staging

    @cached_property
    def _best(self) -> dict[tuple[int, ...], tuple[float, dict[Expr, int]]]:
        return {}

    def split(self, sizes: Sizes) -> tuple[float, dict[Expr, int]]:
        tile = {index: sizes.get(index, index.extent) for index in self.kernel.axes}
        if (key := tuple(tile.values())) not in self._best:
            whole = {} if (case := case_axis(self.kernel)) is None else {case: case.extent}
            ways = splits(tile, len(self.hardware.chip.cores), whole, not self._rereads)
            costs = ((self._part_cycles(part) + _CALL_CYCLES + _FORK_CYCLES * (part != tile), part) for part in ways)
            self._best[key] = min(costs, key=lambda cost: cost[0])
        return self._best[key]

    def cycles(self, sizes: Sizes) -> float:
        return self.split(sizes)[0]

    @cached_property
    def _rereads(self) -> bool:
        return rereads(self.kernel)

    @property
    def stages_input(self) -> bool:
        return bool(self._facts[-1])


def rereads(kernel: Kernel) -> bool:
    """Whether it reads its own result, so that no part of it may be done twice."""
    return any(access.attr.name == kernel.output.name for access in live_reads(kernel.value))


def _reloads(extent: int) -> float:
    return -(-extent // _BLOCK) / extent


@dataclass(frozen=True)
class CoreWork:
    stage: Stage
    constants: list[Constant]
    scratch: list[Tensor]
    notes: list[str]


def core_work(kernel: Kernel, hardware: Hardware, places: Places, memory: str, room: tuple[str, int]) -> CoreWork:
    """The task takes its constants in `memory`. `room` is a memory for scratch, and the bytes of it for each core."""
    around = [index for index in free_axes(kernel.value, *kernel.index) if index not in kernel.axes]
    parts = Tiling(CoreModel(kernel, hardware).split({})[1], "part")
    part = replace(kernel.mapped(parts.apply), axes=tuple(a for a in parts.inner.values() if a.extent > 1))
    anchors = Anchors({*part.axes, *(index for found in reductions(part.value) for index in reduce_axes(found))})
    part = replace(
        part, index=tuple(anchors.position(anchors.value(at)) for at in part.index), value=anchors.value(part.value)
    )
    site = Site(hardware.repertoire, frozenset(name for name, (_, alignment) in places.homes.items() if alignment < 4))
    shared = tensor_names([part])
    mapper = Mapper(site, Room(room[1], room[1]), shared | set(places.homes))
    planned, _ = plan(mapper.map_all([part]), site)
    lowered = lower(planned, site, (*around, *parts.counters, *anchors.axes.values()), itertools.count())
    body, constants = _cut_constants(lowered, around, places, memory)
    core, pointers, scratch = axis("core", parts.count), [], {}
    for tensor in buffers(body):
        if tensor.name in shared or tensor.name in places.homes:
            pointers.append(Pointer(tensor, constants[tensor].tensor if tensor in constants else tensor))
        else:
            spacing = -(-tensor.nbytes // 4) * 4
            scratch[tensor] = spacing
    owned = {tensor: Tensor(places.new("scratch", room[0], 4), (n * parts.count,), u8) for tensor, n in scratch.items()}
    pointers += [Pointer(tensor, buffer, spacing=scratch[tensor]) for tensor, buffer in owned.items()]
    task = Task(core, (*parts.lets(core, parts.counters), *anchors.lets, *body), tuple(pointers))
    memories = {p.tensor.name: hardware.chip.memory(places.memory(p.buffer)) for p in pointers}
    return CoreWork(
        task_stage(task, hardware.chip, memories),
        list(constants.values()),
        list(owned.values()),
        [choice.rpartition(": ")[0] for choice in mapper.chosen],
    )


def _cut_constants(
    body: Sequence[Code], around: Sequence[Expr], places: Places, memory: str
) -> tuple[tuple[Code, ...], dict[Tensor, Constant]]:
    """Each table of constants becomes a buffer, which holds only the current tile's part if that is one run of it."""
    offsets: dict[Tensor, list[Linear]] = {}
    for load in loads(*(expr for statement in statements(body) for expr in expressions(statement))):
        tensor, offset = place_of(load)
        if tensor.data is not None:
            offsets.setdefault(tensor, []).append(Linear.of(offset))
    cut: dict[Tensor, tuple[Tensor, Linear]] = {}
    constants = {}
    for table, uses in offsets.items():
        start = uses[0].part(lambda term: term in around)
        size = table.size // points(list(start.terms))
        rests = [use.part(lambda term: term not in start.terms, use.offset).expr for use in uses]  # noqa: B023
        alike = all(use.part(lambda term: term in around) == start for use in uses)
        if (
            not alike
            or any(step % size for step in start.terms.values())
            or any(r.lo < 0 or r.hi >= size for r in rests)
        ):
            start, size = Linear({}, 0), table.size
        limits = None if table.element.real else (table.data.extremes[0].lo, table.data.extremes[1].hi)  # type: ignore[union-attr]
        buffer = Tensor(places.new(table.name, memory, 4), (size,), table.element, limits=limits)
        cut[table] = buffer, start

        def make(
            axes: Sequence[Expr], _: object, table: Tensor = table, row: Expr = start.expr // size, size: int = size
        ) -> Array:
            rows = table.values.astype(table.values.dtype.newbyteorder("<")).reshape(-1, size).view(np.uint8)
            return np.asarray(rows[evaluate(row, axes)])

        constants[buffer] = Constant(buffer.name, memory, buffer.nbytes, tuple(start.terms), make)

    def moved(expr: Expr) -> Expr | None:
        if expr.op not in ("read", "word") or (table := place_of(expr)[0]) not in cut:
            return None
        (buffer, start), offset = cut[table], Linear.of(rewrite(place_of(expr)[1], moved))
        at = offset.part(lambda term: term not in start.terms, offset.offset).expr
        if expr.op == "word":
            return word(buffer, at, expr.attr[1])
        return read(buffer, [at], rewrite(guard_of(expr), moved), rewrite(outside_of(expr), moved))

    def changed(statement: Code) -> Code:
        assert isinstance(statement, Let | Update | Store)
        statement = replace(statement, value=rewrite(statement.value, moved))
        return (
            replace(statement, offset=rewrite(statement.offset, moved)) if isinstance(statement, Store) else statement
        )

    return map_code(body, changed) if cut else tuple(body), constants
