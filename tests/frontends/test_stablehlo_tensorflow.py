"""Models that TensorFlow exports, in a process of its own: EDGEWRIGHT_TENSORFLOW_PYTHON names its interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright import frontends
from edgewright.ir.graph import module_fact
from support.compiled import chip, cli
from support.stablehlo_checks import assert_all_close

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    python = os.environ.get("EDGEWRIGHT_TENSORFLOW_PYTHON", sys.executable)
    probe = "import importlib.util, sys; sys.exit(importlib.util.find_spec('tensorflow') is None)"
    if subprocess.run([python, "-c", probe]).returncode:
        pytest.skip("needs TensorFlow: install it, or set EDGEWRIGHT_TENSORFLOW_PYTHON to an interpreter that has it")
    folder = tmp_path_factory.mktemp("tensorflow")
    subprocess.run([python, Path(__file__).parents[1] / "support/tensorflow_models.py", folder], check=True)
    return folder


MODELS = ["convolutional", "recurrent", "convolutional_frozen", "recurrent_frozen", "convolutional_hlo"]
OTHERS = ["decoder", "text", "attention", "operators", "masked"]


@pytest.mark.parametrize(
    ("name", "target"), [*((name, "host") for name in MODELS + OTHERS), *((name, "rv32imfc") for name in MODELS[:2])]
)
def test_agrees_with_tensorflow(folder, name, target):
    x, *wanted = np.load(folder / f"{name}.npz").values()
    assert_all_close(ew.compile(folder / name, chip(target)).run(x), wanted)


def test_it_runs_as_fast_as_the_same_network_from_tflite(folder):
    ours, twin = (
        ew.compile(folder / n, "rv32imfc").profile().to_dict() for n in ("convolutional", "convolutional.tflite")
    )
    assert ours["macs"] == twin["macs"]
    assert ours["cycles"] <= 1.02 * twin["cycles"]
    assert ours["ram_bytes"] <= 1.02 * twin["ram_bytes"]


def test_variables_that_were_not_frozen_are_pointed_out(folder):
    (note,) = module_fact(frontends.load(folder / "variables").graph({}), "notes", ())
    assert "TensorFlow's variables" in note


@pytest.mark.parametrize("name", ["convolutional", "recurrent_frozen"])
def test_check_agrees(folder, name):
    assert "XLA" in cli("check", folder / name).stdout
