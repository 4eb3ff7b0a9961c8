"""Non-maximum suppression and RoI align."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.control import insist, scan
from edgewright.frontends.algebra.core import Algebra, Number, Tensor, rank_of, require_size, shape_of
from edgewright.frontends.algebra.indexing import taken
from edgewright.frontends.algebra.movement import moved, selected, unsqueezed
from edgewright.frontends.algebra.reductions import arg_extreme, reduced
from edgewright.frontends.algebra.resizing import taps_at
from edgewright.frontends.algebra.windows import channels_first, channels_last
from edgewright.ir.operators.base import require_shape
from edgewright.ir.operators.resampling import Interpolate

_LOWEST = float(np.finfo(np.float32).min)


def suppressed(
    g: Algebra, corners: Sequence[Tensor], scores: Tensor, most: int, overlap: Tensor | Number, floor: Tensor | None
) -> Tensor:
    """Greedy suppression, which stops once no box is left.

    `corners` are the boxes' two least and two greatest coordinates, each [batch, boxes]. `scores` is [batch, classes,
    boxes], and only those above `floor` count. The result is int32 [batch, classes, most]: the kept boxes, and then -1.
    """
    return suppressed_softly(g, corners, scores, most, overlap, floor, 0.0)[0]


def suppressed_softly(
    g: Algebra,
    corners: Sequence[Tensor],
    scores: Tensor,
    most: int,
    overlap: Tensor | Number,
    floor: Tensor | None,
    decay: float,
) -> list[Tensor]:
    """Each kept box scales the other scores by exp(-decay * overlap**2). With a decay, the kept scores follow."""
    batch, classes, count = shape_of(scores)
    sides = [unsqueezed(g, g.room_of(corner), 1) for corner in corners]
    areas = g.map("mul", g.map("sub", sides[2], sides[0]), g.map("sub", sides[3], sides[1]))
    keys = clipped(g, scores, _LOWEST, None)
    eligible = g.map("equal", scores, scores) if floor is None else g.map("greater", scores, floor)
    keys = g.filled(g.map("where", eligible, keys, -math.inf), [2], -math.inf)

    def pick(carried: list[Tensor], _: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        (left,) = carried
        best = g.cast(arg_extreme(g, "max", left, 2), np.int32)
        found = g.map("greater", peak := reduced(g, "max", left, [2]), -math.inf)
        *own, area = (taken(g, x, (batch, classes, 1), [0, None, None], {2: best}, False) for x in (*sides, areas))
        height, width = (
            clipped(g, g.map("sub", g.map("min", sides[n + 2], own[n + 2]), g.map("max", sides[n], own[n])), 0.0, None)
            for n in range(2)
        )
        shared = g.map("mul", height, width)
        ratio = g.map("div", shared, g.map("sub", g.map("add", areas, area), shared))
        gone = g.map("or", g.map("greater", ratio, overlap), g.map("equal", np.arange(count, dtype=np.int32), best))
        number = g.map("where", found, g.map("add", best, 1), 0)
        rows = [selected(g, row, 2, 0) for row in ([number, peak] if decay else [number])]
        if decay:
            weight = g.map("exp", g.map("mul", g.map("mul", ratio, -decay), ratio))
            left = g.map("where", g.map("greater", shared, 0.0), g.map("mul", left, weight), left)
            gone = g.map("or", gone, g.map("not", g.map("greater", left, -math.inf if floor is None else floor)))
        return reduced(g, "max", found, [0, 1]), [g.map("where", gone, -math.inf, left)], rows

    numbers, *kept_scores = (moved(g, stack, 0, 2) for stack in scan(g, most, [keys], pick)[1])
    return [g.map("sub", numbers, 1), *kept_scores]


def roi_pooled(g: Algebra, x: Tensor, boxes: Tensor, images: Tensor, sizes: Sequence[int], scale: float) -> Tensor:
    """The greatest value in each bin of whole pixels, or zero in an empty one. Operands are those of `roi_aligned`."""
    fits = rank_of(x) == 4 and shape_of(boxes) == (*shape_of(images), 4) and len(sizes) == 2 and min(sizes) >= 1
    require_shape(fits, f"boxes of {shape_of(boxes)} do not suit {shape_of(x)}")
    require_size((*shape_of(images), *sizes))
    taps, filled = [], []
    for first, extent, bins in zip((1, 0), shape_of(x)[2:], sizes):
        start, end = (
            g.reshape(g.map("round_away", g.map("mul", selected(g, boxes, 1, n), scale)), (-1, 1, 1))
            for n in (first, first + 2)
        )
        step = g.map("div", clipped(g, g.map("add", g.map("sub", end, start), 1.0), 1.0, None), bins)
        numbers = np.arange(bins, dtype=np.float32)[:, None]
        low, high = (
            clipped(g, g.map("add", g.map(rounding, g.map("mul", step, edge)), start), 0.0, extent)
            for rounding, edge in (("floor", numbers), ("ceil", numbers + 1))
        )
        most = min(-(-extent // bins) + 2, extent)
        _insist_on_taps(g, g.map("sub", high, low), most)
        at = g.map("min", g.map("add", low, np.arange(most, dtype=np.float32)), g.map("sub", high, 1.0))
        taps += [g.cast(at, np.int32), np.ones(shape_of(at), np.float32)]
        filled.append(g.map("greater", high, low))
    found = g.apply(Interpolate("max"), channels_last(g, x), images, *taps)
    inside = g.map("and", unsqueezed(g, filled[0], 2), unsqueezed(g, filled[1], 1))
    return channels_first(g, g.map("where", inside, found, 0.0))


def _insist_on_taps(g: Algebra, count: Tensor, most: int) -> None:
    too_large = reduced(g, "max", g.map("greater", count, most), range(rank_of(count)))
    insist(g, g.map("not", too_large), "a box is far larger than its feature map: clip the boxes")


def roi_aligned(
    g: Algebra,
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    sizes: Sequence[int],
    scale: float,
    samples: int,
    aligned: bool,
    kind: Literal["sum", "max"] = "sum",
) -> Tensor:
    """x is [batch, channels, height, width], `boxes` [n, 4] as x, y, x, y, and `images` [n] their places in the batch.

    `samples` is the number in each bin along each axis, or zero for one in each pixel.
    """
    fits = rank_of(x) == 4 and shape_of(boxes) == (*shape_of(images), 4) and rank_of(images) == 1 and min(sizes) >= 1
    require_shape(fits, f"boxes of {shape_of(boxes)} do not suit {shape_of(x)}")
    require_size((*shape_of(images), *sizes, samples or 1))
    taps = []
    for first, extent, bins in zip((1, 0), shape_of(x)[2:], sizes):
        start, end = (
            g.reshape(g.map("affine", selected(g, boxes, 1, n), parameters=[scale, -0.5 * aligned]), (-1, 1, 1))
            for n in (first, first + 2)
        )
        step = g.map("div", clipped(g, g.map("sub", end, start), None if aligned else 1.0, None), bins)
        most = samples or -(-extent // bins) + 1
        count = np.array(samples, np.float32) if samples else g.map("ceil", step)
        _insist_on_taps(g, count, most)
        count, numbers = clipped(g, count, 1.0, None), np.arange(most, dtype=np.float32)
        inside_bin = g.map("div", g.map("add", g.map("min", numbers, g.map("sub", count, 1.0)), 0.5), count)
        at = g.map(
            "add", start, g.map("mul", step, g.map("add", np.arange(bins, dtype=np.float32)[:, None], inside_bin))
        )
        places, weights = taps_at(g, at, extent, "linear", "border")
        share = g.map("where", g.map("less", numbers, count), g.map("div", 1.0, count), 0.0) if kind == "sum" else 1.0
        inside = g.map("and", g.map("greater_equal", at, -1.0), g.map("less_equal", at, extent))
        weights = g.map("mul", weights, unsqueezed(g, g.map("where", inside, share, 0.0), -1))
        taps += [g.reshape(part, (shape_of(images)[0], bins, 2 * most)) for part in (places, weights)]
    return channels_first(g, g.apply(Interpolate(kind), channels_last(g, x), images, *taps))
