"""Parts of a model, run one after another, give what the whole does."""

import numpy as np
import pytest

from edgewright.frontends import onnx
from edgewright.goals import Goals
from edgewright.ir.graph import interface
from edgewright.ir.interpret import interpret
from edgewright.ir.layers import layers
from edgewright.ir.tensors import Blob
from edgewright.rewrites.cut import cut_out
from support.compiled import run_stages
from support.onnx_models import KINDS, random_graph, random_inputs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_a_part_computes_what_it_does_in_the_whole(kind, seed):
    pytest.importorskip("onnxruntime")
    model = random_graph(seed, kind)
    whole, inputs = onnx.from_proto(model).graph({}), random_inputs(model, seed)
    list(run_stages(whole, "c", "fuse"))
    count, names = len(list(layers(whole))), [name for name, _ in interface(whole)[1]]
    wanted, samples = dict(zip(names, interpret(whole, *inputs))), tuple(Blob.of(x[None]) for x in inputs)
    found = {}
    for start in range(0, count, 2):
        part = whole.clone()
        goals = cut_out(part, Goals("hardware", calibration=samples, layers=(start, start + 2)))
        part.verify()
        assert len(list(layers(part))) == min(2, count - start)
        results = interpret(part, *(blob.values for blob in goals.calibration))
        found |= zip((name for name, _ in interface(part)[1]), results)
    for name in names:
        np.testing.assert_array_equal(found[name], wanted[name])
