"""QONNX's quantisers, against QONNX's own executor."""

import numpy as np
import pytest
from onnx import helper

import edgewright as ew
from edgewright.frontends.onnx import from_proto
from edgewright.ir.interpret import interpret
from support.compiled import assert_same, onnx_runtime
from support.onnx_models import Live, Writer, single_node

DOMAIN = "qonnx.custom_op.general"
F = np.float32
X = np.concatenate([np.arange(-60, 60) / 8, np.random.default_rng(0).normal(0, 20, 120)]).astype(F).reshape(2, 3, 8, 5)
BY_CHANNEL = F([0.25, 0.1, 2]).reshape(3, 1, 1)


def executed(model, x, version=1):
    registry = pytest.importorskip("qonnx.custom_op.registry")
    from onnx.numpy_helper import to_array

    (node,) = model.graph.node
    context = {"x0": x} | {tensor.name: to_array(tensor) for tensor in model.graph.initializer}
    registry.getCustomOp(node, onnx_opset_version=version).execute_node(context, model.graph)
    return np.asarray(context[node.output[0]], F)


def assert_agrees(operator, *constants, version=1, **attributes):
    model = single_node(f"{DOMAIN}.{operator}", Live(X.shape), *constants, **attributes)
    wanted = executed(model, X, version)
    assert_same(*interpret(from_proto(model).graph({}), X), wanted, relative=1e-7)
    weights = single_node(f"{DOMAIN}.{operator}", X, *constants, **attributes)
    assert_same(*interpret(from_proto(weights).graph({})), wanted, relative=1e-7)


@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "CEIL", "DOWN", "HALF_UP"])
@pytest.mark.parametrize(
    ("bits", "signed", "narrow"), [(1, 1, 0), (2, 1, 1), (4, 0, 0), (8, 0, 1), (8, 1, 0), (12, 1, 0)]
)
@pytest.mark.parametrize(("scale", "zero"), [(F(0.25), F(0)), (F(0.25), F(1)), (BY_CHANNEL, F(0))])
def test_quant(scale, zero, bits, signed, narrow, mode):
    assert_agrees("Quant", scale, zero, F(bits), signed=signed, narrow=narrow, rounding_mode=mode)


def test_the_other_quantisers():
    assert_agrees("BipolarQuant", BY_CHANNEL)
    assert_agrees("Trunc", F(0.125), F(0), F(8), F(5), rounding_mode="FLOOR")
    assert_agrees("Trunc", F(0.125), F(0), F(8), F(1), F(5), rounding_mode="ROUND", signed=1, narrow=0, version=2)
    thresholds = np.sort(np.random.default_rng(1).integers(-8, 8, (3, 7))).astype(F)
    assert_agrees("MultiThreshold", thresholds, out_dtype="UINT3", out_scale=2.0, out_bias=-1.0)


def test_a_quantised_layer_runs_in_integers_on_an_engine():
    w, writer = np.random.default_rng(0).normal(0, 1, (32, 32, 3, 3)).astype(F), Writer()

    def quant(x, scale, bits, signed):
        return writer.node(
            f"{DOMAIN}.Quant", x, F(scale), F(0), F(bits), signed=signed, narrow=0, rounding_mode="ROUND"
        )

    conv = writer.node("Conv", quant(writer.input("x", (1, 32, 12, 12)), 1 / 8, 4, 0), quant(w, 1 / 4, 4, 1))
    program = ew.compile(writer.model(quant(writer.node("Relu", conv), 2, 4, 0)), "pulp-ne16")
    x = np.random.default_rng(1).random((1, 32, 12, 12), F) * 2
    plain = single_node("Conv", Live(x.shape), np.clip(np.rint(w * 4), -8, 7) / 4)
    (sums,) = onnx_runtime(plain, np.clip(np.rint(x * 8), 0, 15) / 8)
    assert np.abs(program.run(x)[0] - np.clip(np.rint(sums / 2), 0, 15) * 2).max() <= 2  # one step
    assert program.profile(x).offloaded == 1


def test_an_unknown_rounding_is_refused():
    model = single_node(f"{DOMAIN}.Quant", Live((2,)), F(1), F(0), F(4))
    model.graph.node[0].attribute.append(helper.make_attribute("rounding_mode", "STOCHASTIC"))
    with pytest.raises(ew.EdgewrightError, match="rounding_mode is 'STOCHASTIC'"):
        ew.compile(model)
