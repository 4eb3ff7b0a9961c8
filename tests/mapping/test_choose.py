"""Integer convolutions of awkward shapes and types, whose sums ONNX Runtime gives exactly."""

import numpy as np
import pytest

from edgewright.frontends import onnx
from edgewright.ir.layers import layers
from support.compiled import assert_same, chip, onnx_runtime, program_of, run_stages
from support.images import Network
from support.networks import choices, exact_profile
from support.onnx_models import Live, random_array, random_inputs, single_node


def convolution(shape, weights, x_type=np.uint8, weight_zero=128, **attributes):
    stored = random_array(np.random.default_rng(0), weights, np.uint8)
    return single_node("ConvInteger", Live(shape, x_type), stored, x_type(7), np.uint8(weight_zero), **attributes)


def mapped(model, target):
    module = onnx.from_proto(model).graph({})
    list(run_stages(module, target, "map"))
    return next(layer for layer in layers(module) if layer.fact("macs", 0))


CASES = {
    "long row": convolution((1, 9, 3001), (5, 9, 7), pads=(3, 3)),
    "one result channel": convolution((1, 20, 6, 7), (1, 20, 3, 3), pads=(1, 1, 1, 1)),
    "one past the lanes": convolution((1, 3, 5, 9), (17, 3, 2, 3), strides=(2, 2), pads=(0, 2, 1, 0)),
    "dilated depthwise": convolution((2, 7, 11, 9), (14, 1, 3, 3), group=7, dilations=(2, 3), pads=(2, 3, 2, 3)),
    "three dimensions": convolution((1, 2, 4, 5, 6), (3, 2, 2, 3, 3), pads=(1, 1, 1, 0, 1, 1)),
    "padding wider than the window": convolution((1, 4, 2, 2), (6, 4, 1, 2), pads=(3, 4, 2, 3)),
    "weights past eight bits": convolution((1, 6, 5, 5), (9, 6, 3, 3), weight_zero=3, pads=(1, 1, 1, 1)),
}


@pytest.mark.parametrize("target", ["host", "host:avxvnni", "host:avx2", "rv32imc", "cv32e40p"])
@pytest.mark.parametrize("case", CASES)
def test_sums_are_exact(case, target):
    model = CASES[case]
    inputs = random_inputs(model, 0)
    assert_same(program_of(onnx.from_proto(model).graph({}), target).run(*inputs)[0], onnx_runtime(model, *inputs)[0])


def test_a_row_too_long_for_the_scratch_is_copied_in_strips():
    content = Network((1, 2, 1500, 3)).conv(4, (1, 7), stride=2).to_bytes()
    assert "in strips" in choices(exact_profile(content, chip("cv32e40p"), ram=14_000))


def test_a_refused_instruction_has_its_reason_and_its_line():
    layer = mapped(CASES["weights past eight bits"], "cv32e40p")
    (reason,) = (text for text in layer.fact("refused", ()) if text.startswith("cv.sdotsp.b"))
    assert "cv32e40p.py:" in reason and "the weights span -" in reason
    assert layer.fact("chosen", ())[0].startswith("cv.sdot") and ".h," in layer.fact("chosen", ())[0]
