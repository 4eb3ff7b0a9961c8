"""Non-maximum suppression, alone and in SSD's post-processing."""

import numpy as np
import pytest

from edgewright.errors import ModelError
from support.tflite_checks import LITERT, assert_agrees, assert_compiled_agrees, imported, single
from support.tflite_models import Model, Tensor, constant

BOXES, CLASSES = 40, 3


def suppression(room, overlap, floor, sigma=None):
    settings = [constant(x, "float32") for x in (overlap, floor, sigma) if x is not None]
    results = [Tensor([room], "int32"), *[Tensor([room])] * (sigma is not None), Tensor([], "int32")]
    operator = "NON_MAX_SUPPRESSION_V4" if sigma is None else "NON_MAX_SUPPRESSION_V5"
    return single(operator, [Tensor([BOXES, 4]), Tensor([BOXES]), constant(room), *settings], *results)


@pytest.mark.parametrize(
    "settings", [(8, 0.3, 0), (50, 0.2, 1, 0), (5, 0, -9), (5, 0.5, 9, 0), (30, 0.6, 0.2, 0.3)], ids=str
)
def test_suppression(settings):
    assert_agrees(suppression(*settings), LITERT)


def test_an_overlap_that_equals_the_threshold_suppresses():
    boxes = np.float32([[0, 0, 1, 2], [0, 0, 1, 1], *([n, 5, n + 1, 6] for n in range(BOXES - 2))])
    assert_agrees(suppression(3, 0.5, 0), LITERT, [boxes, np.linspace(1, 0.1, BOXES, dtype=np.float32)])


def test_suppression_among_boxes_whose_number_depends_on_data():
    model, boxes, scores = Model(), Tensor([BOXES, 4]), Tensor([BOXES])
    mask = model.add("GREATER", [scores, constant(0.5, "float32")], Tensor([BOXES], "bool"))
    kept = model.add("WHERE", [mask], Tensor([1, 1], "int64", signature=[-1, 1]))
    boxes = model.add("GATHER_ND", [boxes, kept], Tensor([1, 4], signature=[-1, 4]))
    scores = model.add("GATHER_ND", [scores, kept], Tensor([1], signature=[-1]))
    settings = [constant(30), *(constant(x, "float32") for x in (0.4, -9, 0))]
    results = Tensor([30], "int32"), Tensor([30]), Tensor([], "int32")
    model.add("NON_MAX_SUPPRESSION_V5", [boxes, scores, *settings], *results)
    rng = np.random.default_rng(0)
    assert_agrees(model.to_bytes(), LITERT, [rng.random(shape, np.float32) for shape in (BOXES, (BOXES, 4))])


def post_processing(seed, kind="float32", **options):
    rng, scale = np.random.default_rng(seed), None if kind == "float32" else 1 / 128
    anchors = np.hstack([rng.uniform(0.3, 0.7, (BOXES, 2)), rng.uniform(0.2, 0.5, (BOXES, 2))])
    inputs = [Tensor([1, BOXES, depth], kind, scale, 100) for depth in (4, CLASSES + seed % 2)]
    options = {
        "max_detections": int(rng.integers(3, 50)), "max_classes_per_detection": 1, "num_classes": CLASSES,
        "nms_score_threshold": rng.uniform(0, 1), "nms_iou_threshold": rng.uniform(0.1, 0.6),
        "y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0,
    } | options  # fmt: skip
    stored = constant(anchors / (scale or 1), kind, scale)
    return single("TFLite_Detection_PostProcess", [*inputs, stored], *(Tensor([]) for _ in range(4)), **options)


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 40))])
@pytest.mark.parametrize("kind", ["float32", "uint8"])
@pytest.mark.parametrize(
    "options", [{}, {"max_classes_per_detection": 2}, {"use_regular_nms": True, "detections_per_class": 6}], ids=str
)
def test_random_post_processing(seed, kind, options):
    assert_agrees(post_processing(seed, kind, **options), LITERT)


def test_post_processing_compiled(tmp_path):
    assert_compiled_agrees(post_processing(1, use_regular_nms=True), LITERT, tmp_path, 2)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"y_scale": "ten"}, "y_scale must be a number"),
        ({"max_detections": 0}, "max_detections must be positive"),
        ({"num_classes": 9}, "do not suit 9 classes"),
    ],
)
def test_refusal(options, reason):
    with pytest.raises(ModelError, match=reason):
        imported(post_processing(0, **options))
