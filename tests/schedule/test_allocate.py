import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgewright.frontends import onnx
from edgewright.pipeline import compile_module
from edgewright.program import Program
from edgewright.schedule.allocate import Buffer, place
from support.compiled import assert_same, chip, onnx_runtime
from support.onnx_models import Writer, random_array, random_inputs

RNG = np.random.default_rng(0)


@given(st.lists(st.tuples(st.integers(1, 500), st.integers(0, 12), st.integers(0, 5)), max_size=30))
def test_buffers_that_are_live_together_never_overlap(sketches):
    buffers = [Buffer(size, first, first + length) for size, first, length in sketches]
    needed = place(buffers, 8)
    assert all(buffer.offset % 8 == 0 and buffer.offset + buffer.size <= needed for buffer in buffers)
    for a, b in itertools.combinations(buffers, 2):
        if a.first <= b.last and b.first <= a.last:
            assert a.offset + a.size <= b.offset or b.offset + b.size <= a.offset


def arena_in_tensors(writer, *outputs):
    """The arena, in tensors of 16 by 16 floats, of a model whose results are checked."""
    model = writer.model(*outputs)
    built, inputs = compile_module(onnx.from_proto(model).graph({}), chip("c"), "model"), random_inputs(model, 0)
    for found, wanted in zip(Program(built, chip("c")).run(*inputs), onnx_runtime(model, *inputs), strict=True):
        assert_same(found, wanted)
    return built.arena_bytes / 1024


def dense(writer, x):
    return writer.node("MatMul", x, random_array(RNG, (16, 16)) / 4)


def test_a_chain_needs_two_buffers_and_reshapes_none():
    w = Writer()
    y = w.input("x", (16, 16))
    for _ in range(6):
        y = dense(w, w.node("Reshape", y, [1, 16, 16] if len(w.graph.node) % 4 else [16, 16]))
    assert arena_in_tensors(w, y) == 2


def test_a_residual_sum_is_written_over_its_skip_input():
    w = Writer()
    skip = dense(w, w.input("x", (16, 16)))
    assert arena_in_tensors(w, dense(w, w.node("Add", skip, dense(w, dense(w, skip))))) == 2


def test_an_input_that_is_also_summed_over_is_not_overwritten():
    w = Writer()
    skip = dense(w, w.input("x", (16, 16)))
    assert arena_in_tensors(w, dense(w, w.node("Add", skip, dense(w, w.node("Reshape", skip, [1, 16, 16]))))) == 2


def test_outputs_that_are_inputs_constants_or_each_other_are_copied():
    w = Writer()
    x = w.input("x", (16, 16))
    y = dense(w, x)
    constant = w.node("Identity", random_array(RNG, (3,)))
    assert arena_in_tensors(w, w.node("Identity", x), y, w.node("Flatten", y, axis=0), constant) == 0
