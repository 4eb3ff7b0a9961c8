"""Random nests of branches, loops and scans, with fed-back state, against ONNX Runtime."""

import numpy as np
import pytest

import edgewright as ew
from edgewright.frontends.bound import bound
from edgewright.frontends.onnx import from_proto
from edgewright.ir.interpret import interpret
from support.compiled import onnx_runtime, run_stages
from support.onnx_flow import COLUMNS, ROWS, random_flow

FEEDBACK = {"next_a": "a", "next_b": "b"}
CHIPS = ["host", "rv32imc", "pulp-ne16", "c", "vta", "cv32e40p", "pulp"]


def assert_follows_the_runtime(model, run):
    state = [np.zeros((ROWS, COLUMNS), np.int32)] * 2
    for x in np.random.default_rng(0).integers(0, 100, (5, ROWS, COLUMNS), np.int32):
        wanted, *state = onnx_runtime(model, x, *state)
        np.testing.assert_array_equal(*run(x), wanted)


@pytest.mark.parametrize("seed", range(25))
def test_rewritten_and_fused_flow_evaluates_as_the_runtime_runs_it(seed):
    model, state = random_flow(seed), {}
    module = bound(from_proto(model), state=FEEDBACK).graph({})
    list(run_stages(module, "c", "settle"))
    assert_follows_the_runtime(model, lambda x: interpret(module, x, state=state))


@pytest.mark.parametrize("seed", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 7)) for n in range(280)])
def test_compiled_flow_runs_as_the_runtime_runs_it(seed):
    model = random_flow(seed)
    program = ew.compile(model, CHIPS[seed % len(CHIPS)], state=FEEDBACK)
    assert_follows_the_runtime(model, program.run)
    program.reset()
    assert_follows_the_runtime(model, program.run)
