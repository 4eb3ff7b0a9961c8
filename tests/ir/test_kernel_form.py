"""Operators that are not plain convolutions go through the same kernels, the evaluator and C."""

import ml_dtypes
import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends import onnx
from edgewright.ir.elements import f32, i32
from edgewright.ir.kernel import Steps, assign, compute
from edgewright.ir.scalar import axis, clamp
from edgewright.ir.tensors import Tensor
from support.compiled import assert_compiles_as_evaluated, assert_same, chip, module_of, onnx_runtime
from support.onnx_models import Live, Writer, random_array, random_inputs, single_node

pytestmark = pytest.mark.parametrize("target", ["host", "c", "rv32imfc", "cv32e40p"])


def assert_as_onnx_runtime(model, target, *inputs):
    found = assert_compiles_as_evaluated(onnx.from_proto(model).graph({}), target, *inputs)
    for got, want in zip(found, onnx_runtime(model, *inputs), strict=True):
        assert_same(got, want)


def test_argmax_carries_a_position_and_settles_ties(target):
    writer = Writer()
    x = writer.input("x", (3, 21, 19))
    searches = [("ArgMax", 1, 0), ("ArgMax", 2, 1), ("ArgMin", 1, 1), ("ArgMin", 0, 0)]
    model = writer.model(*(writer.node(op, x, axis=along, select_last_index=last) for op, along, last in searches))
    assert_as_onnx_runtime(model, target, np.random.default_rng(0).integers(-3, 3, (3, 21, 19)).astype("f4"))


def test_gather_reads_at_positions_from_data(target):
    rng = np.random.default_rng(0)
    model = single_node("Gather", Live((4, 11, 19)), Live((2, 5), np.int64), axis=1)
    x, positions = random_array(rng, (4, 11, 19)), rng.integers(-11, 11, (2, 5))
    assert_as_onnx_runtime(model, target, x, positions)
    (stray,) = ew.compile(model, chip(target)).run(x, np.array([[11, 1 << 40, -12, -(1 << 62), 0]] * 2))
    np.testing.assert_array_equal(stray[:, 0], x[:, [10, 10, 0, 0, 0]])


def test_a_transposed_convolution_is_one_convolution_for_each_phase(target):
    rng = np.random.default_rng(0)
    weights, bias = random_array(rng, (6, 5, 3, 2)), random_array(rng, (10,))
    options = {"strides": (2, 3), "dilations": (2, 1), "pads": (1, 0, 2, 1), "output_padding": (1, 2), "group": 2}
    model = single_node("ConvTranspose", Live((1, 6, 5, 7)), weights, bias, **options)
    assert_as_onnx_runtime(model, target, *random_inputs(model, 0))


def dense(weights):
    writer, step = Writer(), np.float32(1 / 16)
    x = writer.node("DequantizeLinear", writer.input("x", (3, weights.shape[0]), np.int8), step, np.int8(5))
    product = writer.node("MatMul", x, writer.node("DequantizeLinear", weights, step))
    return writer.model(writer.node("QuantizeLinear", product, np.float32(0.9), np.int8(-3)))


def test_a_dense_layer_keeps_its_weights_in_four_bits(target):
    weights = np.random.default_rng(0).integers(-8, 8, (201, 95))
    narrow, wide = dense(weights.astype(ml_dtypes.int4)), dense(weights.astype(np.int8))
    (x,) = random_inputs(narrow, 0)
    (found,) = assert_compiles_as_evaluated(onnx.from_proto(narrow).graph({}), target, x)
    assert np.abs(found.astype(int) - onnx_runtime(narrow, x)[0]).max() <= 1
    if target != "host":
        flash = [ew.compile(model, chip(target)).profile().flash_bytes for model in (narrow, wide)]
        assert flash[0] < flash[1] - 0.3 * weights.size


def test_an_lstm_stays_a_loop(target):
    rng = np.random.default_rng(0)
    weights = [random_array(rng, shape) / 3 for shape in ((1, 36, 5), (1, 36, 9), (1, 72))]
    short, long = (single_node("LSTM", Live((steps, 2, 5)), *weights, hidden_size=9) for steps in (7, 70))
    assert_as_onnx_runtime(long, target, *random_inputs(long, 0))
    flash = [ew.compile(model, chip(target)).profile().flash_bytes for model in (short, long)]
    assert flash[1] < 1.5 * flash[0]


def test_a_write_may_scatter_and_steps_may_carry_a_sum(target):
    values, places, out = Tensor("in0", (9,), f32), Tensor("in1", (9,), i32), Tensor("out", (5,), f32)
    step = axis("t", 9)
    place = clamp(places[step], 0, 4)
    body = [compute(out, lambda _: 0.0), Steps(step, (assign([], out, [place], out[place] + values[step]),))]
    x, at = np.arange(9, dtype="f4"), np.array([3, 0, 3, 4, 1, 1, 3, 0, 4], "i4")
    (found,) = assert_compiles_as_evaluated(module_of(body, out, values, places), target, x, at)
    assert_same(found, np.bincount(at, x, 5).astype("f4"))
