"""Comparing an imported ONNX model with ONNX Runtime, through the evaluator."""

from collections.abc import Sequence

import numpy as np
import onnx
import pytest

from edgewright.checking.onnx_reference import trace
from edgewright.frontends.onnx import from_proto
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import evaluate_operator, interface, labelled, operations
from support.onnx_models import random_inputs


def assert_close(found: Array, wanted: Array, steps: int = 0, what: str = "") -> None:
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), what
    if wanted.dtype.kind == "f":
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-5 * largest, err_msg=what)
    else:
        assert np.abs(found.astype(np.int64) - wanted).max() <= steps, what


def assert_agrees(model: onnx.ModelProto, inputs: Sequence[Array] | None = None, steps: int = 0) -> None:
    """Every node must agree, given the runtime's values of its inputs, so that differences cannot add up or fade."""
    pytest.importorskip("onnxruntime")
    source, inputs = from_proto(model), random_inputs(model, 0) if inputs is None else inputs
    module = source.graph({})
    module.verify()
    keys = {value: key for key, value in labelled(module).items()}
    _, outputs, tensors = trace(source, inputs, list(keys.values()))
    values = {value: array for (_, value), array in zip(interface(module)[0], inputs, strict=True)}
    for op in operations(module):
        (result,), operands = op.results, [nn.operand_of(value) for value in op.operands]
        if not isinstance(op, nn.OperatorOp):
            values[result] = nn.operand_of(result).values
            continue
        live = [values[value] for value, operand in zip(op.operands, operands) if operand.data is None]
        values[result] = evaluate_operator(op.operator, nn.operand_of(result), operands, live)
        if result in keys:
            assert_close(values[result], tensors[keys[result]], steps, f"{nn.sources_of(op)} gives {keys[result]}")
            values[result] = tensors[keys[result]]
    for (name, value), wanted in zip(interface(module)[1], outputs, strict=True):
        assert_close(values[value], wanted, what=name)
