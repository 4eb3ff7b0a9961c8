"""The nest that makes a block of sums, or of maxima, for each block of results."""

import functools
import itertools
import math
from collections.abc import Mapping

from edgewright.analysis.widths import full_width, widths
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.hardware.plans.nests import Nest, Total
from edgewright.hardware.plans.unrolling import Binding, Unrolling, all_of, outside_folds, register
from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, ZERO, Expr, apply, const, equal, reduce_axes, reduce_terms, where, wrap
from edgewright.ir.traverse import tree, walk
from edgewright.matching.refusal import Refused

Kept = Mapping[
    tuple[Expr, tuple[int, ...]], Expr
]  # the register of each sum of a block, by its reduction and its lanes


def folds_in(root: Expr) -> list[Expr]:
    return [expr for expr in outside_folds(root) if expr.op == "reduce"]


def _folded_axes(root: Expr, job: Job) -> list[Expr]:
    """Those of the outer reductions first."""
    found, level = list[Expr](), folds_in(root)
    while level:
        if len({frozenset(reduce_axes(fold)) for fold in level}) > 1:
            raise Refused("it folds over different axes side by side, which would take a loop nest for each")
        found += [index for index in job.extents if index in reduce_axes(level[0])]
        level = [inner for fold in level for inner in folds_in(reduce_terms(fold)[0])]
    if len(set(found)) < len(found):
        raise Refused("one of its reductions lies inside another over the same axis")
    return found


class Summing(Unrolling):
    def __init__(self, job: Job, chip: Chip, kernel: Kernel) -> None:
        super().__init__(job, chip, [reduce_terms(expr)[0] for expr in walk(kernel.value) if expr.op == "reduce"])
        self._bits, self._totals = widths([(kernel.value, kernel.output.element.bits)]), list[Total]()
        self._outer = {index: self._lanes(index, folded=False) for index in kernel.axes}
        self._inner = {index: self._lanes(index, folded=True) for index in _folded_axes(kernel.value, job)}

    def _lanes(self, index: Expr, folded: bool) -> list[tuple[Expr, Expr]]:
        """A nest does not run for an empty axis of its results, but does once for an empty sum."""
        extent, count = self.job.extents[index], self.lanes_of(index)
        first = self.level(index, index.name, count, extent) * count
        others = [(first + lane, extent - first > lane) for lane in range(1, count)]
        return [(first, extent > 0 if folded else ONE), *others]

    def _folded(self, fold: Expr, lane: Binding) -> Expr:
        axes, (term,), sums = reduce_axes(fold), reduce_terms(fold), fold.attr.kind == "sum"
        neutral, parts = ZERO if sums else const(fold.lo), []
        for own in itertools.product(*(self._inner[index] for index in axes)):
            inner, counts = {**lane, **dict(zip(axes, own))}, all_of(inside for _, inside in own)
            if sums and term.op == "mul":  # the factor that more lanes share is the cheaper one to mask
                shared, other = sorted(term.args, key=lambda factor: math.prod(map(self.lanes_of, factor.free)))
                parts.append(where(counts, self.value(shared, inner), 0) * self.value(other, inner))
            else:
                parts.append(where(counts, self.value(term, inner), neutral))
        combine, bits = (
            functools.partial(apply, "add" if sums else "max"),
            self._bits[fold] if sums else full_width(fold),
        )
        held, order = register(f"total.{len(self._totals)}", bits, fold), list(self._inner)
        begins = all_of(equal(level.counter, 0) for index, level in self.levels if index in axes)
        value = wrap(Element(bits, fold.lo < 0), combine(where(begins, neutral, held), tree(combine, parts)))
        deeper = order[max(map(order.index, axes)) + 1 :]
        self._totals.append(
            Total(held, value, all_of(level.is_last for index, level in self.levels if index in deeper))
        )
        return value

    def nest(self, kept: Kept) -> Nest:
        for (fold, numbers), name in kept.items():
            value = self.value(fold, {index: own[n] for (index, own), n in zip(self._outer.items(), numbers)})
            self._totals = [own._replace(kept=name) if own.value is value else own for own in self._totals]
        ends = all_of(level.is_last for index, level in self.levels if index in self._inner)
        return self.filled(Nest(ends, totals=tuple(self._totals), sums=frozenset(own.register for own in self._totals)))
