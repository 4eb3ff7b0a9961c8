"""A reduction along memory, as in a softmax or a normalisation, spread over a vector's lanes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from edgewright.ir.elements import f32, i32
from edgewright.ir.kernel import Kernel, assign
from edgewright.ir.scalar import axis, reduce, reduce_axes, reduce_terms, within
from edgewright.ir.tensors import Tensor, guard_of
from edgewright.ir.traverse import live_reads, reductions, substitute
from edgewright.mapping.candidates import PLAIN, Candidate, in_tiles
from edgewright.schedule.flatten import address, flatten
from edgewright.schedule.site import Site

_MOST_SCRATCH = 32 << 10


def over_lanes(kernel: Kernel, site: Site, name: Callable[[str], str], repeats: int) -> Iterator[Candidate]:
    """Each lane folds its own share of the terms, and a second kernel folds the lanes."""
    vectors, (reduction,) = site.core.vectors, reductions(kernel.value)
    if vectors is None or reduction.attr.ordered or not (reduction.real or reduction.fits(i32)):
        return
    lanes, kind = site.core.lanes, reduction.attr.kind
    along = [index for index in reduce_axes(reduction) if index.extent > 1]
    if all(address(access).stride(index) != 1 for access in live_reads(reduction) for index in along):
        return
    kernel = flatten(kernel)
    (reduction,) = reductions(kernel.value)
    (*outer, last), (term,) = reduce_axes(reduction), reduce_terms(reduction)
    if last.extent < 3 * lanes or any(
        address(access).stride(last) not in (0, 1) or last in guard_of(access).free for access in live_reads(term)
    ):
        return
    rows = [index for index in kernel.axes if index in reduction.free]
    steps = 0
    while steps < len(rows) and Tensor("", tuple(a.extent for a in rows[steps:]), f32).nbytes * lanes > _MOST_SCRATCH:
        steps += 1
    tile, rows = rows[:steps], rows[steps:]
    whole, left = divmod(last.extent, lanes)
    partial = Tensor(name("partial"), (*(index.extent for index in rows), lanes + left), f32 if reduction.real else i32)
    turn, lane, rest, each = (
        axis("vector", whole),
        axis("share", lanes),
        axis("share", left or 1),
        axis("share", lanes + left),
    )
    body = [
        assign(
            (*rows, lane),
            partial,
            (*rows, lane),
            reduce(kind, (*outer, turn), substitute(term, {last: turn * lanes + lane})),
        )
    ]
    if left:
        value = reduce(kind, outer, substitute(term, {last: rest + whole * lanes}))
        body.append(assign((*rows, rest), partial, (*rows, rest + lanes), value))
    if not reduction.real:
        partial = replace(partial, limits=(min(k.value.lo for k in body), max(k.value.hi for k in body)))
        body = [replace(part, output=partial) for part in body]
    folded = reduce(kind, [each], partial[(*rows, each)])
    folded = folded if folded.real else within(folded, (reduction.lo, reduction.hi))
    own = tuple(index for index in kernel.axes if index not in tile)
    body.append(replace(kernel, axes=own, value=substitute(kernel.value, {reduction: folded})))
    yield Candidate.of(PLAIN, f"spread over {lanes} lanes", in_tiles(tile, body), site, repeats)
