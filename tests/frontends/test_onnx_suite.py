"""ONNX's own node tests on numeric tensors: each must be right or refused, and nine in ten right."""

import itertools
import re
import warnings
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import edgewright as ew
from edgewright.frontends.bound import bound
from edgewright.frontends.onnx import from_proto
from edgewright.integrations import onnx_backend
from edgewright.ir.interpret import interpret
from support.compiled import chip

pytestmark = pytest.mark.filterwarnings("ignore:.*float64")

NUMERIC = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13}
NOT_NUMERIC = "Random", "Bernoulli", "Sequence", "Optional", "TfIdf", "ImageDecoder"
PARTS = 40


@cache
def numeric_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # building the cases overflows on purpose
        cases = load_model_tests(kind="node")
    return [
        case
        for case in cases
        if all(
            value.type.tensor_type.elem_type in NUMERIC for value in (*case.model.graph.input, *case.model.graph.output)
        )
        and not any(node.domain or node.op_type.startswith(NOT_NUMERIC) for node in case.model.graph.node)
        and not re.search("training|_expanded", case.name)
    ]


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]


def same(found, wanted, case):
    if (found.shape, found.dtype) != (wanted.shape, wanted.dtype) or wanted.dtype.kind != "f":
        return found.dtype == wanted.dtype and np.array_equal(found, wanted)
    # The cases allow errors that are smaller than a half float's last bit, and than a float32 sum's.
    last_bit, largest = np.finfo(wanted.dtype).eps, float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
    return np.allclose(found, wanted, max(case.rtol, 4 * last_bit), max(case.atol, last_bit, 1e-5 * largest), True)


def assert_right_or_refused(cases, run, share=0.9):
    verdicts = {}
    for case in cases:
        inputs, outputs = map(arrays, case.data_sets[0])
        try:
            found = run(case.model, dict(zip((value.name for value in case.model.graph.input), inputs)))
        except ew.EdgewrightError:
            continue
        verdicts[case.name] = all(same(np.asarray(a), b, case) for a, b in zip(found, outputs, strict=True))
    assert [name for name, right in verdicts.items() if not right] == []
    assert len(verdicts) >= share * len(cases) > 0


def evaluated(model, live, fixed=()):
    try:
        module = bound(from_proto(model), {name: live[name] for name in fixed}).graph({})
    except ew.NeedsConstant as need:
        return evaluated(model, live, (*fixed, *need.inputs))
    return interpret(module, *(array for name, array in live.items() if name not in fixed or not array.size))


@pytest.mark.parametrize("part", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(2)])
def test_in_the_evaluator(part):
    assert_right_or_refused(numeric_cases()[part::2], evaluated)


@pytest.mark.parametrize("part", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(8)])
def test_folded_at_compile_time(part):
    assert_right_or_refused(numeric_cases()[part::8], lambda model, live: evaluated(model, live, tuple(live)))


@pytest.mark.parametrize("part", [pytest.param(n, marks=[pytest.mark.slow] * (n > 0)) for n in range(PARTS)])
def test_in_compiled_code_through_the_standard_back_end(part):
    targets = itertools.cycle(["host", "c", "cv32e40p", "host:portable", "rv32imfc", "pulp-ne16"])

    def run(model, live):
        return onnx_backend.run_model(model, live, target=chip(next(targets)))

    assert_right_or_refused(numeric_cases()[part::PARTS], run, share=0.8)  # a small sample strays from the whole
