"""The cycles that a blocking loses to the core's cache.

A simulated core waits for each miss that `locality` finds. A native one prefetches, through several levels of cache,
so that misses of one level rank its choices badly: it is charged for the bytes that it streams from beyond its own.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from edgewright.analysis.ranges import points
from edgewright.describe.core import Cache, Core
from edgewright.ir.kernel import Blocking, Kernel
from edgewright.ir.scalar import Expr, reduce_axes, reduce_terms
from edgewright.ir.traverse import live_reads, reductions, stored_constants
from edgewright.locality.blocked import NEIGHBOUR, BlockedKernel
from edgewright.locality.misses import misses
from edgewright.locality.nests import Buffer, Nest
from edgewright.schedule.prices import Cost, Prices
from edgewright.schedule.site import Site

_CACHE_BYTES = 768 * 1024  # assumed, for a native core whose description has no cache
_STREAMED, _OVERLAPPED = 24, 60  # bytes a cycle from the next level: at most, and as felt beside arithmetic
_NEGLIGIBLE = 0.03  # of the cycles, whose estimate is no better

Option = tuple[Blocking, Cost]


def capacity_of(core: Core) -> int:
    return core.cache.size if core.cache else _CACHE_BYTES


def strains_cache(kernel: Kernel, core: Core) -> bool:
    """Whether another order of its loops is worth a look."""
    if core.isa == "native":
        return kernel.points * 4 > capacity_of(core) / 2
    tensors = {kernel.output, *(access.attr for access in live_reads(kernel.value))}
    return core.simulated and core.cache is not None and sum(t.nbytes for t in tensors) > core.cache.size / 2


def with_cache(options: list[Option], kernel: Kernel, site: Site, repeats: int) -> list[Option]:
    core = site.core
    if core.isa == "native":
        far = [_far_bytes(kernel, blocking, repeats, capacity_of(core)) for blocking, _ in options]
        return [(b, cost._replace(cycles=with_misses(cost.cycles, size))) for (b, cost), size in zip(options, far)]
    if core.cache is None or not core.simulated:
        return options
    return _with_fills(options, BlockedKernel(kernel, repeats, options[0][1].flash), core.cache, site.prices)


@lru_cache(1 << 10)
def _misses(nest: Nest, cache: Cache) -> Mapping[Buffer, float]:
    return misses(nest, cache, closely=False)


def _with_fills(options: Sequence[Option], blocked: BlockedKernel, cache: Cache, prices: Prices) -> list[Option]:
    """Options are judged from the cheapest on. One that could gain next to nothing is given the best one's misses."""

    def fills(found: Mapping[Buffer, float]) -> float:
        own = ((buffer, count) for buffer, count in found.items() if buffer.name != NEIGHBOUR)
        return sum(count * (prices.flash_miss if buffer.floats else prices.ram_miss) for buffer, count in own)

    least = best = fills(blocked.first_touches(cache.line))
    costs, price = dict[Blocking, Cost](), math.inf
    for blocking, cost in sorted(options, key=lambda option: prices.of(option[1])):
        worth = blocked.size > cache.size / 2 and price - prices.of(cost) - least > _NEGLIGIBLE * cost.cycles
        lost = fills(_misses(blocked.nest(blocking), cache)) if worth else best
        costs[blocking] = cost._replace(cycles=cost.cycles + lost)
        if prices.of(costs[blocking]) < price:
            best, price = lost, prices.of(costs[blocking])
    return [(blocking, costs[blocking]) for blocking, _ in options]


def with_misses(cycles: float, far_bytes: float) -> float:
    """On a native core, which goes on working while it fetches."""
    return max(cycles, far_bytes / _STREAMED) + far_bytes / _OVERLAPPED


def _far_bytes(kernel: Kernel, blocking: Blocking, repeats: int, capacity: int) -> float:
    """Fetched from beyond the cache, in all. The first reading of a constant is left out: its price covers that."""
    found = reductions(kernel.value)
    own = {*kernel.axes, *(index for reduction in found for index in reduce_axes(reduction))}
    extents = {index.name: index.extent for index in kernel.axes}

    def size(part: Expr, axes: set[Expr]) -> int:
        return points(list(part.free & axes)) * (4 if part.real else 1)

    accesses = live_reads(kernel.value)
    touched = {access.attr: min(size(access, own), access.attr.nbytes) for access in accesses}
    far = sum(count for tensor, count in touched.items() if tensor.nbytes > capacity / 2)
    written = kernel.points * kernel.output.element.bits // 8 * (kernel.output.nbytes > capacity / 2)
    far += written
    weights = [constant for reduction in found for constant in stored_constants(*reduce_terms(reduction))]
    now, ever = (sum(size(w, own if local else set(w.free)) for w in weights) for local in (True, False))
    again = (repeats * now - ever) * (ever > capacity)
    if not weights or blocking.row is None or blocking.column is None:
        return again + far * repeats
    if blocking.order.index(blocking.column) < blocking.order.index(blocking.row):
        reread, passes = sum(touched.values()), -(-extents[blocking.column] // (blocking.columns * blocking.lanes))
        far += written * (passes > 1)  # in pieces, which the prefetcher follows less well
    else:
        reread, passes = now, -(-extents[blocking.row] // blocking.rows)
    outer = [index for index in kernel.axes if all(index in part.free for part in (*weights, *accesses))]
    return again + repeats * (far + (passes - 1) * reread * (reread / points(outer) > capacity))
