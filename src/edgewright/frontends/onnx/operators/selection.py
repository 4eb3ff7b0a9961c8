"""Sorting, detection, and results whose size depends on data."""

import numpy as np

from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of
from edgewright.frontends.algebra.detection import roi_aligned, roi_pooled, suppressed
from edgewright.frontends.algebra.indexing import gathered, scattered
from edgewright.frontends.algebra.movement import joined, moved, selected, sliced, stacked
from edgewright.frontends.algebra.reductions import accumulated, reduced
from edgewright.frontends.algebra.selection import compressed, coordinates, nonzero, top, true_positions
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.operators.base import require, require_shape

_MAX_SORTED_COLUMNS = 64


@converts("TopK")
def top_k(node: Node) -> list[Tensor]:
    node.ignore("sorted")  # without it, any order will do
    x, axis = node.input(0), node.integer("axis", -1)
    most, count = node.extents(1) if node.opset >= 10 else ((node.integer("k"),), None)
    require(len(most) == 1, "its k must be one number")
    found = top(node, x, most[0], axis, node.flag("largest", True))
    return [node.counted(node.room_of(part), axis % rank_of(x), count.value) if count else part for part in found]


@converts("NonZero")
def non_zero(node: Node) -> Tensor:
    return node.transpose(nonzero(node, node.input(0)), (1, 0))


def _along(node: Node) -> tuple[Tensor, int]:
    """Without an axis, these operators flatten their input."""
    x = node.input(0)
    return (x, axis_in(node.integer("axis"), rank_of(x))) if node.has_attribute("axis") else (node.reshape(x, [-1]), 0)


@converts("Compress")
def compress(node: Node) -> Tensor:
    x, axis = _along(node)
    return compressed(node, x, node.input(1), axis)


@converts("Unique")
def unique(node: Node) -> list[Tensor]:
    x, axis = _along(node)
    size = shape_of(x)[axis]
    require(size > 0 and not node.count_of(x), "the size of its input must be fixed, and not zero")
    rows, everything = node.reshape(moved(node, x, axis, 0), (size, -1)), np.arange(size)
    require(shape_of(rows)[1] <= _MAX_SORTED_COLUMNS, f"its slices must have at most {_MAX_SORTED_COLUMNS} elements")
    order: Tensor = everything
    for column in reversed(range(shape_of(rows)[1])):
        keys = gathered(node, selected(node, rows, 1, column), order, 0)
        order = gathered(node, order, top(node, keys, size, 0, largest=False)[1], 0)
    earlier, later = (gathered(node, rows, sliced(node, order, {0: range(n, size - 1 + n)}), 0) for n in range(2))
    starts = joined(
        node, [np.ones(1, bool), reduced(node, "max", node.map("not_equal", earlier, later), [1], False)], 0
    )
    groups = node.map("sub", accumulated(node, "add", node.cast(starts, np.int64), 0), 1)
    firsts, blank = gathered(node, order, true_positions(node, starts), 0), np.zeros(size, np.int64)
    if not node.flag("sorted", True):
        firsts, ranking = top(node, firsts, size, 0, largest=False)
        groups = gathered(node, scattered(node, blank, everything, [None], {0: ranking}, False), groups, 0)
    inverse = scattered(node, blank, groups, [None], {0: order}, False)
    counts = scattered(node, blank, blank + 1, [None], {0: groups}, False, "add")
    distinct = reduced(node, "sum", node.cast(starts, np.int32), [0])
    return [gathered(node, x, firsts, axis), firsts, inverse, node.counted(counts, 0, distinct)]


@converts("NonMaxSuppression")
def non_max_suppression(node: Node) -> Tensor:
    boxes, scores = node.floats(0), node.floats(1)
    fits = rank_of(scores) == 3 and shape_of(boxes) == (shape_of(scores)[0], shape_of(scores)[2], 4)
    require_shape(fits, f"boxes of {shape_of(boxes)} do not suit scores of {shape_of(scores)}")
    most = max(min(node.whole(2) if node.has(2) else 0, shape_of(scores)[2]), 0)
    overlap, floor = (node.reshape(node.floats(position), ()) if node.has(position) else None for position in (3, 4))
    first, second = ([selected(node, boxes, 2, n) for n in pair] for pair in ((0, 1), (2, 3)))
    if node.flag("center_point_box"):
        corners = [
            node.map("add", at, node.map("mul", size, half)) for half in (-0.5, 0.5) for at, size in zip(first, second)
        ]
    else:
        corners = [node.map(extreme, a, b) for extreme in ("min", "max") for a, b in zip(first, second)]
    if not most or 0 in shape_of(scores):
        return np.zeros((0, 3), np.int64)
    picks = suppressed(node, corners, scores, most, 0.0 if overlap is None else overlap, floor)
    flat = node.reshape(picks, [-1])
    kept = true_positions(node, node.map("greater_equal", flat, 0))
    batch, category, _ = coordinates(node, kept, shape_of(picks))
    return node.cast(stacked(node, [batch, category, gathered(node, flat, kept, 0)], 1), np.int64)


@converts("MaxRoiPool")
def max_roi_pool(node: Node) -> Tensor:
    x, rois = node.floats(0), node.floats(1)
    require_shape(shape_of(rois)[1:] == (5,), f"its boxes are {shape_of(rois)}, and need five numbers each")
    boxes, images = sliced(node, rois, {1: range(1, 5)}), node.cast(selected(node, rois, 1, 0), np.int32)
    return roi_pooled(node, x, boxes, images, node.integers("pooled_shape"), node.real("spatial_scale", 1.0))


@converts("RoiAlign")
def roi_align(node: Node) -> Tensor:
    modes = ("half_pixel", "output_half_pixel")[:: 1 if node.opset >= 16 else -1]
    return roi_aligned(
        node,
        node.floats(0),
        node.floats(1),
        node.input(2),
        (node.integer("output_height", 1), node.integer("output_width", 1)),
        node.real("spatial_scale", 1.0),
        max(node.integer("sampling_ratio", 0), 0),
        node.choice("coordinate_transformation_mode", *modes) == "half_pixel",
        "sum" if node.choice("mode", "avg", "max") == "avg" else "max",
    )
