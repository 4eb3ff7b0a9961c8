"""TFLite's add as one shifted sum, against TensorFlow Lite Micro on every pair of bytes."""

import numpy as np
import pytest

from edgewright.analysis.work import operations
from edgewright.checking.tflite_reference import trace
from edgewright.frontends import tflite
from edgewright.ir.interpret import interpret
from edgewright.ir.layers import layers
from support.compiled import assert_same, run_stages
from support.tflite_models import Model, Tensor

PAIRS = [np.ascontiguousarray(side, np.int8) for side in np.indices((256, 256)) - 128]


def cost_after_transform(operator, scales, zeros, target):
    pytest.importorskip("ai_edge_litert")
    model, (a, b, y) = Model(), (Tensor((256, 256), "int8", float(s), int(z)) for s, z in zip(scales, zeros))
    model.add(operator, [a, b], y)
    source = tflite.from_bytes("model.tflite", model.to_bytes())
    list(run_stages(module := source.graph({}), target, "transform"))
    assert_same(*interpret(module, *PAIRS), *trace(source, PAIRS, [])[1])
    return operations(next(layers(module)).body[0].value)


@pytest.mark.parametrize("target", ["rv32imc", "host"])
def test_most_sums_become_cheap_and_all_stay_exact(target):
    rng = np.random.default_rng(0)
    draws = [(rng.uniform(0.01, 0.08, 3), rng.integers(-128, 128, 3)) for _ in range(12)]
    costs = [cost_after_transform(operator, *draw, target) for draw, operator in zip(draws, ["ADD", "SUB"] * 6)]
    assert np.median(costs) <= 13


@pytest.mark.parametrize("scales", [(0.5, 0.5, 1), (0.25, 0.5, 0.5), (1e-4, 1, 1), (1, 1, 1e-2), (0.1, 0.1, 30)])
def test_ties_and_lopsided_scales_stay_exact(scales):
    cost_after_transform("ADD", scales, (3, -5, 0), "rv32imc")


def test_a_product_is_no_sum():
    cost_after_transform("MUL", (0.02, 0.03, 0.05), (3, -5, 0), "rv32imc")
