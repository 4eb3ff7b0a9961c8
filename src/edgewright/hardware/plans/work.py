"""A command as two loop nests that run side by side: one makes blocks of sums, and one finishes and stores them."""

from dataclasses import dataclass, replace
from functools import cached_property

from edgewright.analysis.widths import whole
from edgewright.describe.chip import Chip
from edgewright.describe.jobs import Job
from edgewright.hardware.plans.finishing import Finishing
from edgewright.hardware.plans.nests import Nest, needed_bits
from edgewright.hardware.plans.summing import Summing, folds_in
from edgewright.hardware.plans.unrolling import all_of, as_logic
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, Expr, axis, reduce, reduce_axes, reduce_terms, wrap
from edgewright.ir.tensors import read
from edgewright.ir.traverse import Linear, live_reads, rewrite, substitute
from edgewright.matching.refusal import Refused


@dataclass(frozen=True)
class Work:
    summing: Nest | None
    finishing: Nest | None
    is_empty: Expr

    @property
    def nests(self) -> list[Nest]:
        return [nest for nest in (self.summing, self.finishing) if nest]

    @cached_property
    def bits(self) -> dict[Expr, int]:
        return needed_bits(self.nests, [whole(self.is_empty)])


def _as_sum(kernel: Kernel) -> Kernel:
    """What `+=` adds to one element along an axis is a sum over that axis."""
    old = read(kernel.output, kernel.index)
    if not (loose := [index for index in kernel.axes if index not in old.free]):
        return kernel
    added = Linear.of(kernel.value.args[0] if kernel.value.op == "wrap" else kernel.value)
    term = added.part(lambda part: part is not old, added.offset).expr
    kept = tuple(index for index in kernel.axes if index not in loose)
    return replace(kernel, axes=kept, value=wrap(kernel.output.element, old + reduce("sum", loose, term)))


def _with_own_axes(job: Job, kernel: Kernel) -> tuple[Job, Kernel]:
    """An axis of the result that is also folded over gets a twin for that."""
    twins = {index: axis(f"{index.name}.folded", index.extent) for index in kernel.axes}

    def renamed(expr: Expr) -> Expr:
        if expr.op != "reduce" or not (own := {a: twins[a] for a in reduce_axes(expr) if a in twins}):
            return expr
        return reduce(
            expr.attr.kind, [own.get(a, a) for a in reduce_axes(expr)], substitute(reduce_terms(expr)[0], own)
        )

    extents = {**job.extents, **{twin: job.extents[index] for index, twin in twins.items()}}
    lanes = {**job.lanes, **{twin: job.lanes[index] for index, twin in twins.items()}}
    return replace(job, extents=extents, lanes=lanes), replace(kernel, value=rewrite(kernel.value, after=renamed))


def work_of(job: Job, chip: Chip) -> Work:
    if not job.kernels:
        return Work(None, None, ONE)
    job, kernel = _with_own_axes(job, _as_sum(job.kernels[0]).mapped(as_logic))
    if any(map(folds_in, (*kernel.index, *(arg for access in live_reads(kernel.value) for arg in access.args)))):
        raise Refused("one of its addresses is a sum")
    if any(own.attr.name == kernel.output.name for own in live_reads(*folds_in(kernel.value))):
        raise Refused("it folds over the view that it writes")
    finishing = (planner := Finishing(job, chip, kernel)).nest()
    summing = Summing(job, chip, kernel).nest(planner.kept) if planner.kept else None
    return Work(summing, finishing, 1 - all_of(job.extents[index] > 0 for index in kernel.axes))
