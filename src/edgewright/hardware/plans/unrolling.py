"""Spelling a command's expressions out for each lane of one nest, and gathering what they read."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.hardware.plans.nests import Fetch, Level, Nest
from edgewright.hardware.plans.polynomials import by_blocks
from edgewright.hardware.plans.runs import Addressing, Run
from edgewright.ir.elements import Element
from edgewright.ir.expand import spelled_out
from edgewright.ir.scalar import ONE, ZERO, Expr, Kind, axis, equal, lift, maximum, minimum, var, where, wrap
from edgewright.ir.tensors import guard_of, index_of, outside_of
from edgewright.ir.traverse import live_reads, rewrite, tree, walk
from edgewright.matching.refusal import Refused

Binding = Mapping[Expr, tuple[Expr, Expr]]  # for each axis: its value in one lane, and whether that is in range
_MOST_DEPTH = 120


def all_of(conditions: Iterable[Expr]) -> Expr:
    return functools.reduce(lambda a, b: a & b, conditions, ONE)


def _spelled(expr: Expr) -> Expr:
    """Logic has only quotients that round down, or towards zero."""
    plain = expr.op not in ("shift", "divide") or expr.attr == "floor" or (expr.op, expr.attr) == ("divide", "zero")
    return expr if plain else spelled_out(expr)


def as_logic(root: Expr) -> Expr:
    if (found := rewrite(root, after=_spelled)).depth > _MOST_DEPTH:
        raise Refused(f"it chains more than {_MOST_DEPTH} operations, which one cycle cannot hold")
    return found


def outside_folds(*roots: Expr) -> list[Expr]:
    """With the outermost reductions themselves."""
    return walk(*roots, enter=lambda part: part.op != "reduce")


def register(name: str, bits: int, like: Expr) -> Expr:
    element = Element(bits, signed=like.lo < 0)
    return var(name, Kind(element.lo, element.hi))


class Unrolling(ABC):
    """`roots` are all that its nest evaluates."""

    def __init__(self, job: Job, chip: Chip, roots: Sequence[Expr]) -> None:
        self.job, self.chip = job, chip
        self.levels: list[tuple[Expr, Level]] = []  # with its axis
        self._places: dict[tuple[str, int, int], dict[tuple[tuple[Expr, ...], Expr], Expr]] = {}
        self._addressing = Addressing({job.value_of(name): operand.align for name, operand in job.fields.items()})
        self._done: dict[object, Expr] = {}
        accesses = [expr for expr in outside_folds(*roots) if expr.op == "read" and not expr.attr.data]
        self._tables = set(live_reads(*(arg for access in accesses for arg in access.args)))
        if any(live_reads(*table.args) for table in self._tables):
            raise Refused("the address of one of its tables comes from another table")

    @abstractmethod
    def _folded(self, fold: Expr, lane: Binding) -> Expr:
        """What stands for a reduction."""

    def lanes_of(self, index: Expr) -> int:
        return min(self.job.lanes[index], index.extent)

    def level(self, index: Expr, name: str, step: int, extent: Expr) -> Expr:
        """Its counter; 0, if one step does all."""
        counter = lift(axis(name, -(-min(extent.hi, index.extent) // step)))
        if counter is not ZERO:
            self.levels.append((index, Level(counter, step, extent)))
        return counter

    def value(self, root: Expr, lane: Binding) -> Expr:
        def special(expr: Expr) -> Expr | None:
            if expr.op == "axis":
                return lane[expr][0]
            if expr.op != "reduce" and (expr.op != "read" or expr.attr.data):
                return None
            key = expr, *(lane[index] for index in self.job.extents if index in expr.free)
            if key not in self._done:
                self._done[key] = (self._folded if expr.op == "reduce" else self._read)(expr, lane)
            return self._done[key]

        return rewrite(root, special, by_blocks)

    def in_range(self, axes: Collection[Expr], lane: Binding) -> Expr:
        return all_of(lane[index][1] for index in self.job.extents if index in axes)

    def _read(self, access: Expr, lane: Binding) -> Expr:
        index, element = tuple(self.value(at, lane) for at in index_of(access)), access.attr.element
        guard = self._addressing.condition(self.value(guard_of(access), lane))
        if (wanted := guard & self.in_range(access.free, lane)) is ZERO:
            return self.value(outside_of(access), lane)
        moving = max((n + 1 for n, (own, _) in enumerate(self.levels) if own in access.free), default=0)
        stage = int(bool(self._tables) and access not in self._tables)
        places = self._places.setdefault((access.attr.name, stage, moving), {})
        fresh = var(f"read.{sum(map(len, self._places.values()))}", Kind(element.lo, element.hi))
        return where(guard, places.setdefault((index, wanted), fresh), self.value(outside_of(access), lane))

    def runs(self, name: str, places: Sequence[tuple[Sequence[Expr], Expr, Expr]]) -> list[Run]:
        view = self.job.views[name]
        return self._addressing.runs(view, self.chip.memory(view.memory), places)

    def filled(self, nest: Nest, written: str | None = None) -> Nest:
        """With its levels, and all that has been read. `written` is the view of its stores."""
        stages: list[list[Fetch]] = [[] for _ in range(1 + bool(self._tables))]
        reread: list[Run] = []
        for (name, stage, moving), places in self._places.items():
            inner = [level for _, level in self.levels[moving:]]
            marks = all_of(equal(level.counter, 0) for level in inner), all_of(level.is_last for level in inner)
            runs = self.runs(name, [(index, wanted, value) for (index, wanted), value in places.items()])
            stages[stage] += [Fetch(run, *marks) for run in runs]
            reread += runs * (name == written and stage == len(stages) - 1)
        return replace(
            nest,
            levels=tuple(level for _, level in self.levels),
            products=tuple((product, *key) for key, product in self._addressing.products.items()),
            stages=tuple(map(tuple, stages)),
            overlap=(*_ends(reread), *_ends(nest.stores)) if reread else (),
        )


def _ends(runs: Sequence[Run]) -> tuple[Expr, Expr]:
    starts = [wrap(Element(run.address_bits + 1), run.address) for run in runs]
    return tree(minimum, starts), tree(maximum, [start + run.length for start, run in zip(starts, runs)])
