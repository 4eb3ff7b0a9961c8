"""A costly function of two bytes that is really a rounded sum, as TFLite's add is, becomes one shift of a sum.

Whatever replaces it has been compared with it on every pair.
"""

import itertools

import numpy as np

from edgewright.analysis.work import operations
from edgewright.ir.elements import Array, i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, axis, clamp
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import rewrite, substitute, walk

_MAX_VALUES, _LEAST_OPERATIONS = 256, 12
_FINE_BITS, _SWEEPS = 8, 12


def _is_small(expr: Expr) -> bool:
    return not expr.real and expr.hi - expr.lo < _MAX_VALUES


def _pairs(root: Expr) -> dict[Expr, tuple[Expr, ...]]:
    """For each node that is a function of one or two small integers alone: the deepest such."""
    found: dict[Expr, tuple[Expr, ...]] = {}
    for expr in walk(root, enter=lambda part: not part.constant and part.op != "read"):
        if expr.constant:
            continue
        parts = [found.get(arg) for arg in expr.args if arg.op != "const"]
        known = expr.op not in ("read", "reduce") and parts and all(part is not None for part in parts)
        sources = tuple(dict.fromkeys(source for part in parts for source in part or ())) if known else ()
        if 1 <= len(sources) <= 2:
            found[expr] = sources
        elif _is_small(expr):
            found[expr] = (expr,)
    return found


def as_sums(root: Expr, tables: bool) -> Expr:
    """With `tables`, each operand's term may be looked up where no multiple of it is exact."""
    pairs = _pairs(root)

    def summed(expr: Expr) -> Expr | None:
        sources = pairs.get(expr, ())
        if len(sources) != 2 or not _is_small(expr) or operations(expr) - operations(*sources) < _LEAST_OPERATIONS:
            return None
        steps = [axis(name, source.hi - source.lo + 1) for name, source in zip("ab", sources)]
        table = evaluate(substitute(expr, {old: step + old.lo for old, step in zip(sources, steps)}), steps)
        a, b = (rewrite(source, summed) for source in sources)
        return _fitted(table, (a, sources[0].lo), (b, sources[1].lo), tables)

    return rewrite(root, summed)


def _fitted(table: Array, first: tuple[Expr, int], second: tuple[Expr, int], tables: bool) -> Expr | None:
    least, most = int(table.min()), int(table.max())
    rows, columns = np.nonzero((table > least) & (table < most))
    if len(rows) < 64:
        return None
    design = np.stack([rows, columns, np.ones_like(rows)], 1).astype(np.float64)
    plane = np.linalg.lstsq(design, table[rows, columns] + 0.5, rcond=None)[0]
    if np.abs(design @ plane - 0.5 - table[rows, columns]).max() > 0.55:
        return None
    (a, a_lo), (b, b_lo) = first, second
    middle = plane[2] - plane[0] * a_lo - plane[1] * b_lo
    reach = abs(plane[0]) * max(-a.lo, a.hi) + abs(plane[1]) * max(-b.lo, b.hi) + abs(middle) + 2
    bits = min(30 - int(np.log2(reach)), 24)
    for extra in (0,) if tables else (0, _FINE_BITS):
        (p, q), (low, high) = _best_slopes(table, plane, bits + extra)
        if low <= high:
            start = low - p * a_lo - q * b_lo
            total = a * (p >> extra) + b * (q >> extra) + (start >> extra)
            fine = (1 << extra) - 1
            total = total + (a * (p & fine) + b * (q & fine) + (start & fine) >> extra)
            return clamp(total >> bits, least, most) if total.fits(i32) else None
    terms = _separated(table, np.arange(table.shape[1]) * q, bits) if tables else None
    if terms is None:
        return None
    total = Tensor.holding("terms", terms[0])[a - a_lo] + Tensor.holding("terms", terms[1])[b - b_lo]
    return clamp(total >> bits, least, most) if total.fits(i32) else None


def _limits(table: Array, bits: int) -> tuple[Array, Array]:
    """The least and the greatest sum that give each entry. Saturated entries are open on one side."""
    low, high = table << bits, (table + 1 << bits) - 1
    return np.where(table > table.min(), low, -(1 << 50)), np.where(table < table.max(), high, 1 << 50)


def _best_slopes(table: Array, plane: Array, bits: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """Those that leave the widest range for the constant term, and that range. It may be empty."""
    rows, columns = np.indices(table.shape).reshape(2, -1)
    low, high = (limit.ravel() for limit in _limits(table, bits))
    best = (round(plane[0] * 2**bits), round(plane[1] * 2**bits))

    def gap(slopes: tuple[int, int], below: Array | slice, above: Array | slice) -> tuple[int, int]:
        sums = (rows[side] * slopes[0] + columns[side] * slopes[1] for side in (below, above))
        return int((low[below] - next(sums)).max()), int((high[above] - next(sums)).min())

    # Only the entries that lie nearest to a step can bind.
    sums = rows * best[0] + columns * best[1]
    below, above = np.argsort(sums - low)[:1500], np.argsort(high - sums)[:1500]
    for step in (1 << n for n in range(max(bits - 14, 0), -1, -1)):
        around = [(best[0] + step * i, best[1] + step * j) for i, j in itertools.product(range(-2, 3), repeat=2)]
        best = max(around, key=lambda slopes: -int(np.subtract(*gap(slopes, below, above))))
    return best, gap(best, slice(None), slice(None))


def _separated(table: Array, second: Array, bits: int) -> tuple[Array, Array] | None:
    """A term for each row and each column, by relaxing the bounds on their sums in turn."""
    low, high = _limits(table, bits)
    for _ in range(_SWEEPS):
        first = np.minimum((high - second).min(1), (int(table.max()) + 1 << bits) - second.min())
        raised = np.maximum(second, (low - first[:, None]).max(0))
        if np.array_equal(raised, second):
            return first, second
        second = raised
    return None
