"""ONNX's signal operators, and the algebra's transforms beneath them."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from edgewright.errors import ModelError
from edgewright.frontends.algebra import Algebra, fourier
from edgewright.frontends.building import ModelBuilder
from edgewright.frontends.onnx import from_proto
from edgewright.frontends.source import NOTHING
from edgewright.ir.interpret import interpret
from support.compiled import assert_same, onnx_runtime, program_of
from support.onnx_models import Live, Writer, random_inputs, single_node

WINDOW = signal.get_window("hann", 12).astype(np.float32)
i64 = np.int64


def mel(bands, length, rate, low, high):
    return single_node("MelWeightMatrix", i64(bands), i64(length), i64(rate), np.float32(low), np.float32(high))


MODELS = {
    "real": single_node("DFT", Live((2, 10, 3, 1)), opset=17),
    "cut": single_node("DFT", Live((2, 3, 13, 2)), i64(11), inverse=1),
    "padded": single_node("DFT", Live((2, 5, 3, 1)), i64(9), i64(-3), onesided=1),
    "to reals": single_node("DFT", Live((2, 7, 2)), inverse=1, onesided=1),
    "window": single_node("STFT", Live((2, 40, 1)), i64(5), WINDOW),
    "live window": single_node("STFT", Live((2, 40, 1)), i64(5), Live((12,)), onesided=0),
    "complex": single_node("STFT", Live((1, 40, 2)), i64(7), None, i64(8), onesided=0),
    "mel": mel(40, 512, 16000, 20, 7600),
    "crowded mel": mel(30, 64, 8000, 0, 4000),
    "hann": single_node("HannWindow", i64(400)),
    "hamming": single_node("HammingWindow", i64(33), periodic=0),
    "blackman": single_node("BlackmanWindow", i64(512)),
}


@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_onnx_runtime(name):
    inputs = random_inputs(MODELS[name], 0)
    [found], [wanted] = interpret(from_proto(MODELS[name]).graph({}), *inputs), onnx_runtime(MODELS[name], *inputs)
    assert_same(found, wanted, relative=1e-5)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (single_node("DFT", Live((2, 8, 3))), "axis of 1 or 2"),
        (single_node("DFT", Live((2, 8, 2)), onesided=1), "no one-sided"),
        (single_node("DFT", Live((2, 8, 2)), None, i64(-1)), "axis is the last"),
        (single_node("DFT", Live((2, 8, 2)), i64(0)), "length 0"),
        (single_node("DFT", Live((2, 8, 2)), i64(1 << 21)), "at most"),
        (single_node("STFT", Live((1, 8, 1)), i64(2), WINDOW), "shorter than a frame"),
        (single_node("STFT", Live((1, 12, 1)), i64(0), WINDOW), "must be positive"),
        (single_node("STFT", Live((1, 40, 1)), i64(2), WINDOW, i64(16)), "frame length 16"),
        (mel(8, 16, 8000, 0, 9000), "past the last bin"),
    ],
)
def test_refusals(model, words):
    with pytest.raises(ModelError, match=words):
        from_proto(model).graph({})


def test_a_short_transform_of_one_row_compiles_with_an_epilogue():
    writer = Writer()
    model = writer.model(writer.node("Relu", writer.node("DFT", writer.input("x", (1, 1, 8, 2)))))
    inputs = random_inputs(model, 0)
    assert_same(program_of(from_proto(model).graph({}), "c").run(*inputs)[0], onnx_runtime(model, *inputs)[0])


def through(function, x):
    g = Algebra(ModelBuilder(NOTHING))
    return interpret(g.builder.finish([("y", g.as_output(function(g, g.add_input("x", x.shape, x.dtype))))]), x)[0]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sampled_from(["fft", "ifft", "rfft", "irfft"]), st.integers(1, 70), st.integers(1, 90), st.integers(-2, 1))
def test_any_axis_and_length_agrees_with_numpy(kind, size, length, axis):
    pairs = np.random.default_rng(size).standard_normal((size, 3, 2)).astype(np.float32)
    x, values = (pairs[..., 0],) * 2 if kind == "rfft" else (pairs, pairs @ [1, 1j])
    wanted = getattr(np.fft, kind)(values, length, axis)
    wanted = wanted if kind == "irfft" else np.stack([wanted.real, wanted.imag], -1)
    transform = functools.partial(fourier.fft, inverse=True) if kind == "ifft" else getattr(fourier, kind)
    found = through(lambda g, x: transform(g, x, axis, length), x)
    assert_same(found, wanted.astype(np.float32), relative=2e-6)


def test_the_inverse_restores_the_signal_where_windows_cover_it():
    x = np.random.default_rng(0).standard_normal((2, 42)).astype(np.float32)
    found = through(lambda g, x: fourier.istft(g, fourier.stft(g, x, WINDOW, 5), WINDOW, 5, range(6, 36)), x)
    assert_same(found, x[:, 6:36], relative=2e-6)
    with pytest.raises(ModelError, match="no inverse"):
        through(lambda g, x: fourier.istft(g, fourier.stft(g, x, WINDOW, 5), WINDOW, 5), x)
