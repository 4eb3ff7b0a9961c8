"""`--constant` and `--state`."""

import numpy as np
import onnx
import pytest

from support.compiled import cli
from support.onnx_models import from_text

SAMPLES = np.random.default_rng(0).standard_normal((3, 6), "f")


@pytest.fixture
def folder(tmp_path):
    text = """(float[6] x, float[6] before, int64[2] to) => (float[?,?] y, float[6] after) {
        after = Add(x, before)  y = Reshape(after, to)
    }"""
    onnx.save(from_text(text), tmp_path / "sum.onnx")
    np.save(tmp_path / "x.npy", SAMPLES)
    np.save(tmp_path / "to.npy", [2, 3])
    return tmp_path


@pytest.mark.parametrize("value", ["2,3", "to.npy"])
def test_a_constant_fixes_a_shape_and_state_carries_over_between_samples(folder, value):
    options = "--constant", f"to={value}", "--state", "after=before"
    cli("run", "sum.onnx", *options, "-i", "x.npy", "-o", "out.npz", cwd=folder)
    found = np.load(folder / "out.npz")
    assert list(found) == ["y"]
    np.testing.assert_array_equal(found["y"], SAMPLES.cumsum(0).reshape(3, 2, 3))


def test_check_gives_the_runtime_the_same_constant_and_state(folder):
    pytest.importorskip("onnxruntime")
    done = cli("check", "sum.onnx", "--constant", "to=2,3", "--state", "after=before", "-i", "x.npy", cwd=folder)
    assert "ONNX Runtime" in done.stdout


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "--constant to=VALUE"),
        ("--constant to=two", "must be a number"),
        ("--constant size=2,3", "the inputs are 'x', 'before', 'to'"),
        ("--constant to=2.5,3", "does not fit the input"),
        ("--constant to=2,3 --state before=after", "'before' is not an output"),
        ("--constant to=2,3 --state y=before", "same type, scale and fixed shape"),
    ],
)
def test_mistakes_are_named(folder, options, words):
    done = cli("compile", "sum.onnx", "-o", "build", *options.split(), cwd=folder, expect=2)
    assert words in " ".join(done.stderr.split())
