import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import edgewright as ew


@pytest.mark.parametrize(("scale", "zero"), [(0.0371, np.int8(-7)), (3e-20, np.uint8(200)), (0.5, np.int8(127))])
def test_quantising_without_a_float_unit_is_exact_at_every_edge_and_quick(scale, zero):
    edges = ((np.arange(-300, 300) + 0.5) * np.float32(scale)).astype(np.float32)
    special = np.array([0, -0.0, 1e-44, -1e-44, 1e9, -1e9], np.float32) * np.float32(min(scale, 1))
    x = np.concatenate([edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf), special])
    graph = helper.make_graph(
        [helper.make_node("QuantizeLinear", ["x", "s", "z"], ["y"])],
        "quantise",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", helper.np_dtype_to_tensor_dtype(zero.dtype), x.shape)],
        [numpy_helper.from_array(np.array(scale, np.float32), "s"), numpy_helper.from_array(np.array(zero), "z")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    program = ew.compile(model, "rv32imc")
    [wanted] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    np.testing.assert_array_equal(program.run(x)[0], wanted)
    assert program.profile(x).cycles < 90 * x.size
    x[:4] = np.nan, -np.nan, np.inf, -np.inf
    np.testing.assert_array_equal(program.run(x)[0], ew.compile(model, "c").run(x)[0])
