"""Comparisons, logic, normalisation, running sums and resizing, against the runtimes."""

import numpy as np
import pytest

from support.tflite_checks import LITERT, MICRO, assert_agrees, single
from support.tflite_models import RELU6, SAME, VALID, Tensor, constant

EVERY = np.arange(-128, 128, dtype=np.int8)
COMPARISONS = ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]


def flow(shape, type, scale=0.05, zero_point=-9):
    zero_points = {"int8": zero_point, "uint8": zero_point + 128, "int16": 0}
    return Tensor(shape, type, scale, zero_points[type]) if type in zero_points else Tensor(shape, type)


@pytest.mark.parametrize(
    ("operator", "runtime"),
    [*((name, MICRO) for name in ("CEIL", "FLOOR", "ROUND", "SIN", "COS")), ("SIGN", LITERT), ("RELU_0_TO_1", LITERT)],
)
def test_float_function(operator, runtime):
    assert_agrees(single(operator, [Tensor([81])], Tensor([81])), runtime, [np.arange(-40, 41, dtype=np.float32) / 4])


@pytest.mark.parametrize(
    ("operator", "type", "runtime"),
    [
        ("FLOOR_DIV", "float32", MICRO), ("FLOOR_MOD", "float32", MICRO), ("DIV", "int32", MICRO),
        ("SQUARED_DIFFERENCE", "int32", MICRO), ("FLOOR_DIV", "int32", LITERT), ("FLOOR_MOD", "int64", LITERT),
        ("FLOOR_MOD", "int8", LITERT), ("ATAN2", "float32", LITERT), ("POW", "float32", LITERT),
        ("BITWISE_XOR", "int16", LITERT), ("RIGHT_SHIFT", "int8", LITERT), ("RIGHT_SHIFT", "uint32", LITERT),
    ],
)  # fmt: skip
def test_plain_arithmetic(operator, type, runtime):
    values = [part.astype(type) for part in np.meshgrid([-100, -7, -6, 1, 6, 7, 99], [-3, -2, 1, 2, 3, 7])]
    assert_agrees(single(operator, [Tensor([6, 7], type), Tensor([6, 7], type)], Tensor([6, 7], type)), runtime, values)


@pytest.mark.parametrize("operator", COMPARISONS)
@pytest.mark.parametrize(
    ("type", "runtime"), [("float32", MICRO), ("int64", MICRO), ("int8", MICRO), ("uint8", LITERT)]
)
def test_comparison(operator, type, runtime):
    operands = [flow([256, 1], type, 0.003), flow([256], type, 0.0071, 20)]
    values = [EVERY[:, None].astype(type), EVERY.astype(type)]
    assert_agrees(single(operator, operands, Tensor([256, 256], "bool")), runtime, values)


@pytest.mark.parametrize("operator", ["LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT", "EQUAL"])
def test_logic(operator):
    operands = [Tensor([9, 8], "bool"), constant([True, False] * 4, "bool")][: 1 if "NOT" in operator else 2]
    assert_agrees(single(operator, operands, Tensor([9, 8], "bool")))


@pytest.mark.parametrize("type", ["float32", "int8", "int16"])
def test_select(type):
    a, b, result = (flow([6, 6], type) for _ in range(3))
    assert_agrees(single("SELECT", [Tensor([6], "bool"), a, b], result), LITERT)
    assert_agrees(single("SELECT_V2", [Tensor([6], "bool"), a, flow([6, 1], type)], result))


@pytest.mark.parametrize(("source", "result"), [("bool", "float32"), ("float32", "bool"), ("int32", "uint32")])
def test_cast(source, result):
    values = np.array([0, 1, -3, 0]).astype(source)
    assert_agrees(single("CAST", [Tensor([4], source)], Tensor([4], result)), LITERT, [values])


def test_bitcast_and_fake_quantisation():
    assert_agrees(single("BITCAST", [Tensor([9])], Tensor([9], "int32")), LITERT)
    assert_agrees(single("FAKE_QUANT", [Tensor([99])], Tensor([99]), min=-0.77, max=1.3, num_bits=4), LITERT)


def test_int8_inverse_root_and_squared_difference():
    rng = np.random.default_rng(0)
    for first, second, third in rng.uniform(0.005, 0.05, (8, 3)):
        x = flow([256], "int8", first, -128)
        assert_agrees(single("RSQRT", [x], flow([256], "int8", second / 2, -128)), MICRO, [EVERY])
        operands, result = [x, flow([256, 1], "int8", second)], flow([256, 256], "int8", third * 9, -128)
        assert_agrees(single("SQUARED_DIFFERENCE", operands, result), MICRO, [EVERY, EVERY[:, None]])


@pytest.mark.parametrize("type", ["float32", "int8"])
def test_sums_of_many_terms(type):
    assert_agrees(single("ADD_N", [flow([50], type) for _ in range(3)], flow([50], type, 0.11, 7)))
    for exclusive, reverse in np.ndindex(2, 2):
        operands, result = [flow([4, 9, 3], type), constant(-2)], flow([4, 9, 3], type, 0.23, 7)
        assert_agrees(single("CUMSUM", operands, result, exclusive=exclusive, reverse=reverse))


@pytest.mark.parametrize(
    ("operator", "type", "runtime"),
    [
        ("REDUCE_ALL", "bool", MICRO), ("REDUCE_ANY", "bool", LITERT), ("MEAN", "int32", LITERT),
        *(("REDUCE_PROD", type, LITERT) for type in ("float32", "int32", "int8")),
    ],
)  # fmt: skip
def test_reduction(operator, type, runtime):
    operands = [flow([2, 40, 2], type, 0.01), constant([0, -1])]
    assert_agrees(single(operator, operands, flow([40], type, 0.003), keep_dims=False), runtime)


@pytest.mark.parametrize("length", [1, 2, 7, 200])
@pytest.mark.parametrize(("type", "runtime"), [("float32", MICRO), ("int8", MICRO), ("uint8", LITERT)])
def test_normalisation(type, runtime, length):
    shape = [300, length]
    assert_agrees(single("L2_NORMALIZATION", [flow(shape, type)], flow(shape, type, 1 / 128, 0)), runtime)
    for scale in 0.004, 0.03, 0.13, 0.9:
        assert_agrees(single("LOG_SOFTMAX", [flow(shape, type, scale)], flow(shape, type, 1 / 16, 127)), runtime)


def test_local_response_and_l2_pool():
    x, result = Tensor([1, 5, 4, 7]), Tensor([1, 5, 4, 7])
    assert_agrees(single("LOCAL_RESPONSE_NORMALIZATION", [x], result, radius=2, bias=1.5, alpha=0.3, beta=0.75), LITERT)
    assert_agrees(single("L2_POOL_2D", [x], result, filter_height=3, filter_width=2, stride_h=1, stride_w=1))


@pytest.mark.parametrize(("padding", "space"), [(SAME, [3, 6, 3]), (VALID, [2, 2, 3])])
def test_three_dimensional_convolution(padding, space):
    rng, large, small = np.random.default_rng(1), [1, 5, 6, 7, 2], [1, *space, 4]
    options = {"padding": padding, "stride_d": 2, "stride_h": 1, "stride_w": 3, "dilation_h_factor": 2}
    w, first, second = (constant(rng.normal(size=shape), "float32") for shape in ((2, 3, 1, 2, 4), 4, 2))
    options["fused_activation_function"] = RELU6
    assert_agrees(single("CONV_3D", [Tensor(large), w, first], Tensor(small), **options), LITERT)
    assert_agrees(
        single("CONV_3D_TRANSPOSE", [constant(large), w, Tensor(small), second], Tensor(large), **options), LITERT
    )


@pytest.mark.parametrize(
    ("operator", "type", "runtime"),
    [
        ("RESIZE_BILINEAR", "float32", MICRO), ("RESIZE_BILINEAR", "int8", MICRO), ("RESIZE_BILINEAR", "int16", LITERT),
        ("RESIZE_BILINEAR", "uint8", LITERT), ("RESIZE_NEAREST_NEIGHBOR", "int8", MICRO),
    ],
)  # fmt: skip
@pytest.mark.parametrize("alignment", [{"align_corners": False}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resize(operator, type, runtime, alignment):
    for height, width, *size in np.random.default_rng(2).integers(1, [7, 14, 20, 9], (6, 4)).tolist():
        operands = [flow([2, height, width, 3], type), constant(size)]
        assert_agrees(single(operator, operands, flow([2, *size, 3], type), **alignment), runtime)


def test_uint8_concatenation_converts_between_scales():
    parts = [flow([256], "uint8", 0.031, 20), flow([256], "uint8", 0.05), flow([256], "uint8", 0.07, -90)]
    assert_agrees(single("CONCATENATION", parts, flow([768], "uint8"), axis=0), LITERT, [EVERY.view(np.uint8)] * 3)
