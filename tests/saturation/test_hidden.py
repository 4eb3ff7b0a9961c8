"""Products that a model spells in floats reach the units, with ONNX Runtime's results."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgewright as ew
from edgewright.saturation.grids import on_a_grid
from support.accelerators import weight_stationary
from support.compiled import assert_same, onnx_runtime
from support.hidden import HIDDEN, gridded
from support.onnx_models import from_text, random_inputs

CHIP = weight_stationary()


def exactly(target):
    return [name for name in ew.passes(target) if name != "saturate"]


@pytest.mark.parametrize("spelling", HIDDEN)
def test_flexible_matching_finds_what_exact_matching_cannot(spelling):
    model = HIDDEN[spelling]
    inputs, program = random_inputs(model, 0), ew.compile(model, CHIP)
    assert_same(program.run(*inputs)[0], onnx_runtime(model, *inputs)[0])
    profile = program.profile(*inputs)
    assert "rewritten by" in profile.why()
    assert profile.offloaded == 1 or "zero point" in spelling
    plain = [
        line for line in str(ew.opt(model, "c", until="rewrite")).split("\n") if re.search("nn.(matmul|conv)", line)
    ]
    assert "si8" not in "".join(plain) and (plain or "sum" in spelling)


def test_a_result_that_is_quantised_again_stays_within_a_step():
    body = "x = DequantizeLinear(q, s) h = MatMul(x, w) r = Relu(h) y = QuantizeLinear(r, s, z)"
    model = from_text(
        f"(int8[32,64] q) => (int8[] y) {{ {body} }}", s=np.float32(0.05), z=np.int8(3), w=gridded(64, 32)
    )
    inputs, program = random_inputs(model, 0), ew.compile(model, "cv32e40p")
    assert np.abs(program.run(*inputs)[0].astype(int) - onnx_runtime(model, *inputs)[0]).max() <= 1
    assert "f32" not in str(ew.opt(model, "cv32e40p", until="saturate"))


def test_it_gains_what_it_says():
    model = HIDDEN["float weights"]
    flexible, exact = (ew.compile(model, "cv32e40p", passes=p).profile() for p in (None, exactly("cv32e40p")))
    assert flexible.cycles * 10 < exact.cycles


def test_weights_on_no_grid_are_left_as_they_are():
    weights = np.random.default_rng(0).normal(size=(64, 32)).astype(np.float32)
    text = "(int8[32,64] q) => (float[] y) { x = DequantizeLinear(q, s) y = MatMul(x, w) }"
    model = from_text(text, s=np.float32(0.05), w=weights)
    assert str(ew.opt(model, "vta", until="saturate")).count("xf32>) -> tensor<32x32xf32>") == 1


@given(st.integers(0, 1000), st.integers(1, 127), st.integers(-40, 40), st.integers(1, 200))
def test_a_grid_gives_its_weights_back(seed, most, zero, count):
    rng = np.random.default_rng(seed)
    weights = (rng.integers(-most, most + 1, (5, count)) - zero).astype("f") * rng.uniform(1e-4, 9, (5, 1)).astype("f")
    stored, quant = on_a_grid(weights, 0)
    found = (stored - np.array(quant.zero_points)[:, None]) * np.array(quant.scales)[:, None]
    np.testing.assert_allclose(found, weights, rtol=0, atol=2e-4 * np.abs(weights).max())
    weights[2, 0] = np.nan
    assert on_a_grid(weights, 0) is None
