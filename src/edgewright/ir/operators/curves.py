"""Functions of a 16-bit quantised value, by TFLite's interpolated tables, bit for bit."""

from collections.abc import Callable

import numpy as np

from edgewright.ir.elements import Array, i16
from edgewright.ir.scalar import Expr, minimum, shift, where, within, wrap
from edgewright.ir.tensors import constant_at

SIGMOID_STEPS = 3 << 12  # in one unit of the argument of `sigmoid` and `tanh`
_SEGMENTS, _SEGMENT_BITS = 512, 7
_LAST_KNOT = 255

Span = tuple[float, int]  # a scale and a zero point


def nearest(x: Array) -> Array:
    """C's `round`."""
    exact = np.asarray(x, np.float64)
    return np.asarray(np.trunc(exact + np.copysign(0.5, exact)), x.dtype)


def single(function: Callable[[Array], Array], x: Array) -> Array:
    """NumPy's own float32 functions differ in their last bit from one processor to the next."""
    return function(x.astype(np.float64)).astype(np.float32)


def _ends(span: Span) -> Array:
    return np.float32(span[0]) * np.array([i16.lo - span[1], i16.hi - span[1]], np.float32)


def interpolated(function: Callable[[Array], Array], x: Expr, source: Span, result: Span) -> Expr:
    """Each knot is moved by half the error in the middle of its segment."""
    (first, last), (least, most) = _ends(source), _ends(result)
    step, gain = (last - first) / _SEGMENTS, (1 << 16) / (most - least)
    knots = first + np.arange(_SEGMENTS + 1, dtype=np.float32) * step
    with np.errstate(all="ignore"):
        values, middles = function(knots) * gain, nearest(function(knots[:-1] + step / 2) * gain)
        starts = nearest(values[:-1])
        moved = starts - nearest((nearest((values[1:] + starts) / 2) - middles) / 2)
        table = np.append(np.where(np.isnan(moved), starts, moved), nearest(function(np.array([last])) * gain))
    table = np.clip(np.nan_to_num(table), i16.lo, i16.hi).astype(np.int16)
    segment = (x >> _SEGMENT_BITS) + _SEGMENTS // 2
    start, end = (constant_at("table", table, knot) for knot in (segment, segment + 1))
    return wrap(i16, start + shift(wrap(i16, end - start) * (x & (1 << _SEGMENT_BITS) - 1), _SEGMENT_BITS, "half_up"))


def _sigmoid_knots() -> Array:
    """With 16 fraction bits, at each 24th from zero, and moved as `interpolated` moves its own."""
    start, middle, end = (65536 / (1 + np.exp(-(np.arange(_LAST_KNOT) + part) / 24)) for part in (0, 0.5, 1))
    return np.append(np.rint(start - ((start + end) / 2 - middle) / 2), 65535).astype(np.uint16)


def _upper_half(x: Expr, bits: int, limit: int) -> Expr:
    """The sigmoid of |x|, with `bits` between knots, and as many more fraction bits."""
    size, knots = abs(x), _sigmoid_knots()
    knot = minimum(size >> bits, _LAST_KNOT - 1)
    start, end = (constant_at("sigmoid", knots, at) for at in (knot, knot + 1))
    rise = within(end - start, (0, int(np.diff(knots).max())))
    inside = within((start << bits) + rise * (size & (1 << bits) - 1), (1 << 15 + bits, 65535 << bits))
    return where(size >> bits >= _LAST_KNOT, limit, inside)


def sigmoid(x: Expr) -> Expr:
    """With 15 fraction bits."""
    half = _upper_half(x, 9, i16.hi << 10)
    return within((where(x < 0, (1 << 25) - 1 - half, half) + (1 << 9)) >> 10, (0, i16.hi))


def tanh(x: Expr) -> Expr:
    """With 15 fraction bits."""
    half = _upper_half(x, 8, 65535 << 8) - (1 << 23)
    return (where(x < 0, -1 - half, half) + (1 << 7)) >> 8
