"""Whole models: random graphs, published networks, interfaces, and the reference runtimes."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edgewright.checking import tflite_reference
from edgewright.checking.tflite_reference import trace
from edgewright.errors import InputError, ToolchainError
from edgewright.frontends.tflite import from_bytes
from edgewright.ir import nn
from edgewright.ir.elements import i8
from edgewright.ir.graph import interface, labelled, operations
from edgewright.ir.interpret import interpret
from edgewright.ir.operators import Operand, Quant
from support.tflite_checks import LITERT, MICRO, assert_agrees, assert_same, imported, single
from support.tflite_models import RELU, Model, Tensor, constant, random_graph, random_inputs

SHARED = Path(__file__).resolve().parents[3] / "shared"
INT8_MODELS = ["kws", "ic", "vww", "ad", "sww", "micro_speech", "person_detect"]


@pytest.mark.parametrize("seed", [*range(60), *(pytest.param(s, marks=pytest.mark.slow) for s in range(60, 1000))])
def test_every_tensor_of_a_random_int8_graph_is_exact(seed):
    assert_agrees(random_graph(seed))


@pytest.mark.parametrize("seed", range(15))
def test_every_tensor_of_a_random_float_graph(seed):
    assert_agrees(random_graph(seed, quantised=False))


def test_random_graphs_repeat_and_neither_saturate_nor_collapse():
    assert random_graph(3) == random_graph(3) != random_graph(4)
    tensors = [t for seed in range(100, 115) for t in assert_agrees(random_graph(seed)).values() if t.size >= 100]
    assert np.percentile([len(np.unique(t)) for t in tensors], 10) >= 25
    assert np.percentile([np.mean(t == 127) for t in tensors], 90) <= 0.2


@pytest.mark.parametrize(
    "name",
    [
        *(f"models/{name}_int8" for name in INT8_MODELS),
        *(f"models/{name}_f32" for name in ("kws", "ic", "vww", "ad")),
        "cases/dense_per_channel",
        pytest.param("models/mobilenet_v2_int8", marks=pytest.mark.slow),
    ],
)
def test_published_model(name):
    if not SHARED.is_dir():
        pytest.skip("the published models belong in a folder named shared, beside the repository")
    content, expected = (SHARED / f"{name}.tflite").read_bytes(), np.load(SHARED / f"{name}.expected.npz")
    x, wanted = expected["in0"][0], expected["out0"][0]
    allowed = expected["relative"] * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
    np.testing.assert_allclose(interpret(imported(content), x)[0], wanted, rtol=0, atol=allowed)
    assert_agrees(content, MICRO, [x])


def classifier(signature=(-1, 2, 3)):
    """Keras's flatten, which computes its shape from the batch, and a dense layer."""
    model, x = Model(), Tensor([1, 2, 3], "int8", 0.5, 3, name="pixels", signature=signature)
    shape = model.add("SHAPE", [x], Tensor([3], "int32"), out_type=2)
    limits = map(constant, ([0], [1], [1]))
    batch = model.add("STRIDED_SLICE", [shape, *limits], Tensor([], "int32"), shrink_axis_mask=1)
    rows = model.add("PACK", [batch, constant(6)], Tensor([2], "int32"), values_count=2)
    flat = model.add("RESHAPE", [x, rows], Tensor([1, 6], "int8", 0.5, 3, signature=[-1, 6]))
    weights = constant(np.arange(-12, 12).reshape(4, 6), "int8", 0.03)
    scores = Tensor([1, 4], "int8", 0.75, -100, name="scores", signature=[-1, 4])
    model.add("FULLY_CONNECTED", [flat, weights], scores, fused_activation_function=RELU)
    return model


def test_interface_sources_and_labels_come_from_the_file():
    content = classifier().to_bytes()
    module = imported(content)
    assert [[(name, nn.operand_of(value)) for name, value in side] for side in interface(module)] == [
        [("pixels", Operand((1, 2, 3), i8, Quant((0.5,), (3,))))],
        [("scores", Operand((1, 4), i8, Quant((0.75,), (-100,))))],
    ]
    computed = [(op.name, *nn.sources_of(op)) for op in operations(module) if isinstance(op, nn.OperatorOp)]
    assert computed == [
        ("nn.reshape", "reshape_3"),
        ("nn.matmul", "fully_connected_4"),
        ("nn.clamp", "fully_connected_4"),
    ]
    assert {key: value.owner.name for key, value in labelled(module).items()} == {"8": "nn.reshape", "10": "nn.clamp"}
    assert_agrees(content)


def test_empty_and_repeated_names_are_made_distinct():
    content = single("ADD", [Tensor([2], name="x"), Tensor([2], name="x")], Tensor([2], name=""))
    assert [[name for name, _ in side] for side in interface(imported(content))] == [["x", "x1"], ["output"]]


def test_a_free_batch_can_be_bound_and_checked():
    pytest.importorskip(MICRO), pytest.importorskip(LITERT)
    content, x = classifier().to_bytes(), np.random.default_rng(0).integers(-128, 128, (5, 2, 3), np.int8)
    runtime, [wanted], _ = trace(from_bytes("m", content), [x], [])
    assert (runtime, wanted.shape) == (tflite_reference.MICRO, (5, 4))
    assert_same(interpret(imported(content, {"pixels": (5, 2, 3)}), x)[0], wanted)


def test_free_height_and_width_change_the_padding():
    def pool(size, signature=None):
        x, result = Tensor([1, size, size, 2], signature=signature), Tensor([1, -(-size // 2), -(-size // 2), 2])
        return single("AVERAGE_POOL_2D", [x], result, stride_h=2, stride_w=2, filter_height=3, filter_width=3)

    free, [x] = pool(1, [1, -1, -1, 2]), random_inputs(pool(6), 0)
    assert_same(interpret(imported(free, {"t0": x.shape}), x)[0], interpret(imported(pool(6)), x)[0])
    with pytest.raises(InputError, match=r"input 't0' has free dimensions \(1x\?x\?x2\)"):
        imported(free)


def test_a_fixed_dimension_cannot_be_bound():
    with pytest.raises(InputError, match="input 'pixels' is 1x2x3, so it cannot be 5x2x3"):
        imported(classifier(None).to_bytes(), {"pixels": (5, 2, 3)})


def test_constants_may_follow_the_flatbuffer():
    inside, outside = classifier().to_bytes(), classifier().to_bytes(data_outside=True)
    assert inside != outside and str(imported(inside)) == str(imported(outside))
    assert_agrees(outside)


def test_reading_a_model_imports_nothing_heavy():
    script = (
        "import sys; from edgewright.frontends.tflite import from_bytes; from_bytes('m', b'');"
        "print([name for name in ('xdsl', 'tflite') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_trace_gives_outputs_and_the_tensors_asked_for():
    pytest.importorskip(MICRO)
    content = classifier().to_bytes()
    [x] = random_inputs(content, 1)
    runtime, [scores], tensors = trace(from_bytes("m", content), [x], ["8", "10"])
    assert runtime == tflite_reference.MICRO
    assert_same(scores, interpret(imported(content), x)[0])
    assert_same(tensors["10"], scores)
    assert_same(tensors["8"], x.reshape(1, 6))


@pytest.mark.parametrize(
    "content",
    [
        single("GELU", [Tensor([4])], Tensor([4])),
        single(
            "STRIDED_SLICE", [Tensor([3, 3]), *map(constant, ([0, 1], [0, 2], [1, 1]))], Tensor([3, 1]), ellipsis_mask=1
        ),
    ],
    ids=["refused", "misread"],
)
def test_trace_turns_quietly_to_litert(content, capfd):
    pytest.importorskip(LITERT)
    inputs = random_inputs(content, 0)
    runtime, [wanted], _ = trace(from_bytes("m", content), inputs, [])
    assert (runtime, capfd.readouterr()) == (tflite_reference.LITERT, ("", ""))
    assert_same(interpret(imported(content), *inputs)[0], wanted)


def test_trace_says_when_no_runtime_takes_the_model():
    pytest.importorskip(LITERT)
    content = single("Mystery", [Tensor([4])], Tensor([4]))
    with pytest.raises(ToolchainError, match=r"no runtime can run m\.tflite .*LiteRT: .*Mystery"):
        trace(from_bytes("m.tflite", content), random_inputs(content, 0), [])


def test_trace_survives_a_model_that_aborts_both_runtimes(capfd):
    pytest.importorskip(MICRO), pytest.importorskip(LITERT)
    content = single("SOFTMAX", [Tensor([1, 2000], "int8", 0.001)], Tensor([1, 2000], "int8", 1 / 256, -128), beta=1.0)
    with pytest.raises(ToolchainError, match="Micro: it crashed; LiteRT: it crashed"):
        trace(from_bytes("m", content), random_inputs(content, 0), [])
    assert capfd.readouterr() == ("", "")


def test_trace_says_how_to_install_a_runtime(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ToolchainError, match=r'pip install "\.\[check\]"'):
        trace(from_bytes("m", b""), [], [])
