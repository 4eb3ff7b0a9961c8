"""The cycles that a blocking loses to the core's cache, by the misses that `locality` finds in its nest."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from edgewright.describe.core import Cache, Core
from edgewright.ir.kernel import Blocking, Kernel
from edgewright.ir.traverse import live_reads
from edgewright.locality.blocked import PARAMETERS, WEIGHTS, BlockedKernel
from edgewright.locality.misses import misses
from edgewright.locality.nests import Buffer, Nest
from edgewright.schedule.prices import Cost
from edgewright.schedule.site import Site

CACHE_BYTES = 768 * 1024  # assumed, for a native core whose description has no cache
_STREAMED, _OVERLAPPED = 24, 60  # bytes a cycle from the next level: at most, and as felt beside arithmetic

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
    cache = _cache_of(site.core)
    if cache is None:
        return list(options)
    blocked, prices = BlockedKernel(kernel, repeats, options[0][1].flash), site.prices
    if not site.core.simulated and sum(buffer.size for buffer in blocked.buffers.values()) <= cache.size / 2:
        return list(options)

    def charged(blocking: Blocking, cost: Cost) -> Cost:
        found = _misses(blocked.nest(blocking), cache).items()
        if site.core.simulated:
            fills = (n * (prices.flash_miss if b.name in (WEIGHTS, PARAMETERS) else prices.ram_miss) for b, n in found)
            return cost._replace(cycles=cost.cycles + sum(fills))
        far = sum(max(n * cache.line - b.size * (b.floats > 0 or b.size <= cache.size / 2), 0) for b, n in found)
        return cost._replace(cycles=with_misses(cost.cycles, far))

    return [(blocking, charged(blocking, cost)) for blocking, cost in options]
