"""`verify` of models: what is proved, and what each other grade is given for."""

import json
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("z3")

import edgewright as ew
from edgewright.ir.layers import layers
from edgewright.ir.loops import Store, map_code
from edgewright.ir.scalar import within
from support import tflite_models
from support.compiled import DIGITS, cli, shared
from support.images import random_network
from support.networks import convolutions
from support.onnx_flow import random_flow

NETWORK = convolutions((1, 7, 7, 16), (32, 3, 1), (None, 3, 2), (16, 1, 1))
EXACT = ["cv32e40p", "pulp-ne16", "cgra", "tiled", "host", "rv32imc", "rv32-vector", "c", "pulp", "vta", "dimc", "vsa"]
EXACT += ["fibha", "cortex-m4"]


def saved(folder, content):
    (path := folder / "model.tflite").write_bytes(content)
    return path


def grades(found):
    return {layer.grade for layer in found.layers}


def some(cases, quick):
    return [pytest.param(case, marks=[pytest.mark.slow] * (n >= quick)) for n, case in enumerate(cases)]


@pytest.mark.parametrize("target", some(EXACT, 3))
def test_every_layer_is_proved(tmp_path, target):
    found = ew.verify(saved(tmp_path, NETWORK), target)
    assert grades(found) == {"proved"} and [check.grade for check in found.checks] == ["proved"] * 2
    assert target not in ("pulp-ne16", "cgra", "tiled") or found.layers[0].unit != "core"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(56))
def test_random_graphs_are_never_refuted(tmp_path, seed):
    content = tflite_models.random_graph(seed) if seed // len(EXACT) % 2 else random_network(seed)
    found = ew.verify(saved(tmp_path, content), EXACT[seed % len(EXACT)])
    assert found.checks[1].grade == "proved"
    assert not found.refuted and all(layer.grade == "proved" for layer in found.layers if layer.macs)


@pytest.mark.parametrize("seed", some(range(21), 1))
def test_branches_loops_and_state_share_memory_soundly(seed):
    found = ew.verify(random_flow(seed), ["rv32imc", "pulp", "c"][seed % 3], state={"next_a": "a", "next_b": "b"})
    assert not found.refuted and "proved" in grades(found)
    assert not [row for row in (*found.layers, *found.checks) if "though no trial" in row.reason]


@pytest.mark.slow
def test_a_recurrence_is_proved_step_by_step():
    assert grades(ew.verify(shared("models/mnist_lstm_int8.tflite"), "cv32e40p")) == {"proved"}


@pytest.mark.slow
def test_a_queue_with_micro_operations_is_proved(tmp_path):
    """This layer needs no scaling, so VTA takes it exactly."""
    rng, model, tensor = np.random.default_rng(0), tflite_models.Model(), tflite_models.Tensor
    weights = tflite_models.constant(rng.integers(-1, 2, (32, 3, 3, 16)), "int8", 2.0**-7)
    operands = [tensor((1, 8, 8, 16), "int8", 0.5, 0), weights, tflite_models.constant(range(32), "int32", 2.0**-8)]
    options = {"padding": tflite_models.SAME, "stride_w": 1, "stride_h": 1}
    model.add("CONV_2D", operands, tensor((1, 8, 8, 32), "int8", 2.0**-8, 0), **options)
    (layer,) = ew.verify(saved(tmp_path, model.to_bytes()), "vta").layers
    assert (layer.unit, layer.grade) == ("vta", "proved")


def test_layers_that_run_together_in_bands_are_proved(tmp_path):
    found = ew.verify(saved(tmp_path, convolutions((1, 24, 8, 2), (16, 3, 1), (4, 3, 2))), "rv32imc", ram=2600)
    assert [layer.grade for layer in found.layers] == ["proved"]


def test_what_is_not_proved_says_so(tmp_path):
    floats = ew.verify(saved(tmp_path, random_network(100, quantised=False)), "c")
    assert {layer.grade for layer in floats.layers if layer.macs} == {"tested"} and floats.checks[0].grade == "trusted"
    rounded = ew.verify(saved(tmp_path, NETWORK), "pulp-ne16", rounding="hardware").layers[0]
    assert rounded.grade == "approximate" and "by 1 at most" in rounded.reason


def test_a_timeout_is_unknown(tmp_path):
    assert grades(ew.verify(saved(tmp_path, NETWORK), "cv32e40p", timeout=0)) == {"unknown"}


def after(stage, change, target="rv32imc"):
    names = ew.passes(target)
    names.insert(names.index(stage) + 1, change)
    return {"target": target, "passes": names}


def test_an_overflow_in_the_lowered_loops_is_refuted(tmp_path):
    def overflowing(module):
        """In exact arithmetic this changes nothing."""

        def changed(s):
            return Store(s.tensor, s.offset, within(s.value * (1 << 26), (-(1 << 31), (1 << 31) - 1)) >> 26)

        (layer,) = layers(module)
        layer.body = map_code(
            layer.body, lambda s: changed(s) if isinstance(s, Store) and s.tensor.name == "out" else s
        )

    path = saved(tmp_path, convolutions((1, 3, 3, 4), (4, 1, 1)))
    assert grades(ew.verify(path, **after("lower", overflowing))) == {"refuted"}


def test_a_layer_that_writes_over_a_live_buffer_is_refuted(tmp_path, monkeypatch):
    from edgewright.schedule import allocate

    model, x = tflite_models.Model(), tflite_models.Tensor((1, 40), "int8", 0.1, 0)
    a, b, c = (tflite_models.Tensor((1, 40), "int8", scale, 1) for scale in (0.2, 0.3, 0.5))
    weights = tflite_models.constant(np.random.default_rng(0).integers(-9, 9, (40, 40)), "int8", 0.03)
    model.add("FULLY_CONNECTED", [x, weights], a), model.add("FULLY_CONNECTED", [a, weights], b)
    model.add("FULLY_CONNECTED", [b, weights], c)
    d = model.add("FULLY_CONNECTED", [c, weights], tflite_models.Tensor((1, 40), "int8", 0.6, 0))
    model.add("ADD", [a, d], tflite_models.Tensor((1, 40), "int8", 0.6, 0))
    lifetimes = allocate.lifetimes

    def too_short(module):
        return {value: replace(span, last=min(span.last, span.first + 1)) for value, span in lifetimes(module).items()}

    monkeypatch.setattr(allocate, "lifetimes", too_short)
    (found, *_) = ew.verify(saved(tmp_path, model.to_bytes()), "rv32imc", timeout=1).refuted
    assert (
        "writes over the result of" in found.reason
        and (found.counterexample.expected != found.counterexample.found).any()
    )


def test_the_command_prints_grades_and_what_is_trusted(tmp_path):
    printed = cli("verify", DIGITS, "-t", "dimc", "-o", tmp_path).stdout
    assert "56,320 of 56,320 MACs" in printed and "C compiler" in printed and (tmp_path / "macro.jsonl").exists()
    report = json.loads(cli("verify", DIGITS, "-t", "c", "--json").stdout)
    assert {"name", "unit", "macs", "grade"} <= report["layers"][0].keys()


def test_bad_input_is_refused(tmp_path):
    ew.opt(DIGITS, "rv32imc", until="lower").save(tmp_path / "late.mlir")
    with pytest.raises(ew.EdgewrightError, match="save the IR no later"):
        ew.verify(tmp_path / "late.mlir", "rv32imc")
    for options, message in ({"timeout": -1}, "timeout is"), ({"units": {"nothing": "a.c"}}, "has no unit 'nothing'"):
        with pytest.raises(ew.EdgewrightError, match=message):
            ew.verify(DIGITS, "dimc", **options)
    assert "--ram is for a model" in cli("verify", "dimc", "--ram", "4KiB", expect=2).stderr
