"""Published models, where they are at hand, against their own runtimes and their recorded answers."""

import numpy as np
import pytest

import edgewright as ew
from support.compiled import SHARED, assert_fused_tensors_match_tflite, chip, shared

TINY = ["kws", "ic", "vww", "ad"]
TARGETS = ["rv32imc", "cv32e40p", "host", "c"]


def recorded(path):
    arrays = np.load(path.with_suffix(".expected.npz"))
    sides = ([arrays[name] for name in sorted(arrays) if name.startswith(side)] for side in ("in", "out"))
    return arrays, *(list(zip(*side)) for side in sides)


def replay(path, target):
    limits, inputs, outputs = recorded(path)
    shapes = None
    if path.suffix == ".onnx":
        graph = pytest.importorskip("onnx").load(path).graph
        names = [value.name for value in graph.input if value.name not in {t.name for t in graph.initializer}]
        shapes = {name: x.shape for name, x in zip(names, inputs[0])}
    program = ew.compile(path, chip(target), shapes=shapes)
    for given, wanted in zip(inputs, outputs):
        for found, want in zip(program.run(*given), wanted, strict=True):
            allowed = limits["relative"] * max(np.abs(want).max(), 1e-3) if want.dtype.kind == "f" else limits["steps"]
            assert (found.shape, found.dtype) == (want.shape, want.dtype)
            assert np.abs(found.astype(float) - want).max() <= allowed


@pytest.mark.parametrize(
    ("name", "target"),
    [
        pytest.param(name, target, marks=[pytest.mark.slow] * (target != quick))
        for name, quick in zip(TINY, TARGETS)
        for target in TARGETS
    ],
)
def test_every_tensor_of_mlperf_tiny_is_exact(name, target):
    path = shared(f"models/{name}_int8.tflite")
    assert_fused_tensors_match_tflite(path.read_bytes(), recorded(path)[1][0], target)
    replay(path, target)


@pytest.mark.parametrize(
    ("file", "target"),
    [
        *(pytest.param(f"{name}_f32.tflite", "host", marks=[pytest.mark.slow] * (name != "kws")) for name in TINY),
        ("dnsmos_p808.onnx", "host"),
        ("kws_f32.tflite", "rv32imfc"),
        ("dtln_lstm_int8.tflite", "rv32imfc"),
        ("mnist_lstm_int8.tflite", "host"),
        ("mnist_lstm_f32.tflite", "rv32imfc"),
        ("sww_int8.tflite", "cv32e40p"),
        ("micro_speech_int8.tflite", "cv32e40p"),
        ("kws_int8.tflite", "pulp-ne16"),
        ("ic_int8.tflite", "pulp"),
        pytest.param("mobilenet_v2_int8.tflite", "pulp-ne16", marks=pytest.mark.slow),
        *(pytest.param(f"{name}_int8.tflite", "host:avx2", marks=pytest.mark.slow) for name in TINY),
        *(
            pytest.param(file, target, marks=pytest.mark.slow)
            for file in (
                "person_detect_int8.tflite",
                "mobilenet_v2_int8.tflite",
                "shufflenet_v2_qdq.onnx",
                "dtln_2.onnx",
            )
            for target in ("host", "cv32e40p")
        ),
    ],
)
def test_other_published_models_agree(file, target):
    replay(shared(f"models/{file}"), target)


@pytest.mark.parametrize("target", [pytest.param("host", marks=pytest.mark.slow), "cv32e40p"])
def test_models_that_other_compilers_get_wrong(target):
    shared("cases")
    paths = [path for path in sorted((SHARED / "cases").iterdir()) if path.suffix in (".onnx", ".tflite")]
    assert paths
    for path in paths:
        replay(path, target)
