"""TensorFlow Lite Micro's signal library."""

import numpy as np
import pytest
import tflite

from edgewright.errors import ModelError
from support.tflite_checks import MICRO, assert_agrees, assert_agrees_in_turn, assert_compiled_agrees, imported, single
from support.tflite_models import Model, Tensor, constant


def short(*shape):
    return Tensor(shape, "int16")


def levels(size):
    return Tensor([size], "uint32")


def type_of(kind):
    return {"T": getattr(tflite.TensorType, kind.upper())}


def of_every_size(rng, count, dtype):
    """With any number of leading zeros, and around each power of two."""
    bits = np.iinfo(dtype).bits
    values = rng.integers(0, 1 << bits, count, dtype) >> rng.integers(0, bits, count, dtype)
    values[: 3 * bits] = [(2**n + step) % 2**bits for n in range(1, bits + 1) for step in (-2, -1, 0)]
    return values


def transform(kind, length, inverse):
    x, bins = Tensor([3, length if inverse else length - 1], kind), Tensor([3, length + 2], kind)
    operator, source, result = ("SignalIrfft", bins, x) if inverse else ("SignalRfft", x, bins)
    return single(operator, [source], result, fft_length=length, **type_of(kind))


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize(
    ("kind", "length"), [("int16", 4), ("int16", 64), ("int16", 512), ("int32", 16), ("int32", 128), ("float32", 24)]
)
def test_fourier_transform(kind, length, inverse):
    rng, shape = np.random.default_rng(length), (3, length + 2 if inverse else length - 1)
    reach = 1 if kind == "float32" else 2.0 ** (15 if kind == "int16" else 29)
    assert_agrees(transform(kind, length, inverse), MICRO, [rng.uniform(-reach, reach, shape).astype(kind)])


def test_arithmetic_on_levels_of_every_size():
    rng, model, size = np.random.default_rng(0), Model(), 4000
    x, noise, knots = levels(size), levels(size), constant(rng.integers(-3000, 3000, 125), "int16")
    outputs = [
        model.add("SignalFilterBankSquareRoot", [Tensor([size], "uint64"), constant(0)], levels(size)),
        model.add("SignalFilterBankLog", [x], short(size), input_correction_bits=0, output_scale=1600),
        model.add("SignalFilterBankLog", [x], short(size), input_correction_bits=3, output_scale=64),
        model.add("SignalPCAN", [x, noise, knots], levels(size), snr_shift=6),
    ]
    inputs = [of_every_size(rng, size, dtype) for dtype in (np.uint64, np.uint32, np.uint32)]
    assert_agrees(model.to_bytes(outputs), MICRO, inputs)


def front_end(seed):
    """From PCM to the logarithms of bands, as in the keyword spotter that the runtime ships."""
    rng, model, bands = np.random.default_rng(seed), Model(), 6
    frame, scale, noise = short(1, 60), Tensor([], "int32"), levels(bands)
    model.add("SignalFramer", [short(20)], frame, Tensor([], "bool"), frame_size=60, frame_step=20, prefill=True)
    x = model.add("SignalWindow", [frame, constant(np.hanning(60) * 4096, "int16")], short(1, 60), shift=12)
    x = model.add("SignalFftAutoScale", [model.add("RESHAPE", [x, constant([60])], short(60))], short(60), scale)
    x = model.add("SignalRfft", [x], short(66), fft_length=64, **type_of("int16"))
    x = model.add("SignalEnergy", [x], levels(33), start_index=1, end_index=31)
    widths, weights = rng.integers(1, 5, bands + 1), rng.integers(0, 4096, 28)
    starts = np.cumsum(widths) - widths
    tables = [constant(table, "int16") for table in (weights, 4096 - weights, starts + 2, starts, widths)]
    x = model.add("SignalFilterBank", [x, *tables], Tensor([bands], "uint64"), num_channels=bands)
    x = model.add("SignalFilterBankSquareRoot", [x, scale], levels(bands))
    options = {
        "smoothing": 409, "one_minus_smoothing": 15975, "alternate_smoothing": 4983, "min_signal_remaining": 819,
        "alternate_one_minus_smoothing": 11401, "smoothing_bits": 10, "spectral_subtraction_bits": 14,
    }  # fmt: skip
    options |= {"num_channels": bands, "clamping": bool(seed % 2)}
    x = model.add("SignalFilterBankSpectralSubtraction", [x], levels(bands), noise, **options)
    x = model.add("SignalPCAN", [x, noise, constant(rng.integers(0, 300, 125), "int16")], levels(bands), snr_shift=6)
    model.add("SignalFilterBankLog", [x], short(bands), input_correction_bits=3, output_scale=64)
    loudness = [3000, 30000, 0, 0, 0, 1, 1, 40, 500]
    return model.to_bytes(), [[rng.integers(-peak, peak + 1, 20, np.int16)] for peak in loudness]


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(s, marks=pytest.mark.slow) for s in range(2, 30))])
def test_front_end(seed):
    content, samples = front_end(seed)
    assert_agrees_in_turn(content, MICRO, samples)


@pytest.mark.parametrize("target", ["rv32imc", pytest.param("host", marks=pytest.mark.slow)])
def test_front_end_compiled(target, tmp_path):
    content, samples = front_end(0)
    assert_compiled_agrees(content, MICRO, tmp_path, samples, target)


def framer(size, step, count, prefill):
    options = {"frame_size": size, "frame_step": step, "prefill": prefill}
    return single("SignalFramer", [short(2, count * step)], short(2, count, size), Tensor([], "bool"), **options)


def stacker(left, right, step):
    options = {"num_channels": 3, "stacker_left_context": left, "stacker_right_context": right, "stacker_step": step}
    return single("SignalStacker", [short(3)], short(3 * (left + right + 1)), Tensor([], "bool"), **options)


def overlap_add(kind, count, step):
    frames, result = Tensor([2, count, 7], kind), Tensor([2, count * step], kind)
    return single("SignalOverlapAdd", [frames], result, frame_step=step, **type_of(kind))


STREAMS = [
    *(single("SignalDelay", [short(2, 4)], short(2, 4), delay_length=length) for length in (0, 3, 9)),
    *(framer(*form) for form in [(7, 3, 1, False), (7, 2, 2, False), (7, 3, 2, True), (3, 3, 1, False)]),
    *(stacker(*form) for form in [(0, 0, 1), (2, 1, 1), (1, 2, 3), (2, 0, 3)]),
    *(overlap_add(*form) for form in [("int16", 3, 2), ("float32", 1, 3), ("int16", 2, 7)]),
]


@pytest.mark.parametrize("number", range(len(STREAMS)))
def test_stream(number):
    assert_agrees_in_turn(STREAMS[number], MICRO, 8)


def test_an_operators_own_state_changes_only_when_its_branch_is_taken():
    model, delayed, direct = Model(), Model(), Model()
    delayed.add("SignalDelay", [short(4)], short(4), delay_length=3)
    direct.add("SignalDelay", [short(4)], short(4), delay_length=0)
    model.add("IF", [Tensor([], "bool"), short(4)], short(4), then_subgraph_index=delayed, else_subgraph_index=direct)
    samples = [[np.array(n % 3 != 1), np.arange(4, dtype=np.int16) + 10 * n] for n in range(5)]
    assert_agrees_in_turn(model.to_bytes(), MICRO, samples)


REFUSALS = {
    "must be a power of two": transform("int16", 24, False),
    "frame_size must be an integer from 5": framer(3, 5, 1, True),
    "a channel lies outside": single(
        "SignalFilterBank", [levels(3), *[constant([2, 2], "int16")] * 5], Tensor([1], "uint64"), num_channels=1
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusal(reason):
    with pytest.raises(ModelError, match=reason):
        imported(REFUSALS[reason])
