"""Sharing a mesh's engines out: a chain is cut into pipelines, and each layer of one into parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from edgewright.describe.engines import Mesh
from edgewright.system.hardware import Hardware
from edgewright.system.pipelines.driver import Pipeline, Station
from edgewright.system.pipelines.pacing import BLOCK_COUNTS, Pacing
from edgewright.system.pipelines.tasks import Part, Task

_MOST_LAYERS = 8  # in one pipeline
_SLACK = 0.95  # of an engine's memory, for alignment


@dataclass(frozen=True)
class _Estimate:
    mesh: Mesh
    hardware: Hardware
    pacing: Pacing

    def fits(self, number: int, parts: int) -> bool:
        task, blocks = self.pacing.tasks[number], self.pacing.paces[number + 1].blocks
        if task.trial(parts) is None:
            return False
        part, memory = Part(task, 0, parts), self.hardware.chip.memory(task.role.result.memory)
        rows = self.pacing.waiting[number] * part.source.row_bytes + part.result.tensor.nbytes * min(2 / blocks, 1)
        return rows + task.constant_bytes(parts) <= memory.size * _SLACK

    def cycles(self, splits: Sequence[int]) -> float:
        """The engines, the driver and the links at the edge work at the same time, but weights must come first."""
        tasks, paces, link = self.pacing.tasks, self.pacing.paces, self.mesh.link
        times, launches, weights = [], 0, 0
        for task, parts, senders, before, pace in zip(tasks, splits, [1, *splits], paces, paces[1:]):
            bound, source = task.trial(parts), Part(task, 0, parts).source
            assert bound is not None
            transfers = senders * parts if len(source.channels) == source.whole.shape[-1] else max(senders, parts)
            # All that a layer's parts take comes over the few links between their row of the mesh and the one before.
            carried = source.tensor.nbytes * parts / link + before.blocks * transfers * self.mesh.hop
            times.append(max(bound.cycles, carried))
            launches += before.blocks * transfers + parts * (pace.blocks * bound.launches + len(bound.constants))
            weights += task.constant_bytes(parts) * parts
        launches += paces[-1].blocks * splits[-1]
        issue, leaving = launches * self.hardware.issue_cycles(tasks[0].role.job), tasks[-1].written.attr.nbytes / link
        first = tasks[0].constant_bytes(splits[0]) * splits[0] / link
        return max(self.pacing.cycles(times), issue, leaving) + max(first, weights / link / 2) + issue / 4

    def best(self) -> tuple[float, list[int]] | None:
        """Whichever layer gains most from more engines gets them, while there are any."""
        options = [
            [parts for parts in task.splits(self.mesh.count) if self.fits(number, parts)]
            for number, task in enumerate(self.pacing.tasks)
        ]
        if not all(options) or sum(splits := [own[0] for own in options]) > self.mesh.count:
            return None
        found = [(self.cycles(splits), splits)]
        while True:
            larger = ((n, next((p for p in own if p > splits[n]), None)) for n, own in enumerate(options))
            nearby = [[*splits[:n], parts, *splits[n + 1 :]] for n, parts in larger if parts]
            if not (steps := [(self.cycles(near), near) for near in nearby if sum(near) <= self.mesh.count]):
                return min(found)
            found.append(min(steps))
            splits = found[-1][1]


def _snake(mesh: Mesh) -> list[int]:
    """Each engine is a neighbour of the one before."""
    rows = (range(row * mesh.columns, (row + 1) * mesh.columns) for row in range(mesh.rows))
    return [engine for number, row in enumerate(rows) for engine in row[:: -1 if number % 2 else 1]]


def _pipeline(tasks: Sequence[Task], mesh: Mesh, hardware: Hardware) -> Pipeline | None:
    distinct = {tuple(task.blocks(most) for task in tasks): most for most in BLOCK_COUNTS}.values()
    tried = ((_Estimate(mesh, hardware, Pacing(tasks, most)).best(), most) for most in distinct)
    if not (found := [(*best, most) for best, most in tried if best]):
        return None
    (cycles, splits, most), engines = min(found), iter(_snake(mesh))
    stations = [Station(task, [next(engines) for _ in range(parts)]) for task, parts in zip(tasks, splits)]
    shared = f"a pipeline of {len(tasks)} layers, on {' + '.join(map(str, splits))}" if tasks[1:] else f"on {splits[0]}"
    return Pipeline(
        stations, most, cycles, f"{shared} of {mesh.count} engines, in {tasks[0].blocks(most)} block(s) of rows"
    )


def on_mesh(chain: Sequence[Task], mesh: Mesh, hardware: Hardware) -> list[Pipeline]:
    """A layer that fits no engines' memories is left out."""
    best: list[tuple[int, float, list[Pipeline]]] = [(0, 0, [])]  # for each length: layers left out, and cycles
    for end in range(1, len(chain) + 1):
        options = [(best[-1][0] + 1, *best[-1][1:])]
        for start in reversed(range(max(end - _MOST_LAYERS, 0), end)):
            if (pipeline := _pipeline(chain[start:end], mesh, hardware)) is None:
                break
            left_out, cycles, before = best[start]
            options.append((left_out, cycles + pipeline.cycles, [*before, pipeline]))
        best.append(min(options, key=lambda option: (option[0], option[1] or math.inf)))
    return best[-1][2]
