"""Zero weights, packed weights, reductions over lanes and hoisted products."""

import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends import onnx
from support.compiled import assert_same, chip, onnx_runtime, program_of
from support.images import Network
from support.networks import choices, exact_profile
from support.onnx_models import Live, random_array, random_inputs, single_node


def pruned(weights):
    rng = np.random.default_rng(0)
    weights[rng.random(weights.shape) < rng.uniform(0.7, 0.98, (len(weights), 1, 1, 1))] = 0


@pytest.mark.parametrize(("target", "quantised", "window"), [("rv32imc", True, (3, 3)), ("rv32imfc", False, (1, 1))])
def test_scattered_zero_weights_are_skipped(target, quantised, window):
    content = Network((1, 12, 14, 48), quantised=quantised).conv(24, window, change=pruned).to_bytes()
    profile = exact_profile(content, chip(target))
    assert "of the weights skipped" in choices(profile)
    assert profile.instructions < profile.macs


@pytest.mark.parametrize(("top", "bits", "name"), [(7, 4, "n"), (1, 2, "c")])
@pytest.mark.parametrize("target", ["cv32e40p", pytest.param("pulp", marks=pytest.mark.slow)])
def test_narrow_weights_stay_packed(target, top, bits, name):
    content = Network((1, 8, 8, 64)).conv(64, top=top).to_bytes()
    plain, packed = (exact_profile(content, ew.target(target, xpulpnn=on)) for on in (False, True))
    assert f".{name}0," in choices(packed)
    assert plain.flash_bytes - packed.flash_bytes > 0.85 * 9 * 64 * 64 * (1 - bits / 8)
    assert packed.cycles < 0.85 * plain.cycles


def test_fused_loads_bring_a_layer_near_four_products_a_cycle():
    profile = exact_profile(Network((1, 8, 8, 512)).conv(16, (1, 1)).to_bytes(), ew.target("cv32e40p", xpulpnn=True))
    assert profile.macs / profile.cycles > 3.3


def test_bytes_are_widened_as_they_are_used_where_flash_counts():
    pytest.importorskip("unicorn")
    profile = exact_profile(Network((1, 2, 2, 250)).conv(64, (1, 1)).to_bytes(), chip("cortex-m4"), objective="size")
    assert profile.flash_bytes < 1.2 * 250 * 64


@pytest.mark.slow
def test_a_vector_unit_takes_four_times_fewer_cycles():
    content = Network((1, 12, 12, 32)).conv(None).conv(48, (1, 1)).to_bytes()
    plain, vector = (exact_profile(content, chip(target)) for target in ("rv32imc", "rv32-vector"))
    assert plain.cycles > 4 * vector.cycles


def agrees_on_the_host(model):
    inputs, program = random_inputs(model, 0), program_of(onnx.from_proto(model).graph({}), "host")
    assert_same(program.run(*inputs)[0], onnx_runtime(model, *inputs)[0])
    return choices(program.profile(*inputs))


@pytest.mark.parametrize("shape", [(5, 203), (700, 3, 64)])
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
def test_a_reduction_along_memory_is_spread_over_lanes(operator, shape):
    assert "spread over" in agrees_on_the_host(single_node(operator, Live(shape)))


@pytest.mark.parametrize(("operator", "gates"), [("LSTM", 4), ("GRU", 3)])
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_a_recurrence_multiplies_all_its_inputs_at_once(operator, gates, direction):
    rng = np.random.default_rng(0)
    weights = (random_array(rng, (1, gates * 20, size)) / 5 for size in (24, 20))
    model = single_node(operator, Live((9, 2, 24)), *weights, hidden_size=20, direction=direction)
    assert "for all steps at once" in agrees_on_the_host(model)
