"""The cycles that a blocking loses to the core's cache, by the misses that `locality` finds in its nest."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from edgewright.describe.core import Cache, Core
from edgewright.ir.kernel import Blocking, Kernel
from edgewright.ir.traverse import live_reads
from edgewright.locality.blocked import NEIGHBOUR, BlockedKernel
from edgewright.locality.misses import misses
from edgewright.locality.nests import Buffer, Nest
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site

CACHE_BYTES = 768 * 1024  # assumed, for a native core whose description has no cache
_STREAMED, _OVERLAPPED = 24, 60  # bytes a cycle from the next level: at most, and as felt beside arithmetic
_NEGLIGIBLE = 0.03  # of the cycles, whose estimate is no better

Option = tuple[Blocking, Cost]


def with_misses(cycles: float, far_bytes: float) -> float:
    """On a native core, which goes on working while it fetches."""
    return max(cycles, far_bytes / _STREAMED) + far_bytes / _OVERLAPPED


def _cache_of(core: Core) -> Cache | None:
    return core.cache or (Cache(CACHE_BYTES, line=64, ways=12) if core.isa == "native" else None)


def strains_cache(kernel: Kernel, core: Core) -> bool:
    """Whether other orders of its loops are worth a look."""
    if (cache := _cache_of(core)) is None:
        return False
    if not core.simulated:
        return kernel.points * 4 > cache.size / 2
    return sum(t.nbytes for t in {kernel.output, *(access.attr for access in live_reads(kernel.value))}) > cache.size / 2


@lru_cache(1 << 12)
def _misses(nest: Nest, cache: Cache) -> Mapping[Buffer, float]:
    return misses(nest, cache, closely=False)


def with_cache(options: Sequence[Option], kernel: Kernel, site: Site, repeats: int) -> list[Option]:
    """Options are judged from the cheapest on. One that could gain next to nothing is given the best one's misses."""
    cache = _cache_of(site.core)
    if cache is None:
        return list(options)
    blocked, prices = BlockedKernel(kernel, repeats, options[0][1].flash), site.prices

    def charged(cost: Cost, found: Mapping[Buffer, float]) -> Cost:
        own = [(buffer, count) for buffer, count in found.items() if buffer.name != NEIGHBOUR]
        if site.core.simulated:
            fills = (count * (prices.flash_miss if buffer.floats else prices.ram_miss) for buffer, count in own)
            return cost._replace(cycles=cost.cycles + sum(fills))
        far = sum(max(n * cache.line - b.size * (b.floats > 0 or b.size <= cache.size / 2), 0) for b, n in own)
        return cost._replace(cycles=with_misses(cost.cycles, far))

    least = best = blocked.first_touches(cache.line)
    costs, price = dict[Blocking, Cost](), math.inf
    for blocking, cost in sorted(options, key=lambda option: prices.of(option[1])):
        hope = price - prices.of(charged(cost, least))
        worth = blocked.size > cache.size / 2 and hope > _NEGLIGIBLE * cost.cycles
        found = _misses(blocked.nest(blocking), cache) if worth else best
        costs[blocking] = charged(cost, found)
        if prices.of(costs[blocking]) < price:
            best, price = found, prices.of(costs[blocking])
    return [(blocking, costs[blocking]) for blocking, _ in options]
