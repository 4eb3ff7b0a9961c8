"""Broadcasting along an axis whose size depends on data, and so may turn out to be one."""

import numpy as np

from edgewright.frontends.algebra.core import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.indexing import gathered


def stretched(g: Algebra, *operands: Tensor) -> list[Tensor]:
    """The operands of an elementwise operator, with a count of one repeated as far as the others reach."""
    tensors = list(operands)
    for axis in sorted({count.axis - len(shape_of(x)) for x in operands if (count := g.count_of(x))}):
        tensors = _along(g, tensors, axis)
    return tensors


def _along(g: Algebra, tensors: list[Tensor], axis: int) -> list[Tensor]:
    """`axis` counts from the end."""
    sizes = [shape_of(x)[axis] if len(shape_of(x)) >= -axis else 1 for x in tensors]
    counts = {
        n: count
        for n, x in enumerate(tensors)
        if (count := g.count_of(x)) and count.axis - len(shape_of(x)) == axis and sizes[n] > 1
    }
    fixed = [size for n, size in enumerate(sizes) if n not in counts and size != 1]
    lengths = list(dict.fromkeys(count.value for count in counts.values()))
    if not lengths or (len(lengths) == 1 and not fixed):
        return tensors
    length: Tensor = lengths[0]
    for other in lengths[1:]:
        length = g.map("where", g.map("equal", length, 1), other, length)
    positions, results = np.arange(fixed[0] if fixed else max(sizes), dtype=np.int32), list(tensors)
    for n, count in counts.items():
        read = g.map("min", positions, g.map("sub", count.value, 1))
        results[n] = gathered(g, g.room_of(tensors[n]), read, count.axis)
        if not fixed:
            results[n] = g.counted(results[n], count.axis, length)
    return results
