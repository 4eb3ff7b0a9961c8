"""Sorting, detection, and results whose size depends on data."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import Number
from edgewright.frontends.algebra.detection import roi_aligned, suppressed
from edgewright.frontends.algebra.movement import expanded, padded, selected, sliced, unsqueezed
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.algebra.selection import compressed, nonzero, top
from edgewright.frontends.pytorch.call import Call, axis_of, converts
from edgewright.frontends.pytorch.numbers import Scalar
from edgewright.ir.operators.base import broadcast_shape, require, require_shape


@converts("topk", live=("k",))
def top_k(g: Call, x: Tensor, k: Scalar, dim: int, largest: bool, sorted: bool) -> list[Tensor]:
    """Without `sorted`, any order will do."""
    if not rank_of(x):
        return [x, np.array(0)]
    axis = axis_of(x, dim)
    found = top(g, x, g.shape[axis], axis, largest)
    return [g.counted(g.room_of(part), axis, k) if isinstance(k, SSAValue) else part for part in found]


@converts("sort")
def sort(g: Call, x: Tensor, dim: int, descending: bool, stable: bool | None = None) -> list[Tensor]:
    """It is always stable."""
    return list(top(g, x, shape_of(x)[axis_of(x, dim)], dim, descending)) if rank_of(x) else [x, np.array(0)]


@converts("kthvalue median")
def ranked(g: Call, x: Tensor, k: int | None = None, dim: int | None = None, keepdim: bool = False) -> list[Tensor]:
    """A median is the lower of two middle values."""
    require(not g.count_of(x), "the size of its input depends on data")
    rows, axis = (g.reshape(x, [-1]), 0) if dim is None or not rank_of(x) else (x, axis_of(x, dim))
    k = (shape_of(rows)[axis] + 1) // 2 if k is None else k
    return [
        g.reshape(selected(g, part, axis, k - 1), g.shape) for part in top(g, rows, k, axis, False)[: len(g.shapes)]
    ]


@converts("nonzero", unchecked=True)
def non_zero(g: Call, x: Tensor) -> Tensor:
    return nonzero(g, x)


@converts("nonzero_static")
def first_non_zero(g: Call, x: Tensor, size: int, fill_value: int) -> Tensor:
    rows = g.filled(nonzero(g, x), [0], fill_value)
    return padded(g, rows, ((0, size - shape_of(rows)[0]), (0, 0)), fill_value) if rank_of(x) else np.zeros(g.shape)


def _places_among(g: Call, edges: Tensor, values: Tensor | Number, right: bool) -> Tensor:
    """By counting the edges below each value, as there are seldom many."""
    wanted = np.array(values) if isinstance(values, Number) else values
    common = np.dtype(np.float32 if "f" in (type_of(edges).kind, type_of(wanted).kind) else np.int64)
    rows, columns = unsqueezed(g, g.cast(edges, common), -2), unsqueezed(g, g.cast(wanted, common), -1)
    below = g.map("not", g.map("greater" if right else "greater_equal", rows, columns))  # NaN comes last
    return g.reshape(reduced(g, "sum", g.cast(below, np.int32), [-1], False), g.shape)


@converts("searchsorted")
def search_sorted(
    g: Call, edges: Tensor, self: Tensor | Number, out_int32: bool, right: bool, side: str | None
) -> Tensor:
    return _places_among(g, edges, self, right or side == "right")


@converts("bucketize")
def bucketize(g: Call, x: Tensor | Number, boundaries: Tensor, out_int32: bool, right: bool) -> Tensor:
    return _places_among(g, boundaries, x, right)


@converts("masked_select", unchecked=True, moves=True)
def masked_select(g: Call, x: Tensor, mask: Tensor) -> Tensor:
    shape = broadcast_shape(shape_of(x), shape_of(mask))
    flags = g.filled(expanded(g, mask, shape), range(len(shape)), False)
    return compressed(g, g.reshape(expanded(g, g.room_of(x), shape), [-1]), g.reshape(flags, [-1]), 0)


@converts("torchvision.nms", by_name=True)
def non_max_suppression(g: Call, dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    fits = rank_of(scores) == 1 and shape_of(dets) == (*shape_of(scores), 4)
    require_shape(fits, f"boxes of {shape_of(dets)} do not suit scores of {shape_of(scores)}")
    if not (most := shape_of(scores)[0]):
        return np.zeros(0, np.int64)
    corners = [unsqueezed(g, selected(g, g.room_of(dets), 1, side), 0) for side in range(4)]
    picks = g.reshape(suppressed(g, corners, g.reshape(scores, (1, 1, most)), most, iou_threshold, None), [most])
    kept = reduced(g, "sum", g.cast(g.map("greater_equal", picks, 0), np.int32), [0])
    return g.counted(g.cast(picks, np.int64), 0, kept)


@converts("torchvision.roi_align", by_name=True)
def roi_align(
    g: Call, input: Tensor, rois: Tensor, spatial_scale: float, pooled_height: int, pooled_width: int,
    sampling_ratio: int, aligned: bool,
) -> Tensor:  # fmt: skip
    require_shape(shape_of(rois)[1:] == (5,), f"its regions are {shape_of(rois)}, and must be rows of five")
    images, boxes = g.cast(selected(g, rois, 1, 0), np.int32), sliced(g, rois, {1: range(1, 5)})
    sizes = pooled_height, pooled_width
    return roi_aligned(g, input, boxes, images, sizes, spatial_scale, max(sampling_ratio, 0), aligned)
