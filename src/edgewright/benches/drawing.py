"""Random fields for a command: small where they count loops, at their limits where they are data, and legal."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import ONE, ZERO, Expr, axis
from edgewright.ir.tensors import Tensor, guard_of, index_of, read
from edgewright.ir.traverse import live_reads, substitute, walk

_POPULATION, _MOST_ROUNDS, _MOST_POINTS = 512, 60, 1 << 18
_COUNTS = np.array([1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17, 32, 33, 64, 128, 256])


def accesses_of(job: Job) -> list[Expr]:
    kernels = job.actual or job.kernels
    written = (read(kernel.output, kernel.index) for kernel in kernels)
    return list(dict.fromkeys([*written, *live_reads(*(part for k in kernels for part in (k.value, *k.index)))]))


def _corners(job: Job, axes: Sequence[Expr]) -> Iterator[dict[Expr, Expr]]:
    return (dict(zip(axes, ends)) for ends in itertools.product(*((ZERO, job.extents[a] - 1) for a in axes)))


def conditions(job: Job, chip: Chip) -> dict[Expr, str]:
    """What its fields must meet, each in words. A position that data decides is left out."""
    found = {rule.holds: f"its rule that {rule.reason}" for rule in job.requirements}
    found |= {extent >= 1: "each of its loops runs" for extent in job.extents.values()}
    engines = chip.unit(job.unit).engines
    for engine in (*job.route, job.engine, *(view.owner for view in job.views.values())):
        if engines and engine is not None:
            found[(engine >= 0) & (engine < engines.count)] = "its engines exist"
    for access in accesses_of(job):
        view = job.views[access.attr.name]
        memory, inside = chip.memory(view.memory), f"its indices stay in their view of {view.memory}"
        found[(view.offset >= 0) & (view.offset < memory.size)] = f"its views start in {view.memory}"
        found |= {size >= 1: inside for size in (*view.shape, *view.bounds)}
        for position, size in zip(index_of(access), view.shape) if guard_of(access) is ONE else ():
            axes = [index for index in job.extents if index in position.free]
            for corner in _corners(job, axes) if not live_reads(position) else ():
                found[((at := substitute(position, corner)) >= 0) & (at < size)] = inside
    return {condition: words for condition, words in found.items() if condition is not ONE}


class Drawer:
    """It draws a broken condition's fields again until none is left, for many commands at once."""

    def __init__(self, job: Job, chip: Chip, chance: np.random.Generator) -> None:
        self._job, self._chip, self._chance = job, chip, chance
        self._fields, self._member = [*map(job.value_of, job.fields)], axis("member", _POPULATION)
        views = job.views.values()
        self._conditions = [*conditions(job, chip), *(lanes >= 1 for lanes in job.sized.values())]
        self._conditions += [lanes <= 2 for lanes in job.sized.values()]
        self.counting = set(walk(*job.extents.values(), *(n for view in views for n in (*view.shape, *view.bounds))))
        self._striding = set(walk(*(n for view in views for n in (*view.strides, *view.ring[1:]))))
        self._moving = set(walk(*(at for access in accesses_of(job) for at in index_of(access))))
        engines = (*job.route, job.engine, *(view.owner for view in views))
        self._moving |= set(walk(*job.sized.values(), *(engine for engine in engines if engine is not None)))

    def _value(self, expr: Expr, columns: Mapping[Expr, Array]) -> Array:
        tables = {x: Tensor(x.name, (_POPULATION,), self._job.fields[x.name].element)[self._member] for x in columns}
        return evaluate(substitute(expr, tables), [self._member], {x.name: own for x, own in columns.items()})

    def _address(self, field: Expr, offset: Expr, memory: str) -> Array | None:
        """Values that put a view anywhere in the first part of its memory, if the field alone decides that."""
        start, after = (substitute(offset, {field: n}) for n in (0, 1))
        if start.op != "const" or after.lo <= start.lo:
            return None
        grain, room = self._job.fields[field.name].align, min(self._chip.memory(memory).size * 3 // 4, 1 << 18)
        places = self._chance.integers(0, room // grain + 1, _POPULATION) * grain
        return np.asarray((places - start.lo) // (after.lo - start.lo))

    def _drawn(self, field: Expr) -> Array:
        chance, count = self._chance, _POPULATION
        for view in self._job.views.values():
            for start in (start for start in (view.offset, *view.ring[:1]) if field in walk(start)):
                if (found := self._address(field, start, view.memory)) is not None:
                    return np.clip(found, field.lo, field.hi)
        ends = chance.choice([field.lo, field.hi, 0, 1, *chance.integers(0, 16, 4)], count)
        values = np.where(chance.random(count) < 0.5, ends, chance.integers(field.lo, field.hi, count, endpoint=True))
        if field in self.counting:
            values = chance.choice(
                [0, 0, *_COUNTS], count, p=(weights := 1 / np.sqrt([1, 1, *_COUNTS])) / weights.sum()
            )
        elif field in self._striding:
            values = np.where(chance.random(count) < 0.2, 0, chance.integers(1, 1 << chance.integers(2, 12, count)))
        elif field in self._moving:
            values = chance.integers(0, 1 << chance.choice([1, 2, 2, 2, 6], count), count)
        return np.clip(values, field.lo, field.hi)

    def candidates(self) -> Iterator[tuple[int, ...]]:
        columns = {field: self._drawn(field) for field in self._fields}
        extents = list(self._job.extents.values())
        for _ in range(_MOST_ROUNDS):
            broken = [(self._value(condition, columns) == 0, [condition]) for condition in self._conditions]
            sizes = np.prod([self._value(extent, columns).astype(float) for extent in extents], 0)
            broken.append((np.broadcast_to(sizes > _MOST_POINTS, _POPULATION), extents))
            legal = ~np.any([where for where, _ in broken], 0)
            for member in np.flatnonzero(legal):
                yield tuple(int(columns[field][member]) for field in self._fields)
            for where, roots in (*broken, (legal, self._fields)):
                for field in (field for field in self._fields if where.any() and field in walk(*roots)):
                    columns[field] = np.where(where, self._drawn(field), columns[field])
