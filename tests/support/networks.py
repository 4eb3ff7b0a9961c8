"""Small int8 networks with enough work in them for a unit to be worth starting."""

import numpy as np
import pytest

from edgewright.checking.tflite_reference import trace
from edgewright.frontends import tflite
from edgewright.goals import Goals
from edgewright.pipeline import compile_module
from edgewright.program import Program
from support.compiled import assert_same
from support.tflite_models import SAME, Model, Tensor, constant, random_inputs


def convolutions(shape, *layers):
    """Each layer is (channels, window, stride); without channels it is depthwise. Zero points are all different."""
    rng, model = np.random.default_rng(0), Model()
    x = Tensor(shape, "int8", 0.02, 5)
    for number, (channels, window, stride) in enumerate(layers):
        depth = x.shape[3]
        weights = rng.integers(-127, 128, (channels or 1, window, window, depth))
        count, terms = channels or depth, window * window * (depth if channels else 1)
        scales = rng.uniform(0.5, 1.5, count) / (110 * terms**0.5)
        bias = constant(rng.integers(-2000, 2000, count), "int32", scales * x.scale)
        y = Tensor((1, *(-(-size // stride) for size in x.shape[1:3]), count), "int8", 0.02, -9 + 7 * number)
        options = {"padding": SAME, "stride_w": stride, "stride_h": stride} | (
            {} if channels else {"depth_multiplier": 1}
        )
        operands = [x, constant(weights, "int8", scales, axis=0 if channels else 3), bias]
        x = model.add("CONV_2D" if channels else "DEPTHWISE_CONV_2D", operands, y, **options)
    return model.to_bytes()


def module_of(content):
    return tflite.from_bytes("model.tflite", content).graph({})


def compiled(content, chip, **goals):
    return Program(compile_module(module_of(content), chip, "model", Goals(**goals)), chip)


def reference(content, seed=0):
    """Random inputs, and the outside runtime's outputs for them."""
    pytest.importorskip("ai_edge_litert")
    inputs = random_inputs(content, seed)
    return inputs, trace(tflite.from_bytes("model.tflite", content), inputs, [])[1]


def exact_profile(content, chip, **goals):
    (inputs, wanted), program = reference(content), compiled(content, chip, **goals)
    for found, want in zip(program.run(*inputs), wanted, strict=True):
        assert_same(found, want)
    return program.profile(*inputs)


def choices(profile):
    return "\n".join(line for layer in profile.layers for line in layer.chosen)
