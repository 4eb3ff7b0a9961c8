"""`check` measures noise and formats, and `tune` spends them."""

import json

import numpy as np
import pytest

import edgewright as ew
from support.compiled import cli
from support.onnx_models import from_text
from support.trained import EXAMPLES, digits, normal


@pytest.mark.slow
def test_a_badly_chosen_format_is_named(tmp_path):
    pytest.importorskip("onnxruntime")
    graph = "(float[1, 32] x) => (float[1, 6] y) { p = MatMul(x, a) q = Tanh(p) y = MatMul(q, b) }"
    a, b, x = normal(32, 24) / 6, normal(24, 6, seed=1), normal(40, 1, 32, seed=2)
    (tmp_path / "two.onnx").write_bytes(from_text(graph, a=a, b=b).SerializeToString())
    np.savez(tmp_path / "x.npz", x=x, y=(np.tanh(x @ a) @ b).argmax(-1))
    check = "check", "two.onnx", "-t", "flexnlp", "--rounding", "hardware", "--calibration", "x.npz", "-i", "x.npz"
    report = json.loads(cli(*check, "--json", cwd=tmp_path).stdout)
    assert len(report["layers"]) == 2 and all(row["of_signal"] and 0 < row["error"] < 0.06 for row in report["layers"])
    assert report["accuracy"]["in_runtime"] == 1 and report["accuracy"]["on_chip"] > 0.85
    text = " ".join(cli(*check, "--set", "bits=4", "--set", "exponent=1", cwd=tmp_path, expect=1).stdout.split())
    assert "DIFFERS: its error is" in text and "give it wider formats" in text and "The accuracy is" in text


@pytest.mark.slow
def test_layers_go_to_an_analog_engine_under_a_limit():
    (x, y), chip = digits().given, EXAMPLES / "hybrid.py"
    tuned = ew.tune(digits().model, x, labels=y, target=chip, objective="energy", max_loss=2)
    program = ew.compile(tuned, chip, objective="energy")
    assert {"array", "macro"} <= {layer.unit for layer in program.profile().layers}
    changes = " ".join(change for point in tuned.points for change in point.changes)
    assert "gain=" in changes and any(f"undervolt={level}" in changes for level in (1, 2, 3))
