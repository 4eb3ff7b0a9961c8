"""Interpolation: at places that are known at compile time, and at places that come from data."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.core import Algebra, Tensor, rank_of, require_size, shape_of
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.movement import selected, unsqueezed
from edgewright.frontends.algebra.windows import channels_first, channels_last
from edgewright.ir.elements import Array
from edgewright.ir.operators import Resample
from edgewright.ir.operators.base import require_shape
from edgewright.ir.operators.resampling import Interpolate

Curve = Literal["nearest", "linear", "cubic"]
Border = Literal["zeros", "border", "reflection"]


def _weight(g: Algebra, curve: Curve, distance: Tensor, sharpness: float) -> Tensor:
    """The tent, or Keys's cubic."""
    d = g.map("abs", distance)
    if curve == "linear":
        return clipped(g, g.map("sub", 1.0, d), 0.0, None)
    near = g.map(
        "add", g.map("mul", g.map("affine", d, parameters=[sharpness + 2, -sharpness - 3]), g.map("mul", d, d)), 1
    )
    beyond = g.map("sub", clipped(g, d, None, 2.0), 2.0)
    far = g.map("mul", g.map("affine", d, parameters=[sharpness, -sharpness]), g.map("mul", beyond, beyond))
    return g.map("where", g.map("less_equal", d, 1.0), near, far)


def interpolated(
    g: Algebra,
    x: Tensor,
    axis: int,
    centres: Array,
    curve: Literal["linear", "cubic"],
    stretch: float = 1.0,
    sharpness: float = -0.75,
    only_inside: bool = False,
) -> Tensor:
    """The values at the real positions `centres` along an axis. A `stretch` above one widens the curve, to antialias.

    Taps beyond the edge repeat it, or with `only_inside` are left out.
    """
    size, reach = shape_of(x)[axis], math.ceil(stretch * (1 if curve == "linear" else 2))
    require_size((len(centres), 2 * reach))
    positions = np.floor(centres).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    distances = ((positions - centres[:, None]) / stretch).astype(np.float32)
    weights = g.known(_weight(g, curve, distances, sharpness), "a weight").astype(np.float64)
    weights *= (positions >= 0) & (positions < size) if only_inside else 1
    weights /= np.where((totals := weights.sum(1, keepdims=True)) == 0, 1, totals)
    return resampled(g, x, axis, np.clip(positions, 0, size - 1), weights)


def resampled(g: Algebra, x: Tensor, axis: int, positions: Array, weights: Array) -> Tensor:
    """Each result along an axis is the sum of the values at a row of `positions`, times a row of `weights`."""
    if np.all((weights == 0) | (weights == 1)) and np.all(weights.sum(1) == 1):
        return gathered(g, x, positions[weights == 1], axis)
    return g.apply(Resample(axis), x, positions, weights.astype(np.float32))


def _reflected(g: Algebra, at: Tensor, low: float, high: float) -> Tensor:
    span = high - low
    if not span:
        return g.map("mul", at, 0.0)
    return g.map("sub", high, g.map("abs", g.map("sub", g.map("mod", g.map("sub", at, low), 2 * span), span)))


def taps_at(g: Algebra, at: Tensor, size: int, curve: Curve, border: Border, aligned: bool = False) -> list[Tensor]:
    """The positions and the weights that give the values at real positions, each with one more axis for the taps."""
    at = unsqueezed(g, at, -1)
    edges = (0.0, size - 1.0) if aligned else (-0.5, size - 0.5)
    if curve != "cubic" and border != "zeros":
        at = clipped(g, _reflected(g, at, *edges) if border == "reflection" else at, 0.0, size - 1.0)
    reach = 1 if curve == "linear" else 2
    offsets = np.arange(1 - reach, reach + 1, dtype=np.float32)
    places = g.map("round", at) if curve == "nearest" else g.map("add", g.map("floor", at), offsets)
    weights = g.map("pow", at, 0) if curve == "nearest" else _weight(g, curve, g.map("sub", places, at), -0.75)
    if border == "zeros":
        inside = g.map("and", g.map("greater_equal", places, 0), g.map("less", places, size))
        weights = g.map("where", inside, weights, 0.0)
    places = g.map("round", _reflected(g, places, *edges)) if border == "reflection" else places
    return [g.cast(places, np.int32), weights]


def sampled(g: Algebra, x: Tensor, places: Sequence[Tensor], curve: Curve, border: Border, aligned: bool) -> Tensor:
    """x is [batch, channels, space…], and `places` has [batch, points…] real positions for each axis of its space."""
    (batch, channels, *space), points = shape_of(x), shape_of(places[0])[1:]
    images = np.arange(batch, dtype=np.int32).repeat(math.prod(points))
    taps = [taps_at(g, g.reshape(at, (-1, 1)), size, curve, border, aligned) for at, size in zip(places, space)]
    found = g.apply(Interpolate("sum"), channels_last(g, x), images, *(part for pair in taps for part in pair))
    return channels_first(g, g.reshape(found, (batch, *points, channels)))


def grid_sampled(g: Algebra, x: Tensor, grid: Tensor, curve: Curve, border: Border, aligned: bool) -> Tensor:
    """The grid's last axis has positions from -1 to 1, for the axes of the space from the last to the first."""
    shape, space = shape_of(grid), shape_of(x)[2:]
    fits = len(shape) == rank_of(x) >= 3 and (shape[0], shape[-1]) == (shape_of(x)[0], len(space))
    require_shape(fits, f"a grid of {shape} does not suit {shape_of(x)}")
    places = [
        g.map("affine", selected(g, grid, -1, -1 - axis), parameters=[(size - aligned) / 2, (size - 1) / 2])
        for axis, size in enumerate(space)
    ]
    return sampled(g, x, places, curve, border, aligned)
