"""Resizing and sampling images."""

from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.resizing import Border, Curve, grid_sampled, interpolated
from edgewright.frontends.pytorch.call import Call, converts
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import require

_RESIZES = """
upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d _upsample_nearest_exact2d
_upsample_nearest_exact3d upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
_upsample_bilinear2d_aa _upsample_bicubic2d_aa
"""
_CURVES: tuple[Curve, ...] = ("linear", "nearest", "cubic")
_BORDERS: tuple[Border, ...] = ("zeros", "border", "reflection")


def _nearest(old: int, new: int, step: float, exact: bool) -> Array:
    """In float32, as torch rounds them."""
    at = np.arange(new, dtype=np.float32) + np.float32(0.5 * exact)
    return np.asarray(np.minimum(np.floor(at * np.float32(step)), old - 1), np.int64)


@converts(_RESIZES)
def resize(
    g: Call, x: Tensor, output_size: object, align_corners: bool = False, scale_factors: Sequence[float] | None = None,
    scales: float | None = None, scales_d: float | None = None, scales_h: float | None = None,
    scales_w: float | None = None,
) -> Tensor:  # fmt: skip
    rank, count, antialias = rank_of(x) - 2, g.count_of(x), g.name.endswith("_aa")
    require(not count or count.axis < 2, "the size of an axis that it resizes depends on data")
    require("nearest" in g.name or g.dtype.kind == "f", f"it is supported on floats, not on {g.dtype.name}")
    factors: Sequence[float | None] = scale_factors or (
        [scales] if rank == 1 else [scales_d, scales_h, scales_w][-rank:]
    )
    sizes = shape_of(x)
    for axis in sorted(range(2, 2 + rank), key=lambda axis: g.shape[axis] / sizes[axis]):  # what shrinks goes first
        old, new, factor = sizes[axis], g.shape[axis], factors[axis - 2]
        step, at = 1 / factor if factor else old / new, np.arange(new, dtype=np.float64)
        if "nearest" in g.name:
            if g.name == "upsample_nearest2d" and new in (old, 2 * old):  # its kernel then disregards the factor
                step = old / new
            x = gathered(g, x, _nearest(old, new, step, "exact" in g.name), axis)
        elif old != new or ("cubic" in g.name and not antialias):
            step = (old - 1) / max(new - 1, 1) * (new > 1) if align_corners else step
            centres = at * step if align_corners and not antialias else (at + 0.5) * step - 0.5
            stretch, sharpness = (max(step, 1), -0.5) if antialias else (1, -0.75)
            x = interpolated(
                g, x, axis, centres, "cubic" if "cubic" in g.name else "linear", stretch, sharpness, antialias
            )
    return x


@converts("grid_sampler grid_sampler_2d grid_sampler_3d")
def grid_sample(
    g: Call, x: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    require({interpolation_mode, padding_mode} <= {0, 1, 2}, "its mode is not known")
    return grid_sampled(g, x, grid, _CURVES[interpolation_mode], _BORDERS[padding_mode], align_corners)
