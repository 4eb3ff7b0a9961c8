"""`check` must be able to fail, and must then name the right layer."""

import json

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner
from xdsl.rewriter import InsertPoint, Rewriter

from edgewright.checking.compare import difference
from edgewright.cli import app
from edgewright.ir.graph import Builder, main_function, returned
from edgewright.ir.operators import Clamp, quantised
from edgewright.program import Program
from edgewright.rewrites.graph import Rewrite
from support.compiled import onnx_runtime
from support.onnx_models import Live, Writer, random_array, single_node
from support.tflite_models import Model, Tensor, constant


def test_the_first_wrong_layer_is_named_and_later_ones_are_not_blamed(tmp_path, monkeypatch):
    pytest.importorskip("ai_edge_litert")
    monkeypatch.setenv("EDGEWRIGHT_CACHE", str(tmp_path))  # it must not keep the wrong build for other tests
    model, (x, summed, scaled, y) = Model(), (Tensor((1, 200), "int8", scale) for scale in (0.1, 0.2, 0.3, 0.6))
    model.add("ADD", [x, x], summed)
    model.add("MUL", [summed, constant([100], "int8", 0.015)], scaled)
    model.add("ADD", [scaled, scaled], y)
    (tmp_path / "m.tflite").write_bytes(model.to_bytes())
    right = quantised._FUNCTIONS["mul"]
    monkeypatch.setitem(quantised._FUNCTIONS, "mul", lambda *operands: right(*operands) & -2)
    result = CliRunner().invoke(app, ["check", str(tmp_path / "m.tflite")])
    assert result.exit_code == 1
    verdicts = [line.split()[:2] for line in result.stdout.splitlines()[:3]]
    assert verdicts == [["add_0", "exact"], ["mul_1", "DIFFERS:"], ["add_2", "exact"]]
    assert result.stdout.rstrip().endswith("is mul_1.")


@pytest.mark.parametrize(
    ("got", "want", "agrees"),
    [
        (np.nan, 1, False),
        (1, np.nan, False),
        (np.inf, -np.inf, False),
        (np.nan, np.nan, True),
        (np.inf, np.inf, True),
        (1.001, 1, False),
    ],
)
def test_special_values_do_not_hide_a_difference(got, want, agrees):
    assert difference("x", np.array([got, 1], "f4"), np.array([want, 1], "f4"), 0, 1e-4).agrees == agrees


def test_large_integers_and_shapes_are_told_apart():
    assert not difference("x", np.array([2**62 + 1]), np.array([2**62]), 0, 0).agrees
    assert difference("x", np.zeros((2, 3)), np.zeros((3, 2)), 0, 0).shapes == ((2, 3), (3, 2))


def check(folder, model, *options):
    pytest.importorskip("onnxruntime")
    onnx.save(model, folder / "m.onnx")
    return CliRunner().invoke(app, ["check", str(folder / "m.onnx"), *options], catch_exceptions=False)


def classifier():
    """Its outputs are quantised scores, their real values, the best's position, and a float from before them all."""
    w, scale = Writer(), (np.float32(0.02), np.int8(0))
    x = w.node("DequantizeLinear", w.input("x", (1, 8), np.int8), *scale)
    weights = w.node("DequantizeLinear", random_array(np.random.default_rng(0), (8, 10), np.int8), *scale)
    scores = w.node("QuantizeLinear", w.node("MatMul", x, weights), np.float32(0.2), np.int8(0))
    others = w.node("DequantizeLinear", scores, *scale), w.node("ArgMax", scores, axis=1), w.node("Neg", x)
    return w.model(scores, *others)


def test_each_output_has_its_own_tolerance(tmp_path):
    report = json.loads(check(tmp_path, classifier(), "--json").stdout)
    scores, real, position, early = (row["allowed"] for row in report["outputs"])
    assert report["agrees"] and (scores, position) == (25.5, 0) and early < 0.003 < 0.02 < real
    assert [row["error"] for row in report["evaluated"]] == [0] * 4


@pytest.mark.parametrize(("output", "step"), [(0, 1), (1, 0.02), (2, 1)])
def test_one_step_in_the_whole_program_is_a_difference(tmp_path, monkeypatch, output, step):
    model, run = classifier(), Program.run

    def spoilt(program, *inputs):
        results = run(program, *inputs)
        results[output].flat[0] += step * (len(inputs) == 1)  # the layers alone take more inputs
        return results

    monkeypatch.setattr(Program, "run", spoilt)
    result = check(tmp_path, model)
    assert result.exit_code == 1 and f"output {model.graph.output[output].name} is not what" in result.stdout


@pytest.mark.parametrize(("operator", "held"), [("Sigmoid", True), ("LogSoftmax", False)])
def test_integers_made_from_sums_of_floats_are_not_held_to_the_evaluator(tmp_path, operator, held):
    w, scale = Writer(), (np.float32(0.03), np.int8(0))
    y = w.node(operator, w.node("DequantizeLinear", w.input("x", (4, 50), np.int8), *scale))
    report = json.loads(check(tmp_path, w.model(w.node("QuantizeLinear", y, *scale)), "--json").stdout)
    assert report["agrees"] and bool(report["evaluated"]) == held


@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3], "dilations": [2], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": 1},
    ],
)
def test_another_shape_is_a_difference(tmp_path, attributes):
    """ONNX Runtime departs from the specification's sizes in both."""
    result = check(tmp_path, single_node("MaxPool", Live((1, 1, 9)), **attributes))
    assert result.exit_code == 1 and result.stdout.count("DIFFERS: its shape is (1, 1, ") == 2


def test_a_scalar_has_the_same_shape_in_tflite(tmp_path):
    pytest.importorskip("ai_edge_litert")
    model = Model()
    model.add("NEG", [Tensor((), "float32")], Tensor((), "float32"))
    (tmp_path / "m.tflite").write_bytes(model.to_bytes())
    assert CliRunner().invoke(app, ["check", str(tmp_path / "m.tflite")]).exit_code == 0


PRODUCTS = ["QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "com.microsoft.QGemm"]


@pytest.mark.parametrize("operator", PRODUCTS)
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("live", "zero"), [(False, 0), (False, -3), (True, 0)])
def test_the_reference_does_not_saturate_pairs_of_products(operator, dtype, live, zero):
    """Two products of 255 and 127 overflow the 16 bits in which x86 without VNNI adds them."""
    w, largest, one = Writer(), np.iinfo(dtype).max, np.float32(1)
    shapes = [(1, 64, 2, 2), (16, 64, 1, 1)] if "Conv" in operator else [(4, 64), (64, 16)]
    arrays = np.full(shapes[0], largest, dtype), np.full(shapes[1], 127, np.int8)
    x, weights = w.input("x", shapes[0], dtype), w.input("w", shapes[1], np.int8) if live else arrays[1]
    wanted = 64 * largest * (127 - zero)
    if "Integer" in operator:
        y = w.node(operator, x, weights, *[None, np.int8(zero)] * bool(zero))
    else:
        result = [None] * ("Gemm" in operator) + [np.float32(wanted / 100), dtype(0)]
        y, wanted = w.node(operator, x, one, dtype(0), weights, one, np.int8(zero), *result), 100
    [found] = onnx_runtime(w.model(y), *arrays[: 1 + live])
    assert (found == wanted).all()


def test_nor_those_of_signed_inputs_and_unsigned_weights():
    x, weights = np.full((1, 64, 4, 4), 127, np.int8), np.full((16, 64, 1, 1), 255, np.uint8)
    [found] = onnx_runtime(single_node("ConvInteger", Live(x.shape, x.dtype), weights), x)
    assert (found == 64 * 127 * 255).all()


def near_ties(ending):
    """The runtime rounds halves to even and the integer kernel away from zero, so the two scores tie in only one."""
    w, unit = Writer(), (np.float32(1), np.int8(0))
    x = w.node("DequantizeLinear", w.input("x", (1, 2), np.int8), *unit)
    product = w.node("MatMul", x, w.node("DequantizeLinear", np.eye(2, dtype=np.int8), *unit))
    scores = w.node("QuantizeLinear", product, np.float32(2), np.int8(0))
    if ending == "ArgMax":
        return w.model(w.node("ArgMax", scores, axis=1))
    shares = w.node("Softmax", w.node("DequantizeLinear", scores, np.float32(8), np.int8(0)))
    return w.model(
        shares if ending == "Softmax" else w.node("QuantizeLinear", shares, np.float32(1 / 255), np.uint8(0))
    )


def check_near_ties(folder, ending, *options):
    np.save(folder / "x.npy", np.array([[40, 2], [4, 5], [2, 40]], np.int8))
    return check(folder, near_ties(ending), "-i", str(folder / "x.npy"), *options)


@pytest.mark.parametrize("ending", ["ArgMax", "Softmax", "quantised Softmax"])
def test_rounding_that_adds_up_is_counted_and_is_no_failure(tmp_path, ending):
    result = check_near_ties(tmp_path, ending)
    assert result.exit_code == 0 and "drifts: " in result.stdout and "tensors agree" not in result.stdout
    assert "on 1 of 3 sample(s)." in result.stdout
    [row] = json.loads(check_near_ties(tmp_path, ending, "--json").stdout)["outputs"]
    assert (row["agrees"], row["samples_drifted"], row["samples_differing"]) == (True, 1, 0)


def test_a_fault_that_the_evaluator_shares_is_not_put_down_to_rounding(tmp_path, monkeypatch):
    """As from a wrong rewrite across layers: the program and the evaluator agree, and so does each layer alone."""
    monkeypatch.setenv("EDGEWRIGHT_CACHE", str(tmp_path))  # it must not keep the wrong build for other tests
    apply = Rewrite.apply

    def spoilt(self, context, module):
        apply(self, context, module)
        (x, *others), last = main_function(module).body.block.args, returned(module).operands[0].owner
        if not others:
            last.operands = [Builder(lambda op: Rewriter.insert_op(op, InsertPoint.before(last))).apply(Clamp(0, 0), x)]

    monkeypatch.setattr(Rewrite, "apply", spoilt)
    result = check_near_ties(tmp_path, "ArgMax")
    assert result.exit_code == 1 and "on 1 of 3 sample(s)" in result.stdout
    assert "Each layer alone agrees" in result.stdout and "does not." in result.stdout
