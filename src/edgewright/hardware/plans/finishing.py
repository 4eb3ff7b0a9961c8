"""The nest that works results out, from sums if there are any, and stores them. It takes a block in turns."""

import itertools
import math
from collections.abc import Mapping, Sequence

from edgewright.analysis.widths import widths
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.hardware.plans.nests import Nest
from edgewright.hardware.plans.polynomials import Polynomial
from edgewright.hardware.plans.unrolling import Binding, Unrolling, all_of, outside_folds, register
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, ZERO, Expr, const, equal, where
from edgewright.ir.tensors import index_of, read
from edgewright.ir.traverse import substitute, total


def _are_apart(job: Job, kernel: Kernel, counts: Mapping[Expr, int], reread: Sequence[Expr]) -> bool:
    """Whether none of so many lanes can touch another's element, whatever the fields and the tables."""
    parallel = {index for index, count in counts.items() if count > 1}
    if any(a is not b and (a.free | b.free) & parallel for own in reread for a, b in zip(index_of(own), kernel.index)):
        return False
    view = job.views[kernel.output.name]
    dense = view.strides == tuple(math.prod(view.shape[:n:-1], start=ONE) for n in range(len(view.shape)))
    positions = kernel.index if dense else (total(at * stride for at, stride in zip(kernel.index, view.strides)),)
    steps = ({a: a + n for a, n in zip(counts, own)} for own in itertools.product(*map(range, counts.values())))
    places = [[Polynomial.of(substitute(at, step)) for at in positions] for step in steps]
    rigid = [n for n in range(len(positions)) if len({place[n].terms for place in places}) == 1]
    return len({tuple(place[n].offset for n in rigid) for place in places}) == len(places)


class Finishing(Unrolling):
    def __init__(self, job: Job, chip: Chip, kernel: Kernel) -> None:
        super().__init__(job, chip, [kernel.value, read(kernel.output, kernel.index)])
        self._kernel, self._bits = kernel, widths([(kernel.value, kernel.output.element.bits)])
        self.kept: dict[tuple[Expr, tuple[int, ...]], Expr] = {}
        accesses = [expr for expr in outside_folds(kernel.value) if expr.op == "read"]
        reread = [access for access in accesses if access.attr.name == kernel.output.name]
        self._drains = dict.fromkeys(kernel.axes, 1)
        for index in reversed(kernel.axes):  # lanes that may depend on each other take turns
            wider = self._drains | {index: min(job.drains.get(index, index.extent), self.lanes_of(index))}
            self._drains = wider if not reread or _are_apart(job, kernel, wider, reread) else self._drains
        self._blocks = {a: self.level(a, a.name, self.lanes_of(a), job.extents[a]) for a in kernel.axes}
        self._first_turn = len(self.levels)
        by_use = sorted(kernel.axes, key=lambda index: -sum(index in access.free for access in accesses))
        self._turns = {a: self.level(a, f"{a.name}.turn", self._drains[a], const(self.lanes_of(a))) for a in by_use}
        self._numbers: dict[tuple[Expr, Expr], int] = {}  # of the lanes, by their axis and their value

    def _folded(self, fold: Expr, lane: Binding) -> Expr:
        return self._in_turn(fold, [self._numbers[index, lane[index][0]] for index in self._kernel.axes], ())

    def _in_turn(self, fold: Expr, lanes: Sequence[int], picked: tuple[int, ...]) -> Expr:
        axes = self._kernel.axes
        if len(picked) == len(axes):
            own = tuple(number * (index in fold.free) for index, number in zip(axes, picked))
            return self.kept.setdefault((fold, own), register(f"sum.{len(self.kept)}", self._bits[fold], fold))
        index, lane = axes[len(picked)], lanes[len(picked)]
        found = self._in_turn(fold, lanes, (*picked, lane))
        for turn, number in list(enumerate(range(lane, self.lanes_of(index), self._drains[index])))[1:]:
            found = where(equal(self._turns[index], turn), self._in_turn(fold, lanes, (*picked, number)), found)
        return found

    def _lane(self, index: Expr, number: int) -> tuple[Expr, Expr]:
        done, count = self._turns[index] * self._drains[index], self.lanes_of(index)
        first = self._blocks[index] * count + done
        inside = (self.job.extents[index] - first > number) & (done + number < count)
        self._numbers[index, first + number] = number
        return first + number, inside if number or done is not ZERO else ONE

    def nest(self) -> Nest:
        kernel, places = self._kernel, []
        for numbers in itertools.product(*map(range, self._drains.values())):
            lane = {index: self._lane(index, number) for index, number in zip(kernel.axes, numbers)}
            place = [self.value(at, lane) for at in kernel.index]
            places.append((place, self.in_range(kernel.axes, lane), self.value(kernel.value, lane)))
        ends = all_of(level.is_last for _, level in self.levels[self._first_turn :])
        stores = tuple(self.runs(kernel.output.name, places))
        return self.filled(Nest(ends, stores=stores, sums=frozenset(self.kept.values())), kernel.output.name)
