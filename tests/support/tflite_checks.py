"""Comparing the TFLite importer's graphs with the runtimes, tensor by tensor."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

from edgewright.checking.tflite_reference import run_litert, run_micro
from edgewright.frontends.source import Shapes
from edgewright.frontends.tflite import from_bytes
from edgewright.ir import nn
from edgewright.ir.elements import Array
from edgewright.ir.graph import interface, labelled
from edgewright.ir.interpret import values_of
from support.tflite_models import Model, Tensor, random_inputs

Runtime = Literal["tflite_micro", "ai_edge_litert"]
MICRO: Runtime = "tflite_micro"
LITERT: Runtime = "ai_edge_litert"


def imported(content: bytes, shapes: Shapes | None = None) -> ModuleOp:
    module = from_bytes("model.tflite", content).graph(shapes or {})
    module.verify()
    return module


def single(operator: str, inputs: Sequence[Tensor | None], *outputs: Tensor, **options: Any) -> bytes:
    model = Model()
    model.add(operator, inputs, *outputs, **options)
    return model.to_bytes()


def assert_same(found: Array, wanted: Array, what: object = "") -> None:
    """Integers must be equal, and floats within 1e-5 of the largest magnitude."""
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), what
    allowed = 1e-5 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0
    np.testing.assert_allclose(found.astype(float), wanted.astype(float), 0, allowed, False, str(what))


def assert_agrees(content: bytes, runtime: Runtime = MICRO, inputs: Sequence[Array] | None = None) -> dict[str, Array]:
    """Compare the outputs and every labelled tensor, and give the latter."""
    pytest.importorskip(runtime)
    inputs = random_inputs(content, 0) if inputs is None else inputs
    module = imported(content)
    values, labels = values_of(module, *inputs), labelled(module)
    outputs, tensors = (run_micro if runtime == MICRO else run_litert)(content, inputs, list(labels))
    for key, value in labels.items():
        assert_same(values[value], tensors[key], nn.sources_of(value.owner))
    for (name, value), wanted in zip(interface(module)[1], outputs, strict=True):
        assert_same(values[value], wanted, name)
    return tensors
