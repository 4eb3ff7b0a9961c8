"""The `band` stage: the runs of layers that go depth first, so that the arena meets its limit in the fewest cycles."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.facts import refresh_graph_facts
from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.lifetimes import lifetimes
from edgewright.ir.graph import module_fact, record
from edgewright.ir.kernel import Kernel, repeated_kernels, tensor_names
from edgewright.ir.layers import LayerOp, ViewOp, layers, root_of
from edgewright.ir.scalar import axis
from edgewright.mapping.bands import Band, band_of, fuse, stage_kernel
from edgewright.mapping.candidates import PLAIN, Candidate
from edgewright.mapping.choose import Mapper, Room
from edgewright.mapping.rows import Rows
from edgewright.schedule.allocate import Buffer, live_bytes, tensor_buffers
from edgewright.schedule.site import sites

_MOST_LAYERS, _MOST_ROWS = 12, 8
_CRAMPED = 1.05  # times its best cost, at which a layer that lacks scratch is worth making room for
_CYCLES_A_KERNEL, _CYCLES_A_BYTE = 30, 0.7


@dataclass(frozen=True)
class Run:
    """Layers `first` to `last`: in a band, or one as it is. `bytes` are live meanwhile, without scratch."""

    first: int
    last: int
    bytes: int
    band: Band | None = None


@dataclass(frozen=True)
class DepthFirst(ModulePass):
    """Fuse runs of layers into bands. A limit that nothing meets is raised to the least that something does."""

    name = "band"
    repertoire: Repertoire
    budgeted: bool

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not self.budgeted:
            return
        runs = list(_runs(op))
        count = len(list(layers(op)))
        least = [0] + [math.inf] * count
        for run in runs:
            least[run.last + 1] = min(least[run.last + 1], max(least[run.first], run.bytes))
        limit = max(module_fact(op, "arena_limit", 0), int(least[-1]))
        record(op, arena_limit=limit, least_arena=int(least[-1]))
        costs = _Costs(op, self.repertoire, limit)
        cramped = {run.first for run in runs if run.band is None and costs.is_cramped(run)}
        best: list[tuple[float, Run | None]] = [(0, None)] + [(math.inf, None)] * count
        for run in runs:
            wanted = run.band is None or not cramped.isdisjoint(range(run.first, run.last + 1))
            if wanted and run.bytes <= limit and best[run.first][0] < math.inf:
                cost = best[run.first][0] + costs.of(run, limit - run.bytes)
                best[run.last + 1] = min(best[run.last + 1], (cost, run), key=lambda entry: entry[0])
        chosen: list[Band | None] = []
        while (last := best[count][1]) is not None:
            chosen, count = [*chosen, last.band], last.first
        for band in filter(None, chosen):  # the last first, as fusing replaces the value that later ones read
            fuse(band)
        refresh_graph_facts(op)


def _follows(layer: LayerOp, earlier: LayerOp) -> bool:
    op = layer.prev_op
    while isinstance(op, ViewOp):
        op = op.prev_op
    return op is earlier


def _runs(module: ModuleOp) -> Iterator[Run]:
    """In the order of their last layers."""
    ordered, spans, (held, founders) = list(layers(module)), lifetimes(module), tensor_buffers(module)
    load = [*live_bytes(founders), *[0] * len(ordered)]
    older = [
        Buffer(buffer.size, buffer.first + 1, buffer.last) for buffer in held.values() if buffer.last > buffer.first
    ]
    entering, rows = [*live_bytes(older), *[0] * len(ordered)], [Rows.of(layer) for layer in ordered]
    for last, layer in enumerate(ordered):
        yield Run(last, last, load[last])
        size, run = held[layer.result].size if layer.result in held else 0, list[Rows]()
        for first in range(last, max(last - _MOST_LAYERS, -1), -1):
            if (found := rows[first]) is None or (run and not _follows(run[0].layer, found.layer)):
                break
            run.insert(0, found)
            height = run[-1].row.extent
            for rate in (
                n for n in range(1, min(_MOST_ROWS, run[0].row.extent // 2) + 1) if height % n == 0 or n in (2, 4)
            ):
                if (band := band_of(run, rate)) is None:
                    break
                if len(run) > 1:
                    yield Run(first, last, entering[first] + size + band.buffer_bytes, band)
                roots = dict.fromkeys(map(root_of, band.inputs))
                for old in (r for r in roots if size and r in held and spans[r].plain and spans[r].last <= last):
                    if over := band_of(run, rate, old):
                        yield Run(
                            first, last, entering[first] + max(size - held[old].size, 0) + over.buffer_bytes, over
                        )


class _Costs:
    """From the mapper's own candidates. A kernel is searched once for each height of band."""

    def __init__(self, module: ModuleOp, repertoire: Repertoire, limit: int) -> None:
        # A search must not change the bands, as it compares layer with layer.
        self._layers = [(layer, replace(site, variant=(0, 0))) for layer, site in sites(module, repertoire)]
        self._limit = limit
        self._known: dict[object, list[Candidate]] = {}

    def _mapper(self, time: int, room: int) -> Mapper:
        layer, site = self._layers[time]
        return Mapper(site, Room(0, room), tensor_names(layer.body), rewrites=True)

    def _candidates(self, time: int, kernel: Kernel, repeats: int) -> list[Candidate]:
        mapper = self._mapper(time, self._limit)
        choice = mapper.choice(kernel, repeats)
        return choice.candidates if choice else [Candidate.of(PLAIN, "", [kernel], mapper.site, repeats)]

    def _options(self, run: Run) -> Iterator[Sequence[Candidate]]:
        if run.band is None:
            for number, (kernel, repeats) in enumerate(repeated_kernels(self._layers[run.first][0].body)):
                if (run.first, number) not in self._known:
                    self._known[run.first, number] = self._candidates(run.first, kernel, repeats)
                yield self._known[run.first, number]
            return
        outside = run.band.inputs
        for time, stage in enumerate(run.band.stages, run.first):
            key = time, stage.granule, tuple(value in outside for value in stage.rows.layer.inputs)
            if key not in self._known:
                granules, kernel = stage_kernel(run.band, stage, axis("band", 2))
                self._known[key] = self._candidates(time, kernel, granules.extent)
            yield self._known[key]

    def of(self, run: Run, room: int) -> float:
        mapper = self._mapper(run.first, room)
        cost = sum(map(mapper.price, mapper.within_room(list(self._options(run)))))
        if run.band is None:
            return cost
        kernels = sum(stage.height // stage.granule for stage in run.band.stages)
        return cost + kernels * _CYCLES_A_KERNEL + run.band.moved_bytes * _CYCLES_A_BYTE / mapper.site.core.lanes

    def is_cramped(self, run: Run) -> bool:
        return run.bytes > self._limit or self.of(run, self._limit - run.bytes) > _CRAMPED * self.of(run, 1 << 40)
