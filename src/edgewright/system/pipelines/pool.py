"""Building a pool's engines for a model: how many layers get their own, and how the multipliers are shared out."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from edgewright.describe.engines import Pool
from edgewright.describe.jobs import Job
from edgewright.errors import TargetError
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import ZERO, Expr, axis, const
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import rewrite, substitute
from edgewright.matching.roles import Role, fields_in
from edgewright.system.hardware import Hardware
from edgewright.system.pipelines.driver import Pipeline, Station
from edgewright.system.pipelines.pacing import BLOCK_COUNTS, Pacing
from edgewright.system.pipelines.tasks import Part, Settings, Task

_USUAL_LANES = sorted({factor << bits for factor in (1, 3) for bits in range(12)})
_MOST_POINTS = 256  # that are kept of a frontier
_ROWS_SHARE, _SHARED_ROOM, _LAYER_CYCLES = 0.3, 0.25, 250  # of the memory that is left; of all of it; a driver's own


_DOUBT = 1.1  # on a split's estimate, which misses what its pipeline's rows take from the tiles of the other layers


class _Point(NamedTuple):
    multipliers: int
    cycles: float
    choice: tuple[Any, ...]


def _frontier(points: Iterable[_Point], budget: int) -> list[_Point]:
    kept: list[_Point] = []
    for point in sorted((p for p in points if p.multipliers <= budget), key=lambda point: point[:2]):
        kept += [point] * (not kept or point.cycles < kept[-1].cycles)
    return kept if len(kept) <= _MOST_POINTS else [kept[0], *kept[: 0 : -(len(kept) // _MOST_POINTS + 1)][::-1]]


def kind_of(job: Job) -> tuple[object, ...]:
    """Jobs of one kind can run on one engine."""
    return job.command, tuple(job.sized.values())


@dataclass(frozen=True)
class _Shapes:
    """The lanes that an engine may be built with: a grid, with a side for each of a job's sized axes."""

    job: Job

    @cached_property
    def _sides(self) -> list[tuple[Expr, Array, Array]]:
        """A field, some of its values, and the lanes that those give."""
        sides = []
        for lanes in self.job.sized.values():
            (field, *_), value = fields_in(lanes), axis("value", min(fields_in(lanes)[0].hi, 1 << 12) + 1)
            counts, first = np.unique(evaluate(substitute(lanes, {field: value}), [value]), return_index=True)
            usual = np.isin(counts, _USUAL_LANES)
            sides.append((field, first[usual], counts[usual]))
        return sides

    @cached_property
    def multipliers(self) -> Array:
        fixed = math.prod(lanes for index, lanes in self.job.lanes.items() if index not in self.job.sized)
        return np.array([fixed * math.prod(lanes) for lanes in itertools.product(*(side[2] for side in self._sides))])

    def cycles(self, task: Task) -> Array:
        bound, job = task.trial(1), task.role.job
        assert bound is not None
        axes = [axis(f"side{number}", len(values)) for number, (_, values, _) in enumerate(self._sides)]
        fields = {job.value_of(name): value for name, value in zip(job.fields, bound.launch.fields)}
        fields = {
            f: rewrite(value, lambda e: ZERO if e.op in ("address", "axis") else None) for f, value in fields.items()
        }
        fields |= {field: Tensor.holding("lanes", values)[at] for (field, values, _), at in zip(self._sides, axes)}
        return np.asarray(evaluate(substitute(job.cycles, fields), axes).ravel() * bound.launches, float)

    def _picks(self, shape: int) -> Iterable[tuple[tuple[Expr, Array, Array], int]]:
        picks = np.unravel_index(shape, [len(values) for _, values, _ in self._sides] or [1])
        return zip(self._sides, map(int, picks))

    def settings(self, shape: int) -> Settings:
        return [(field, const(values[pick])) for (field, values, _), pick in self._picks(shape)]

    def title(self, shape: int) -> str:
        return "×".join(str(lanes[pick]) for (_, _, lanes), pick in self._picks(shape))


@dataclass(frozen=True)
class Built:
    pipelines: Sequence[Pipeline]
    shared: Sequence[Role]  # with their engines, for the other layers
    title: str
    others: Sequence[str]  # the pure styles, with their cycles


class _Builder:
    def __init__(self, chains: Sequence[Sequence[Task]], pool: Pool, hardware: Hardware) -> None:
        self.chains, self.pool, self.hardware = chains, pool, hardware
        self.tasks = [task for chain in chains for task in chain]
        self.shapes = {kind_of(task.role.job): _Shapes(task.role.job) for task in self.tasks}
        self.cycles = {task: self._of(task).cycles(task) for task in self.tasks}
        self.memory = hardware.chip.memory(self.tasks[0].role.result.memory)
        self.dedicated = cache(self._dedicated)

    def _of(self, task: Task) -> _Shapes:
        return self.shapes[kind_of(task.role.job)]

    def _alone(self, shapes: _Shapes, cycles: Array) -> list[_Point]:
        order = np.lexsort((cycles, shapes.multipliers))
        gaining = order[cycles[order] < np.minimum.accumulate(np.r_[np.inf, cycles[order]])[:-1]]
        return _frontier(
            (_Point(int(shapes.multipliers[n]), float(cycles[n]), (int(n),)) for n in gaining), self.pool.multipliers
        )

    def _dedicated(self, tasks: tuple[Task, ...], room: int) -> list[_Point]:
        """For each time that its slowest layer may take, each gets the fewest multipliers that keep to that."""
        pacings = {tuple(task.blocks(most) for task in tasks): Pacing(tasks, most) for most in BLOCK_COUNTS}.values()
        own, issue = (
            [self._alone(self._of(t), self.cycles[t]) for t in tasks],
            self.hardware.issue_cycles(tasks[0].role.job),
        )
        fitting, points = [pacing for pacing in pacings if _row_bytes(pacing) <= room], []
        for limit in sorted({point.cycles for frontier in own for point in frontier}) if fitting and all(own) else ():
            picks = [next((point for point in frontier if point.cycles <= limit), frontier[-1]) for frontier in own]
            times, count = [pick.cycles for pick in picks], sum(pick.multipliers for pick in picks)
            for pacing in fitting if count <= self.pool.multipliers else ():
                driving = issue * sum(pace.blocks * task.launches for pace, task in zip(pacing.paces, tasks))
                cycles = max(pacing.cycles(times), driving) + driving / 4 + _LAYER_CYCLES
                points.append(
                    _Point(count, cycles, ((tasks, pacing.most, cycles, [pick.choice[0] for pick in picks]),))
                )
        return _frontier(points, self.pool.multipliers)

    def _shared(self, kind: tuple[object, ...], tasks: Sequence[Task], room: int) -> list[_Point]:
        """Their weights, and tensors of more than `room`, come from main memory. About half of that is hidden."""
        width = self.hardware.chip.code_memory.width
        sides = [[side.attr.nbytes for side in (task.offer.products.access, task.written)] for task in tasks]
        fetching = [(t.constant_bytes(1) + sum(n for n in own if n > room)) / width for t, own in zip(tasks, sides)]
        cycles = sum(np.maximum(self.cycles[t], f) + np.minimum(self.cycles[t], f) / 2 for t, f in zip(tasks, fetching))
        found = self._alone(self.shapes[kind], np.asarray(cycles) + _LAYER_CYCLES * len(tasks))
        return [point._replace(choice=((kind, *point.choice),)) for point in found]

    def split_at(self, count: int) -> _Point | str:
        """The best use of the multipliers if the first `count` layers have their own engines; or why there is none."""
        first, rest = self.tasks[:count], self.tasks[count:]
        kinds = list(dict.fromkeys(kind_of(task.role.job) for task in rest))
        left = self.memory.size - (held := sum(task.constant_bytes(1) for task in first))
        if count + len(kinds) > self.pool.count:
            return f"it would take {count + len(kinds)} engines, of {self.pool.count}"
        if left < self.memory.size * _SHARED_ROOM * bool(rest) or left <= 0:
            return f"their weights would take {held:,} of the {self.memory.size:,} bytes of {self.memory.name}"
        room = 1 << int(left * _ROWS_SHARE).bit_length() >> 1  # in steps, so that frontiers serve many splits
        groups = [self.dedicated(own, room) for chain in self.chains if (own := tuple(t for t in chain if t in first))]
        groups += [
            self._shared(kind, [task for task in rest if kind_of(task.role.job) == kind], room) for kind in kinds
        ]
        found = [_Point(0, 0, ())]
        for group in groups:
            sums = (_Point(a[0] + b[0], a[1] + b[1], a[2] + b[2]) for a in found for b in group)
            found = _frontier(sums, self.pool.multipliers)
        return found[-1] if found else f"it needs more multipliers, or more of {self.memory.name} for its rows"

    def built(self, count: int, point: _Point, others: Sequence[str]) -> Built:
        engines, pipelines, shared, titles = itertools.count(), [], list[Role](), []
        for choice in point.choice:
            if isinstance(choice[0][0], Task):
                tasks, most, cycles, shapes = choice
                stations = [Station(t, [next(engines)], self._of(t).settings(n)) for t, n in zip(tasks, shapes)]
                lanes = ", ".join(self._of(task).title(shape) for task, shape in zip(tasks, shapes))
                title = (
                    f"{len(tasks)} dedicated engine(s) of {lanes} lanes, in {tasks[0].blocks(most)} block(s) of rows"
                )
                pipelines.append(Pipeline(stations, most, cycles, title, holds=True))
                continue
            (kind, shape), engine = choice, const(next(engines))
            for role in (role for role in self.hardware.spread if kind_of(role.job) == kind):
                settings = (role.job.engine, engine), *self.shapes[kind].settings(shape)
                shared.append(replace(role, settings=(*role.settings, *settings)))  # type: ignore[arg-type]
            titles.append(self.shapes[kind].title(shape))
        title = f"{count} of {len(self.tasks)} layers have their own engines"
        title += f", and the rest share engines of {' and '.join(titles)} lanes" * bool(titles)
        return Built(
            pipelines, shared, f"{title}; {point.multipliers:,} multipliers, about {point.cycles:,.0f} cycles", others
        )


def _row_bytes(pacing: Pacing) -> int:
    parts = [Part(task, 0, 1) for task in pacing.tasks]
    leaving = parts[-1].result.tensor.nbytes * min(2 / pacing.paces[-1].blocks, 1)
    return round(leaving) + sum(rows * part.source.row_bytes for rows, part in zip(pacing.waiting, parts))


def from_pool(chains: Sequence[Sequence[Task]], pool: Pool, hardware: Hardware) -> Built:
    builder = _Builder(chains, pool, hardware)
    every = len(builder.tasks)
    counts = (
        sorted({*range(min(every, pool.count) + 1), every}) if pool.dedicated is None else [min(pool.dedicated, every)]
    )
    options: Mapping[int, _Point | str] = {count: builder.split_at(count) for count in counts}
    if not (able := {count: point for count, point in options.items() if not isinstance(point, str)}):
        raise TargetError(
            f"{hardware.chip.name} cannot give {counts[0]} layer(s) engines of their own: {options[counts[0]]}. "
            "Raise its budget, or dedicate fewer."
        )
    count = min(able, key=lambda count: able[count].cycles * (1 if count in (0, every) else _DOUBT))
    pure = (
        (title, options.get(n))
        for n, title in ((0, "shared engines alone"), (every, "an engine for every layer"))
        if n != count
    )
    others = [
        f"{title}: {p if isinstance(p, str) else f'about {p.cycles:,.0f} cycles in all'}" for title, p in pure if p
    ]
    return builder.built(count, able[count], others)
