"""Whole networks on clusters and accelerators, against TensorFlow Lite Micro."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright.describe import i
from edgewright.frontends import onnx
from edgewright.ir.interpret import interpret
from edgewright.ir.parsing import context
from edgewright.pipeline import compile_module
from edgewright.program import Program
from edgewright.rewrites.graph import Rewrite
from edgewright.system.hardware import Hardware
from support import onnx_models, tflite_models
from support.accelerators import ACCELERATORS, all_private, fed_from_flash, turning
from support.compiled import assert_same
from support.networks import compiled, convolutions, exact_profile, reference

RAGGED = convolutions((1, 13, 11, 19), (37, 3, 1), (21, 3, 2), (45, 1, 1))
SEPARABLE = convolutions((1, 12, 12, 32), (32, 1, 1), (None, 3, 1), (64, 1, 1))
CHIPS = [
    *(functools.partial(ew.target, name) for name in ("pulp", "pulp-ne16", "vta")),
    functools.partial(ew.target, "pulp", l1=6144, cores=3),
    functools.partial(ew.target, "pulp-ne16", l1=8192),
    *ACCELERATORS,
]


@pytest.mark.parametrize("chip", ACCELERATORS)
def test_an_unusual_accelerator_takes_a_network_exactly(chip):
    assert exact_profile(RAGGED, chip()).offloaded > 0.8


def test_a_small_buffer_that_only_flash_fills_takes_tiles():
    assert exact_profile(convolutions((1, 4, 4, 256), (24, 1, 1)), fed_from_flash(2048)).offloaded == 1


@pytest.mark.parametrize("weights", [None, 1024])
def test_weights_come_from_flash_beside_private_inputs(weights):
    (row,) = exact_profile(convolutions((1, 8, 8, 128), (16, 1, 1)), all_private(256, weights)).layers
    assert row.unit == "rows" and "pieces of" in " ".join(row.chosen)


def test_a_product_s_factors_are_not_swapped_where_that_would_put_its_input_in_flash():
    assert [role.source.memory for role in Hardware(all_private()).of_kind("contraction")] == ["near"]


def test_a_unit_is_not_used_where_the_core_is_quicker():
    depthwise = convolutions((1, 8, 8, 16), (None, 3, 1))
    assert (
        exact_profile(depthwise, fed_from_flash()).cycles < 1.1 * exact_profile(depthwise, ew.target("cv32e40p")).cycles
    )


def test_no_command_is_given_that_would_leave_its_view_of_the_weights():
    (row,) = exact_profile(convolutions((1, 4, 4, 64), (24, 1, 1)), fed_from_flash(swapped=True)).layers
    assert row.unit == "core" and "in the order of its shape" in " ".join(row.refused)


def test_a_memory_that_a_chip_lacks_is_named():
    with pytest.raises(ew.EdgewrightError, match=r"no memory 'sram'; it has .*ram"):
        ew.target("cv32e40p").memory("sram")


def test_an_accumulator_that_could_saturate_midway_is_not_used():
    (row,) = exact_profile(convolutions((1, 8, 8, 64), (16, 1, 1)), turning(i(20))).layers
    assert row.unit == "core" and "partial sums" in " ".join(row.refused)


@pytest.mark.parametrize("l1", [8192, 131072])
def test_ragged_tiles_on_the_engine_are_exact_and_fit(l1):
    profile = exact_profile(RAGGED, ew.target("pulp-ne16", l1=l1))
    assert profile.offloaded > 0.9
    assert 0 < profile.memories["l1"] <= l1


def test_every_mode_of_the_engine_is_used():
    chosen = [row.chosen[0] for row in exact_profile(SEPARABLE, ew.target("pulp-ne16")).layers]
    assert ["mode=depthwise" in line for line in chosen] == [False, True, False]
    assert all("input as it is" in line for line in chosen[1:])  # the layer before wrote unsigned bytes


def test_a_window_that_the_engine_has_is_read_in_place():
    rows = exact_profile(convolutions((1, 9, 9, 16), (20, 3, 1), (32, 3, 1)), ew.target("pulp-ne16")).layers
    assert re.search("mode=3x3.*input as it is", rows[1].chosen[0])


def test_eight_cores_share_the_work_and_collide_in_the_banks():
    one, eight = (exact_profile(SEPARABLE, ew.target("pulp", cores=cores)) for cores in (1, 8))
    assert 5.5 < one.cycles / eight.cycles < 8


def test_tensors_and_weights_that_outgrow_main_memory_go_outside():
    network = convolutions((1, 24, 24, 8), (160, 1, 1), (8, 1, 2), (384, 1, 2), (256, 1, 2))
    profile = exact_profile(network, ew.target("pulp-ne16", l1=16384, l2=96 * 1024))
    assert profile.memories["l3"] > 24 * 24 * 160 + 384 * 256
    assert profile.memories["l2"] <= 96 * 1024


def test_a_model_that_fits_nowhere_is_refused_with_the_memory():
    with pytest.raises(ew.EdgewrightError, match="dram"):
        compiled(RAGGED, ew.target("vta", dram=8192))


def test_exact_rounding_leaves_vta_idle_and_says_why():
    profile = exact_profile(SEPARABLE, ew.target("vta"))
    assert profile.offloaded == 0
    assert re.search(r"Left on the cores:.*gemm \(vta.py:\d+\).*'hardware'\s+accepts", str(profile), re.DOTALL)


@pytest.mark.parametrize("target", ["pulp-ne16", "vta"])
def test_the_hardwares_rounding_stays_within_two_steps(target):
    network = convolutions((1, 9, 10, 24), (40, 3, 1))
    (inputs, (wanted,)), program = reference(network), compiled(network, ew.target(target), rounding="hardware")
    errors = program.run(*inputs)[0].astype(int) - wanted
    assert 0 < np.abs(errors).max() <= 2 and abs(errors.mean()) < 0.05
    assert [row.own_rounding for row in program.profile().layers] == [True]


def test_calibration_centres_the_error_on_the_data(tmp_path):
    """Inputs of one value hold each channel's results in a narrow band, where a rounded multiplier is a bias."""
    path = tmp_path / "model.tflite"
    path.write_bytes(convolutions((1, 12, 12, 64), (64, 1, 1)))
    samples = np.random.default_rng(0).integers(100, 110, (9, 1, 12, 12, 64)).astype(np.int8)
    wanted = ew.compile(path, "c").run(samples[8])[0].astype(int)
    programs = (ew.compile(path, "pulp-ne16", rounding="hardware", calibration=data) for data in (None, samples[:8]))
    plain, centred = (np.abs(program.run(samples[8])[0] - wanted).mean() for program in programs)
    assert centred < plain / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounding": "fast"}, "'exact' or 'hardware'"),
        ({"objective": 3}, "'cycles' or 'energy'"),
        ({"calibration": np.zeros((2, 13, 11, 19))}, "add the rounding 'hardware'"),
        ({"rounding": "hardware", "calibration": np.zeros((2, 5))}, "one sample of that shape a row"),
        ({"rounding": "hardware", "calibration": {"nope": 1}}, "for each input by its name"),
    ],
)
def test_bad_goals_are_refused(tmp_path, options, message):
    (tmp_path / "model.tflite").write_bytes(RAGGED)
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(tmp_path / "model.tflite", "vta", **options)


@pytest.mark.slow
def test_the_objective_decides_between_a_quick_unit_and_frugal_cores(tmp_path):
    text = (Path(ew.__file__).parent / "targets/pulp_ne16.py").read_text("utf-8")
    (tmp_path / "hot.py").write_text(re.sub(r"pj=[\d.]+", "pj=20", text), "utf-8")
    chip, network = ew.target(tmp_path / "hot.py"), convolutions((1, 9, 9, 32), (32, 3, 1))
    quick, frugal = (exact_profile(network, chip, objective=objective) for objective in ("cycles", "energy"))
    assert (quick.offloaded, frugal.offloaded) == (1, 0)
    assert quick.cycles < frugal.cycles and frugal.energy_uj < quick.energy_uj


def _disguised(text):
    """Other names for the chip's parts and its fields, and the fields in other places."""
    words = "ne16|vta|convolve|gemm|alu|store|load|compute|uop|wgt|inp|acc|dram|oh|ow|ic|oc|fill|top|left|pitch|n0|n1"
    head, _, body = text.partition("  # fmt: skip\n")
    body = re.sub(rf"(?<![.\w])({words})\b", lambda found: f"z{found[1][::-1]}", body)
    if "@ 64" in body:  # a queue: its halves change places
        body = re.sub(r"@ (\d+)", lambda found: f"@ {(int(found[1]) + 64) % 128}", body)
        body = body.replace("token_bit=3", "token_bit=67")
    else:
        body = re.sub(
            r"(w: pointer, .*\n)(.*\n)(.*\n)", lambda found: f"{found[3].strip()}\n{found[2]}{found[1]}", body
        )
    return f"{head}\n{body}"


@pytest.mark.parametrize("target", ["pulp-ne16", "vta"])
@pytest.mark.slow
def test_names_and_the_places_of_fields_change_no_result(tmp_path, target):
    text = (Path(ew.__file__).parent / f"targets/{target.replace('-', '_')}.py").read_text("utf-8")
    (tmp_path / "other.py").write_text(_disguised(text), "utf-8")
    chips, (inputs, _) = [ew.target(target), ew.target(tmp_path / "other.py")], reference(RAGGED)
    positions = [[field.bit for field in chip.jobs[-1].fields.values()] for chip in chips]
    assert sorted(positions[0]) != sorted(positions[1]) and chips[0].jobs[-1].name != chips[1].jobs[-1].name
    original, other = (compiled(RAGGED, chip, rounding="hardware") for chip in chips)
    np.testing.assert_array_equal(original.run(*inputs)[0], other.run(*inputs)[0])
    assert original.profile().offloaded == other.profile().offloaded == 1
    assert other.profile().cycles == pytest.approx(original.profile().cycles, rel=0.01)  # the driver's constants differ


def test_no_target_is_named_outside_its_description():
    source = Path(ew.__file__).parent
    files = [path for path in source.rglob("*.[pch]*") if path.suffix != ".pyc" and path.parent.name != "targets"]
    assert files and [path.name for path in files if re.search(r"\b(ne16|vta|pulp)\b", path.read_text("utf-8"))] == []


def sweep(quick, slow):
    marks = [()] * quick + [pytest.mark.slow] * slow
    return [pytest.param(seed, CHIPS[seed % len(CHIPS)], marks=mark, id=str(seed)) for seed, mark in enumerate(marks)]


@pytest.mark.parametrize(("seed", "chip"), sweep(6, 159))
def test_random_int8_graphs_are_exact(seed, chip):
    exact_profile(tflite_models.random_graph(2000 + seed), chip())


@pytest.mark.parametrize("kind", ["float", "qlinear"])
@pytest.mark.parametrize(("seed", "chip"), sweep(1, 32))
def test_random_onnx_graphs_equal_the_evaluator(seed, chip, kind):
    model, chip = onnx_models.random_graph(200 + seed, kind), chip()
    module, inputs = onnx.from_proto(model).graph({}), onnx_models.random_inputs(model, seed)
    Rewrite().apply(context(), module)
    wanted = interpret(module, *inputs)
    for found, want in zip(Program(compile_module(module, chip, "model"), chip).run(*inputs), wanted, strict=True):
        assert_same(found, want)
