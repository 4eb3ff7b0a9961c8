"""A model is the same after it has been read into a net, and written as ONNX or run by PyTorch."""

import numpy as np
import onnx
import pytest

import edgewright as ew
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.accuracy.nets.reading import read
from edgewright.accuracy.task import net_of
from edgewright.frontends.onnx import from_proto
from support.compiled import assert_same, onnx_runtime, shared
from support.onnx_flow import random_flow
from support.onnx_models import Live, from_text, random_graph, random_inputs, single_node
from support.trained import in_runtime, normal

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}


def recurrence(kind, direction, **attributes):
    sides, rows = 1 + (direction == "bidirectional"), GATES[kind] * 6
    weights = normal(sides, rows, 5, scale=0.4), normal(sides, rows, 6, scale=0.4), normal(sides, 2 * rows, scale=0.2)
    return single_node(kind, Live((7, 2, 5)), *weights, hidden_size=6, direction=direction, outputs=2, **attributes)


def node(operator, *inputs, **attributes):
    return pytest.param(single_node(operator, *inputs, **attributes), id=operator)


IMAGE = Live((1, 4, 6, 5))
MODELS = [
    *(
        pytest.param(recurrence(kind, way), id=f"{kind}-{way}")
        for kind in GATES
        for way in ("reverse", "bidirectional")
    ),
    pytest.param(recurrence("GRU", "forward", linear_before_reset=1), id="GRU-linear"),
    *(node(name, IMAGE) for name in ("Gelu", "HardSwish", "Softplus", "Elu", "Erf", "LogSoftmax", "GlobalMaxPool")),
    node("ConvTranspose", IMAGE, normal(4, 3, 3, 2), strides=[2, 3], pads=[1, 0, 0, 1], output_padding=[1, 1], group=2),
    node("Conv", Live((1, 4, 9)), normal(6, 2, 3), dilations=[2], group=2, pads=[3, 0]),
    node("Conv", Live((1, 2, 4, 5, 3)), normal(3, 2, 2, 3, 2), strides=[1, 2, 1]),
    node("AveragePool", IMAGE, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1),
    node("Resize", IMAGE, None, np.float32([1, 1, 2, 1.5]), mode="linear"),
    node("Resize", IMAGE, None, np.float32([1, 1, 2, 2]), mode="nearest"),
    node("Pad", IMAGE, [0, 0, 1, 2, 0, 0, 2, 1], mode="reflect"),
    node("LayerNormalization", IMAGE, normal(5), normal(5, seed=1)),
    node("InstanceNormalization", IMAGE, normal(4), normal(4, seed=1)),
    node("PRelu", IMAGE, normal(4, 1, 1)),
    node("DepthToSpace", IMAGE, blocksize=2),
    node("MatMul", IMAGE, Live((4, 5, 3))),
    node("Slice", IMAGE, [4, 0], [0, 5], [2, 3], [-2, 3]),
    node("ArgMax", IMAGE, axis=1),
    node("CumSum", IMAGE, np.int64(2)),
]


def assert_written_alike(model):
    written, inputs = to_onnx(net_of_any(model)), random_inputs(model, 1)
    onnx.checker.check_model(written, full_check=True)
    for found, wanted in zip(onnx_runtime(written, *inputs), onnx_runtime(model, *inputs), strict=True):
        assert_same(found, wanted)


def net_of_any(model):
    return read(from_proto(model), {})


def assert_differentiable_alike(model):
    torch = pytest.importorskip("torch")
    from edgewright.accuracy.training.differentiable import Call

    net, inputs = net_of_any(model), random_inputs(model, 2)
    call = Call(net, {name: torch.tensor(values) for name, values in net.constants.items()})
    call.set(net.inputs, [torch.tensor(x) for x in inputs])
    call.run(net.steps)
    for name, wanted in zip(net.outputs.values(), onnx_runtime(model, *inputs), strict=True):
        assert_same(call.values[name].numpy().astype(wanted.dtype), wanted)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("check", [assert_written_alike, assert_differentiable_alike], ids=["onnx", "torch"])
def test_an_operator(model, check):
    check(model)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph(seed):
    assert_written_alike(model := random_graph(seed, "float"))
    assert_differentiable_alike(model)


@pytest.mark.parametrize("seed", range(6))
def test_random_branches_and_loops(seed):
    assert_written_alike(random_flow(seed))


@pytest.mark.parametrize("start", [-2, 0, 3, 40])
def test_a_window_that_data_places(start):
    jax = pytest.importorskip("jax")

    def function(x, at):
        part = jax.lax.dynamic_slice(x, (at, 1), (2, 3))
        return jax.lax.dynamic_update_slice(x, part @ normal(3, 2), (1, at))

    inputs = [normal(7, 6), np.array(start, np.int32)]
    written = to_onnx(net_of(jax.export.export(jax.jit(function))(*inputs), None, None, None, None))
    assert_same(in_runtime(written, *([x] for x in inputs))[0], np.asarray(function(*inputs)))


def test_a_jax_scan_becomes_a_scan():
    jax = pytest.importorskip("jax")
    x, w = normal(9, 2, 4), normal(4, 4, scale=0.5)

    def function(x):
        last, every = jax.lax.scan(lambda h, row: (jax.numpy.tanh(h @ w + row), h), x[0], x, reverse=True)
        return last + every

    written = to_onnx(net_of(jax.export.export(jax.jit(function))(x), None, None, None, None))
    assert "Scan" in [node.op_type for node in written.graph.node]
    assert_same(in_runtime(written, [x])[0], np.asarray(function(x)))


@pytest.mark.parametrize("name", ["kws_f32.tflite", "mnist_lstm_f32.tflite", "dtln_2.onnx", "gtcrn_stream.onnx"])
def test_a_published_model(name):
    path = shared(f"models/{name}")
    recorded, written = np.load(path.with_suffix(".expected.npz")), to_onnx(net_of(path, None, None, None, None))
    ports = written.graph.input[: len([key for key in recorded if key.startswith("in")])]
    shapes = [[d.dim_value for d in port.type.tensor_type.shape.dim] for port in ports]
    found = in_runtime(written, *(recorded[f"in{n}"].reshape(-1, *shape)[:1] for n, shape in enumerate(shapes)))[0]
    assert_same(found, recorded["out0"].reshape(-1, *found.shape)[0], relative=1e-3)


def test_what_has_no_float_form_is_refused_by_name():
    model = from_text(
        "(float[1,8] x) => (float[1,3] y, int64[1,3] i) { h = MatMul(x, w) y, i = TopK(h, k) }", w=normal(8, 8), k=[3]
    )
    model.graph.node[1].name = "best"
    with pytest.raises(ew.EdgewrightError, match=r"node 'best' cannot be taken.*cut that part off"):
        ew.quantize(model, normal(20, 8))


def test_a_model_without_weights_is_refused():
    with pytest.raises(ew.EdgewrightError, match="no convolution or dense layer"):
        ew.quantize(single_node("Relu", Live((1, 8))), normal(20, 8))
