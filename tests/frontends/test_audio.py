"""Audio stages beside SciPy and the libraries that people train with."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import edgewright as ew
from edgewright import audio
from edgewright.ir.interpret import interpret
from support.audio import evaluated, noise, streamed
from support.compiled import assert_same, chip, program_of

both = pytest.mark.parametrize("fixed", [False, True], ids=["float", "fixed"])
PCM = noise(700)


def scipy_stft(pcm, length, hop, window="hann", padding="reflect"):
    taps = signal.get_window(window, length)
    x = pcm / 32768 if padding == "none" else np.pad(pcm / 32768, length // 2, padding.replace("zeros", "constant"))
    return signal.stft(x, 1, taps, length, length - hop, boundary=None, padded=False)[2].T * taps.sum()


def cepstra(like, fixed, **options):
    spectrum = audio.stft(256, 100, window_length=201, like=like, fixed=fixed, **({"samples": 700} | options))
    return audio.mfcc(audio.mel(spectrum, 20, rate=16000, low=60, high=7000), 4)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.data(), st.booleans(), st.sampled_from(["hann", "hamming", "blackman"]))
def test_any_framing_agrees_with_scipy(data, fixed, window):
    length = data.draw(st.sampled_from([4, 6, 15, 16, 56, 63, 100, 320] + [22, 107] * (not fixed)))
    hop, padding = data.draw(st.integers(length // 3, length)), data.draw(st.sampled_from(["reflect", "zeros", "none"]))
    pcm = noise(data.draw(st.integers(length, 3 * length)))
    stage = audio.stft(length, hop, samples=len(pcm), window=window, padding=padding, fixed=fixed)
    wanted = scipy_stft(pcm, length, hop, window, padding)
    np.testing.assert_allclose(evaluated(stage, pcm)[0] @ [1, 1j], wanted, rtol=0, atol=2e-6 * np.abs(wanted).max())


# The first and last frames, as torchaudio 2.11, librosa 0.11 and TensorFlow 2.22 compute them with the same settings.
RECORDED = {
    "torch": [[40.7164, -7.1131, -1.2595, -7.947], [23.582, -28.4849, -9.3658, -6.2012]],
    "librosa": [[-77.0374, 9.3191, 0.6557, -5.2958], [-93.0416, -12.747, -11.8258, -9.1375]],
    "tensorflow": [[9.2605, -3.0257, 0.395, 0.0663], [10.4348, -2.8745, 0.2637, -0.3664]],
}


@both
@pytest.mark.parametrize("like", RECORDED)
def test_cepstra_are_each_librarys(like, fixed):
    np.testing.assert_allclose(evaluated(cepstra(like, fixed), PCM)[0, [0, -1]], RECORDED[like], rtol=0, atol=1e-3)


@pytest.mark.slow
@both
def test_features_are_those_that_whisper_was_trained_on(fixed):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(chunk_length=1)
    pcm = (noise(16000) * np.linspace(0, 1, 16000) ** 2).astype(np.int16)
    bands = audio.mel(
        audio.stft(400, 160, samples=16000, fixed=fixed), 80, rate=16000, like="librosa", log="log10", span=8
    )
    wanted = extractor(pcm / 32768, sampling_rate=16000)["input_features"][0].T
    np.testing.assert_allclose(
        evaluated(audio.normalised(bands, -4, 4), pcm)[0, :-1], wanted, rtol=0, atol=0.01 if fixed else 1e-4
    )


@both
@pytest.mark.parametrize("power", [1, 2])
def test_levels_of_each_channel_with_bands_of_ones_own(fixed, power):
    pcm, matrix = np.stack([PCM, noise(700, 300, 1)]), np.random.default_rng(0).random((33, 5)) * [1, 0, 9, 1e-3, 1]
    matrix[4:, 0] = matrix[:30, 4] = 0
    spectrum = audio.stft(64, 50, samples=700, channels=2, gain=3, fixed=fixed)
    levels = np.abs([3 * scipy_stft(row, 64, 50) for row in pcm]) ** power
    decibels = 20 / power * np.log10(levels)
    wanted = np.maximum(decibels - decibels.max((1, 2), keepdims=True), -12)
    found = evaluated(audio.spectrogram(spectrum, power=power, log="db", span=12, relative=True), pcm)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-3)
    mean, deviation = np.arange(5), np.array([1, 2, -3, 0.5, 50])
    found = evaluated(audio.normalised(audio.mel(spectrum, matrix, power=power, log="ln"), mean, deviation), pcm)
    np.testing.assert_allclose(found, (np.log(levels @ matrix + 1e-6) - mean) / deviation, rtol=0, atol=2e-3)


@both
def test_a_stream_is_a_clip_that_follows_silence(fixed):
    def bands(**options):
        return audio.mel(audio.stft(64, 20, fixed=fixed, **options), 6, rate=8000, log="db")

    clip = evaluated(bands(samples=44 + 60 + 200, padding="none"), np.pad(PCM[:200], (44 + 60, 0)))[0]
    np.testing.assert_allclose(evaluated(bands(stream=True), PCM[:200])[0], clip[3:], atol=1e-4)
    windows = evaluated(bands(stream=True, samples=40, history=5), PCM[:200]).reshape(5, 5, 6)
    np.testing.assert_allclose(windows, [clip[2 * call :][:5] for call in range(5)], atol=1e-4)


@both
@pytest.mark.parametrize(
    ("options", "delay"),
    [
        ({"samples": 700}, 0),
        ({"samples": 100, "hop": 1}, 0),
        ({"samples": 350, "channels": 2, "like": "librosa", "window_length": 45, "gain": 20}, 0),
        ({"stream": True, "window": "sqrt_hann"}, 60 - 20),
        ({"stream": True, "samples": 100, "like": "tensorflow", "window_length": 51}, 51 - 20),
    ],
)
def test_the_inverse_gives_back_every_sample(fixed, options, delay):
    spectrum, pcm = audio.stft(60, fixed=fixed, **({"hop": 20} | options)), noise(700, 32768)
    found = evaluated(ew.chain(spectrum, audio.istft(spectrum)), pcm).ravel() * 32768
    np.testing.assert_array_equal(found, np.pad(pcm, (delay, 0))[:700])


@both
def test_the_inverse_of_a_changed_spectrum_is_scipys(fixed):
    spectrum = scipy_stft(PCM, 64, 20) * np.random.default_rng(0).random((36, 33))
    taps = signal.get_window("hann", 64)
    wanted = signal.istft(spectrum.T / taps.sum(), 1, taps, 64, 44)[1] * 32768
    program = ew.compile(audio.istft(audio.stft(64, 20, samples=700, fixed=fixed)), "c")
    pairs, scale = np.stack([spectrum.real, spectrum.imag], -1), program.inputs[0].scale
    np.testing.assert_allclose(
        program.run(np.rint(pairs / scale).astype(np.int32) if fixed else pairs)[0][0], wanted, rtol=0, atol=0.51
    )


@both
def test_a_mean_may_lie_beyond_every_magnitude(fixed):
    magnitudes = audio.spectrogram(audio.stft(16, 16, samples=64, fixed=fixed), power=1)
    wanted = (np.abs(scipy_stft(PCM[:64], 16, 16)) - 100) / 2
    np.testing.assert_allclose(evaluated(audio.normalised(magnitudes, 100, 2), PCM[:64])[0], wanted, rtol=0, atol=1e-4)


@pytest.mark.parametrize("window", ["rectangular", pytest.param("hann", marks=pytest.mark.slow)])
def test_full_scale_signals_do_not_overflow_fixed_point(window):
    n = np.arange(512)
    pcm = np.array([np.where(np.cos(2 * np.pi * k * n / 512 + 0.1) > 0, 32767, -32768) for k in (0, 1, 64, 128, 256)])
    spectrum = audio.stft(512, 512, samples=512, channels=5, padding="none", window=window, fixed=True)
    wanted = np.abs([scipy_stft(row, 512, 512, window.replace("rectangular", "boxcar"), "none") for row in pcm])
    program = program_of(audio.spectrogram(spectrum, power=1).graph({}), "rv32imc")
    np.testing.assert_allclose(program.run(pcm)[0] * program.outputs[0].scale, wanted, rtol=1e-4, atol=5e-5)
    [total] = program_of(audio.mel(spectrum, np.ones((257, 1)), log="ln").graph({}), "c").run(pcm)
    np.testing.assert_allclose(total[..., 0] / 65536, np.log(np.sum(wanted**2, -1)), rtol=0, atol=1e-4)


def test_a_spectrum_past_full_scale_saturates():
    module = audio.istft(audio.stft(512, 512, stream=True, window="rectangular", fixed=True)).graph({})
    bins = np.random.default_rng(0).integers(-(2**31), 2**31, (1, 1, 257, 2)).astype(np.int32)
    program = program_of(module, "c")
    wanted = np.fft.irfft(bins[0, 0] @ [1, 1j]) * program.inputs[0].scale * 32768
    assert np.mean(np.abs(wanted) > 32768) > 0.9
    np.testing.assert_allclose(program.run(bins)[0][0], wanted.clip(-32768, 32767), rtol=0, atol=32)


SLOW = ("host:avx2", "host:portable", "c", "cv32e40p", "rv32imfc", "pulp", "pulp-ne16", "vta")


@pytest.mark.parametrize(
    ("target", "fixed"),
    [
        ("host", False),
        ("rv32imc", True),
        *(pytest.param(t, f, marks=pytest.mark.slow) for t in SLOW for f in (False, True)),
    ],
)
def test_compiled(target, fixed):
    stage = cepstra("torch", fixed)
    program = program_of(stage.graph({}), target)
    assert_same(program.run(PCM)[0], interpret(stage.graph({}), PCM[None])[0], relative=1e-5)
    spectrum = audio.stft(48, 12, stream=True, fixed=fixed)
    there_and_back = ew.compile(ew.chain(spectrum, audio.istft(spectrum)), chip(target))
    np.testing.assert_array_equal(streamed(there_and_back, PCM[:100], 36), PCM[:100])
    if fixed:
        for built in program, there_and_back:
            assert not re.search(r"\b(float|double)\b", built._artifact.files["model.c"].decode())


CLIP, STREAM = audio.stft(64, 16, samples=640), audio.stft(64, 16, stream=True, history=4)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: audio.stft(64, 16), "give samples"),
        (lambda: audio.stft(64.0, 16, samples=99), "length must be a whole number"),
        (lambda: audio.stft(64, 16, samples=20), "at least 33"),
        (lambda: audio.stft(64, 16, samples=99, like="kaldi"), "'librosa'"),
        (lambda: audio.stft(64, 16, samples=99, window=np.ones(65)), "at most 64"),
        (lambda: audio.stft(64, 16, samples=99, window=[1, np.nan]), "finite"),
        (lambda: audio.stft(64, 16, samples=99, history=3), "stream=True"),
        (lambda: audio.stft(64, 16, samples=20, stream=True), "multiple of 16"),
        (lambda: audio.stft(321, 160, samples=999, fixed=True), "prime factor"),
        (lambda: audio.mel(CLIP, 8), "rate"),
        (lambda: audio.mel(CLIP, 8, rate=8000, high=5000), "high must be"),
        (lambda: audio.mel(CLIP, np.ones((8, 33))), r"\[33, bands\]"),
        (lambda: audio.mel(CLIP, 8, rate=8000, floor=1), "give log too"),
        (lambda: audio.mel(CLIP, 8, rate=8000, log="ln", offset=0), "silence"),
        (lambda: audio.mel(STREAM, 8, rate=8000, log="db", span=80), "whole clip"),
        (lambda: audio.mfcc(audio.mel(STREAM, 8, rate=8000), 4), "log='db'"),
        (lambda: audio.mfcc(CLIP, 4), "result of mel"),
        (lambda: audio.normalised(audio.spectrogram(CLIP), [1, 2]), "or 33"),
        (lambda: audio.istft(STREAM), "history"),
        (lambda: audio.istft(audio.stft(64, 64, stream=True)).graph({}), "no inverse"),
        (lambda: audio.spectrogram(audio.stft(64, 16, stream=True, fixed=True)).graph({}), "need a log"),
        (lambda: CLIP.graph({"pcm": (1, 99)}), "its shape is fixed"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(ew.EdgewrightError, match=words):
        make()
