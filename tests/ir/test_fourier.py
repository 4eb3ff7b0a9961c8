"""The Fourier operators, against NumPy in float64."""

import math

import numpy as np
import pytest

from edgewright.ir.elements import f32
from edgewright.ir.graph import GraphBuilder
from edgewright.ir.interpret import interpret
from edgewright.ir.operators import Operand
from edgewright.ir.operators.fourier import Fourier, Frames, OverlapAdd
from support.compiled import program_of

KINDS = [(False, False), (True, False), (False, True), (True, True)]


def module_for(operators, shapes):
    graph = GraphBuilder()
    inputs = [graph.input(f"x{n}", Operand(shape, f32)) for n, shape in enumerate(shapes)]
    return graph.finish([(f"y{n}", graph.apply(*pair)) for n, pair in enumerate(zip(operators, inputs))])


def example(length, inverse, real, rows=2):
    """An operator, a random input, and NumPy's result."""
    row = (length, 2) if not real else (length // 2 + 1, 2) if inverse else (length,)
    x = np.random.default_rng(length).standard_normal((rows, *row)).astype(np.float32)
    signal = x.astype(np.float64) @ [1, 1j] if len(row) == 2 else x.astype(np.float64)
    y = getattr(np.fft, "i" * inverse + "r" * real + "fft")(signal, length)
    return Fourier(length, inverse, real), x, np.stack([y.real, y.imag], -1) if np.iscomplexobj(y) else y


def assert_transforms(examples, run):
    operators, inputs, wanted = zip(*examples)
    for operator, got, want in zip(operators, run(module_for(operators, [x.shape for x in inputs]), inputs), wanted):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-6 * np.abs(want).max(), err_msg=str(operator))


@pytest.mark.parametrize(("inverse", "real"), KINDS)
def test_every_kind_of_length(inverse, real):
    lengths = [*range(1, 17), 22, 30, 49, 97, 210, 321, 400, 512, 2048]
    assert_transforms([example(n, inverse, real) for n in lengths], lambda module, inputs: interpret(module, *inputs))


@pytest.mark.parametrize(
    "target",
    ["host", "rv32imfc", *(pytest.param(t, marks=pytest.mark.slow) for t in ("host:portable", "c", "rv32imc", "pulp"))],
)
def test_compiled(target):
    examples = [
        example(512, False, True, 1),
        example(60, True, True),
        example(14, True, False),
        example(11, True, True),
    ]
    assert_transforms(examples, lambda module, inputs: program_of(module, target).run(*inputs))


def cycles(length, real):
    operator, x, _ = example(length, False, real, 1)
    return program_of(module_for([operator], [x.shape]), "rv32imfc").profile(x).to_dict()["cycles"]


def test_cycles_grow_as_n_log_n_and_real_input_costs_about_half():
    short, long = (cycles(n, real=True) / (n * math.log2(n)) for n in (256, 2048))
    assert long < short < 5  # a matrix product would take at least 32 and 186
    assert cycles(2048, real=True) < 0.6 * cycles(2048, real=False)


@pytest.mark.parametrize(("length", "hop"), [(8, 2), (7, 3), (4, 4), (3, 5)])
def test_frames_and_their_sum(length, hop):
    x = np.random.default_rng(0).standard_normal((2, 30)).astype(np.float32)
    wanted = np.lib.stride_tricks.sliding_window_view(x, length, -1)[:, ::hop]
    [frames] = interpret(module_for([Frames(length, hop)], [x.shape]), x)
    np.testing.assert_array_equal(frames, wanted)
    [joined] = interpret(module_for([OverlapAdd(hop)], [frames.shape]), frames)
    summed = np.zeros((2, (wanted.shape[1] - 1) * hop + length))
    for number in range(wanted.shape[1]):
        summed[:, number * hop :][:, :length] += wanted[:, number]
    np.testing.assert_allclose(joined, summed, atol=1e-6)
