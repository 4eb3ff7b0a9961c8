"""Results whose size depends on data, and positions that come from data."""

import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgewright as ew
from edgewright.frontends.onnx import from_proto
from edgewright.ir.interpret import interpret
from support.compiled import assert_same, onnx_runtime
from support.onnx_models import from_text


def ints(*values):
    return np.array(values, np.int64)


def detector():
    """Proposals are filtered, suppressed, and cut out of a feature map, as in a two-stage detector."""
    return from_text(
        """(float[1,20,4] corners, float[1,1,20] scores, float[1,3,12,12] features) => (boxes, labels, mean) {
            picks = NonMaxSuppression(corners, scores, most, overlap, floor)
            which = Gather<axis=1>(picks, two)
            images = Gather<axis=1>(picks, zero)
            flat = Squeeze(corners, first)
            boxes = Gather(flat, which)
            patches = RoiAlign<output_height=2, output_width=2, sampling_ratio=2>(features, boxes, images)
            rows = Flatten(patches)
            logits = Gemm(rows, w)
            labels = Softmax(logits)
            mean = ReduceSum<keepdims=0>(labels, first)
        }""",
        most=ints(8), overlap=np.float32([0.3]), floor=np.float32([0.5]), two=np.int64(2), zero=np.int64(0),
        first=ints(0), w=np.random.default_rng(0).standard_normal((12, 5)).astype("f"),
    )  # fmt: skip


@pytest.mark.parametrize("target", ["host", "rv32imfc"])
def test_a_detector_gives_as_many_rows_as_it_finds(target):
    model, rng, counts = detector(), np.random.default_rng(1), set()
    program = ew.compile(model, target)
    assert [(info.shape, info.varying_axis) for info in program.outputs] == [((8, 4), 0), ((8, 5), 0), ((5,), None)]
    for confidence in 0.4, 0.55, 0.7, 5:
        origins = rng.uniform(0, 8, (1, 20, 2))
        corners = np.concatenate([origins, origins + rng.uniform(1, 4, (1, 20, 2))], 2).astype("f")
        inputs = corners, rng.uniform(0, confidence, (1, 1, 20)).astype("f"), rng.random((1, 3, 12, 12), "f")
        found = program.run(*inputs)
        for got, want in zip(found, onnx_runtime(model, *inputs), strict=True):
            assert_same(got, want)
        counts.add(len(found[0]))
    assert {0, 8} < counts


@pytest.mark.parametrize(
    "body",
    [
        "kept = Compress(x, mask)  y = ReduceMax(kept)",
        "kept = Compress(x, mask)  y = ReduceMean(kept)",
        "kept = Compress(x, mask)  y = Softmax(kept)",
        "kept = Compress(x, mask)  y = CumSum(kept, zero)",
        "kept = Compress(x, mask)  y = ArgMin(kept)",
        "kept = Compress(x, mask)  y, z = TopK(kept, one)",
        "kept = Compress(x, mask)  y = Gather(kept, last)",
        "kept = Compress(x, mask)  y = Shape(kept)",
        "kept = Compress(x, mask)  y = Concat<axis=0>(kept, x)",
        "kept = Compress(x, mask)  y = MatMul(kept, kept)",
        "kept = Compress(x, mask)  y = Slice(kept, one, far)",
        "kept = Compress(x, mask)  y = Slice(kept, last, far)",
        "kept = Compress(x, mask)  n = Shape(kept)  y = Slice(x, none, n)",
        "kept = Compress(x, mask)  n = Shape(kept)  y = ConstantOfShape(n)",
        "kept = Compress(x, mask)  n = Size(kept)  y = Range(zero, n, step)",
        "at = NonZero(mask)  tuples = Transpose(at)  kept = GatherND(x, tuples)  less = Neg(kept)"
        "  y = ScatterND(x, tuples, less)",
        "kept = Compress(x, mask)  first = Slice(kept, none, one)  y = Sub(x, first)",
        "kept = Compress(x, mask)  end = Slice(kept, last, far)  y = Sub(kept, end)",
        "kept = Compress(x, mask)  best, at = TopK(kept, one)  y = Sub(best, kept)",
        "kept = Compress(x, mask)  eighth = Slice(kept, seven, eight)  y = Unsqueeze(eighth, none)",
        "whole = Round(x)  y = Unique(whole)",
    ],
)
def test_what_follows_a_count_respects_it(body):
    constants = {"zero": np.int64(0), "step": np.int64(1), "none": ints(0), "one": ints(1), "last": ints(-1)}
    constants |= {"far": ints(99), "seven": ints(7), "eight": ints(8)}
    model = from_text(f"(float[9] x, bool[9] mask) => (y) {{ {body} }}", **constants)
    program, rng = ew.compile(model), np.random.default_rng(0)
    for share in 0.3, 0.6, 1:
        inputs = 3 * rng.standard_normal(9, "f"), (rng.random(9) < share) | (np.arange(9) == 4)
        assert_same(*program.run(*inputs), *onnx_runtime(model, *inputs))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(-8, 8), st.integers(-8, 8), st.sampled_from([1, 1, 2, 3, -1, -2, 99]), st.integers(0, 6))
def test_a_slice_of_a_counted_axis_is_python_s(start, end, step, count):
    text = "(float[6] x, bool[6] mask) => (y) { kept = Compress(x, mask)  y = Slice(kept, a, b, axes, c) }"
    module = from_proto(from_text(text, a=ints(start), b=ints(end), axes=ints(0), c=ints(step))).graph({})
    x = np.arange(1, 7, dtype="f")
    assert_same(*interpret(module, x, x <= count), x[:count][start:end:step])


@pytest.mark.parametrize(
    "node",
    ["y = Conv(kept, w)", "y, z = Split<axis=2, num_outputs=2>(kept)", "y = Reshape(kept, to)", "y = Tile(kept, to)"],
)
def test_an_operator_that_cannot_respect_a_count_is_refused(node):
    text = f"(float[1,1,8] x, bool[8] mask) => (y) {{ kept = Compress<axis=2>(x, mask)  {node} }}"
    with pytest.raises(ew.EdgewrightError, match="depends on data"):
        ew.compile(from_text(text, w=np.ones((1, 1, 3), "f"), to=ints(1, 2, 2 if "Tile" in node else -1)))


@pytest.mark.skipif(shutil.which("gcc") is None, reason="needs gcc")
def test_no_position_from_data_leaves_its_tensor(tmp_path):
    text = """(int64[4,2] at, float[4,2] place, float[4,2] x) => (a, b, c, d, e, f, g, h) {
        a = Gather(x, at)  b = GatherElements(x, at)  c = GatherND(x, at)  d = ScatterElements(x, at, x)
        column = Gather<axis=1>(x, zero)  e = ScatterND(x, at, column)
        image = Reshape(x, as_image)  grid = Reshape(place, as_image)  f = GridSample(image, grid)
        boxes = Concat<axis=1>(place, place)  images = Gather<axis=1>(at, zero)
        g = RoiAlign<sampling_ratio=2>(image, boxes, images)
        h = ReverseSequence<batch_axis=0, time_axis=1>(x, images)
    }"""
    program = ew.compile(from_text(text, zero=np.int64(0), as_image=ints(1, 1, 4, 2)), "c")
    program.save(tmp_path)
    results = ", ".join(f"malloc({4 * np.prod(info.shape)})" for info in program.outputs)
    (tmp_path / "main.c").write_text(f"""#include <math.h>
        #include <stdlib.h>
        #include "model.h"
        static const int64_t whole[] = {{INT64_MIN, INT64_MAX, -5, 4, 2, 1LL << 32, INT32_MIN, -1, 0}};
        static const float real[] = {{NAN, INFINITY, -INFINITY, 3e38f, -3e9f, 4, -1, 0.5f}};
        int main(void) {{
          int64_t at[8];
          float place[8], x[8] = {{0}};
          for (int round = 0; round < 2000; round++) {{
            for (int n = 0; n < 8; n++) at[n] = whole[rand() % 9], place[n] = real[rand() % 8];
            if (model_run(0, malloc(MODEL_ARENA_BYTES), at, place, x, {results})) return 1;
          }}
        }}
    """)
    flags = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    subprocess.run(["gcc", *flags, "main.c", "model.c", "model_weights.c", "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.parametrize(
    ("node", "counts"),
    [
        ("Sub(x, a)", [(1, 0), (6, 0)]),
        ("Mul(a, rows)", [(1, 0), (4, 0)]),
        ("Sub(a, b)", [(1, 4), (4, 1), (3, 3), (1, 1), (1, 0), (0, 1)]),
        ("Where(p, a, b)", [(1, 6), (1, 1)]),
    ],
)
def test_a_count_of_one_is_broadcast(node, counts):
    text = f"(float[6] x, bool[6] p, bool[6] q) => (y) {{ a = Compress(x, p)  b = Compress(x, q)  y = {node} }}"
    model, x = from_text(text, rows=np.arange(8, dtype="f").reshape(2, 4)), np.arange(1, 7, dtype="f")
    program = ew.compile(model)
    for first, second in counts:
        inputs = x, x > 6 - first, x <= second
        assert_same(*program.run(*inputs), *onnx_runtime(model, *inputs))
