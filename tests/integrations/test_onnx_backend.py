import numpy as np
import pytest
from onnx import helper

import edgewright as ew
from edgewright.integrations import onnx_backend
from support.compiled import assert_same, onnx_runtime
from support.onnx_models import from_text


def test_a_prepared_model_follows_its_inputs_shapes_and_settings():
    model = from_text("(float[N,6] x, int64[2] to) => (float[?,?] y) { on = Relu(x)  y = Reshape(on, to) }")
    prepared = onnx_backend.prepare(model, target="rv32imfc")
    for rows, to in (1, [2, 3]), (1, [3, 2]), (2, [4, 3]):
        inputs = np.random.default_rng(0).standard_normal((rows, 6), "f"), np.array(to)
        assert_same(prepared.run(inputs).y, *onnx_runtime(model, *inputs))
    assert_same(prepared.run({"to": inputs[1], "x": inputs[0]})["y"], *onnx_runtime(model, *inputs))
    with pytest.raises(ew.EdgewrightError, match="takes 'x', 'to'"):
        prepared.run(inputs[0])
    with pytest.raises(ew.EdgewrightError, match="given 'target'"):
        prepared.run(inputs, target="host")


def test_one_node_runs_and_keeps_its_type():
    x = np.float16([[1, 2], [3, 4]])
    (found,) = onnx_backend.run_node(helper.make_node("MatMul", ["a", "b"], ["c"]), [x, x], opset_version=13)
    assert_same(found, x @ x)


def test_only_the_cpu_is_a_device():
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA:1")
    with pytest.raises(ew.EdgewrightError, match="target="):
        onnx_backend.prepare(from_text("(float[1] x) => (y) { y = Neg(x) }"), "CUDA")
