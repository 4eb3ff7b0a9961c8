"""Generated RTL under Verilator: driven by compiled programs, and by random commands."""

import pytest

import edgewright as ew
from edgewright.benches import vectors
from edgewright.benches.backing import Backing
from edgewright.compiler import Job
from edgewright.errors import SimulationError
from edgewright.frontends import tflite
from edgewright.goals import Goals
from edgewright.hardware.choosing import DESIGNS
from edgewright.hardware.cosimulation import checked
from edgewright.hardware.launches import launches_of
from edgewright.hardware.plans.units import plan_of
from edgewright.inputs import random_inputs
from support import circuits
from support.compiled import shared
from support.networks import convolutions, reference
from support.tflite_checks import assert_same

slow = pytest.mark.slow
NETWORK = convolutions((1, 12, 9, 3), (7, 3, 1), (None, 3, 2), (10, 1, 1))


def verilog_of(plan):
    circuits.needs("verilator")
    from edgewright.hardware.circuits import top

    return top.verilog_of(plan)


def built(content, chip, **goals):
    artifact = (job := Job(tflite.from_bytes("model.tflite", content), chip, {}, Goals(**goals))).build()
    return plan_of(chip, (), launches_of(job, artifact)), artifact


def assert_exact(content, chip, margin):
    """To the outside runtime's outputs, and to the simulator's every byte."""
    (plan, artifact), (inputs, wanted) = built(content, chip), reference(content)
    found = checked(plan, verilog_of(plan), artifact, inputs)
    for output, want in zip(found.outputs, wanted, strict=True):
        assert_same(output, want)
    ratios = [layer.ratio for layer in found.layers if layer.uses_rtl]
    assert found.exact and ratios and all(abs(ratio - 1) <= margin for ratio in ratios), ratios
    return plan, found


@pytest.mark.slow
def test_an_engine_and_its_dma_compute_a_network():
    chip = ew.target(DESIGNS["engine"], pixels=2, outputs=3, inputs=2, drain=2, memory=2048)
    assert {layer.unit for layer in assert_exact(NETWORK, chip, 0.1)[1].layers} == {"engine"}


@slow
def test_a_pipeline_of_engines_computes_a_network_and_refuses_another():
    chip = ew.target(DESIGNS["hybrid"], multipliers=8, dedicated=3)
    plan, _ = assert_exact(NETWORK, chip, 0.1)
    assert [lane.engine for lane in plan.lanes] == [None, None, 0, 1, 2]
    _, other = built(convolutions((1, 12, 9, 3), (5, 3, 1), (None, 3, 2), (10, 1, 1)), chip)
    with pytest.raises(SimulationError, match="raises error_o"):
        checked(plan, verilog_of(plan), other, random_inputs(other.inputs))


@slow
@pytest.mark.parametrize("target", [DESIGNS["instructions"], "cv32e40p", "pulp"], ids=str)
def test_coprocessors_and_a_cluster_s_dma_run_a_network(target):
    assert_exact(NETWORK, ew.target(target), 0.1)


@slow
def test_a_queue_with_tokens_and_tables_runs_a_network():
    plan, artifact = built(convolutions((1, 6, 6, 32), (32, 3, 1), (32, 3, 1)), ew.target("vta"), rounding="hardware")
    found = checked(plan, verilog_of(plan), artifact, random_inputs(artifact.inputs))
    assert found.exact and [layer.unit for layer in found.layers if layer.uses_rtl] == ["vta", "vta"]


@slow
@pytest.mark.parametrize("model", ["kws", "ic"])
@pytest.mark.parametrize("design", ["engine", "hybrid", "tutorial"])
def test_published_models_are_exact_and_on_time(model, design):
    chip = circuits.tutorial(3) if design == "tutorial" else ew.target(DESIGNS[design])
    assert_exact(shared(f"models/{model}_int8.tflite").read_bytes(), chip, 0.1)


@slow
def test_a_fault_in_the_rtl_is_found():
    plan, artifact = built(NETWORK, circuits.matrix(4, 4))
    verilog = verilog_of(plan).replace(") * $signed(", ") + $signed(", 1)
    assert verilog != verilog_of(plan) and not checked(plan, verilog, artifact, reference(NETWORK)[0]).exact


CHIPS = {
    "maps": lambda: circuits.maps(4),
    "gathering": circuits.gathering,
    "packed": lambda: circuits.matrix(3, 5, scaling=True, weight_bits=4, drain=2),
    **{f"drawn{seed}": lambda seed=seed: circuits.drawn(seed) for seed in range(12)},
}


@slow
@pytest.mark.parametrize("name", CHIPS)
def test_random_commands_give_the_evaluator_s_bytes(tmp_path, name):
    (unit,) = (chip := CHIPS[name]()).units
    (tmp_path / "unit.v").write_text(verilog_of(plan_of(chip)))
    backing = Backing.of(chip, unit.name, [tmp_path / "unit.v"])
    for job in unit.jobs:
        found = vectors.of_job(job, chip)
        assert found.count and (found.difference, backing.first_difference(found.events)) == ("", "")
