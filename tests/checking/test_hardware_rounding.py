"""`check` allows a unit its own arithmetic only where that was asked for."""

import json

import numpy as np
import pytest

from edgewright.matching.epilogues import MAX_ERROR
from support.compiled import DIGITS, cli


@pytest.mark.slow
def test_layers_that_a_unit_scales_are_allowed_its_error(tmp_path):
    pytest.importorskip("onnxruntime")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(-128, 128, (3, 1, 1, 8, 8), np.int8))
    check = "check", DIGITS, "-t", "pulp-ne16", "--json"
    report = json.loads(cli(*check, "--rounding", "hardware", "--calibration", tmp_path / "x.npy").stdout)
    assert report["scaled"] and not report["evaluated"]
    assert max(row["allowed"] for row in report["layers"]) == MAX_ERROR
    assert min(row["allowed"] for row in report["layers"]) < MAX_ERROR
    report = json.loads(cli(*check).stdout)
    assert not report["scaled"] and report["evaluated"] and all(row["allowed"] <= 1 for row in report["layers"])
