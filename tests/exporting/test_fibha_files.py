"""FiBHA's files, run by a reader that knows only the format, give what the model's own runtime gives."""

import json
from collections import Counter

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from edgewright.errors import ModelError
from edgewright.exporting.fibha import export
from edgewright.frontends import load, onnx, tflite
from support.compiled import DIGITS, onnx_runtime, shared
from support.images import Network
from support.networks import reference
from support.onnx_models import Writer
from support.tflite_models import VALID


def exported(source, notes=None):
    files = export(source, {}, [].append if notes is None else notes.append)
    return json.loads(files["model_dag.json"]), files


def of_tflite(content):
    return tflite.from_bytes("model.tflite", content)


def numbers(files, name):
    return np.array(files[name].split(), float)


def sums(node, x, files):
    stem, shape = f"weights/weights_{node['id']}", node["weights_shape"]
    scales = numbers(files, f"{stem}_scales.txt")
    rows = numbers(files, f"{stem}.txt").reshape(shape[0], -1) - numbers(files, f"{stem}_zps.txt")[:, None]
    w, bias = (rows * scales[:, None]).reshape(shape), numbers(files, f"biases/biases_{node['id']}.txt")
    bias = bias * scales * node["ifms_scales"]
    if node["type"] == "fc":
        return x @ w.T + bias
    assert [x.shape[3], *x.shape[1:3]] == node["ifms_shape"]
    w, step = w[..., None, None] if node["type"] == "pw" else w, node["strides"]
    sides = zip(node["ofms_shape"][1:], w.shape[-2:], node["ifms_shape"][1:])
    pads = [max((out - 1) * step + taps - size, 0) for out, taps, size in sides]
    padded = np.pad(x[0], [*((pad // 2, pad - pad // 2) for pad in pads), (0, 0)])
    windows = sliding_window_view(padded, w.shape[-2:], (0, 1))[::step, ::step]
    return np.einsum("yxcij,cij->yxc" if node["type"] == "dw" else "yxcij,kcij->yxk", windows, w)[None] + bias


def run(dag, files, real):
    """In real values, each result rounded to its grid. Gives the last node's stored values."""
    results = []
    for number, node in enumerate(dag):
        assert node["id"] == number and all(number in dag[parent]["children"] for parent in node["parents"])
        x, *others = [results[parent] for parent in node["parents"]] or [real]
        if "weights_shape" in node:
            y = sums(node, x, files)
        elif node["name"] == "pad":
            rows, columns = (
                [node[f"padding_{side}"] for side in pair] for pair in (("top", "bottom"), ("left", "right"))
            )
            y = np.pad(x, [(0, 0), rows, columns, (0, 0)])
        elif node["name"].endswith("pool_2d"):
            windows = sliding_window_view(x, node["filter_shape"], (1, 2))[:, :: node["strides"], :: node["strides"]]
            y = (np.mean if node.get("type") == "avgpool" else np.max)(windows, (4, 5))
        else:
            assert node["name"] in ("add", "quantize", "dequantize", "reshape")
            y = sum(others, x).reshape(node["ofms_shape"])
        y = np.clip(y, *{"0": (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6)}[node["activation"]])
        stored = np.clip(np.rint(y / node["ofms_scales"]) + node["ofms_zero_points"], -128, 127)
        results.append((stored - node["ofms_zero_points"]) * node["ofms_scales"])
    return stored


def assert_near(found, wanted):
    """Integer runtimes round twice, so a rare step of difference is passed on."""
    errors = np.abs(found - wanted)
    assert found.shape == wanted.shape and np.ptp(wanted) > 30 and errors.max() <= 2 and errors.mean() < 0.3


def test_a_tflite_network_gives_its_runtimes_results():
    def with_dead_channels(weights):
        weights[:8] = 0

    net = Network((1, 13, 10, 3)).conv(16, (3, 2), stride=2, change=with_dead_channels)
    skip = net.x
    net.conv(None).conv(16, (1, 1), relu=False).add(skip, relu=True).conv(5, padding=VALID).pool("MAX", 2, 1, VALID)
    (dag, files), ([x], [wanted]) = exported(of_tflite(net.to_bytes())), reference(net.to_bytes())
    assert [node.get("type", node["name"]) for node in dag] == ["s", "dw", "pw", "add", "s", "max_pool_2d"]
    assert dag[0]["weights_shape"] == [16, 3, 3, 2] and dag[3]["parents"] == [0, 2]
    assert_near(run(dag, files, (x.astype(int) - dag[0]["ifms_zero_points"]) * dag[0]["ifms_scales"]), wanted)


def qdq_model(**attributes):
    """As from PyTorch: floats with channels first, uint8 inside, even padding, and one scale for the weights."""
    rng, writer = np.random.default_rng(0), Writer()

    def through(x, scale, zero):
        grid = np.float32(scale), np.uint8(zero)
        stored = writer.node("QuantizeLinear", x, *grid)
        return stored, writer.node("DequantizeLinear", stored, *grid)

    _, x = through(writer.input("x", (1, 4, 10, 8)), 0.02, 120)
    shape = 6, 4 // attributes.get("group", 1), 3, 3
    w = writer.node("DequantizeLinear", rng.integers(-127, 128, shape, np.int8), np.float32(0.01), np.int8(0))
    y = writer.node("Conv", x, w, **{"pads": [1] * 4, "strides": [2, 2], "name": "stem"} | attributes)
    return writer.model(through(writer.node("Clip", y, np.float32(0), np.float32(6)), 0.04, 20)[0])


def test_a_qdq_network_gives_its_runtimes_results_in_int8_with_channels_last():
    model, x, notes = qdq_model(), np.random.default_rng(1).normal(size=(1, 4, 10, 8)).astype("f"), []
    dag, files = exported(onnx.from_proto(model), notes)
    assert [(n["name"], n["activation"]) for n in dag] == [("quantize", "0"), ("pad", "0"), ("conv_2d", "RELU6")]
    wanted = onnx_runtime(model, x)[0].transpose(0, 2, 3, 1).astype(int) - 128
    assert_near(run(dag, files, x.transpose(0, 2, 3, 1)), wanted)
    assert len(notes) == 3 and "128 lower" in notes[0]


def test_a_dense_layer_after_a_flattening_keeps_its_order():
    import onnx as formats

    (dag, files), x = exported(load(DIGITS)), np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)
    [wanted] = onnx_runtime(formats.load(DIGITS), x)
    assert_near(run(dag, files, (x.astype(int) - dag[0]["ifms_zero_points"]) * dag[0]["ifms_scales"]), wanted)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: onnx.from_proto(qdq_model(dilations=[2, 2])), "'stem'.*it is dilated"),
        (lambda: onnx.from_proto(qdq_model(strides=[1, 2])), "'stem'.*strides are 1 and 2"),
        (lambda: onnx.from_proto(qdq_model(group=2)), "'stem'.*2 groups"),
        (lambda: of_tflite(Network((1, 5, 5, 2), quantised=False).conv(3).to_bytes()), "'conv_2d_0'.*quantize"),
        (lambda: of_tflite(Network((2, 5, 5, 2)).conv(3).to_bytes()), "'conv_2d_0'.*one image"),
        (lambda: of_tflite((n := Network((1, 5, 5, 2))).add(n.conv(2).x, "SUB").to_bytes()), "'sub_1'.*no node"),
        (lambda: of_tflite(Network((1, 4, 4, 2)).pool("MAX", 2, 2).to_bytes()), "no convolution"),
    ],
)
def test_what_the_format_cannot_hold_is_refused_by_its_node(source, message):
    with pytest.raises(ModelError, match=message):
        exported(source())


def test_a_published_model_keeps_its_dead_channels_and_its_own_values():
    path = shared("models/vww_int8.tflite")
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(str(path))
    (dag, files), tensors = exported(load(path)), interpreter.get_tensor_details()
    assert Counter(node["type"] for node in dag if "weights_shape" in node) == {"s": 1, "dw": 13, "pw": 13, "fc": 1}
    for node, op in zip(dag, interpreter._get_ops_details()):
        assert node["name"] == op["op_name"].lower()
        if "weights_shape" in node:
            (_, w, bias), stem = op["inputs"], f"weights/weights_{node['id']}"
            theirs = interpreter.get_tensor(w)
            theirs = theirs if node["type"] == "fc" else theirs.transpose(0, 3, 1, 2)
            assert (numbers(files, f"{stem}.txt") == theirs.ravel()).all()
            assert (numbers(files, f"{stem}_scales.txt") == tensors[w]["quantization_parameters"]["scales"]).all()
            assert (numbers(files, f"biases/biases_{node['id']}.txt") == interpreter.get_tensor(bias)).all()
