"""16-bit activations, against the runtimes."""

import numpy as np
import pytest

from support.tflite_checks import LITERT, MICRO, assert_agrees, single
from support.tflite_models import RELU6, SAME, Tensor, constant

EVERY = np.arange(-32768, 32768, dtype=np.int16)
TRIALS = 4
UNIT = 2.0**-15


def wide(rng, shape, reach=(1, 20)):
    return Tensor(shape, "int16", np.exp(rng.uniform(*np.log(reach))) * UNIT)


@pytest.mark.parametrize(
    ("operator", "options", "runtime"),
    [
        ("ABS", {}, MICRO), ("LEAKY_RELU", {"alpha": 0.2}, MICRO), ("RELU", {}, MICRO), ("RELU6", {}, MICRO),
        ("QUANTIZE", {}, MICRO), ("EXP", {}, LITERT), ("LOG", {}, LITERT), ("SQRT", {}, LITERT), ("RSQRT", {}, LITERT),
        ("GELU", {"approximate": False}, LITERT), ("GELU", {"approximate": True}, LITERT),
    ],
)  # fmt: skip
def test_function_is_exact_on_every_input(operator, options, runtime):
    rng, values = np.random.default_rng(0), np.maximum(EVERY, 0) if "SQRT" in operator else EVERY
    for _ in range(TRIALS):
        assert_agrees(single(operator, [wide(rng, [65536])], wide(rng, [65536]), **options), runtime, [values])


@pytest.mark.parametrize("operator", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-12, 2**-11, 2**-13, 2**-12 * 1.0003, 1.7e-5, 3.3e-4, 0.013, 2.5])
def test_curve_is_exact_on_every_input(operator, scale):
    assert_agrees(single(operator, [Tensor([65536], "int16", scale)], Tensor([65536], "int16", UNIT)), MICRO, [EVERY])


@pytest.mark.parametrize(
    ("operator", "runtime"),
    [*((name, MICRO) for name in ("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM")), ("DIV", LITERT)],
)
def test_arithmetic(operator, runtime):
    rng = np.random.default_rng(1)
    for _ in range(TRIALS):
        a, b = wide(rng, [300, 1]), wide(rng, [100])
        result = (
            wide(rng, [300, 100], (10, 100))
            if operator != "DIV"
            else Tensor([300, 100], "int16", a.scale / b.scale * UNIT)
        )
        values = [rng.choice(EVERY[EVERY != 0], x.shape) for x in (a, b)]
        assert_agrees(single(operator, [a, b], result), runtime, values)


def test_prelu_takes_int8_slopes():
    rng = np.random.default_rng(2)
    slopes = constant(rng.integers(-128, 128, 40), "int8", 0.004, 3)
    assert_agrees(single("PRELU", [wide(rng, [50, 40]), slopes], wide(rng, [50, 40])))


@pytest.mark.parametrize(
    ("operator", "bias", "bias_type"),
    [
        *((name, "int64", 0) for name in ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")),
        *((name, *how) for name in ("CONV_2D", "FULLY_CONNECTED") for how in (("int32", 2), (None, 0), (None, 2))),
        ("TRANSPOSE_CONV", "int16", 0),
    ],
)
def test_weighted_layer_sums_in_the_type_of_its_bias(operator, bias, bias_type):
    rng, image = np.random.default_rng(3), [1, 5, 6, 12]
    x, result = wide(rng, image, (1, 2)), wide(rng, image, (6, 12))
    shape = {"DEPTHWISE_CONV_2D": (1, 3, 3, 12), "FULLY_CONNECTED": (12, 12)}.get(operator, (12, 3, 3, 12))
    scales = rng.uniform(0.003, 0.01, 12)
    w = constant(rng.integers(-127, 128, shape), "int8", scales, axis=3 * (shape[0] == 1))
    b = [constant(rng.integers(-30000, 30000, 12), bias, scales * x.scale)] if bias else []
    options = {"keep_num_dims": True} if len(shape) == 2 else {"padding": SAME, "stride_h": 1, "stride_w": 1}
    options |= {"depth_multiplier": 1} if shape[0] == 1 else {"quantized_bias_type": bias_type}
    operands = [constant(image), w, x] if operator == "TRANSPOSE_CONV" else [x, w]
    assert_agrees(single(operator, operands + b, result, **options))


def test_sums_pass_32_bits():
    x, result = Tensor([2, 2000], "int16", UNIT), Tensor([2, 2], "int16", 0.07)
    w = constant(np.full((2, 2000), 127) * [[1], [-1]], "int8", 0.0077)
    values = np.random.default_rng(4).integers(20000, 32768, (2, 2000)).astype(np.int16)
    assert_agrees(
        single("FULLY_CONNECTED", [x, w, constant([1 << 33, 5], "int64", UNIT * 0.0077)], result), MICRO, [values]
    )


def test_product_of_two_computed_matrices():
    rng = np.random.default_rng(5)
    assert_agrees(
        single("BATCH_MATMUL", [wide(rng, [2, 5, 9]), wide(rng, [9, 4])], wide(rng, [2, 5, 4], (90, 99)), adj_x=False)
    )


@pytest.mark.parametrize("operator", ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
def test_pool(operator):
    x, result = Tensor([1, 7, 6, 5], "int16", 4e-4), Tensor([1, 4, 3, 5], "int16", 4e-4)
    window = {"filter_height": 3, "filter_width": 2, "stride_h": 2, "stride_w": 2}
    assert_agrees(single(operator, [x], result, fused_activation_function=RELU6 * (operator[0] == "M"), **window))


@pytest.mark.parametrize("operator", ["MEAN", "SUM"])
def test_reduction(operator):
    rng = np.random.default_rng(6)
    assert_agrees(single(operator, [wide(rng, [30, 7, 3]), constant([1])], wide(rng, [30, 3]), keep_dims=False))


@pytest.mark.parametrize("length", [1, 2, 10, 300])
def test_softmax(length):
    rng = np.random.default_rng(7)
    for beta in 1.0, 0.4:
        assert_agrees(single("SOFTMAX", [wide(rng, [90, length])], Tensor([90, length], "int16", UNIT), beta=beta))
        result = Tensor([90, length], "int16", 2**-16, -32768)
        assert_agrees(single("SOFTMAX", [Tensor([90, length], "int8", 0.06, 5)], result, beta=beta))


@pytest.mark.parametrize(
    ("source", "result"), [("int16", "int32"), ("int8", "int32"), ("int32", "int16"), ("int16", "int8")]
)
def test_requantize(source, result):
    assert_agrees(
        single("QUANTIZE", [Tensor([500], source, 0.02)], Tensor([500], result, 2.9 if result == "int8" else 0.0037))
    )
