"""Random networks, and published ones, against ONNX Runtime."""

from pathlib import Path

import numpy as np
import pytest

from edgewright.checking.onnx_reference import trace
from edgewright.frontends import load
from edgewright.frontends.onnx import from_proto
from edgewright.ir.interpret import interpret
from support.onnx_checks import assert_agrees
from support.onnx_models import KINDS, random_graph, random_inputs

SHARED = Path(__file__).resolve().parents[3] / "shared"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [*range(15), *(pytest.param(n, marks=pytest.mark.slow) for n in range(15, 300))])
def test_a_random_network_agrees_at_every_node(seed, kind):
    assert_agrees(random_graph(seed, kind), steps=1)


@pytest.mark.parametrize("kind", KINDS)
def test_the_seed_decides_the_network(kind):
    assert random_graph(3, kind) == random_graph(3, kind) != random_graph(4, kind)


@pytest.mark.parametrize("kind", ["qdq", "qlinear"])
def test_quantised_tensors_neither_saturate_nor_collapse(kind):
    saturated, distinct = [], []
    for seed in range(10):
        model = random_graph(seed, kind)
        _, _, tensors = trace(from_proto(model), random_inputs(model, seed), [n.output[0] for n in model.graph.node])
        for values in tensors.values():
            if values.itemsize == 1 and values.size >= 100:
                saturated.append(np.mean(values == np.iinfo(values.dtype).max))
                distinct.append(len(np.unique(values)))
    assert len(distinct) > 40
    assert max(saturated) < 0.25
    assert min(distinct) >= 8


@pytest.mark.skipif(not SHARED.is_dir(), reason="the folder `shared` is not beside the repository")
@pytest.mark.parametrize("path", sorted(SHARED.glob("cases/*.onnx")), ids=lambda path: path.stem)
def test_a_recorded_case_agrees(path):
    source, recorded = load(path), np.load(path.with_suffix(".expected.npz"))
    inputs = [recorded[key][0] for key in sorted(recorded) if key.startswith("in")]
    module = source.graph({value.name: array.shape for value, array in zip(source.model.graph.input, inputs)})
    outputs = interpret(module, *inputs)
    assert len(outputs) == sum(key.startswith("out") for key in recorded)
    for position, found in enumerate(outputs):
        wanted = recorded[f"out{position}"][0]
        allowed = recorded["relative"] * np.abs(wanted).max() if wanted.dtype.kind == "f" else recorded["steps"]
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
        assert np.abs(found.astype(np.float64) - wanted).max() <= allowed
