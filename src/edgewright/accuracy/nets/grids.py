"""The values that a quantised tensor can take, and fitting them to a range."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from edgewright.ir.elements import Array, Element

Calibration = Literal["minmax", "percentile", "mse"]
TERNARY, BINARY = 1.6, 1  # bits
FLOAT = 32

_BINS = 2048
_HEADROOM = 2  # one bit of 16, against samples that are louder than any seen
_PERCENTILE = 99.99


@dataclass(frozen=True, eq=False)
class Grid:
    """`scales` broadcast over the tensor. Values run from `lo` to `hi` steps, which may leave `element` unfilled."""

    element: Element
    scales: Array
    zero: int
    lo: int
    hi: int
    binary: bool = False  # only the two ends are used

    @staticmethod
    def over(least: float, most: float, bits: int, symmetric: bool = False) -> "Grid":
        element, least, most = Element(max(bits, 8)), min(least, 0), max(most, 0)
        if symmetric or bits == 16:
            return Grid(element, _usable(max(-least, most) / element.hi), 0, element.lo, element.hi)
        steps = (1 << bits) - 1
        scale = _usable((most - least) / steps)
        return Grid(element, scale, element.lo - round(least / float(scale)), element.lo, element.lo + steps)

    @property
    def ends(self) -> tuple[float, float]:
        return float(self.scales) * (self.lo - self.zero), float(self.scales) * (self.hi - self.zero)

    @property
    def bits(self) -> int:
        return 16 if self.element.real else (self.hi - self.lo).bit_length()

    def steps(self, values: Array) -> Array:
        found = np.where(values < 0, -1, 1) if self.binary else np.rint(values / self.scales) + self.zero
        return np.asarray(np.clip(found, self.lo, self.hi))

    def real(self, steps: Array) -> Array:
        return np.asarray((steps.astype(np.float32) - self.zero) * self.scales, np.float32)

    def nearest(self, values: Array) -> Array:
        return self.real(self.steps(values))


HALF = Grid(Element(16, real=True), np.ones((), np.float32), 0, -65504, 65504)


def _usable(scale: Any) -> Array:
    return np.asarray(np.where(scale > 1e-20, scale, 1e-9), np.float32)


@dataclass(frozen=True, eq=False)
class Spread:
    """A tensor's extremes over the calibration samples, and a histogram between them."""

    least: float
    most: float
    counts: Array

    @staticmethod
    def of(least: float, most: float, values: Array) -> "Spread":
        places = (values.astype(np.float64) - least) * (_BINS / ((most - least) or 1))
        return Spread(least, most, np.bincount(np.minimum(places.astype(int), _BINS - 1), minlength=_BINS))

    def range(self, bits: int, method: Calibration) -> tuple[float, float]:
        if bits == 16:
            return self.least * _HEADROOM, self.most * _HEADROOM
        if method == "minmax" or self.least == self.most:
            return self.least, self.most
        edges = np.linspace(self.least, self.most, _BINS + 1)
        if method == "percentile":
            shares, tail = np.cumsum(self.counts) / self.counts.sum(), 1 - _PERCENTILE / 100
            return float(edges[np.searchsorted(shares, tail)]), float(edges[np.searchsorted(shares, 1 - tail) + 1])
        seen = np.flatnonzero(self.counts)
        values, counts = (edges[seen] + edges[seen + 1]) / 2, self.counts[seen]
        counts = np.where(np.abs(values) < edges[1] - edges[0], 0, counts)  # zero is exact on any grid

        def error(ends: tuple[float, float]) -> float:
            step = (ends[1] - ends[0]) / ((1 << bits) - 1)
            outside = values - np.clip(values, *ends)
            return float(counts @ (outside**2 + step**2 / 12))

        least, most, shares = min(self.least, 0), max(self.most, 0), np.geomspace(1, 0.03, 32)
        least, most = min(((least * share, most) for share in shares[: 1 + 31 * (least < 0)]), key=error)
        return min(((least, most * share) for share in shares), key=error)


def for_weights(rows: Array, bits: float, importance: Array | float = 1) -> Grid:
    """Symmetric, with a scale for each row. Below 8 bits, the scale is the one of least weighted error."""
    element = Element(next(size for size in (2, 4, 8) if bits <= size))
    hi = 1 if bits <= 2 else (1 << int(bits) - 1) - 1
    lo = -hi - (2 <= bits < 8)
    largest = np.abs(rows).max(1, keepdims=True) / hi
    largest = np.maximum(largest, largest.max() * 1e-6)  # or a dead channel's bias would overflow
    shares = [1.0] if bits == 8 else np.geomspace(1, 0.1, 24)
    grids = [Grid(element, _usable(largest * share), 0, lo, hi, bits == BINARY) for share in shares]
    if len(grids) == 1:
        return grids[0]
    errors = [((grid.nearest(rows) - rows) ** 2 * importance).sum(1) for grid in grids]
    best = np.stack([grid.scales for grid in grids])[np.argmin(errors, 0), np.arange(len(rows))]
    return Grid(element, best, 0, lo, hi, bits == BINARY)
