"""Comparing the TFLite importer's graphs with the runtimes, tensor by tensor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp

import edgewright as ew
from edgewright.checking.tflite_runtimes import LiteRt, Micro
from edgewright.frontends.source import Shapes
from edgewright.frontends.tflite import from_bytes
from edgewright.ir import nn
from edgewright.ir.elements import Array, trimmed
from edgewright.ir.graph import interface, labelled, lengths
from edgewright.ir.interpret import State, values_of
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
    allowed = 1e-5 * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
    np.testing.assert_allclose(found.astype(float), wanted.astype(float), 0, allowed, False, str(what))


def assert_compiled_agrees(
    content: bytes, runtime: Runtime, folder: Path, samples: Sequence[Sequence[Array]] | int = 4, target: str = "host"
) -> None:
    """Consecutive calls of the compiled C, and the same again after a reset."""
    pytest.importorskip(runtime)
    samples = [random_inputs(content, seed) for seed in range(samples)] if isinstance(samples, int) else samples
    (folder / "model.tflite").write_bytes(content)
    program = ew.compile(folder / "model.tflite", target)
    run = (Micro if runtime == MICRO else LiteRt)(content, samples[0])
    wanted = [run(inputs)[0] for inputs in samples]
    for _ in range(2):
        for inputs, outputs in zip(samples, wanted):
            for found, output in zip(program.run(*inputs), outputs, strict=True):
                assert_same(found, output)
        program.reset()


def assert_agrees(content: bytes, runtime: Runtime = MICRO, inputs: Sequence[Array] | None = None) -> dict[str, Array]:
    """Compare the outputs and every labelled tensor, and give the latter."""
    return assert_agrees_in_turn(content, runtime, [random_inputs(content, 0) if inputs is None else inputs])[0]


def assert_agrees_in_turn(
    content: bytes, runtime: Runtime = MICRO, samples: Sequence[Sequence[Array]] | int = 4
) -> list[dict[str, Array]]:
    """The same for consecutive calls."""
    pytest.importorskip(runtime)
    samples = [random_inputs(content, seed) for seed in range(samples)] if isinstance(samples, int) else samples
    module, state, traces = imported(content), State(), []
    run, labels = (Micro if runtime == MICRO else LiteRt)(content, samples[0]), labelled(module)
    for inputs in samples:
        values, (outputs, tensors) = values_of(module, *inputs, state=state), run(inputs, list(labels))
        for key, value in labels.items():
            assert_same(values[value], tensors[key], nn.sources_of(value.owner))
        results = trimmed([values[value] for _, value in interface(module)[1]], lengths(module))
        for number, (found, wanted) in enumerate(zip(results, outputs, strict=True)):
            assert_same(found, wanted, f"output {number}")
        traces.append(tensors)
    return traces
