"""Results and cycles of the CV32E40P's own RTL."""

import pytest

import edgewright as ew
from edgewright.inputs import random_inputs
from support.compiled import DIGITS, shared
from support.core_rtl import both, inference
from support.riscv import RAM, assemble, image_of
from support.riscv_programs import random_core_v_program

NEAR = 0.002  # a jump after a misaligned access is a cycle quicker than we count


def assert_random_program_agrees(seed):
    source, data = random_core_v_program(seed)
    (core, theirs), (machine, ours) = both(image_of(assemble(source), data))
    assert (core.memory(RAM, 1 << 16) == machine.memory(RAM, 1 << 16)).all()
    assert ours == pytest.approx(theirs, rel=NEAR)


def assert_model_agrees(path):
    program = ew.compile(path, "cv32e40p")
    (wanted, theirs), (found, ours) = inference(program, random_inputs(program.inputs))
    assert found == wanted and ours == pytest.approx(theirs, rel=NEAR)


@pytest.mark.slow
def test_a_small_model_and_some_random_programs():
    """One test, so that the RTL is built once."""
    assert_model_agrees(DIGITS)
    for seed in range(6):
        assert_random_program_agrees(seed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6, 100))
def test_a_random_program(seed):
    assert_random_program_agrees(seed)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kws", "ad", "ic", "vww"])
def test_a_published_model(name):
    assert_model_agrees(shared(f"models/{name}_int8.tflite"))
