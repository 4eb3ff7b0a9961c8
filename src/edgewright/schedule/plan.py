"""The `plan` stage: a blocking for each kernel, and the loops that threads share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.overlap import overwritable_inputs
from edgewright.ir import nn
from edgewright.ir.kernel import Blocking, Statement, Steps, repeated_kernels
from edgewright.ir.layers import LayerOp
from edgewright.ir.naming import first_source, main_kernel
from edgewright.ir.pins import PinRefused, Pins, pinned_on
from edgewright.ir.traverse import reductions
from edgewright.schedule.blockings import blockings
from edgewright.schedule.flatten import flatten, partition
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site, sites

_RUNNERS_UP = 2
_WORTH_SHARING = 6000  # cycles; waking the other threads and waiting for them takes some thousands


@dataclass(frozen=True)
class Plan(ModulePass):
    """Flatten each kernel, split its borders off, and choose its blocking."""

    name = "plan"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, site in sites(op, self.repertoire):
            layer.record(overwritable=overwritable_inputs(layer))
            with pinned_on(first_source(layer)):
                layer.body, cost = plan(layer.body, site, rank=site.variant[1])
                _explain(layer, site)
            layer.record(estimated_cycles=round(cost.cycles))


def _told(blocking: Blocking) -> str:
    lanes = f" of {blocking.lanes} lanes" * (blocking.lanes > 1)
    unrolled = f", {math.prod(blocking.unroll)} steps unrolled" * (math.prod(blocking.unroll) > 1)
    loops = f"loops {', '.join(blocking.order)}; " * bool(blocking.order)
    return f"{loops}a block of {blocking.rows} by {blocking.columns}{lanes}{unrolled}"


def _explain(layer: LayerOp, site: Site) -> None:
    """For the kernel with the most work, if it folds anything."""
    main = main_kernel(layer.body)
    if main.blocking is None or not reductions(main.value):
        return
    repeats = next(count for kernel, count in repeated_kernels(layer.body) if kernel is main)
    options = blockings(main, replace(site, variant=(0, site.variant[1] + _RUNNERS_UP)), repeats)
    others = {
        _told(blocking): cost for blocking, cost in sorted(options, key=lambda option: -site.prices.of(option[1]))
    }
    own = others.pop(_told(main.blocking), Cost())
    if (block := Pins.of(main.pins).block) not in (None, (main.blocking.rows, main.blocking.columns)):
        nn.tell(layer, "refused", [f"the pinned block of {block}: its loops have too few rows or columns for that"])
    nn.tell(layer, "chosen", [f"{_told(main.blocking)}: about {own.cycles:,.0f} cycles"])
    for title, cost in sorted(others.items(), key=lambda other: site.prices.of(other[1]))[:_RUNNERS_UP]:
        larger = f", but {cost.code - own.code:+,.0f} operations of code" * (cost.cycles < own.cycles)
        nn.tell(layer, "refused", [f"{title}: about {cost.cycles:,.0f} cycles{larger}"])


def plan(body: Sequence[Statement], site: Site, repeats: int = 1, rank: int = 0) -> tuple[tuple[Statement, ...], Cost]:
    """The statements with every kernel blocked, and their cost on one thread. `rank` passes over the best blockings."""
    planned: list[Statement] = []
    total = Cost()
    for statement in body:
        if isinstance(statement, Steps):
            count = math.prod(level.axis.extent for level in independent_nest(statement))
            even = site.threads > 1 and count > 1 and (count % site.threads == 0 or count >= 4 * site.threads)
            inside = replace(site, threads=1) if even else site
            inner, cost = plan(statement.body, inside, statement.turns(repeats), rank)
            planned.append(replace(statement, body=inner, shared=even and cost.cycles > _WORTH_SHARING * repeats))
            total = total.plus(cost)
            continue
        for part in partition(statement):
            # A kernel that is bound to an instruction is already flat, and padded to suit it.
            kernel = part if part.instruction else flatten(part)
            options = sorted(blockings(kernel, site, repeats), key=lambda option: site.prices.of(option[1]))
            if not options:
                raise PinRefused(f"a block of {Pins.of(kernel.pins).block} needs more registers than the core has")
            blocking, cost = options[min(rank, len(options) - 1)]
            shared = site.threads > 1 and cost.cycles > _WORTH_SHARING * repeats
            planned.append(replace(kernel, blocking=replace(blocking, shared=shared)))
            total = total.plus(cost)
    return tuple(planned), total


def independent_nest(steps: Steps) -> list[Steps]:
    """These steps and those that fill them, as far as no step depends on another."""
    inner = steps.body[0]
    if not steps.private:
        return []
    return [steps, *(independent_nest(inner) if len(steps.body) == 1 and isinstance(inner, Steps) else ())]
