"""A seeded fault that changes what a program does is refuted, with an input that shows it."""

import pytest

pytest.importorskip("z3")

from support.faults import CAMPAIGN, NETWORK, seeded

QUICK = [("dimc", "a stride", 0), ("pulp-ne16", "a pad value", 0), ("cv32e40p", "a shift", 0)]
QUICK += [("dimc", "a dropped await", 0), ("dimc", "swapped fields", 0)]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.tflite").write_bytes(NETWORK)
    return tmp_path / "model.tflite"


def assert_shown(finding):
    example = finding.counterexample
    assert example.inputs and (example.found is None or (example.found != example.expected).any())


@pytest.mark.parametrize("fault", QUICK, ids=str)
def test_each_kind_of_fault_is_refuted(path, fault):
    outcome = seeded(path, *fault)
    assert outcome.changes
    assert_shown(*outcome.refuted)


def test_the_solver_finds_a_fault_that_random_input_misses(path):
    outcome = seeded(path, "cv32e40p", "a multiplier's last bits", 0)
    assert not outcome.changes and outcome.refuted[0].reason.startswith("1 of")
    assert_shown(*outcome.refuted)


@pytest.mark.slow
@pytest.mark.parametrize("fault", CAMPAIGN, ids=str)
def test_no_fault_that_changes_behaviour_gets_through(path, fault):
    outcome = seeded(path, *fault)
    assert outcome.refuted or not outcome.changes
    for finding in outcome.refuted:
        assert_shown(finding)
