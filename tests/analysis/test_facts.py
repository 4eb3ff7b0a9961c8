"""What `analyse` records holds of the values that ONNX Runtime and the evaluator compute."""

import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends import tflite
from edgewright.ir import nn
from edgewright.ir.interpret import values_of
from edgewright.ir.layers import layers
from support import tflite_models
from support.compiled import assert_same, onnx_runtime
from support.onnx_flow import random_flow
from support.onnx_models import from_text, random_inputs


def by_name(module):
    return {nn.sources_of(layer)[0]: layer for layer in layers(module)}


def named(model):
    for node in model.graph.node:
        node.name = node.output[0]
    return model


@pytest.mark.parametrize("seed", range(12))
def test_every_value_lies_in_its_range(seed):
    if seed % 2:
        content = tflite_models.random_graph(seed)
        model, inputs = tflite.from_bytes("m", content), tflite_models.random_inputs(content, seed)
    else:
        model = random_flow(seed)
        inputs = random_inputs(model, seed)
    module, judged = ew.opt(model, "c").module, 0
    values = values_of(module, *inputs)
    for layer in (layer for layer in layers(module) if layer.result in values and layer.fact("range", None)):
        least, most = layer.fact("range", None)
        assert least <= values[layer.result].min() and values[layer.result].max() <= most
        judged += 1
    assert judged or nn.operand_of(next(layers(module)).result).element.real


def test_sums_are_bounded_by_the_real_weights():
    weights = np.array([[3, -1], [-2, 0], [1, 0]], np.int8)
    (layer,) = layers(ew.opt(from_text("(uint8[1,3] x) => (int32[] y) { y = MatMulInteger(x, w) }", w=weights)).module)
    assert layer.fact("sums", None) == layer.fact("range", None) == (-2 * 255, 4 * 255)


def test_a_range_removes_a_clamp_in_the_next_layer():
    text = "(float[8,5] x, float[5,3] t) => (float[] y) { n = ArgMax<axis=1, keepdims=0>(x) y = Gather(t, n) }"
    model, without = from_text(text), [name for name in ew.passes("c") if name != "ranges"]
    narrowed, plain = (str(ew.opt(model, "c", until="pin", passes=p)).count("min(") for p in (None, without))
    inputs = random_inputs(model, 0)
    assert_same(ew.compile(model, "c").run(*inputs)[0], onnx_runtime(model, *inputs)[0])
    assert narrowed == 0 < plain


def test_dependences_through_memory_and_branches():
    branch = (
        "If<then_branch = t () => (float[4] u) { u = Softmax(a) }, else_branch = f () => (float[4] v) { v = Neg(x) }>"
    )
    body = f"a = Softmax(x) s = ReduceSum(a) c = Greater(s, one) b = {branch}(c) y = Softmax(b)"
    module = ew.opt(named(from_text(f"(float[4] x) => (float[] y) {{ {body} }}", one=np.float32(1)))).module
    a, s, then, otherwise, y = (layer.fact("after", None) for layer in layers(module))
    assert (a, s) == ((), ((0, "flow"),))
    assert (then, otherwise) == (((0, "flow"), (1, "control")), ((1, "control"),))
    assert y == ((2, "flow"), (3, "flow"))
    assert by_name(module)["a"].fact("live", None)[:2] == (0, 2)


def test_a_state_is_overwritten_only_after_its_readers():
    model = named(from_text("(float[4] x, float[4] h) => (float[] y, float[] n) { y = Softmax(h) n = Softmax(x) }"))
    assert (0, "anti") in by_name(ew.opt(model, state={"n": "h"}).module)["n"].fact("after", None)


def test_a_loop_carries_a_dependence_to_its_next_turn():
    body = "b (int64 i, bool c, float[4] s) => (bool d, float[4] t) { d = Identity(c) t = Softmax(s) }"
    model = from_text(f'(int64 n, float[4] x) => (float[] y) {{ y = Loop<body = {body}>(n, "", x) }}')
    found = [layer.fact("after", None) for layer in layers(ew.opt(model).module)]
    assert any(other > own for own, after in enumerate(found) for other, kind in after if kind == "flow")
