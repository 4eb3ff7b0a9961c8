"""`check` must be able to fail, and must then name the right layer."""

import numpy as np
import pytest
from typer.testing import CliRunner

from edgewright.checking.compare import difference
from edgewright.cli import app
from edgewright.ir.operators import quantised
from support.tflite_models import Model, Tensor, constant


def test_the_first_wrong_layer_is_named_and_later_ones_are_not_blamed(tmp_path, monkeypatch):
    pytest.importorskip("ai_edge_litert")
    monkeypatch.setenv("EDGEWRIGHT_CACHE", str(tmp_path))  # it must not keep the wrong build for other tests
    model, (x, summed, scaled, y) = Model(), (Tensor((1, 200), "int8", scale) for scale in (0.1, 0.2, 0.3, 0.6))
    model.add("ADD", [x, x], summed)
    model.add("MUL", [summed, constant([100], "int8", 0.015)], scaled)
    model.add("ADD", [scaled, scaled], y)
    (tmp_path / "m.tflite").write_bytes(model.to_bytes())
    right = quantised.FUNCTIONS["mul"]
    monkeypatch.setitem(quantised.FUNCTIONS, "mul", lambda *operands: right(*operands) & -2)
    result = CliRunner().invoke(app, ["check", str(tmp_path / "m.tflite")])
    assert result.exit_code == 1
    verdicts = [line.split()[:2] for line in result.stdout.splitlines()[:3]]
    assert verdicts == [["add_0", "exact"], ["mul_1", "DIFFERS:"], ["add_2", "exact"]]
    assert result.stdout.rstrip().endswith("is mul_1.")


@pytest.mark.parametrize(
    ("got", "want", "agrees"),
    [
        (np.nan, 1, False),
        (1, np.nan, False),
        (np.inf, -np.inf, False),
        (np.nan, np.nan, True),
        (np.inf, np.inf, True),
        (1.001, 1, False),
    ],
)
def test_special_values_do_not_hide_a_difference(got, want, agrees):
    assert difference("x", np.array([got, 1], "f4"), np.array([want, 1], "f4"), 0, 1e-4).agrees == agrees
