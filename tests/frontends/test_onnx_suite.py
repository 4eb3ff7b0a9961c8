"""ONNX's own node tests: each must be right or refused."""

import itertools
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

from edgewright.errors import ModelError
from edgewright.frontends.onnx import from_proto
from edgewright.frontends.onnx.operators import CONVERTERS
from edgewright.ir.interpret import interpret
from support.compiled import program_of

# These want log(1 + 3e-8) to three digits, and a sum in float32 gives log(1). The last test pins the error.
BELOW_FLOAT32 = "test_logsoftmax_small_log_probability"


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def outputs_with(case, live, run=interpret):
    """The outputs when the first `live` inputs arrive at run time, and the others are initializers."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    inputs = [as_array(value) for value in case.data_sets[0][0]]
    for declared, values in list(zip(model.graph.input, inputs))[live:]:
        model.graph.initializer.append(numpy_helper.from_array(values, declared.name))
    try:
        return run(from_proto(model).graph({}), *inputs[:live])
    except ModelError:
        return None


def is_right(case, outputs):
    for found, wanted in zip(outputs, map(as_array, case.data_sets[0][1]), strict=True):
        if (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            return False
        if not (
            np.allclose(found, wanted, case.rtol, case.atol, True)
            if found.dtype.kind == "f"
            else (found == wanted).all()
        ):
            return False
    return True


@cache
def supported_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # building the cases overflows on purpose
        cases = load_model_tests(kind="node")
    cases = [case for case in cases if all(node.op_type in CONVERTERS for node in case.model.graph.node)]
    return [case for case in cases if all(value.type.HasField("tensor_type") for value in case.model.graph.input)]


def test_each_node_test_is_right_or_refused():
    right, wrong, operators = Counter(), [], set()
    for case in supported_cases():
        count = len(case.model.graph.input)
        # As many inputs as possible at run time; and none, which goes through constant folding.
        attempts = (outputs_with(case, live) for live in range(count, 0, -1))
        results = {"live": next((found for found in attempts if found is not None), None)}
        results["folded"] = outputs_with(case, 0) if len(case.model.graph.node) == 1 else None
        for how, outputs in results.items():
            if outputs is not None and is_right(case, outputs):
                right[how] += 1
                operators |= {node.op_type for node in case.model.graph.node}
            elif outputs is not None:
                wrong.append((case.name, how))
    assert [(name, how) for name, how in wrong if not name.startswith(BELOW_FLOAT32)] == []
    assert right["live"] >= 550
    assert right["folded"] >= 425
    assert {name for name in CONVERTERS if "." not in name} - operators == {"Equal"}  # a result cannot be Boolean


@pytest.mark.parametrize("part", [pytest.param(n, marks=[pytest.mark.slow] * (n >= 2)) for n in range(40)])
def test_node_tests_are_right_in_compiled_code(part):
    targets, right = itertools.cycle(["host", "c", "cv32e40p", "host:portable", "rv32imfc"]), 0
    for case, target in zip(supported_cases()[part::40], targets):

        def run(module, *inputs, target=target):
            return program_of(module, target).run(*inputs)

        attempts = (outputs_with(case, live, run) for live in range(len(case.model.graph.input), 0, -1))
        outputs = next((found for found in attempts if found is not None), None)
        if outputs is not None and not case.name.startswith(BELOW_FLOAT32):
            assert is_right(case, outputs), (case.name, target)
            right += 1
    assert right >= 5


def test_a_log_softmax_near_zero_is_within_the_rounding_of_its_sum():
    cases = [case for case in supported_cases() if case.name.startswith(BELOW_FLOAT32) and "float32" in case.name]
    assert cases
    for case in cases:
        (found,), (wanted,) = outputs_with(case, 1), case.data_sets[0][1]
        assert np.abs(found - wanted).max() < 2**-24
