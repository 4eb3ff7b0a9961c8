"""A command as two loop nests that run side by side: one makes blocks of sums, and one finishes and stores them.

A nest steps once a beat. Each of its stages fetches runs: tables first, if addresses come from any, and then operands.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.hardware.plans.polynomials import by_blocks
from edgewright.hardware.plans.runs import Addressing, Run
from edgewright.hardware.plans.widths import Use, whole, widths
from edgewright.ir.elements import Element
from edgewright.ir.expand import spelled_out
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import (
    ONE,
    ZERO,
    Expr,
    Kind,
    apply,
    axis,
    const,
    equal,
    lift,
    maximum,
    minimum,
    reduce,
    reduce_axes,
    reduce_terms,
    var,
    where,
    wrap,
)  # fmt: skip
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, live_reads, rewrite, walk
from edgewright.matching.refusal import Refused

Binding = Mapping[Expr, tuple[Expr, Expr]]  # for each axis: its value in one lane, and whether that is in range


class Level(NamedTuple):
    counter: Expr  # of its steps
    step: int
    extent: Expr

    @property
    def is_last(self) -> Expr:
        return self.extent <= self.counter * self.step + self.step


class Fetch(NamedTuple):
    """A run that the innermost levels leave alone is fetched once, and kept until they end."""

    run: Run
    begins: Expr
    ends: Expr


class Total(NamedTuple):
    """A register takes `value` in the beats in which `counts`. `kept` gets the last one of a block."""

    register: Expr
    value: Expr
    counts: Expr
    kept: Expr | None = None


@dataclass(frozen=True)
class Nest:
    levels: tuple[Level, ...]
    products: tuple[tuple[Expr, Expr, Expr], ...]  # a register, which holds a counter times a factor
    stages: tuple[tuple[Fetch, ...], ...]
    ends_block: Expr
    totals: tuple[Total, ...] = ()
    stores: tuple[Run, ...] = ()
    takes_sums: bool = False
    overlap: tuple[Expr, ...] = ()  # if it reads its own results: the ends of what a beat reads, and of what it writes

    @property
    def fetches(self) -> list[Fetch]:
        return [fetch for stage in self.stages for fetch in stage]

    def uses(self) -> Iterator[tuple[int, Use]]:
        """What is needed, and after how many stages."""
        last = len(self.stages)
        yield from ((0, whole(part)) for level in self.levels for part in (level.counter, level.is_last))
        runs = [(number, fetch.run) for number, stage in enumerate(self.stages) for fetch in stage]
        for number, run in (*runs, *((last, run) for run in self.stores)):
            yield from ((number, whole(part)) for part in (run.strays, *(member.wanted for member in run.members)))
            yield number, (run.address, run.address_bits)
        for number, stage in enumerate(self.stages):
            yield from ((number + late, whole(f.ends if late else f.begins)) for f in stage for late in (0, 1))
        yield from ((last, (member.value, run.element.bits)) for run in self.stores for member in run.members)
        yield from ((last, whole(part)) for own in self.totals for part in own[:3])
        yield last, whole(self.ends_block)
        yield from ((last - 1, whole(end)) for end in self.overlap)

    @functools.cached_property
    def known_after(self) -> dict[Expr, int]:
        """The number of stages after which each value is known. One that the fields alone decide has -1."""
        last = len(self.stages)
        found = {level.counter: 0 for level in self.levels} | {product: 0 for product, _, _ in self.products}
        for number, stage in enumerate(self.stages):
            found |= {member.value: number + 1 for fetch in stage for member in fetch.run.members}
        for expr in walk(*(expr for _, (expr, _) in self.uses())):
            own = last if is_sum(expr) else -1
            found.setdefault(expr, max((found[arg] for arg in expr.args), default=own))
        return found

    def is_multiplier(self, expr: Expr) -> bool:
        """Whether it multiplies data, and so can share its multiplier with another command's."""
        data = self.known_after[expr] == len(self.stages)
        return expr.op == "mul" and data and not any(arg.op == "const" for arg in expr.args)


class Work(NamedTuple):
    summing: Nest | None
    finishing: Nest | None
    is_empty: Expr


def is_sum(expr: Expr) -> bool:
    return expr.op == "var" and expr.name.startswith(("sum.", "total."))


def all_of(conditions: Sequence[Expr] | Iterator[Expr]) -> Expr:
    return functools.reduce(lambda a, b: a & b, conditions, ONE)


def _tree(combine: Callable[[Expr, Expr], Expr], values: Sequence[Expr]) -> Expr:
    half = len(values) // 2
    return combine(_tree(combine, values[:half]), _tree(combine, values[half:])) if half else values[0]


def spelled(expr: Expr) -> Expr:
    """Logic has only quotients that round down, or towards zero."""
    plain = expr.op not in ("shift", "divide") or expr.attr == "floor" or (expr.op, expr.attr) == ("divide", "zero")
    return expr if plain else spelled_out(expr)


def _as_sum(kernel: Kernel) -> Kernel:
    """What `+=` adds to one element along an axis is a sum over that axis."""
    old = read(kernel.output, kernel.index)
    if not (loose := [index for index in kernel.axes if index not in old.free]):
        return kernel
    added = Linear.of(kernel.value.args[0] if kernel.value.op == "wrap" else kernel.value)
    term = added.part(lambda part: part is not old, added.offset).expr
    kept = tuple(index for index in kernel.axes if index not in loose)
    return replace(kernel, axes=kept, value=wrap(kernel.output.element, old + reduce("sum", loose, term)))


def _outermost(root: Expr) -> list[Expr]:
    return [expr for expr in walk(root, enter=lambda part: part.op != "reduce") if expr.op == "reduce"]


def _folded_axes(root: Expr) -> list[Expr]:
    """Those of the outer reductions first."""
    found: list[Expr] = []
    level = _outermost(root)
    while level:
        if len({frozenset(reduce_axes(fold)) for fold in level}) > 1:
            raise Refused("it folds over different axes side by side, which would take a loop nest for each")
        found += sorted(reduce_axes(level[0]), key=lambda index: int(index.name[1:]))
        level = [inner for fold in level for inner in _outermost(reduce_terms(fold)[0])]
    if len(set(found)) < len(found):
        raise Refused("one of its reductions lies inside another over the same axis")
    return found


class _Planner:
    """Spells expressions out for each lane of one nest, and gathers what they read."""

    def __init__(self, job: Job, chip: Chip, roots: Sequence[Expr]) -> None:
        self.job, self.chip = job, chip
        self.levels: list[tuple[Expr, Level]] = []  # with its axis
        self.places: dict[tuple[str, int, int], dict[tuple[tuple[Expr, ...], Expr], Expr]] = {}
        self.totals: list[Total] = []
        self.fold: Callable[[Expr, Binding], Expr] = self._total
        self.addressing = Addressing({job.value_of(name): operand.align for name, operand in job.fields.items()})
        self._done: dict[object, Expr] = {}
        accesses = [expr for expr in walk(*roots, enter=lambda part: part.op != "reduce") if expr.op == "read"]
        self.tables = set(live_reads(*(arg for access in accesses if not access.attr.data for arg in access.args)))
        if any(live_reads(*table.args) for table in self.tables):
            raise Refused("the address of one of its tables comes from another table")

    def level(self, index: Expr, name: str, step: int, extent: Expr) -> Expr:
        """Its counter; 0, if one step does all."""
        counter = lift(axis(name, -(-min(extent.hi, index.extent) // step)))
        if counter is not ZERO:
            self.levels.append((index, Level(counter, step, extent)))
        return counter

    def lanes(self, index: Expr, folded: bool = False) -> list[tuple[Expr, Expr]]:
        """A nest does not run for an empty axis of its results, but does once for an empty sum."""
        extent, count = self.job.extents[index], min(self.job.lanes[index], index.extent)
        first = self.level(index, index.name, count, extent) * count
        others = [(first + lane, extent - first > lane) for lane in range(1, count)]
        return [(first, extent > 0 if folded else ONE), *others]

    def _after(self, axes: Sequence[Expr] | frozenset[Expr]) -> list[Level]:
        depth = max((n + 1 for n, (index, _) in enumerate(self.levels) if index in axes), default=0)
        return [level for _, level in self.levels[depth:]]

    def value(self, root: Expr, lane: Binding) -> Expr:
        def special(expr: Expr) -> Expr | None:
            if expr.op == "axis":
                return lane[expr][0]
            if expr.op != "reduce" and (expr.op != "read" or expr.attr.data):
                return None
            key = expr, *(lane[index] for index in self.job.extents if index in expr.free)
            if key not in self._done:
                self._done[key] = (self.fold if expr.op == "reduce" else self._read)(expr, lane)
            return self._done[key]

        return rewrite(root, special, lambda expr: spelled(by_blocks(expr)))

    def in_range(self, axes: frozenset[Expr], lane: Binding) -> Expr:
        return all_of([lane[index][1] for index in self.job.extents if index in axes])

    def _read(self, access: Expr, lane: Binding) -> Expr:
        index, element = tuple(self.value(at, lane) for at in index_of(access)), access.attr.element
        guard = self.addressing.condition(self.value(guard_of(access), lane))
        if (wanted := guard & self.in_range(access.free, lane)) is ZERO:
            return self.value(outside_of(access), lane)
        stage = int(bool(self.tables) and access not in self.tables)
        places = self.places.setdefault((access.attr.name, stage, len(self._after(access.free))), {})
        fresh = var(f"read.{sum(map(len, self.places.values()))}", Kind(element.lo, element.hi))
        return where(guard, places.setdefault((index, wanted), fresh), self.value(outside_of(access), lane))

    def _total(self, fold: Expr, lane: Binding) -> Expr:
        axes, (term,), sums = reduce_axes(fold), reduce_terms(fold), fold.attr.kind == "sum"
        neutral, parts = ZERO if sums else const(fold.lo), []
        for own in itertools.product(*(self.folded[index] for index in axes)):
            inner, counts = {**lane, **dict(zip(axes, own))}, all_of([inside for _, inside in own])
            if sums and term.op == "mul":  # the factor that more lanes share is the cheaper one to mask
                shared, other = sorted(term.args, key=self._lanes_in)
                parts.append(where(counts, self.value(shared, inner), 0) * self.value(other, inner))
            else:
                parts.append(where(counts, self.value(term, inner), neutral))
        combine = functools.partial(apply, "add" if sums else "max")
        element = Element(self.bits[fold], signed=fold.lo < 0)
        register = var(f"total.{len(self.totals)}", Kind(element.lo, element.hi))
        begins = all_of([equal(level.counter, 0) for index, level in self.levels if index in axes])
        value = wrap(element, combine(where(begins, neutral, register), _tree(combine, parts)))
        deeper = _folded_axes(term)
        counts = all_of([level.is_last for index, level in self.levels if index in deeper])
        self.totals.append(Total(register, value, counts))
        return value

    def _lanes_in(self, expr: Expr) -> int:
        return math.prod(self.job.lanes[index] for index in expr.free)

    def summing(self, kernel: Kernel, kept: Mapping[tuple[Expr, tuple[int, ...]], Expr]) -> Nest:
        self.bits = widths([(kernel.value, kernel.output.element.bits)])
        outer = [self.lanes(index) for index in kernel.axes]
        self.folded = {index: self.lanes(index, folded=True) for index in _folded_axes(kernel.value)}
        for (fold, numbers), name in kept.items():
            value = self.value(fold, {index: own[n] for index, own, n in zip(kernel.axes, outer, numbers)})
            self.totals = [own._replace(kept=name) if own.value is value else own for own in self.totals]
        ends = all_of([level.is_last for index, level in self.levels if index in self.folded])
        return self.nest(ends, totals=tuple(self.totals))

    def runs(self, name: str, places: Sequence[tuple[Sequence[Expr], Expr, Expr]]) -> list[Run]:
        view = self.job.views[name]
        return self.addressing.runs(view, self.chip.memory(view.memory), places)

    def nest(self, ends_block: Expr, written: str | None = None, **parts: object) -> Nest:
        stages: list[list[Fetch]] = [[] for _ in range(1 + bool(self.tables))]
        reread: list[Run] = []
        for (name, stage, still), places in self.places.items():
            inner = [level for _, level in self.levels[len(self.levels) - still :]]
            marks = all_of([equal(level.counter, 0) for level in inner]), all_of([level.is_last for level in inner])
            runs = self.runs(name, [(index, wanted, value) for (index, wanted), value in places.items()])
            stages[stage] += [Fetch(run, *marks) for run in runs]
            reread += runs * (name == written and stage == len(stages) - 1)
        products = tuple((product, *key) for key, product in self.addressing.products.items())
        levels = tuple(level for _, level in self.levels)
        nest = Nest(levels, products, tuple(map(tuple, stages)), ends_block, **parts)  # type: ignore[arg-type]
        return replace(nest, overlap=(*_ends(reread), *_ends(nest.stores))) if reread else nest


def _ends(runs: Sequence[Run]) -> tuple[Expr, Expr]:
    starts = [wrap(Element(run.address_bits + 1), run.address) for run in runs]
    return _tree(minimum, starts), _tree(maximum, [start + run.length for start, run in zip(starts, runs)])


def _finishing(job: Job, chip: Chip, kernel: Kernel, kept: dict[tuple[Expr, tuple[int, ...]], Expr]) -> Nest:
    """`kept` gets a register for each sum of a block, by its reduction and its lanes."""
    written, bits = read(kernel.output, kernel.index), widths([(kernel.value, kernel.output.element.bits)])
    planner, axes = _Planner(job, chip, [kernel.value, written]), kernel.axes
    counts = {index: min(job.lanes[index], index.extent) for index in axes}
    drains = {index: min(job.drains.get(index, count), count) for index, count in counts.items()}
    blocks = {index: planner.level(index, index.name, counts[index], job.extents[index]) for index in axes}
    outside = [expr for expr in walk(kernel.value, enter=lambda part: part.op != "reduce") if expr.op == "read"]
    first_turn = len(planner.levels)
    by_use = sorted(axes, key=lambda index: -sum(index in access.free for access in outside))
    turns = {a: planner.level(a, f"{a.name}.turn", drains[a], const(counts[a])) for a in by_use}

    def sum_of(fold: Expr, numbers: Sequence[int]) -> Expr:
        element, own = Element(bits[fold], signed=fold.lo < 0), (n * (a in fold.free) for a, n in zip(axes, numbers))
        return kept.setdefault((fold, tuple(own)), var(f"sum.{len(kept)}", Kind(element.lo, element.hi)))

    def chosen(fold: Expr, lanes: Sequence[int], picked: tuple[int, ...] = ()) -> Expr:
        if len(picked) == len(axes):
            return sum_of(fold, picked)
        index, lane = axes[len(picked)], lanes[len(picked)]
        found = chosen(fold, lanes, (*picked, lane))
        for turn in range(drains[index], counts[index] - lane, drains[index]):
            found = where(
                equal(turns[index], turn // drains[index]), chosen(fold, lanes, (*picked, turn + lane)), found
            )
        return found

    places = []
    for lanes in itertools.product(*map(range, drains.values())):
        lane = {}
        for index, number in zip(axes, lanes):
            done = turns[index] * drains[index]
            first = blocks[index] * counts[index] + done
            inside = (job.extents[index] - first > number) & (done + number < counts[index])
            lane[index] = first + number, inside if number or turns[index] is not ZERO else ONE
        planner.fold = lambda fold, _, lanes=lanes: chosen(fold, lanes)  # type: ignore[misc]
        place = [planner.value(at, lane) for at in kernel.index]
        places.append((place, planner.in_range(frozenset(axes), lane), planner.value(kernel.value, lane)))
    stores = tuple(planner.runs(kernel.output.name, places))
    ends = all_of([level.is_last for _, level in planner.levels[first_turn:]])
    return planner.nest(ends, kernel.output.name, stores=stores, takes_sums=bool(kept))


def work_of(job: Job, chip: Chip) -> Work:
    if not job.kernels:
        return Work(None, None, ONE)
    kernel, kept = _as_sum(job.kernels[0]), dict[tuple[Expr, tuple[int, ...]], Expr]()
    if any(_outermost(arg) for access in live_reads(kernel.value) for arg in access.args) or any(
        map(_outermost, kernel.index)
    ):
        raise Refused("one of its addresses is a sum")
    finishing, terms = _finishing(job, chip, kernel, kept), _terms(kernel.value)
    summing = _Planner(job, chip, terms).summing(kernel, kept) if kept else None
    return Work(summing, finishing, 1 - all_of([job.extents[index] > 0 for index in kernel.axes]))


def _terms(root: Expr) -> list[Expr]:
    return [reduce_terms(expr)[0] for expr in walk(root) if expr.op == "reduce"]


def needed_bits(nests: Sequence[Nest], more: Sequence[Use] = ()) -> dict[Expr, int]:
    """With those of the steps by which their products grow."""
    uses = [*(use for nest in nests for _, use in nest.uses()), *more]
    found = widths(uses)
    steps = ((factor, found.get(product, 1)) for nest in nests for product, _, factor in nest.products)
    return widths([*uses, *steps])
