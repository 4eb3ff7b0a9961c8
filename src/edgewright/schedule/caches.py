"""The cycles that a native core loses on data that does not stay in its own cache. The figures are assumed."""

from edgewright.analysis.ranges import points
from edgewright.ir.kernel import Blocking, Kernel
from edgewright.ir.scalar import Expr, reduce_axes, reduce_terms
from edgewright.ir.traverse import live_reads, reductions, stored_constants

CACHE_BYTES = 768 * 1024
_STREAMED, _OVERLAPPED = 24, 60  # bytes a cycle from the next level: at most, and as felt beside arithmetic


def with_misses(cycles: float, far_bytes: float) -> float:
    return max(cycles, far_bytes / _STREAMED) + far_bytes / _OVERLAPPED


def far_bytes(kernel: Kernel, blocking: Blocking, repeats: int) -> float:
    """Fetched from beyond the cache, in all. The first reading of a constant is left out: its price covers that."""
    found = reductions(kernel.value)
    own = {*kernel.axes, *(index for reduction in found for index in reduce_axes(reduction))}
    extents = {index.name: index.extent for index in kernel.axes}

    def size(part: Expr, axes: set[Expr]) -> int:
        return points(list(part.free & axes)) * (4 if part.real else 1)

    accesses = live_reads(kernel.value)
    touched = {access.attr: min(size(access, own), access.attr.nbytes) for access in accesses}
    far = sum(count for tensor, count in touched.items() if tensor.nbytes > CACHE_BYTES / 2)
    written = kernel.points * kernel.output.element.bits // 8 * (kernel.output.nbytes > CACHE_BYTES / 2)
    far += written
    weights = [constant for reduction in found for constant in stored_constants(*reduce_terms(reduction))]
    now, ever = (sum(size(w, own if local else set(w.free)) for w in weights) for local in (True, False))
    again = (repeats * now - ever) * (ever > CACHE_BYTES)
    if not weights or blocking.row is None or blocking.column is None:
        return again + far * repeats
    if blocking.order.index(blocking.column) < blocking.order.index(blocking.row):
        reread, passes = sum(touched.values()), -(-extents[blocking.column] // (blocking.columns * blocking.lanes))
        far += written * (passes > 1)  # in pieces, which the prefetcher follows less well
    else:
        reread, passes = now, -(-extents[blocking.row] // blocking.rows)
    outer = [index for index in kernel.axes if all(index in part.free for part in (*weights, *accesses))]
    return again + repeats * (far + (passes - 1) * reread * (reread / points(outer) > CACHE_BYTES))
