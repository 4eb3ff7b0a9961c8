"""A command's cycles, energy and traffic, from its traced body."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from edgewright.describe.checks import insist
from edgewright.describe.engines import Mesh
from edgewright.describe.tracing import Trace
from edgewright.ir.kernel import Kernel
from edgewright.ir.scalar import ONE, ZERO, Expr, apply, const, maximum, minimum, reduce_axes, reduce_terms
from edgewright.ir.tensors import read
from edgewright.ir.traverse import live_reads, reads, reductions, total, walk


class Costs(NamedTuple):
    cycles: Expr
    femtojoules: Expr
    traffic: Mapping[str, Expr]  # bytes, by memory


def _ceil(a: Expr, b: Expr | int) -> Expr:
    return (a + (b - 1)) // b


def _product(parts: Sequence[Expr]) -> Expr:
    return math.prod(parts, start=ONE)


def most(amount: Expr, extents: Mapping[Expr, Expr]) -> Expr:
    """The most that an amount can be, whatever the data, in terms of the fields."""
    if not amount.free and not live_reads(amount) and not any(part.op == "reduce" for part in walk(amount)):
        return amount
    if amount.op == "reduce":
        counts = [extents[index] for index in reduce_axes(amount) if amount.attr.kind == "sum"]
        return _product([*counts, most(reduce_terms(amount)[0], extents)])
    rising = amount.op in ("add", "min", "max") or (amount.op == "mul" and min(arg.lo for arg in amount.args) >= 0)
    if rising or (amount.op in ("divide", "shift") and most(amount.args[1], extents) is amount.args[1]):
        return apply(amount.op, *(most(arg, extents) for arg in amount.args), attr=amount.attr)
    return const(amount.hi)


def _with_draining(trace: Trace, kernel: Kernel, nest: Mapping[Expr, Expr]) -> Expr:
    """A block's results leave while the next is summed, so the slower of the two sets the pace."""
    drained = [index for index in kernel.axes if index in trace.drains]
    leaving = _product([_ceil(trace.sized.get(a, const(trace.lanes[a])), trace.drains[a]) for a in drained])
    summing = _product([steps for index, steps in nest.items() if index not in kernel.axes])
    blocks = _product([nest[index] for index in kernel.axes])
    return blocks * maximum(summing, leaving) + minimum(summing, leaving) - 1


def costs_of(trace: Trace, cycles: Expr | None, active: Expr | None, mesh: Mesh | None) -> Costs:
    """An operand is read each beat, unless the innermost steps leave it alone, or only `active` points need it."""
    layouts = {name: layout for layout, name in trace.views.items()}
    traffic = dict.fromkeys(trace.widths, ZERO)
    beats = points = ZERO
    for number, kernel in enumerate(trace.kernels):
        used = set(walk(kernel.value, *kernel.index))
        used |= {trace.loop.axis} if trace.loop and number in trace.loop.kernels else set()
        nest = {a: _ceil(size, trace.sized.get(a, trace.lanes[a])) for a, size in trace.extents.items() if a in used}
        beats += _product(list(nest.values())) if not trace.drains else _with_draining(trace, kernel, nest)
        points += _product([trace.extents[index] for index in nest])
        for access in dict.fromkeys([read(kernel.output, kernel.index), *live_reads(kernel.value, *kernel.index)]):
            depth = max(
                (n for n, (a, steps) in enumerate(nest.items()) if a in access.free and steps is not ONE), default=0
            )
            counts = [
                trace.extents[a] if a in access.free else nest[a] if n < depth else ONE for n, a in enumerate(nest)
            ]
            counts = [active] if active is not None and access in reads(*reductions(kernel.value)) else counts
            layout = layouts[access.attr.name]
            traffic[layout.memory] += _ceil(_product(counts) * layout.element.bits, 8)
    for name, moved in traffic.items():
        beats = maximum(beats, _ceil(moved, trace.widths[name]))
    stored = total(moved * round(trace.memory_pj[name] * 1000) for name, moved in traffic.items())
    spent = (points if active is None else active) * round((trace.pj or 0) * 1e6) // 1000
    energy = (spent if trace.percent is None else spent * trace.percent // 100) + stored + round(trace.extra_pj * 1000)
    cycles = beats if cycles is None else cycles
    if trace.route:
        insist(mesh, "travels() is for a unit with engines=Mesh(…)")
        assert mesh is not None
        hops = mesh.hops(*trace.route)
        cycles = maximum(cycles, _ceil(trace.payload, mesh.link)) + hops * mesh.hop
        energy += hops * trace.payload * round(mesh.pj * 1000)
    return Costs(maximum(trace.setup + cycles, 1), energy, traffic)
