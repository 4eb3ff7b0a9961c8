"""Single operators against ONNX Runtime, in the forms that ONNX's own tests leave out."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from edgewright.errors import ModelError
from edgewright.frontends.onnx import from_proto
from edgewright.ir import nn
from edgewright.ir.graph import interface, labelled, operations
from edgewright.ir.interpret import interpret
from edgewright.ir.operators import Quant
from support.compiled import onnx_runtime
from support.onnx_checks import assert_agrees
from support.onnx_models import Live, Writer, random_array, random_inputs, single_node

f32, i8, u8, i32 = np.float32, np.int8, np.uint8, np.int32
IMAGE, BYTES = Live((2, 6, 7, 8)), Live((2, 6, 7, 8), u8)
IN, OUT = (f32(0.02), u8(120)), (f32(0.03), u8(100))
SCALES = np.linspace(0.001, 0.002, 4, dtype=f32)


def w(*shape, dtype=f32):
    return random_array(np.random.default_rng(shape), shape, dtype)


def case(operator, *inputs, **attributes):
    return pytest.param(single_node(operator, *inputs, **attributes), id=operator)


@pytest.mark.parametrize(
    "model",
    [
        case("Conv", Live((1, 4, 11)), w(6, 2, 3), w(6), group=2, dilations=[2], pads=[3, 0], opset=7),
        case("Conv", Live((1, 2, 5, 6, 4)), w(3, 2, 2, 3, 1), strides=[2, 1, 3], pads=[1, 0, 0, 0, 2, 1]),
        case("Conv", IMAGE, w(12, 1, 2, 4), group=6, strides=[2, 3], auto_pad="SAME_LOWER"),
        case("Conv", IMAGE, w(2, 6, 1, 1), strides=[2, 2], auto_pad="SAME_UPPER"),
        case("Conv", IMAGE, Live((2, 6, 3, 2)), Live((2,)), auto_pad="VALID"),
        case("ConvTranspose", IMAGE, w(6, 2, 3, 2), w(6), group=3, strides=[2, 3], pads=[1, 0, 0, 1], dilations=[2, 1]),
        case("ConvTranspose", IMAGE, w(6, 2, 3, 3), strides=[2, 2], output_padding=[1, 0], pads=[1, 1, 1, 1]),
        case("ConvTranspose", IMAGE, w(6, 2, 3, 4), strides=[2, 2], auto_pad="SAME_LOWER"),
        case("ConvTranspose", IMAGE, w(6, 2, 3, 4), strides=[2, 2], auto_pad="SAME_UPPER"),
        case("ConvTranspose", IMAGE, w(6, 2, 3, 4), strides=[2, 2], output_shape=[14, 15]),
        case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[3, 2], dilations=[2, 1], ceil_mode=1, pads=[1, 0, 1, 2]),
        case("MaxPool", BYTES, kernel_shape=[2, 3], strides=[2, 2], auto_pad="SAME_LOWER"),
        case("AveragePool", IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1),
        case("AveragePool", IMAGE, kernel_shape=[2, 3], auto_pad="SAME_UPPER", count_include_pad=1),
        case("GlobalLpPool", IMAGE, p=1),
        case("GlobalLpPool", IMAGE),
        case("Gemm", Live((5, 3)), w(4, 5), w(3, 1), transA=1, transB=1, alpha=0.5, beta=-2.0, opset=9),
        case("Gemm", Live((1, 5)), w(5, 4), w(1, 4), beta=0.5),
        case("MatMul", Live((5,)), w(2, 5, 3)),
        case("MatMul", Live((2, 1, 3, 5), i32), w(5, dtype=i32) // 256),
        case("BatchNormalization", Live((3, 4)), w(4), w(4) + 1, -w(4), abs(w(4)), epsilon=0.1, opset=7),
        case("Softmax", IMAGE, opset=12),
        case("Softmax", IMAGE, axis=1, opset=13),
        case("LogSoftmax", IMAGE, axis=-2, opset=11),
        case("Softmax", Live((2, 1, 5, 1)), opset=12),
        case("Clip", IMAGE, min=-0.5, opset=10),
        case("Clip", BYTES, None, u8(99)),
        *(case("Pow", IMAGE, f32(exponent)) for exponent in (0, 1, 2, 3, 6, -2, 0.5, -0.5, 2.5)),
        case("Pow", Live((3,)), np.full((2, 1), 2)),
        case("ReduceMean", IMAGE, axes=[-1, 1], keepdims=0, opset=17),
        case("ReduceSum", IMAGE, axes=[0], opset=12),
        case("ReduceMin", BYTES, [2]),
        case("ArgMin", Live((4, 300), i8), axis=1, select_last_index=1),
        case("Gather", IMAGE, np.int64(-2), axis=2),
        case("Squeeze", Live((1, 3, 1)), axes=[-1], opset=11),
        case("Unsqueeze", IMAGE, axes=[5, 0], opset=11),
        case("Split", IMAGE, split=[1, 2, 3], axis=1, outputs=3, opset=11),
        case("Slice", IMAGE, starts=[1, -3], ends=[100, -1], axes=[1, 3], opset=9),
        case("Slice", IMAGE, [-100, 2**62], [-200, -(2**63)], [1, 2], [-1, -2]),
        case("Pad", IMAGE, pads=[0, 0, 1, -2, 0, 1, -1, 3], value=1.5, opset=10),
        case("Pad", BYTES, [1, 2], u8(7), [-2]),
        case("Concat", Live((2, 3)), np.zeros((2, 0), f32), w(2, 1), axis=1),
        case("Cast", Live((50,), np.int16), to=TensorProto.INT8),
        case("Cast", Live((50,)), to=TensorProto.INT32),
        case("ConvInteger", BYTES, w(4, 3, 3, 3, dtype=u8), u8(9), u8(140), group=2, pads=[1, 0, 2, 1]),
        case("MatMulInteger", BYTES, w(8, 4, dtype=u8), u8(9), w(4, dtype=u8)),
        case("QuantizeLinear", IMAGE, abs(w(7)) / 50, w(7, dtype=i8), axis=-2),
        case("DequantizeLinear", BYTES, abs(w(6)), w(6, dtype=u8)),
        case("com.microsoft.QGemm", Live((8, 3), u8), *IN, w(8, 4, dtype=u8), f32(0.01), u8(99), transA=1),
    ],
)
def test_an_operator_agrees(model):
    assert_agrees(model)


@pytest.mark.parametrize(
    "model",
    [
        case("QLinearMatMul", BYTES, *IN, w(8, 4, dtype=u8), SCALES, w(4, dtype=u8), *OUT),
        case("QLinearMatMul", BYTES, *IN, Live((6, 8, 3), u8), f32(0.002), u8(130), *OUT),
        case("QLinearConv", BYTES, *IN, w(4, 6, 1, 2, dtype=u8), SCALES, u8([128] * 4), *OUT, w(4, dtype=i32)),
        case(
            "com.microsoft.QGemm",
            Live((3, 8), u8),
            *IN,
            w(4, 8, dtype=u8),
            SCALES,
            u8([128] * 4),
            w(4, dtype=i32),
            *OUT,
            transB=1,
            alpha=0.5,
        ),
        case("com.microsoft.QLinearAdd", BYTES, *IN, w(8, dtype=u8), *OUT, f32(0.05), u8(110)),
        case("com.microsoft.QLinearGlobalAveragePool", BYTES, *IN, *OUT, channels_last=1),
        case("com.microsoft.QLinearAveragePool", BYTES, *IN, *OUT, channels_last=1, kernel_shape=[2, 3]),
    ],
)
def test_a_quantised_operator_is_within_one_step(model):
    assert_agrees(model, steps=1)


@pytest.mark.parametrize("opset", [12, 13])
def test_a_quantised_softmax_follows_the_opset_that_it_names(opset):
    writer = Writer()
    x = writer.input("x", (2, 3, 4), u8)
    y = writer.node("com.microsoft.QLinearSoftmax", x, *IN, f32(1 / 256), u8(0), axis=1, opset=opset)
    assert_agrees(writer.model(y), steps=1)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("length", [1, 4, 11])
def test_an_lstm_gives_all_three_outputs(direction, length):
    count = 2 if direction == "bidirectional" else 1
    weights = w(count, 12, 5), w(count, 12, 3), w(count, 24)
    start = np.full(2, length, i32), np.zeros((count, 2, 3), f32)
    assert_agrees(
        single_node("LSTM", Live((length, 2, 5)), *weights, *start, outputs=3, hidden_size=3, direction=direction)
    )


@pytest.mark.parametrize("code", [TensorProto.INT4, TensorProto.UINT4])
def test_four_bit_weights_stay_four_bit(code):
    writer, dtype = Writer(), helper.tensor_dtype_to_np_dtype(code)
    stored = (np.arange(15).reshape(3, 5) - 7 * (code == TensorProto.INT4)).astype(dtype)
    weights = writer.node("DequantizeLinear", stored, SCALES[:3], np.arange(3).astype(dtype), axis=0)
    model = writer.model(writer.node("Gemm", writer.input("x", (2, 5)), weights, transB=1))
    assert_agrees(model)
    (dequantised,) = nn.inputs_of(labelled(from_proto(model).graph({}))[weights])
    assert nn.operand_of(dequantised).element.bits == 4


@pytest.mark.parametrize("size", range(7, 13))
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("operator", ["Conv", "AveragePool"])
def test_same_padding_is_refused_just_where_onnx_runtime_would_crop(operator, mode, size):
    """onnx.reference never crops a convolution's input, and the specification speaks only of padding."""
    x, weights = np.arange(size, dtype=f32).reshape(1, 1, -1), [np.ones((1, 1, 1), f32)] * (operator == "Conv")
    model = single_node(operator, Live(x.shape), *weights, kernel_shape=[1], strides=[6], auto_pad=mode)
    if onnx_runtime(model, x)[0].tolist() == [[[0, 6]]]:
        assert_agrees(model, [x])
    else:
        with pytest.raises(ModelError, match=f"runtimes disagree on auto_pad={mode}.*set pads"):
            from_proto(model).graph({})


def operator_names(module):
    return [op.name for op in operations(module) if isinstance(op, nn.OperatorOp)]


def test_shape_arithmetic_is_folded():
    writer = Writer()
    node, x = writer.node, writer.input("x", (2, 6, 4))
    shape = node("Shape", x)
    half = node("Div", node("Neg", node("Gather", shape, np.int64(1))), np.int64(-4))  # truncates to 1
    nothing = node("Cast", node("Slice", shape, [3], [9]), to=TensorProto.INT64)
    target = node("Concat", nothing, node("Unsqueeze", half, [0]), [-1], node("Shape", x, start=-1), axis=0)
    ones = node("ConstantOfShape", [3], value=helper.make_tensor("one", TensorProto.INT64, [1], [1]))
    wanted = node("Mul", node("Range", np.int64(3), np.int64(-2), np.int64(-2)), [1, -1, 1])
    repeats = node("Where", node("Equal", wanted, node("Neg", ones)), ones, wanted)
    model = writer.model(node("Expand", node("Reshape", x, target), repeats))
    assert_agrees(model)
    assert operator_names(from_proto(model).graph({})) == ["nn.reshape", "nn.slice"]


def test_arithmetic_on_stored_integers_ignores_their_scale():
    writer = Writer()
    node, x = writer.node, writer.input("x", (1, 2, 4, 4))
    a, b = node("QuantizeLinear", x, f32(0.02), i8(-30)), node("QuantizeLinear", x, f32(0.05), i8(9))
    pooled = node("MaxPool", a, kernel_shape=[2, 2])
    outputs = [node(operator, a, b) for operator in ("Add", "Mul", "Max")]
    outputs += [node("Concat", a, b, axis=1), node("Cast", a, to=TensorProto.FLOAT), node("Relu", a), node("Abs", a)]
    outputs += [node("Pad", a, [0, 0, 1, 1] * 2), node("DequantizeLinear", pooled, f32(3), i8(1))]
    assert_agrees(writer.model(*outputs))


def test_constants_may_be_quantised_and_dequantised():
    writer = Writer()

    def through_bytes(values):
        return writer.node("DequantizeLinear", writer.node("QuantizeLinear", values, *IN), *IN)

    product = writer.node("MatMul", writer.input("x", (2, 5)), through_bytes(w(5, 3)))
    model = writer.model(writer.node("Clip", product, through_bytes(f32(-1)), through_bytes(f32(1))))
    assert_agrees(model)
    assert operator_names(from_proto(model).graph({})) == ["nn.dequantize", "nn.matmul", "nn.clamp"]


def test_the_interface_carries_a_scale_only_where_there_is_one():
    writer = Writer()
    once, twice, raw, summed = (writer.input(name, (2, 2), u8) for name in ("once", "twice", "raw", "summed"))
    reads = [(once, IN), (once, IN), (twice, IN), (twice, OUT), (raw, IN)]
    total = writer.node("Sum", *(writer.node("DequantizeLinear", x, *scale) for x, scale in reads))
    outputs = [writer.node("Flatten", writer.node("QuantizeLinear", total, *OUT)), writer.node("Add", raw, raw)]
    model = writer.model(*outputs, writer.node("MatMulInteger", summed, summed))
    inputs, results = interface(from_proto(model).graph({}))
    assert [nn.operand_of(value).quant for _, value in inputs] == [Quant.of(*IN), None, None, None]
    assert [nn.operand_of(value).quant for _, value in results] == [Quant.of(*OUT), None, None]
    assert_agrees(model)


def test_operations_know_their_nodes_and_tensors():
    writer = Writer()
    y = writer.node("Relu", writer.node("Conv", writer.input("x", (1, 2, 3, 3)), w(2, 2, 1, 1)), name="act")
    values = labelled(from_proto(writer.model(y)).graph({}))
    assert {key: nn.sources_of(value.owner) for key, value in values.items()} == {"t0": ("conv_0",), "t1": ("act",)}


def test_an_output_may_be_an_input_or_a_constant():
    writer = Writer()
    model = writer.model(writer.input("x", (3,)), writer.node("Constant", value_ints=[4, 5]))
    (x,) = random_inputs(model, 0)
    same, constant = interpret(from_proto(model).graph({}), x)
    assert (same.tolist(), constant.tolist()) == (x.tolist(), [4, 5])


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_what_the_runtimes_own_quantiser_writes_agrees(form, tmp_path):
    tools = pytest.importorskip("onnxruntime.quantization")
    writer = Writer(opset=17)
    node, x = writer.node, writer.input("x", (1, 3, 8, 8))
    a = node("Relu", node("Conv", x, w(4, 3, 3, 3) / 5, w(4), pads=[1] * 4))
    b = node("Mul", node("Sigmoid", a), node("LeakyRelu", node("Add", a, w(4, 1, 1))))
    pools = [node(operator, y, kernel_shape=[2, 2]) for operator, y in (("MaxPool", a), ("AveragePool", b))]
    features = node("Flatten", node("GlobalAveragePool", node("Concat", *pools, axis=1)))
    model = writer.model(node("Softmax", node("MatMul", node("Gemm", features, w(5, 8) / 9, w(5), transB=1), w(5, 3))))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(model.graph.output[0].name, TensorProto.FLOAT, (1, 3)))

    class Samples(tools.CalibrationDataReader):
        feeds = iter([{"x": random_inputs(model, seed)[0]} for seed in range(4)])

        def get_next(self):
            return next(self.feeds, None)

    onnx.save(model, tmp_path / "float.onnx")
    types = {"activation_type": tools.QuantType.QUInt8, "per_channel": True, "reduce_range": True}
    tools.quantize_static(tmp_path / "float.onnx", tmp_path / "int8.onnx", Samples(), tools.QuantFormat[form], **types)
    assert_agrees(onnx.load(tmp_path / "int8.onnx"), steps=1)
