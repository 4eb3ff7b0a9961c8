"""What cannot be honoured is refused by name."""

import sys

import numpy as np
import pytest
from onnx import TensorProto, helper

from edgewright.checking.onnx_reference import trace
from edgewright.errors import EdgewrightError, InputError, ModelError, ToolchainError
from edgewright.frontends.onnx import from_proto
from edgewright.ir import nn
from edgewright.ir.graph import interface
from support.onnx_models import Live, Writer, single_node

IMAGE, STEPS = Live((1, 2, 4, 4)), Live((3, 1, 1))
GATES = np.ones((1, 4, 1), np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def refusal(model):
    with pytest.raises(ModelError) as caught:
        from_proto(model).graph({})
    return str(caught.value)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (single_node("Unheard", IMAGE), "Unheard ('unheard_0'): this operator is not supported"),
        (single_node("RandomNormalLike", IMAGE), "RandomNormalLike ('randomnormallike_0'): this operator is not"),
        (single_node("Relu", Live((2,), np.complex64)), "input ('x0'): complex64 tensors are not supported"),
        (single_node("Cast", IMAGE, to=TensorProto.STRING), "Cast ('cast_0')"),
        (single_node("Celu", IMAGE, beta=1.0), "the attribute 'beta' is not supported"),
        (single_node("LSTM", STEPS, GATES, GATES, activations=["Sine"] * 3), "sine"),
        (single_node("my.own.Relu", IMAGE), "my.own.Relu ('relu_0'): this operator is not supported"),
        (single_node("Relu", IMAGE, slope=2), "the attribute 'slope' is not supported"),
        (single_node("Relu", IMAGE, IMAGE), "the extra input 'x1' is not supported"),
        (single_node("Add", IMAGE), "its input 1 is missing"),
        (single_node("Add", IMAGE, [1]), "its inputs mix float32 and int64"),
        (single_node("Add", IMAGE, ones(3)), "do not broadcast"),
        (single_node("Elu", IMAGE, alpha=1), "the attribute 'alpha' has the wrong type"),
        (single_node("Concat", IMAGE), "the attribute 'axis' is missing"),
        (single_node("ReduceMean", IMAGE, axes=[1], opset=18), "the attribute 'axes' is not supported"),
        (single_node("Reshape", IMAGE, Live((2,), np.int64)), "its input 'x1' must be a constant"),
        (single_node("Reshape", IMAGE, [5, -1]), "(1, 2, 4, 4) cannot be reshaped to (5, -1)"),
        (single_node("Gather", IMAGE, [2], axis=1), "an index is outside axis 1"),
        (single_node("Softmax", IMAGE, axis=4), "has no axis 4"),
        (single_node("Div", [1], [0]), "divides an integer by zero"),
        (single_node("Conv", IMAGE, ones(2, 2, 3, 3), auto_pad="SAME"), "auto_pad is 'SAME', and must be one of"),
        (single_node("Conv", IMAGE, ones(2, 2, 3, 3), strides=[0, 1]), "strides is [0, 1]"),
        (single_node("Conv", IMAGE, ones(2, 2, 3, 3), kernel_shape=[1, 1]), "kernel_shape is not (3, 3)"),
        (
            single_node("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1),
            "runtimes disagree",
        ),
        (single_node("MaxPool", IMAGE, kernel_shape=[1, 1], strides=[1, 4], auto_pad="SAME_UPPER"), "3 elements over"),
        (single_node("ConvTranspose", IMAGE, ones(2, 2, 1, 1), strides=[64, 65]), "strides must be at most 4,096"),
        (single_node("Dropout", IMAGE, None, np.True_), "it is in training mode"),
        (single_node("BatchNormalization", IMAGE, *[ones(2)] * 4, training_mode=1), "it is in training mode"),
        (single_node("QuantizeLinear", IMAGE, ones(3)), "for axis 1 of (1, 2, 4, 4)"),
        (single_node("QuantizeLinear", IMAGE, np.float32(0)), "a quantisation scale is zero"),
        (single_node("Relu", Live((2**40, 2**40))), "has more than 268,435,456 elements"),
        (single_node("ConstantOfShape", [2**31, 2**31]), "has more than 268,435,456 elements"),
        (single_node("Range", np.int64(0), np.int64(2**60), np.int64(1)), "has more than 268,435,456 elements"),
        (single_node("Expand", IMAGE, [-3]), "has a negative dimension"),
        (single_node("Relu", IMAGE, opset=6), "uses opset 6, and opsets 7 to"),
        (single_node("Relu", IMAGE, opset=999), "upgrade the onnx package"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_gives_its_reason(model, message):
    assert message in refusal(model)


def test_all_refusals_come_at_once_and_none_cascades():
    writer = Writer()
    x = writer.input("x", (1, 2, 4, 4))
    after = writer.node("Reshape", writer.node("Relu", writer.node("Odd", x, name="a")), [-1])
    outputs = writer.node("Odd", after, name="b"), writer.node("Other", after), writer.node("Relu", x, slope=1)
    assert refusal(writer.model(*outputs)).splitlines()[1:-1] == [
        "  Odd ('a', 'b'): this operator is not supported",
        "  Other ('other_4'): this operator is not supported",
        "  Relu ('relu_5'): the attribute 'slope' is not supported",
    ]


def test_what_no_output_needs_is_not_refused():
    writer = Writer()
    pooled, indices = writer.nodes(2, "MaxPool", writer.input("x", (1, 2, 4, 4)), kernel_shape=[2, 2])
    writer.node("Odd", indices)
    ((_, output),) = interface(from_proto(writer.model(pooled)).graph({}))[1]
    assert nn.operand_of(output).shape == (1, 2, 3, 3)


def test_an_output_must_have_its_declared_type():
    model = single_node("Relu", IMAGE)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("t0", TensorProto.INT8, None))
    assert "it is declared as int8, but computed as float32" in refusal(model)


def test_free_dimensions_are_bound_by_name():
    writer = Writer()
    source = from_proto(writer.model(writer.node("Add", writer.input("a", ("n", "w")), writer.input("b", ("n", 1)))))
    inputs, _ = interface(source.graph({"a": (3, 5)}))
    assert [nn.operand_of(value).shape for _, value in inputs] == [(3, 5), (3, 1)]
    with pytest.raises(InputError, match="input 'a' has free dimensions"):
        source.graph({})


def test_a_missing_runtime_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ToolchainError, match=r'pip install "\.\[check\]"'):
        trace(from_proto(single_node("Relu", IMAGE)), [ones(*IMAGE.shape)], [])


def test_a_model_that_the_runtime_refuses_is_a_clear_error():
    pytest.importorskip("onnxruntime")
    with pytest.raises(EdgewrightError, match=r"ONNX Runtime .* cannot run the ONNX model.*Unheard"):
        trace(from_proto(single_node("Unheard", IMAGE)), [ones(*IMAGE.shape)], [])


def test_shapes_that_do_not_go_together_are_blamed():
    model = from_proto(single_node("Add", Live(("batch", 4)), Live(("batch", 4))))
    with pytest.raises(ModelError, match=r"'batch' is 2 in 'x0' but 3 in 'x1'.*--shape") as caught:
        model.graph({"x0": (2, 4), "x1": (3, 4)})
    assert "supported" not in str(caught.value)
