"""Each rewrite removes what it should, and the numbers stay ONNX Runtime's."""

import numpy as np
import pytest

from edgewright.frontends import onnx
from edgewright.ir import nn
from edgewright.ir.graph import operations
from edgewright.ir.interpret import interpret
from edgewright.ir.layers import layers
from support.compiled import assert_same, onnx_runtime, program_of, run_stages
from support.onnx_models import Writer, random_array, random_inputs

RNG = np.random.default_rng(0)


def after(model, stage, steps=0):
    module, inputs = onnx.from_proto(model).graph({}), random_inputs(model, 0)
    list(run_stages(module, "c", stage))
    for found, wanted in zip(interpret(module, *inputs), onnx_runtime(model, *inputs), strict=True):
        if steps:
            assert np.abs(found.astype(int) - wanted).max() <= steps < np.ptp(wanted.astype(int)) / 20
        else:
            assert_same(found, wanted)
    return module


def operators(model, steps=0):
    names = [op.name for op in operations(after(model, "rewrite", steps)) if isinstance(op, nn.OperatorOp)]
    return [name.removeprefix("nn.") for name in names if name != "nn.reshape"]


def conv(writer, x, inputs=4, outputs=4, **attributes):
    return writer.node("Conv", x, random_array(RNG, (outputs, inputs, 3, 3)), **attributes)


def test_batch_norm_and_a_pad_fold_into_the_convolution():
    w = Writer()
    y = conv(w, w.node("Pad", w.input("x", (1, 4, 6, 7)), [0, 0, 1, 2, 0, 0, 0, 1]))
    y = w.node("BatchNormalization", y, *(np.abs(random_array(RNG, (4,))) + 1 for _ in range(4)))
    assert operators(w.model(y)) == ["transpose", "conv", "transpose"]


def test_a_pad_with_another_value_stays():
    w = Writer()
    y = conv(w, w.node("Pad", w.input("x", (1, 4, 6, 7)), [0, 0, 1, 2, 0, 0, 0, 1], np.float32(1)))
    assert "pad" in operators(w.model(y))


def test_transposes_cancel_across_a_network_and_end_in_the_dense_weights():
    w = Writer()
    first = w.node("Relu", conv(w, w.input("x", (2, 4, 6, 7)), pads=(1, 1, 1, 1)))
    y = w.node("Add", first, conv(w, first, pads=(1, 1, 1, 1)))
    y = w.node("Mul", y, w.node("Sigmoid", w.node("GlobalAveragePool", y)))
    y = w.node("Slice", w.node("Concat", y, first, axis=1), [1], [7], [1])
    y = w.node("Flatten", w.node("MaxPool", y, kernel_shape=(2, 2)))
    y = w.node("Add", w.node("MatMul", y, random_array(RNG, (6 * 5 * 6, 3))), random_array(RNG, (3,)))
    found = operators(w.model(y))
    assert (found.count("transpose"), found[0], found[-1]) == (1, "transpose", "matmul")


def test_a_qdq_convolution_with_a_clip_becomes_integer():
    w = Writer()
    x = w.node("DequantizeLinear", w.input("x", (1, 4, 6, 7), np.uint8), np.float32(0.02), np.uint8(100))
    scales = np.array([0.001, 0.002, 0.003], "f4")
    weights = w.node("DequantizeLinear", random_array(RNG, (3, 4, 3, 3), np.int8), scales, axis=0)
    y = w.node("Conv", x, weights, random_array(RNG, (3,)), pads=(1, 1, 1, 1))
    y = w.node("QuantizeLinear", w.node("Clip", y, np.float32(0), np.float32(1.5)), np.float32(0.02), np.int8(-20))
    assert sorted(operators(w.model(y), steps=1)) == ["clamp", "conv", "transpose", "transpose"]


def test_products_are_summed_in_integers_even_if_the_result_stays_float():
    w = Writer()
    x = w.node("DequantizeLinear", w.input("x", (2, 9), np.int8), np.float32(0.02), np.int8(7))
    y = w.node("MatMul", x, w.node("DequantizeLinear", random_array(RNG, (9, 5), np.int8), np.float32(0.01)))
    assert operators(w.model(y)) == ["matmul", "dequantize"]


def real(writer, x, scale, dtype=np.int8):
    return writer.node("DequantizeLinear", x, np.float32(scale), dtype(0))


def rewritten_and_right(model, *inputs, target="c"):
    """The types that the operators give, once the compiled program is found within a step of ONNX Runtime."""
    module = onnx.from_proto(model).graph({})
    list(run_stages(module, target, "rewrite"))
    types = {op.name: nn.operand_of(op.results[0]).element.name for op in operations(module)}
    (found,), (wanted,) = program_of(module, target).run(*inputs), onnx_runtime(model, *inputs)
    if wanted.dtype.kind == "f":
        assert_same(found, wanted)
    else:
        assert np.abs(found.astype(int) - wanted).max() <= 1
    return types


@pytest.mark.parametrize("operator", ["Gemm", "Conv", "ConvTranspose"])
@pytest.mark.parametrize(
    ("bias", "level", "result"),
    [(2**31 - 1, 100, "i32"), (-(2**31), -100, "i32"), (2**31 - 1 - 8 * 127 * 100, 127, "i8")],
)
def test_a_bias_joins_the_integer_sum_only_if_it_cannot_wrap(operator, bias, level, result):
    w, space = Writer(), () if operator == "Gemm" else (1,)
    x = real(w, w.input("x", (1, 8, *space), np.int8), 0.02)
    weights = np.full((2, 8, 1) if operator == "Conv" else (8, 2, *space), 100, np.int8)
    offsets = real(w, np.int32([bias, 7]), np.float32(0.02) * np.float32(1e-8), np.int32)
    y = w.node("QuantizeLinear", w.node(operator, x, real(w, weights, 1e-8), offsets), np.float32(0.01), np.int8(0))
    types = rewritten_and_right(w.model(y), np.full((1, 8, *space), level, np.int8))
    assert types[{"Gemm": "nn.matmul", "Conv": "nn.conv", "ConvTranspose": "nn.conv_transpose"}[operator]] == result


@pytest.mark.parametrize("quantised", [False, True])
@pytest.mark.parametrize(("least", "live", "fits"), [(240, False, False), (240, True, False), (0, False, True)])
def test_a_long_sum_stays_in_floats_if_its_weights_could_wrap_it(least, live, fits, quantised):
    w, x = Writer(), np.full((1, 40_000), 255, np.uint8)
    weights = np.random.default_rng(0).integers(least, 256, (40_000, 2), np.uint8)
    operands = w.input("x", x.shape, np.uint8), w.input("w", weights.shape, np.uint8) if live else weights
    y = w.node("MatMul", *(real(w, operand, 0.01, np.uint8) for operand in operands))
    y = w.node("QuantizeLinear", y, np.float32(2000)) if quantised else y
    assert (rewritten_and_right(w.model(y), x, *[weights] * live)["nn.matmul"] != "f32") == fits


def test_a_mean_of_millions_stays_in_floats():
    w = Writer()
    y = w.node("ReduceMean", real(w, w.input("x", (3000, 3000), np.uint8), 1, np.uint8))
    module = onnx.from_proto(w.model(w.node("QuantizeLinear", y, np.float32(1)))).graph({})
    list(run_stages(module, "c", "rewrite"))
    assert interpret(module, np.full((3000, 3000), 255, np.uint8))[0].item() == 255


@pytest.mark.parametrize("target", ["host", "rv32imc"])
@pytest.mark.parametrize(("ratio", "result"), [(300, "i8"), (4096, "i8"), (2**20, "i8"), (1e12, "f32")])
def test_an_average_keeps_enough_bits_for_a_fine_result(ratio, result, target):
    w, x = Writer(), np.zeros((1, 6, 32, 32), np.int8)
    x[0, :, 0, 0] = [1, 3, 5, 9, -2, 0]
    y = w.node("AveragePool", real(w, w.input("x", x.shape, np.int8), 1), kernel_shape=(32, 32))
    y = w.node("QuantizeLinear", y, np.float32(1 / ratio), np.int8(0))
    assert rewritten_and_right(w.model(y), x, target=target)["nn.pool"] == result


@pytest.mark.parametrize("operator", ["Add", "Sub"])
@pytest.mark.parametrize(("scale", "result"), [(1e-3, "i8"), (1e-7, "f32")])
def test_a_sum_of_far_scales_keeps_its_small_term(operator, scale, result):
    w = Writer()
    y = w.node(operator, real(w, w.input("a", (4,), np.int8), 1), real(w, w.input("b", (4,), np.int8), scale))
    model = w.model(w.node("QuantizeLinear", y, np.float32(scale), np.int8(0)))
    assert rewritten_and_right(model, np.zeros(4, np.int8), np.int8([1, 5, 20, 100]))["nn.map"] == result


def test_an_epilogue_joins_the_later_of_its_producers():
    w = Writer()
    x = w.input("x", (2, 5))
    a, b = (w.node("MatMul", x, random_array(RNG, (5, 5))) for _ in range(2))
    module = after(w.model(w.node("Tanh", w.node("Add", b, a))), "fuse")
    assert [nn.sources_of(layer) for layer in layers(module)] == [("matmul_0",), ("matmul_1", "add_2", "tanh_3")]


@pytest.mark.parametrize("also_output", [False, True])
def test_a_tensor_with_another_reader_is_kept(also_output):
    w = Writer()
    product = w.node("MatMul", w.input("x", (2, 5)), random_array(RNG, (5, 5)))
    model = w.model(w.node("Relu", product), product if also_output else w.node("Tanh", product))
    assert len(list(layers(after(model, "fuse")))) == 3 - also_output
