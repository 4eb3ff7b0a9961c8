"""Convolutions, matrix products, pools and reductions, against the runtimes."""

import numpy as np
import pytest

from edgewright.ir import nn
from edgewright.ir.elements import f32, i4
from edgewright.ir.graph import operations
from edgewright.ir.operators import Conv
from support.tflite_checks import LITERT, MICRO, assert_agrees, imported, single
from support.tflite_models import NONE, RELU, RELU6, SAME, VALID, Model, Tensor, constant, window_result

TYPES = pytest.mark.parametrize("type", ["int8", "float32"])
UNIT = {"stride_h": 1, "stride_w": 1}


def flow(shape, type, scale=0.02, zero_point=-9):
    return Tensor(shape) if type == "float32" else Tensor(shape, type, scale, zero_point + 128 * (type == "uint8"))


def parameters(shape, type, axis=0, per_channel=True):
    """Weights and a bias for an input from `flow`, whose sums are of the order of 1."""
    rng, channels, limit = np.random.default_rng(5), shape[axis], 7 if type == "int4" else 127
    weights, bias = rng.integers(-limit, limit + 1, shape), rng.integers(-40 * limit, 40 * limit, channels)
    scales = rng.uniform(0.5, 1.5, channels if per_channel else 1) / limit / np.sqrt(weights.size / channels)
    if type == "float32":
        return constant(weights * scales[0], type), constant(bias * scales[0] * 0.02, type)
    zero_point = 128 * (type == "uint8")
    return constant(weights + zero_point, type, scales, zero_point, axis), constant(bias, "int32", scales * 0.02)


def weights_in(content):
    [conv] = (op for op in operations(imported(content)) if isinstance(nn.operator_of(op.results[0]), Conv))
    return nn.operand_of(conv.operands[1])


@TYPES
@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("padding", [SAME, VALID])
def test_conv(type, groups, padding):
    space = window_result(9, 3, 2, 1, padding), window_result(8, 2, 1, 3, padding)
    operands = [flow([2, 9, 8, 6], type), *parameters([12, 3, 2, 6 // groups], type)]
    options = {"padding": padding, "stride_h": 2, "stride_w": 1, "dilation_w_factor": 3}
    assert_agrees(single("CONV_2D", operands, flow([2, *space, 12], type), **options))


@TYPES
@pytest.mark.parametrize("multiplier", [1, 2, 5])
def test_depthwise_conv(type, multiplier):
    operands = [flow([1, 7, 6, 3], type), *parameters([1, 3, 3, 3 * multiplier], type, axis=3)]
    options = {"stride_h": 1, "stride_w": 2, "depth_multiplier": multiplier, "fused_activation_function": RELU6}
    assert_agrees(single("DEPTHWISE_CONV_2D", operands, flow([1, 7, 3, 3 * multiplier], type), **options))


@TYPES
@pytest.mark.parametrize(
    ("padding", "taps", "stride", "size", "activation"),
    [(SAME, 3, 2, 8, NONE), (SAME, 3, 2, 7, RELU), (SAME, 4, 2, 8, NONE), (SAME, 3, 1, 4, NONE), (SAME, 2, 3, 12, NONE),
     (VALID, 3, 2, 9, RELU), (VALID, 3, 2, 10, NONE), (VALID, 1, 2, 8, NONE), (VALID, 5, 3, 14, NONE)],
)  # fmt: skip
def test_transpose_conv(type, padding, taps, stride, size, activation):
    weights, bias = parameters([5, taps, 3, 4], type)
    shape = [1, size, 6 if padding == SAME else 7, 5]
    operands = [constant(shape), weights, flow([1, 4, 3, 4], type), *[bias] * (taps != 4)]
    options = {"padding": padding, "stride_h": stride, "stride_w": 2, "fused_activation_function": activation}
    assert_agrees(single("TRANSPOSE_CONV", operands, flow(shape, type), **options))


@pytest.mark.parametrize(("type", "per_channel"), [("float32", False), ("int8", False), ("int8", True)])
@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize("biased", [False, True])
def test_fully_connected(type, per_channel, keep, biased):
    weights, bias = parameters([7, 19], type, per_channel=per_channel)
    operands, result = [flow([2, 3, 19], type), weights, bias if biased else None], [2, 3, 7] if keep else [6, 7]
    assert_agrees(single("FULLY_CONNECTED", operands, flow(result, type), keep_num_dims=keep))


@TYPES
@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_batch_matmul(type, adj_x, adj_y):
    a = flow([2, 1, 9, 15] if adj_x else [2, 1, 15, 9], type)
    b = flow([3, 14, 9] if adj_y else [3, 9, 14], type, 0.013, 6)
    assert_agrees(single("BATCH_MATMUL", [a, b], flow([2, 3, 15, 14], type, 0.07), adj_x=adj_x, adj_y=adj_y))


def test_int4_weights_stay_narrow():
    content = single(
        "CONV_2D", [flow([1, 5, 5, 3], "int8"), *parameters([5, 3, 3, 3], "int4")], flow([1, 5, 5, 5], "int8"), **UNIT
    )
    assert weights_in(content).element == i4
    assert_agrees(content)


def test_int4_weights_in_other_layers():
    x, options = flow([1, 5, 5, 3], "int8"), {"depth_multiplier": 1, **UNIT}
    assert_agrees(
        single("DEPTHWISE_CONV_2D", [x, *parameters([1, 3, 3, 3], "int4", 3)], flow(x.shape, "int8"), **options)
    )
    assert_agrees(single("FULLY_CONNECTED", [x, *parameters([4, 75], "int4", per_channel=False)], flow([1, 4], "int8")))


@pytest.mark.parametrize("storage", ["int8 in place", "int8", "float16"])
def test_narrow_weights_of_a_float_layer_become_floats(storage):
    model, shape = Model(), [4, 3, 3, 2]
    weights, bias = parameters(shape, "int8")[0], parameters(shape, "float32")[1]
    if storage == "float16":
        weights = constant(np.random.default_rng(6).normal(size=shape), "float16")
    if storage != "int8 in place":
        weights = model.add("DEQUANTIZE", [weights], Tensor(shape))
    model.add("CONV_2D", [Tensor([1, 5, 5, 2]), weights, bias], Tensor([1, 5, 5, 4]), **UNIT)
    found = weights_in(model.to_bytes())
    assert found.element == f32 and found.data is not None
    assert_agrees(model.to_bytes(), LITERT)


@pytest.mark.parametrize(
    ("operator", "weights", "result", "options"),
    [
        ("CONV_2D", [5, 3, 3, 4], [1, 6, 6, 5], UNIT),
        ("DEPTHWISE_CONV_2D", [1, 3, 3, 4], [1, 6, 6, 4], {"depth_multiplier": 1, **UNIT}),
        ("FULLY_CONNECTED", [9, 4], [36, 9], {}),
    ],
)
def test_uint8_layer_is_exact_against_litert(operator, weights, result, options):
    stored = parameters(weights, "uint8", 3 if operator == "DEPTHWISE_CONV_2D" else 0, per_channel=False)
    content = single(operator, [flow([1, 6, 6, 4], "uint8"), *stored], flow(result, "uint8"), **options)
    assert_agrees(content, LITERT)


@pytest.mark.parametrize(("type", "runtime"), [("int8", MICRO), ("float32", MICRO), ("uint8", LITERT)])
@pytest.mark.parametrize("operator", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
@pytest.mark.parametrize(("padding", "window"), [(SAME, 2), (SAME, 11), (VALID, 4)])
def test_pool(type, runtime, operator, padding, window):
    result = flow([1, window_result(7, window, 2, 1, padding), window_result(8, 3, 3, 1, padding), 5], type)
    options = {"padding": padding, "stride_h": 2, "stride_w": 3, "filter_height": window, "filter_width": 3}
    assert_agrees(single(operator, [flow([1, 7, 8, 5], type)], result, **options), runtime)


@TYPES
@pytest.mark.parametrize("operator", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
@pytest.mark.parametrize(("axes", "keep"), [([1, 2], True), ([2, 1], False), ([-1], False), ([0, 3, 0], True)])
def test_reduce(type, operator, axes, keep):
    shape = np.zeros([2, 7, 5, 23]).sum(tuple(set(axes)), keepdims=keep).shape
    result = flow(shape, type, *{"MEAN": (0.007, 4), "SUM": (0.3, 4)}.get(operator, ()))
    assert_agrees(single(operator, [flow([2, 7, 5, 23], type), constant(axes)], result, keep_dims=keep))


@TYPES
def test_mean_at_the_scale_of_its_input(type):
    operands = [flow([1, 4, 4, 200], type), constant([1, 2])]
    assert_agrees(single("MEAN", operands, flow([1, 1, 1, 200], type), keep_dims=True))


@TYPES
@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize(("index_type", "code", "runtime"), [("int32", 2, MICRO), ("int64", 4, LITERT)])
def test_position_of_the_first_extreme(type, operator, index_type, code, runtime):
    content = single(operator, [flow([3, 9, 4], type), constant([-2])], Tensor([3, 4], index_type), output_type=code)
    assert_agrees(content, runtime, [np.random.default_rng(7).integers(-1, 2, (3, 9, 4)).astype(type)])


@pytest.mark.parametrize("scale", [0.002, 0.03, 0.11, 0.9, 40.0])
@pytest.mark.parametrize(("classes", "beta"), [(2, 1.0), (12, 0.4), (300, 1.0)])
def test_int8_softmax(scale, classes, beta):
    x, result = Tensor([20, classes], "int8", scale, 17), Tensor([20, classes], "int8", 1 / 256, -128)
    assert_agrees(single("SOFTMAX", [x], result, beta=beta))


def test_uint8_softmax_and_mean_are_exact_against_litert():
    x = flow([20, 9], "uint8")
    assert_agrees(single("SOFTMAX", [x], Tensor([20, 9], "uint8", 1 / 256), beta=1.0), LITERT)
    assert_agrees(single("MEAN", [x, constant([1])], flow([20], "uint8", 0.01)), LITERT)


@pytest.mark.parametrize(("operator", "options"), [("SOFTMAX", {"beta": 2.5}), ("LOG_SOFTMAX", {})])
def test_float_softmax(operator, options):
    assert_agrees(single(operator, [Tensor([2, 3, 11])], Tensor([2, 3, 11]), **options))


def test_fully_connected_weights_with_a_zero_point():
    weights = constant(np.arange(-20, 20).reshape(5, 8), "int8", 0.01, zero_point=3)
    assert_agrees(single("FULLY_CONNECTED", [flow([9, 8], "int8"), weights], flow([9, 5], "int8")))
