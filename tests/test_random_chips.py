"""Two thousand seeded graphs, dealt over every exact target, against TensorFlow Lite Micro and ONNX Runtime."""

import pytest

import edgewright as ew
from edgewright.checking import onnx_reference
from edgewright.frontends import onnx
from support import onnx_models, tflite_models
from support.compiled import TARGETS, assert_check_passes, assert_same, chip
from support.images import random_network
from support.networks import exact_profile

EXACT = [*TARGETS, "rv32-vector", "cortex-m4", "pulp", "pulp-ne16", "vta", "dimc", "cgra", "vsa", "fibha", "tiled"]
KINDS = ["int8"] * 22 + ["image"] * 3 + ["float"] * 7 + ["onnx"] * 7 + ["qdq", "qlinear"]  # no factor of 17
_FIRST = 10_000  # other tests have the seeds below
QUICK = {
    10049: "a block of a pipeline's rows lies wholly in the padding",
    10084: "the cores read again what one engine passes to the next",
    10746: "a pipeline would pad a block of one row",
    10584: "the last strip lies wholly in the padding",
}
GRAPHS = [
    pytest.param(seed, KINDS[n % len(KINDS)], EXACT[n % len(EXACT)], marks=[pytest.mark.slow] * (seed not in QUICK))
    for n, seed in enumerate(range(_FIRST, _FIRST + 2000))
]


@pytest.mark.parametrize(("seed", "kind", "target"), GRAPHS)
def test_a_graph_gives_its_runtime_s_results(seed, kind, target):
    if kind in ("qdq", "qlinear"):  # the runtime drifts by a step a layer, so each is judged alone
        model = onnx_models.random_graph(seed, kind)
        assert_check_passes(onnx.from_proto(model), onnx_models.random_inputs(model, seed), target)
    elif kind == "onnx":
        inputs = onnx_models.random_inputs(model := onnx_models.random_graph(seed, "float"), seed)
        try:
            wanted = onnx_reference.trace(onnx.from_proto(model), inputs, [])[1]
        except ew.EdgewrightError as problem:
            assert "ShapeInferenceError" in str(problem)
            pytest.skip("ONNX Runtime infers another size for a pool with ceil_mode than it computes")
        for found, want in zip(ew.compile(model, chip(target)).run(*inputs), wanted, strict=True):
            assert_same(found, want)
    else:
        content = random_network(seed) if kind == "image" else tflite_models.random_graph(seed, kind == "int8")
        exact_profile(content, chip(target))
