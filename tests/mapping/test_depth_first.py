"""Budgets of RAM. Sweeps of random networks are in test_random_images.py."""

import re

import numpy as np
import pytest

import edgewright as ew
from support.compiled import DIGITS, assert_same, chip, cli, onnx_runtime
from support.gcc import STRICT, run_with_gcc
from support.images import Network
from support.networks import choices, compiled, exact_profile, reference
from support.onnx_models import Writer, random_array, random_inputs

TENSOR = 32 * 16 * 16  # bytes


def residual():
    net = Network((1, 32, 16, 1)).conv(16)
    before = net.x
    net.conv(None).conv(16, (1, 1), relu=False).add(before)
    return net.conv(None).conv(16, (1, 1)).pool("AVERAGE", 8, 8).to_bytes()


def test_a_budget_that_the_default_meets_costs_no_cycles():
    default = ew.compile(DIGITS, "cv32e40p")
    budgeted = ew.compile(DIGITS, "cv32e40p", ram=default._artifact.ram_bytes)
    assert budgeted.profile().cycles <= default.profile().cycles


@pytest.mark.slow
def test_less_than_one_tensor_is_enough_and_costs_little():
    free, tight = (exact_profile(residual(), chip("rv32imc"), ram=ram) for ram in (None, TENSOR))
    assert free.ram_bytes > 2 * TENSOR >= 2 * tight.ram_bytes
    assert "depth first" in choices(tight) and tight.cycles < 1.25 * free.cycles
    assert tight.macs == free.macs


def test_a_result_takes_the_place_of_its_input():
    """No run goes on through a reshape, so two whole tensors must share."""
    net = Network((1, 32, 16, 1)).conv(16).reshape((1, 64, 8, 16)).conv(None, (5, 5)).reshape((1, 32, 16, 16))
    profile = exact_profile(net.pool("AVERAGE", 8, 8).to_bytes(), chip("rv32imc"), ram=TENSOR * 3 // 2)
    assert "over its input" in choices(profile)


def test_a_budget_that_binds_nothing_fuses_nothing():
    assert "depth first" not in choices(exact_profile(residual(), chip("cv32e40p"), ram=1 << 20))


@pytest.mark.slow
def test_line_buffers_are_clean_under_the_sanitizers(tmp_path):
    (inputs, wanted), program = reference(residual()), compiled(residual(), chip("c"), ram=2 * TENSOR)
    assert "depth first" in choices(program.profile())
    assert_same(*run_with_gcc(program, tmp_path, inputs, [*STRICT, "-std=c99", "-pedantic"]), *wanted)


@pytest.mark.parametrize("target", ["rv32imc", "pulp"])
@pytest.mark.slow
def test_the_command_names_the_smallest_budget_and_that_works(tmp_path, target):
    refusal = cli("compile", DIGITS, "-t", target, "--ram", "64", "-o", tmp_path / "no", expect=2).stderr
    least = int(re.search(r"works\s+is\s+(\d+)", refusal)[1])
    assert not (tmp_path / "no").exists()
    assert ew.compile(DIGITS, target, ram=least).profile().ram_bytes <= least
    with pytest.raises(ew.EdgewrightError, match=f"works is {least}"):
        ew.compile(DIGITS, target, ram=least - 1)


@pytest.mark.parametrize("given", ["0", "-5", "lots", "1.5", "true"])
def test_a_budget_is_a_number_of_bytes(given):
    assert "ram" in cli("run", DIGITS, f"--ram={given}", expect=2).stderr


def test_a_reduction_over_lanes_keeps_its_row_in_a_band():
    w, rng = Writer(), np.random.default_rng(0)
    wide = w.node("MatMul", w.input("x", (1, 64, 8, 4)), random_array(rng, (4, 256)))
    lowered = w.node("Sub", wide, w.node("ReduceMax", wide, [3]))
    model = w.model(w.node("MatMul", w.node("Slice", lowered, [0], [64], [1], [2]), random_array(rng, (256, 2))))
    (x,), program = random_inputs(model, 0), ew.compile(model, ram=100_000)
    assert "spread over" in (told := choices(program.profile())) and "depth first" in told
    assert_same(*program.run(x), *onnx_runtime(model, x))
