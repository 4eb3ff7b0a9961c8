"""Streamed programs beside outside runtimes that are given the sliding window."""

import json

import numpy as np
import onnx as onnx_format
import pytest

import edgewright as ew
from edgewright.frontends import onnx
from edgewright.ir import nn
from edgewright.ir.graph import module_fact, operations
from edgewright.ir.interpret import interpret
from edgewright.streaming.source import streamed
from support.compiled import assert_same, cli, program_of, shared
from support.onnx_models import Writer, from_text, random_array


def slide(run, reference, shape, axis, hop, dtype=np.float32, zero=0):
    rng, window = np.random.default_rng(1), np.full(shape, zero, dtype)
    for call in range(2 * shape[axis] // hop + 3):
        frames = random_array(rng, (*shape[:axis], hop, *shape[axis + 1 :]), dtype)
        window = np.concatenate([window, frames], axis).take(range(hop, hop + shape[axis]), axis)
        for found, wanted in zip(run(frames), reference(window), strict=True):
            assert_same(found, wanted, f"call {call}")


def assert_streams(model, axis, target=None, zero=0):
    """In the evaluator, or compiled for a target. Gives the note, and the names of the operators."""
    runtime = pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL, 1
    session, state = runtime.InferenceSession(model.SerializeToString(), options), {}
    (first,), module = session.get_inputs(), streamed(onnx.from_proto(model), axis).graph({})
    module.verify()
    names = [op.operator.name for op in operations(module) if isinstance(op, nn.OperatorOp)]
    note, frames = module_fact(module, "notes", ())[-1], nn.operand_of(module.body.block.first_op.args[0])
    run = program_of(module, target).run if target else lambda x: interpret(module, x, state=state)
    shape, dtype = first.shape, frames.element.dtype
    slide(run, lambda x: session.run(None, {first.name: x}), shape, axis, frames.shape[axis], dtype, zero)
    return note, names


def network(body, x="float[1,16,24]", y="float", **constants):
    rng = np.random.default_rng(0)
    shapes = {"w": (16, 16, 3), "w1": (16, 16, 1), "b": (16,), "dense": (16, 16), "each": (16, 1), "places": (24,)}
    weights = {name: random_array(rng, shape) / 4 for name, shape in shapes.items()} | constants
    used = {name: value for name, value in weights.items() if any(f" {name}{end}" in body for end in ",)")}
    model = from_text(f"({x} x) => ({y} y) {{ {body} }}", **used)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


NUMBERS = {"rows": [1, 16, 6, 4], "one": [1], "two": [2], "big": [99], "back": [-1], "less": [-2], "start": [-99]}
CASES = {
    "sequence": ("a = Conv(x, w, b) c = Relu(a) y = Conv(c, w, b)", "1,536 MACs, not 32,256. It reaches the outputs"),
    "strides": ("a = Conv<strides=[2]>(x, w, b) y = MaxPool<kernel_shape=[3], strides=[3]>(a)", "newest 6 of"),
    "crop": ("a = Conv(x, w, b) c = Slice(x, one, back, two) d = Add(a, c) y = Mul(d, each)", "768 MACs"),
    "same": ("a = Conv<pads=[1,1]>(x, w, b) c = Tanh(a) d = Conv<pads=[1,1]>(c, w, b) y = Add(d, x)", "6,144 MACs"),
    "causal": ("a = Conv<pads=[4,0], dilations=[2]>(x, w, b) y = Slice(a, back, big, two)", "768 MACs"),
    "average": ("a = Conv(x, w, b) y = AveragePool<kernel_shape=[3], pads=[1,1], count_include_pad=1>(a)", "edges"),
    "frames": ("a = Transpose<perm=[0,2,1]>(x) c = MatMul(a, dense) y = Softmax(c)", "256 MACs"),
    "join": ("a = Conv(x, w1, b) c = Concat<axis=1>(a, x) y = ReduceMax(c, one)", "256 MACs"),
    "global": ("a = Conv(x, w, b) y = GlobalAveragePool(a)", "768 MACs, not 16,896. It reaches up to"),
    "gate": ("a = Conv(x, w, b) c = ReduceMean(a, two) d = Mul(a, c) y = Conv(d, w1)", "6,400 MACs"),
    "positions": ("a = Add(x, places) y = Conv(a, w)", "saves none"),
    "reversed": ("a = Conv(x, w, b) y = Slice(a, back, start, two, back)", "768 MACs"),
    "thinned": ("a = Conv(x, w, b) y = Slice(a, one, less, two, two)", "newest 2 of"),
    "padded": ("a = Conv(x, w, b) y = Pad(a, pads)", "768 MACs"),
    "rows": ("a = Reshape(x, rows) y = ReduceSum(a, back)", "newest 4 of"),
    "doubled": ("a = Conv(x, w, b) y = Concat<axis=2>(a, x)", "768 MACs"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_call_gives_the_latest_window(case):
    body, said = CASES[case]
    assert said in assert_streams(network(body, **NUMBERS, pads=[0, 1, 3, 0, 0, 2]), 2)[0]


@pytest.mark.parametrize("target", ["host", "rv32imfc"])
def test_long_history_that_is_read_in_part_is_a_ring(target):
    body = "a = Conv(x, w, b) c = Conv<dilations=[11]>(a, w, b) y = Conv<dilations=[12]>(c, w, b)"
    note, names = assert_streams(network(body, "float[1,16,49]"), 2, target)
    assert "2,304 MACs" in note and (names.count("scatter"), names.count("shift")) == (2, 1)


@pytest.mark.parametrize(
    "target", ["cv32e40p", *(pytest.param(n, marks=pytest.mark.slow) for n in ("pulp-ne16", "vta"))]
)
def test_integers_are_exact_from_the_first_call(target):
    rng, writer = np.random.default_rng(0), Writer()
    value, zero = writer.input("x", (1, 16, 40, 3), np.int8), np.int8(-7)
    for geometry in {"pads": [0, 1, 0, 1]}, {"strides": [2, 1]}, {"dilations": [5, 1]}:
        largest = writer.node("MaxPool", value, kernel_shape=[2, 1])
        weights = rng.integers(-9, 9, (16, 16, 3, 2), np.int8)
        sums = writer.node("ConvInteger", largest, weights, zero, **geometry)
        value = writer.node("Cast", writer.node("Div", sums, np.int32(64)), to=onnx_format.TensorProto.INT8)
    assert "newest 2 of" in assert_streams(writer.model(value), 2, target)[0]


def random_network(seed):
    rng, writer, length = np.random.default_rng(seed), Writer(), 48
    value = writer.input("x", (1, 24, length))
    for _ in range(rng.integers(2, 5)):
        taps, dilation, stride = int(rng.integers(1, 4)), int(rng.choice([1, 1, 2, 7])), int(rng.choice([1, 1, 1, 2]))
        span, pool = (taps - 1) * dilation, rng.random() < 0.3
        pads = (rng.integers(0, taps if pool else span + 2, 2) * rng.integers(2)).tolist()
        if (new := (length + sum(pads) - span - 1) // stride + 1) < 1:
            break
        geometry = {"pads": pads, "strides": [stride], "dilations": [dilation], "kernel_shape": [taps]}
        operands = [] if pool else [random_array(rng, (24, 24, taps)) / 6, random_array(rng, (24,))]
        result = writer.node("Tanh", writer.node("AveragePool" if pool else "Conv", value, *operands, **geometry))
        if new <= length and rng.random() < 0.5:
            start = int(rng.integers(length - new + 1))
            result = writer.node("Add", result, writer.node("Slice", value, [start], [start + new], [2]))
        value, length = result, new
    start = int(rng.integers(length))
    return writer.model(writer.node("Slice", value, [start], [start + 1], [2]) if rng.random() < 0.5 else value)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 80))])
def test_random_networks(seed):
    assert_streams(random_network(seed), 2, "c" if seed % 4 == 0 else None)


@pytest.mark.parametrize(("target", "gain"), [("rv32imc", 12), ("cv32e40p", 9)])
def test_a_wake_word_model_uses_each_weight_once_a_frame(target, gain):
    from edgewright.checking.tflite_reference import Runtime
    from edgewright.frontends import load

    pytest.importorskip("ai_edge_litert")
    path = shared("models/sww_int8.tflite")
    with pytest.warns(UserWarning, match="newest 1 of the window's 30 frames.* from call 30 on"):
        program = ew.compile(path, target, stream=1)
    runtime, (info,) = Runtime(load(path)), program.inputs
    slide(program.run, lambda x: runtime.trace([x], [])[1], (1, 30, 1, 40), 1, 1, np.int8, info.zero_point)
    whole, frame = ew.compile(path, target).profile(), program.profile()
    assert frame.macs == 40 * (3 + 128) + 128 * (5 + 128 + 10 + 128 + 15 + 32) + 32 * 3
    assert whole.cycles > gain * frame.cycles


def test_check_slides_the_window(tmp_path):
    pytest.importorskip("onnxruntime")
    onnx_format.save(network(CASES["strides"][0]), path := tmp_path / "model.onnx")
    done = cli("check", path, "--stream", "-1", "--json")
    assert "newest 6 of" in done.stderr and json.loads(done.stdout)["samples"] == 8


@pytest.mark.slow
def test_run_and_compile_take_frames(tmp_path):
    onnx_format.save(network(CASES["strides"][0]), path := tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", np.ones((5, 1, 16, 6), np.float32))
    cli("run", path, "--stream", 2, "-i", tmp_path / "x.npy", "-o", tmp_path / "y.npz")
    assert np.load(tmp_path / "y.npz")["y"].shape == (5, 1, 16, 3)
    assert "no axis 3" in cli("compile", path, "--stream", 3, "-o", tmp_path, expect=2).stderr


TWO = "(float[8] x, float[8] h) => (float[8] y, float[8] n) { y = Add(x, h) n = Neg(x) }"
BRANCH = """(float[8] x) => (float[8] y) { m = ReduceMax(x) go = Cast<to=9>(m) y = If(go) <
    then_branch = t () => (float[8] a) { a = Neg(x) }, else_branch = e () => (float[8] b) { b = Abs(x) }> }"""
UNEVEN = """(float[1,1,6] x) => (float[1,1,3] y, float[1,1,2] z) {
    y = MaxPool<kernel_shape=[2], strides=[2]>(x) z = MaxPool<kernel_shape=[3], strides=[3]>(x) }"""


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TWO, {"stream": 0}, "one input, and this has 'x', 'h'"),
        (TWO, {"stream": 0, "state": {"n": "h"}}, "keeps state already"),
        (BRANCH, {"stream": 0}, "branches or loops"),
        (UNEVEN, {"stream": 2}, "nothing could be reused"),
        (UNEVEN, {"stream": 0}, "no window along axis 0"),
        (UNEVEN, {"stream": -4}, "no axis -4"),
        (UNEVEN, {"stream": True}, "number of the input's time axis"),
    ],
)
def test_refusals(text, options, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(from_text(text), **options)
