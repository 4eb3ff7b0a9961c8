"""Each family of accelerator is exact beside TensorFlow Lite Micro, or close to it, and behaves as its kind does."""

import itertools
import json
import re

import numpy as np
import pytest

import edgewright as ew
from edgewright.ir.tensors import Blob
from support import tflite_models
from support.compiled import assert_same
from support.networks import choices, compiled, convolutions, exact_profile, reference
from support.onnx_models import from_text
from support.trained import in_runtime, noise

EXACT = "dimc", "cgra", "vsa", "fibha", "tiled"
RAGGED = convolutions((1, 13, 11, 5), (19, 3, 1), (None, 3, 2), (45, 1, 1))
WIDE = convolutions((1, 24, 24, 8), (16, 3, 1), (None, 3, 1), (32, 1, 1))
DENSE = convolutions((1, 6, 6, 16), (24, 3, 1))


@pytest.mark.parametrize("target", EXACT)
def test_a_ragged_network_is_exact_and_offloaded(target):
    assert exact_profile(RAGGED, ew.target(target)).offloaded > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("target", EXACT)
@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_are_exact(target, seed):
    exact_profile(tflite_models.random_graph(seed), ew.target(target))


def test_a_padded_layer_of_one_channel_is_read_in_place():
    assert "input as it is" in choices(exact_profile(convolutions((1, 20, 10, 1), (32, 5, 2)), ew.target("vsa")))


def test_bit_serial_cycles_follow_the_bits_of_the_input():
    program = compiled(convolutions((1, 12, 12, 128), (64, 1, 1)), ew.target("dimc"))
    (info,) = program.inputs
    cycles = [program.profile(np.full(info.shape, (1 << bits) - 129, np.int8)).cycles for bits in (1, 4, 8)]
    assert 0 < 4 * (cycles[1] - cycles[0]) == 3 * (cycles[2] - cycles[1])


def analog_error(target, **settings):
    (inputs, (wanted,)), samples = (
        reference(DENSE),
        Blob.of(np.stack([reference(DENSE, seed)[0][0] for seed in (1, 2)])),
    )
    program = compiled(DENSE, ew.target(target, **settings), rounding="hardware", calibration=(samples,))
    assert program.profile().offloaded == 1 and "calibrated: gain=" in choices(program.profile())
    return noise(program.run(*inputs)[0].astype(float) + 9, wanted.astype(float) + 9), program


@pytest.mark.slow
def test_analog_sums_are_noisy_and_the_seed_repeats_them():
    (error, program), (louder, _) = analog_error("aimc"), analog_error("aimc", sigma=0.3)
    assert 0 < error < 0.15 and louder > error
    assert analog_error("aimc")[0] == error
    inputs = reference(DENSE)[0]
    assert not np.array_equal(program.run(*inputs)[0], program.run(*inputs)[0])


def test_an_analog_unit_is_not_used_unasked():
    assert exact_profile(DENSE, ew.target("aimc")).offloaded == 0


def test_a_layer_that_noise_would_drown_is_computed_exactly():
    (inputs, (wanted,)), chip = reference(DENSE), ew.target("aimc", adc=2, sigma=2.0)
    program = compiled(DENSE, chip, rounding="hardware", calibration=(Blob.of(inputs[0][None]),))
    assert "is computed exactly" in " ".join(program._artifact.notes)
    assert_same(program.run(*inputs)[0], wanted)


@pytest.mark.slow
def test_crossbars_are_written_once_and_lose_with_age():
    (fresh, program), (old, _) = analog_error("rram"), analog_error("rram", age=3e8)
    assert 0 < 1.2 * fresh < old
    profile = program.profile()
    assert (
        profile.wear == {"cells": {"boot": 1, "call": 0, "endurance": 100_000}} and profile.init_cycles > profile.cycles
    )


def test_the_array_maps_an_elementwise_kernel_of_any_spelling():
    model = from_text(
        """(int32[40, 50] a, int32[40, 50] b) => (int32[40, 50] y) {
            p = Mul(a, b) q = Sub(p, a) r = Abs(q) s = BitwiseXor(r, b) t = Max(s, a) u = Mul(t, t) y = Add(u, q)
        }"""
    )
    a, b = np.random.default_rng(0).integers(-99, 99, (2, 40, 50), np.int32)
    program = ew.compile(model, "cgra")
    assert np.array_equal(program.run(a, b)[0], in_runtime(model, [a], [b])[0])
    found, least = map(
        int, re.search(r"initiation interval (\d+) \(at least (\d+)\)", choices(program.profile())).groups()
    )
    assert least <= found <= least + 2


@pytest.mark.slow
def test_a_smaller_array_needs_a_longer_interval():
    large, small = (exact_profile(DENSE, ew.target("cgra", rows=side, columns=side)) for side in (4, 2))
    assert small.offloaded == 1 and small.cycles > 1.5 * large.cycles


def test_vectors_and_the_systolic_array_serve_one_model():
    modes = [re.search(r"lanes (\w+)", row.chosen[0])[1] for row in exact_profile(WIDE, ew.target("vsa")).layers]
    assert modes == ["systolic", "vector", "systolic"]


@pytest.mark.slow
def test_dedicated_engines_overlap_in_the_timeline(tmp_path):
    program = compiled(WIDE, ew.target("fibha", dedicated=2))
    program.report(tmp_path / "page.html", trace=tmp_path / "trace.json")
    events = [e for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if "convolve" in e["name"]]
    pairs = itertools.permutations(events, 2)
    assert any(a["tid"] != b["tid"] and a["ts"] <= b["ts"] < a["ts"] + a["dur"] / 2 for a, b in pairs)
    assert "2 of 3 layers have their own engines" in choices(exact_profile(WIDE, ew.target("fibha", dedicated=2)))


def test_a_split_beyond_the_budget_is_refused():
    with pytest.raises(ew.EdgewrightError, match="Raise its budget, or dedicate fewer"):
        compiled(WIDE, ew.target("fibha", dedicated=3, multipliers=2))


@pytest.mark.slow
def test_narrow_links_slow_a_mesh():
    wide, narrow = (exact_profile(WIDE, ew.target("tiled", link=link)) for link in (16, 1))
    assert "a pipeline of" in choices(wide) and narrow.cycles > 1.3 * wide.cycles


@pytest.mark.parametrize("target", EXACT)
@pytest.mark.slow
def test_the_bound_on_cycles_holds(target):
    program = compiled(DENSE, ew.target(target))
    assert program.profile().cycles <= program.worst_case()
