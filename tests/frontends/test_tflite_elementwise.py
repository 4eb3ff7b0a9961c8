"""Arithmetic, activations and conversions, against the runtimes on every 8-bit input."""

import numpy as np
import pytest

from edgewright.ir.interpret import interpret
from support.tflite_checks import LITERT, MICRO, assert_agrees, assert_same, imported, single
from support.tflite_models import NONE, RELU, RELU6, RELU_N1_TO_1, Tensor, constant

EVERY = np.arange(-128, 128, dtype=np.int8)
TRIALS = 12


def quantised(rng, shape, span=(0.5, 40), type="int8"):
    """A tensor whose 256 values cover a range drawn from `span`."""
    scale = np.exp(rng.uniform(*np.log(span))) / 255
    return Tensor(shape, type, scale, int(rng.integers(-128, 128)) + 128 * (type == "uint8"))


def near(rng, x, shape=None, factor=1.0):
    span = x.scale * 255 * factor
    return quantised(rng, shape or x.shape, (span / 3, span * 3), x.type)


UNARY = [
    ("ABS", {}, MICRO), ("ELU", {}, MICRO), ("HARD_SWISH", {}, MICRO), ("LEAKY_RELU", {"alpha": 0.2}, MICRO),
    ("LEAKY_RELU", {"alpha": 1.7}, MICRO), ("LEAKY_RELU", {"alpha": -0.5}, MICRO),
    ("LEAKY_RELU", {"alpha": 0.0}, MICRO), ("LOGISTIC", {}, MICRO), ("RELU", {}, MICRO), ("RELU6", {}, MICRO),
    ("TANH", {}, MICRO),
    ("EXP", {}, LITERT), ("GELU", {"approximate": False}, LITERT), ("GELU", {"approximate": True}, LITERT),
    ("LOG", {}, LITERT), ("RELU_N1_TO_1", {}, LITERT), ("SQRT", {}, LITERT),
]  # fmt: skip


@pytest.mark.parametrize(("operator", "options", "runtime"), [*UNARY, ("QUANTIZE", {}, MICRO)])
def test_int8_function_is_exact_on_every_input(operator, options, runtime):
    rng = np.random.default_rng(1)
    for _ in range(TRIALS):
        x = quantised(rng, [256], (0.5, 12 if operator == "EXP" else 40))
        fixed = {"LOGISTIC": Tensor([256], "int8", 1 / 256, -128), "TANH": Tensor([256], "int8", 1 / 128)}
        values = np.maximum(EVERY, x.zero_point) if operator == "SQRT" else EVERY
        assert_agrees(single(operator, [x], fixed.get(operator) or near(rng, x), **options), runtime, [values])


def test_int8_negation_rounds_the_real_value():
    content = single("NEG", [Tensor([256], "int8", 0.5, 3)], Tensor([256], "int8", 0.25, -7))
    [found] = interpret(imported(content), EVERY)
    assert_same(found, np.clip((3 - EVERY.astype(int)) * 2 - 7, -128, 127).astype(np.int8))


@pytest.mark.parametrize(
    ("operator", "options", "runtime"), [*UNARY, ("NEG", {}, MICRO), ("SQUARE", {}, MICRO), ("RSQRT", {}, MICRO)]
)
def test_float_function(operator, options, runtime):
    values = np.linspace(0.01 if operator in ("LOG", "SQRT", "RSQRT") else -8, 8, 301, dtype=np.float32)
    assert_agrees(single(operator, [Tensor([301])], Tensor([301]), **options), runtime, [values])


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "PRELU", "MAXIMUM", "MINIMUM"])
def test_int8_arithmetic_is_exact_on_every_pair(operator):
    rng = np.random.default_rng(2)
    for trial in range(TRIALS // 3):
        a = quantised(rng, [256, 256])
        b = near(rng, a, [256]) if operator != "PRELU" else quantised(rng, [256], (0.5, 2))
        result = near(rng, a, factor=b.scale * 100 if operator == "MUL" else 1)
        options = {"fused_activation_function": trial % 4} if operator in ("ADD", "SUB", "MUL") else {}
        assert_agrees(single(operator, [a, b], result, **options), MICRO, [np.tile(EVERY[:, None], 256), EVERY])


def test_int8_division_is_exact_on_every_pair():
    rng = np.random.default_rng(3)
    for _ in range(TRIALS // 3):
        a, b = quantised(rng, [256, 1]), quantised(rng, [255])
        # With a coarser result, TFLite shifts by more than 31 bits, which C leaves undefined.
        result = Tensor([256, 255], "int8", a.scale / b.scale / rng.uniform(64, 128), 5)
        assert_agrees(single("DIV", [a, b], result), MICRO, [EVERY[:, None], EVERY[b.zero_point != EVERY]])


def test_int8_division_to_a_coarse_scale_rounds_the_real_quotient():
    a, b, result = Tensor([256, 1], "int8", 0.1), Tensor([255], "int8", 0.1), Tensor([256, 255], "int8", 0.9)
    [found] = interpret(imported(single("DIV", [a, b], result)), EVERY[:, None], EVERY[EVERY != 0])
    assert np.abs(found - np.clip(EVERY[:, None] / EVERY[EVERY != 0] / 0.9, -128, 127)).max() <= 0.501


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"])
@pytest.mark.parametrize("shapes", [([2, 3, 4], [2, 3, 4]), ([2, 1, 4], [3, 1]), ([], [2, 3, 4])])
def test_float_arithmetic_broadcasts(operator, shapes):
    assert_agrees(single(operator, list(map(Tensor, shapes)), Tensor([2, 3, 4])))


@pytest.mark.parametrize("activation", [NONE, RELU, RELU6, RELU_N1_TO_1])
@pytest.mark.parametrize("type", ["float32", "int32"])
def test_fused_activation_without_scales(activation, type):
    operands = [Tensor([64], type), constant(np.array([5], type))]
    content = single("MUL", operands, Tensor([64], type), fused_activation_function=activation)
    assert_agrees(content, MICRO, [np.linspace(-3, 3, 64).astype(type)])


def test_float_prelu():
    assert_agrees(single("PRELU", [Tensor([1, 3, 3, 2]), constant([[[0.3, -2]]], "float32")], Tensor([1, 3, 3, 2])))


@pytest.mark.parametrize(("type", "runtime"), [("int8", MICRO), ("int16", MICRO), ("uint8", LITERT)])
def test_quantize_rounds_ties_away_and_saturates(type, runtime):
    content = single("QUANTIZE", [Tensor([1200])], Tensor([1200], type, 0.5, 0 if type == "int16" else 9))
    assert_agrees(content, runtime, [np.arange(-600, 600, dtype=np.float32) / 4])


@pytest.mark.parametrize("type", ["int8", "uint8"])
def test_dequantize(type):
    assert_agrees(single("DEQUANTIZE", [Tensor([256], type, 0.037, 11)], Tensor([256])), MICRO, [EVERY.view(type)])


@pytest.mark.parametrize(("source", "result"), [("uint8", "int8"), ("int8", "uint8"), ("int8", "int16")])
@pytest.mark.parametrize("scale", [0.02, 0.013, 0.05])
def test_requantize_between_types(source, result, scale):
    zero_points = {"uint8": 131, "int8": 3, "int16": 0}
    x, y = Tensor([256], source, 0.02, zero_points[source]), Tensor([256], result, scale, zero_points[result])
    assert_agrees(single("QUANTIZE", [x], y), MICRO, [EVERY.view(source)])


@pytest.mark.parametrize(
    ("source", "result"),
    [("float32", "int32"), ("int8", "float32"), ("uint8", "float32"), ("int32", "int8"), ("int64", "int32")],
)
def test_cast(source, result):
    values = np.linspace(0 if source == "uint8" else -120, 120, 97) * (3 if source == "int32" else 1)
    assert_agrees(single("CAST", [Tensor([97], source)], Tensor([97], result)), LITERT, [values.astype(source)])


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "PRELU", "RELU", "RELU6", "HARD_SWISH", "LOGISTIC", "TANH"])
def test_uint8_function_is_exact_against_litert(operator):
    rng = np.random.default_rng(4)
    x = quantised(rng, [256], (8, 12), "uint8")
    operands = [x, quantised(rng, [256], (1, 3), "uint8")] if operator in ("ADD", "SUB", "MUL", "PRELU") else [x]
    fixed = {"LOGISTIC": Tensor([256], "uint8", 1 / 256), "TANH": Tensor([256], "uint8", 1 / 128, 128)}
    assert_agrees(single(operator, operands, fixed.get(operator) or near(rng, x)), LITERT)


@pytest.mark.parametrize(
    "operator",
    ["ABS", "RELU", "LEAKY_RELU", "ELU", "QUANTIZE", "ADD", "SUB", "MUL", "DIV", "PRELU", "SUM", "MEAN",
     "FULLY_CONNECTED", "FULLY_CONNECTED per channel", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV",
     "BATCH_MATMUL"],
)  # fmt: skip
def test_ties_fall_as_the_precision_of_the_multiplier_decides(operator):
    """A ratio of scales within a float32 step of a simple fraction puts many results next to a tie."""
    rng, shape, unit = np.random.default_rng(8), [1, 128, 1, 2], {"stride_h": 1, "stride_w": 1}
    for _ in range(TRIALS):
        first, second = rng.uniform(0.01, 0.1, 2).astype(np.float32).tolist()
        x, options = Tensor(shape, "int8", first), {}
        match operator:
            case "ADD" | "SUB":
                operands, product = [x, constant([-2, 4], "int8", first * rng.choice([0.75, 1.5]))], first
            case "MUL" | "PRELU":
                operands, product = [x, constant([1, 1], "int8", second)], first * second
                product = rng.choice([product, first]) if operator == "PRELU" else product
            case "DIV":
                operands = [x, constant([-128, -128], "int8", second)]
                product = first / second / 128
            case "SUM" | "MEAN":
                operands, product, options = [x, constant([2])], first, {"keep_dims": True}
            case "FULLY_CONNECTED" | "FULLY_CONNECTED per channel" | "BATCH_MATMUL":
                weights = constant(np.eye(2), "int8", [second] * (1 + (" " in operator)))
                options = {"adj_x": False} if operator == "BATCH_MATMUL" else {"keep_num_dims": True}
                operands, product = [x, weights], first * second
            case "CONV_2D" | "TRANSPOSE_CONV":
                weights, options = constant(np.eye(2).reshape(2, 1, 1, 2), "int8", second), unit
                operands = [x, weights] if operator == "CONV_2D" else [constant(shape), weights, x]
                product = first * second
            case "DEPTHWISE_CONV_2D":
                operands, product = [x, constant(np.ones((1, 1, 1, 2)), "int8", second)], first * second
                options = unit | {"depth_multiplier": 1}
            case _:
                operands, product = [x], first
                options = {"alpha": rng.choice([1 / 3, 0.6, 1.0])} if operator == "LEAKY_RELU" else {}
        result = Tensor(shape, "int8", product / rng.choice([0.625, 0.75, 0.875, 1.25, 1.5]))
        assert_agrees(single(operator.split()[0], operands, result, **options), MICRO, [EVERY.reshape(shape)])


@pytest.mark.parametrize("steps", np.arange(40.5, 120, 7))
def test_real_values_next_to_a_tie_round_alike(steps):
    x = Tensor([256], "int8", 6 / steps)
    assert_agrees(single("RELU6", [x], Tensor([256], "int8", x.scale)), MICRO, [EVERY])
    doubled = single("ADD", [x, x], Tensor([256], "int8", x.scale), fused_activation_function=RELU6)
    assert_agrees(doubled, MICRO, [EVERY])
    halves = (EVERY + np.float32(0.5)) * np.float32(x.scale)
    assert_agrees(single("QUANTIZE", [Tensor([256])], x), MICRO, [halves])


def test_hard_swish_with_multipliers_next_to_a_16_bit_tie():
    rng = np.random.default_rng(9)
    for _ in range(2 * TRIALS):
        to_gate, to_result = (rng.integers(1 << 14, 1 << 15, 2) + 0.5) / (1 << 14)
        scale = float(np.float32(to_gate * 3 / 64))
        x, result = Tensor([256], "int8", scale, -60), Tensor([256], "int8", scale / to_result, -110)
        assert_agrees(single("HARD_SWISH", [x], result), MICRO, [EVERY])
