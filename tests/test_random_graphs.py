"""Seeded random networks, compiled for every target, against TensorFlow Lite Micro and ONNX Runtime."""

import pytest

from edgewright.frontends import onnx, tflite
from edgewright.ir.interpret import interpret
from support import onnx_models, tflite_models
from support.compiled import (
    TARGETS,
    assert_check_passes,
    assert_compiles_as_evaluated,
    assert_fused_tensors_match_tflite,
    assert_same,
    run_stages,
)


def sweep(quick, slow):
    """Each seed goes to one target in turn."""
    marks = [()] * quick + [pytest.mark.slow] * slow
    return [pytest.param(seed, TARGETS[seed % len(TARGETS)], marks=mark) for seed, mark in enumerate(marks)]


@pytest.mark.parametrize(("seed", "target"), sweep(14, 196))
def test_int8_tflite_graphs_are_exact(seed, target):
    content = tflite_models.random_graph(seed)
    assert_fused_tensors_match_tflite(content, tflite_models.random_inputs(content, seed), target)


@pytest.mark.parametrize(("seed", "target"), sweep(4, 66))
def test_float_tflite_graphs_agree(seed, target):
    content = tflite_models.random_graph(seed, quantised=False)
    assert_fused_tensors_match_tflite(content, tflite_models.random_inputs(content, seed), target)


@pytest.mark.parametrize("kind", ["float", "qdq", "qlinear"])
@pytest.mark.parametrize(("seed", "target"), sweep(4, 66))
def test_onnx_graphs_agree_layer_by_layer(seed, target, kind):
    model = onnx_models.random_graph(seed, kind)
    assert_check_passes(onnx.from_proto(model), onnx_models.random_inputs(model, seed), target)


@pytest.mark.parametrize("kind", ["qdq", "qlinear"])
@pytest.mark.parametrize(("seed", "target"), sweep(4, 66))
def test_whole_quantised_onnx_programs_equal_the_evaluator(seed, target, kind):
    """The runtime's own results drift by a step a layer, so only the evaluator can hold a fused program exactly."""
    model = onnx_models.random_graph(100 + seed, kind)
    assert_compiles_as_evaluated(onnx.from_proto(model).graph({}), target, *onnx_models.random_inputs(model, seed))


@pytest.mark.parametrize(("seed", "target"), sweep(7, 63))
def test_every_stage_keeps_the_values(seed, target):
    content = tflite_models.random_graph(1000 + seed)
    module, inputs = tflite.from_bytes("model.tflite", content).graph({}), tflite_models.random_inputs(content, seed)
    wanted = interpret(module, *inputs)
    for stage in run_stages(module, target, "plan"):
        for found, want in zip(interpret(module, *inputs), wanted, strict=True):
            assert_same(found, want, f"after {stage}")
