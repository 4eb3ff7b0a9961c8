"""Converters for non-maximum suppression, alone and in SSD's post-processing."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.detection import suppressed, suppressed_softly
from edgewright.frontends.algebra.indexing import gathered, taken_along
from edgewright.frontends.algebra.movement import expanded, padded, selected, sliced, stacked, unsqueezed
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.algebra.selection import top
from edgewright.frontends.tflite.conversions import dequantised
from edgewright.frontends.tflite.node import FLOAT, Converter, Node
from edgewright.frontends.tflite.options import custom_options
from edgewright.ir.operators.base import require

_JUST_BELOW = 1 - 2.0**-24  # times a float32, it gives the one before
_COUNTS = {"max_detections": None, "max_classes_per_detection": None, "num_classes": None, "detections_per_class": 100}
_REALS = ("nms_score_threshold", "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale")


def _listed(g: Algebra, found: Tensor, values: Tensor, room: int) -> Tensor:
    """The rows that were found, and then zeros."""
    rest = shape_of(values)[1:]
    kept = g.map("where", g.reshape(found, (-1, *[1] * len(rest))), values, 0)
    return padded(g, kept, ((0, room - shape_of(values)[0]), *[(0, 0)] * len(rest)))


def _total(g: Algebra, found: Tensor) -> Tensor:
    return reduced(g, "sum", g.cast(found, np.int32), [0], keep=False)


def _suppression(with_scores: bool, node: Node) -> list[Tensor]:
    """Unlike TensorFlow's own, LiteRT's drops a box whose overlap equals the threshold."""
    g, boxes, scores, (size,) = node.algebra, node.value(0), node.value(1), node.ranked(1, 1, "scores")
    require(node.shape(0) == (size, 4), f"boxes of {list(node.shape(0))} do not suit {size} score(s)")
    sigma = node.constant(5, "sigma").ravel().tolist() if with_scores else [0]
    require(len(sigma) == 1 and sigma[0] >= 0, "its sigma must be one number, and not negative")
    room, overlap, floor = node.integers(2, "limit", 1)[0], *(g.reshape(node.plain(n), ()) for n in (3, 4))
    require(room >= 1, f"its limit is {room}, and must be positive")
    sides = [unsqueezed(g, selected(g, boxes, 1, n), 0) for n in range(4)]
    corners = [g.map(extreme, sides[n], sides[n + 2]) for extreme in ("min", "max") for n in range(2)]
    overlap = g.map("where", g.map("greater", overlap, 0.0), g.map("mul", overlap, _JUST_BELOW), -1.0)
    rows, decay = g.reshape(scores, (1, 1, size)), sigma[0] and 0.5 / sigma[0]
    picks, *faded = (
        g.reshape(x, [-1]) for x in suppressed_softly(g, corners, rows, min(room, size), overlap, floor, decay)
    )
    found = g.map("greater_equal", picks, 0)
    columns = [picks, *(faded or [gathered(g, g.room_of(scores), picks, 0)])] if with_scores else [picks]
    return [*(_listed(g, found, column, room) for column in columns), _total(g, found)]


def _settings(node: Node) -> dict[str, float]:
    given, settings = custom_options(node.stored), {}
    for name, default in (_COUNTS | dict.fromkeys(_REALS) | {"use_regular_nms": False}).items():
        value = given.get(name, default)
        require(isinstance(value, int | float) and math.isfinite(value), f"its option {name} must be a number")
        assert isinstance(value, int | float)
        require(name not in _COUNTS or value >= 1, f"its option {name} must be positive")
        settings[name] = value
    require(0 < settings["nms_iou_threshold"] <= 1, "its option nms_iou_threshold must be above 0 and at most 1")
    return settings


def _decoded(g: Algebra, codes: Tensor, anchors: Tensor, scales: Sequence[float]) -> list[Tensor]:
    """Both hold a centre and a size, y first. The result is the two least coordinates and the two greatest."""
    code = [g.map("div", selected(g, codes, 1, n), float(scale)) for n, scale in enumerate(scales)]
    anchor = [selected(g, anchors, 1, n) for n in range(4)]
    centres = [g.map("add", g.map("mul", code[n], anchor[n + 2]), anchor[n]) for n in range(2)]
    halves = [g.map("mul", g.map("exp", code[n]), g.map("mul", anchor[n], 0.5)) for n in (2, 3)]
    return [g.map(sign, centre, half) for sign in ("sub", "add") for centre, half in zip(centres, halves)]


def post_process(node: Node) -> list[Tensor]:
    """TFLite_Detection_PostProcess gives boxes, classes, scores and how many there are, all as floats."""
    g, settings, (batch, size, columns) = node.algebra, _settings(node), node.ranked(1, 3, "scores")
    most, each, classes, per_class = (int(settings[name]) for name in _COUNTS)
    codes, scores, anchors = (dequantised(node, node.value(position)) for position in range(3))
    fits = node.ranked(0, 3, "boxes")[:2] == (batch, size) and node.shape(2) == (size, 4) and node.shape(0)[2] >= 4
    require(fits and batch == 1, f"it needs one batch of {size} boxes, scores and anchors")
    require(columns - classes in (0, 1), f"{columns} scores for each box do not suit {classes} classes")
    corners = _decoded(g, selected(g, codes, 0, 0), anchors, [settings[name] for name in _REALS[2:]])
    table = sliced(g, selected(g, scores, 0, 0), {1: range(columns - classes, columns)})

    def survivors(rows: Tensor, count: int) -> Tensor:
        eligible = g.map("where", g.map("greater_equal", rows, settings["nms_score_threshold"]), rows, math.nan)
        sides, overlap = [unsqueezed(g, corner, 0) for corner in corners], float(settings["nms_iou_threshold"])
        return selected(g, suppressed(g, sides, unsqueezed(g, eligible, 0), min(count, size), overlap, None), 0, 0)

    if settings["use_regular_nms"]:
        picks = survivors(by_class := g.transpose(table, (1, 0)), min(most, per_class))
        keys = g.map("where", g.map("less", picks, 0), -math.inf, taken_along(g, by_class, picks, 1))
        values, order = top(g, g.reshape(keys, [-1]), min(most, math.prod(shape_of(keys))), 0)
        picks, labels = gathered(g, g.reshape(picks, [-1]), order, 0), g.map("div", order, shape_of(picks)[1])
        found = g.map("greater_equal", picks, 0)
        total = _total(g, found)
    else:  # boxes compete with their best class, and each survivor then lists its best few
        require(each <= classes, f"it cannot list {each} of {classes} classes")
        picks = selected(g, survivors(unsqueezed(g, reduced(g, "max", table, [1], keep=False), 0), most), 0, 0)
        total = _total(g, g.map("greater_equal", picks, 0))
        values, labels = (g.reshape(part, [-1]) for part in top(g, gathered(g, table, picks, 0), each, 1))
        picks = g.reshape(expanded(g, unsqueezed(g, picks, 1), (1, each)), [-1])
        found = g.map("greater_equal", picks, 0)
    boxes = stacked(g, [gathered(g, corner, picks, 0) for corner in corners], 1)
    lists = (_listed(g, found, column, most * each) for column in (boxes, g.cast(labels, np.float32), values))
    return [unsqueezed(g, result, 0) for result in (*lists, g.cast(total, np.float32))]


CONVERTERS = {
    "NON_MAX_SUPPRESSION_V4": Converter(partial(_suppression, False), FLOAT, 5),
    "NON_MAX_SUPPRESSION_V5": Converter(partial(_suppression, True), FLOAT, 6),
}
