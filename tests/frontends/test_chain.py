"""Chains of models, beside the same models run one after another."""

import re

import numpy as np
import pytest

import edgewright as ew
from edgewright import audio
from edgewright.frontends.bound import bound
from edgewright.ir.graph import interface, module_fact
from edgewright.ir.interpret import interpret
from support.audio import evaluated, noise, recording, si_sdr, streamed
from support.compiled import assert_same, chip, onnx_runtime, shared
from support.onnx_models import Live, Writer, single_node

X = np.random.default_rng(0).standard_normal((2, 3, 4)).astype(np.float32)
NEGATE = single_node("Neg", Live(X.shape))


def names(module):
    return [[name for name, _ in side] for side in interface(module)]


def accumulator():
    writer = Writer()
    total = writer.node("Add", writer.input("x", X.shape), writer.input("sum", X.shape))
    return writer.model(writer.node("Abs", total), total)


@pytest.mark.parametrize(
    ("shape", "move"),
    [
        ((1, 2, 1, 3, 4), lambda x: x[None, :, None]),
        ((1, 24), lambda x: x.reshape(1, 24)),
        ((3, 1, 4, 2), lambda x: x.transpose(1, 2, 0)[:, None]),
        (("a", "b", "c"), lambda x: x),
        (("batch", "rows", 4), lambda x: x),
        (("batch", "size"), lambda x: x.reshape(1, 24)),
    ],
)
def test_layouts_are_joined(shape, move):
    [found] = interpret(ew.chain(NEGATE, single_node("Exp", Live(shape))).graph({}), X)
    assert_same(found, np.exp(move(-X)))


def test_equal_axes_get_a_warning_unless_their_order_is_known():
    def notes(*stages, **options):
        return "".join(module_fact(ew.chain(*stages, **options).graph({}), "notes", ()))

    front, model = audio.mel(audio.stft(32, 16, samples=48), 4, rate=16000), single_node("Neg", Live((1, 4, 4)))
    image = single_node("Neg", Live((1, 3, 8, 8)))
    assert "orders={'x0': (0, 1, 2)}" in notes(front, model)
    assert not notes(front, model, orders={"x0": (0, 1, 2)})
    assert not notes(front, single_node("Neg", Live((1, "a", "b")))) + notes(image, image)
    found = evaluated(ew.chain(front, model, orders={"x0": (0, 2, 1)}), noise(48))
    assert_same(found, -evaluated(front, noise(48)).transpose(0, 2, 1))


def quantised(dtype, scale, zero, floats_in, floats_out):
    writer, quant = Writer(), (np.float32(scale), dtype(zero))
    x = writer.input("x", X.shape, np.float32 if floats_in else dtype)
    x = writer.node("DequantizeLinear", writer.node("QuantizeLinear", x, *quant) if floats_in else x, *quant)
    return writer.model(x if floats_out else writer.node("QuantizeLinear", x, *quant))


@pytest.mark.parametrize("floats", [(a, b) for a in (False, True) for b in (False, True)])
def test_scales_are_joined_by_real_values(floats):
    first, second = quantised(np.int8, 0.03, 5, True, floats[0]), quantised(np.uint8, 0.0171, 120, floats[1], True)
    [real] = onnx_runtime(quantised(np.int8, 0.03, 5, True, True), X)
    [wanted] = onnx_runtime(quantised(np.uint8, 0.0171, 120, True, True), real)
    [found] = interpret(ew.chain(first, second).graph({}), X)
    assert np.abs(found - wanted).max() < 0.0172 and np.mean(found != wanted) < 0.3


def test_fixed_point_reaches_a_model_that_quantises_its_own_input_without_floats(tmp_path):
    writer = Writer()
    model = writer.model(writer.node("QuantizeLinear", writer.input("x", (1, 9, 1)), np.float32(0.1), np.int8(3)))
    front = audio.spectrogram(audio.stft(16, 16, stream=True, fixed=True), log="ln")
    (program := ew.compile(ew.chain(front, model), "c")).save(tmp_path)
    assert not re.search(r"\bfloat\b", (tmp_path / "model.c").read_text())
    assert_same(
        program.run(noise(16))[0], onnx_runtime(model, evaluated(front, noise(16)).astype("f").reshape(1, 9, 1))[0]
    )


def test_other_ports_become_the_chains_and_can_be_state():
    both = ew.chain(accumulator(), accumulator())
    assert names(both.graph({})) == [["x", "sum", "sum_2"], ["t1", "t0_2", "t0"]]
    program = ew.compile(both, "c", state={"t0": "sum", "t0_2": "sum_2"})
    for wanted in 1, 3, 6:
        assert_same(program.run(X)[0], wanted * np.abs(X))
    program.reset()
    assert_same(program.run(X)[0], np.abs(X))


def test_links_constants_and_nesting():
    subtract = single_node("Sub", Live(X.shape), Live(X.shape))
    linked = ew.chain(accumulator(), subtract, links={"t0": "x1"})
    module = bound(ew.chain(NEGATE, linked), {"sum": X * 3}).graph({})
    assert names(module) == [["x0"], ["t0"]]
    assert_same(interpret(module, X)[0], np.abs(2 * X) - 2 * X)
    swapped = ew.chain(single_node("Exp", Live(X.shape)), subtract, links={"t0": "x1"}).graph({})
    assert_same(interpret(swapped, X, 2 * X)[0], 2 * X - np.exp(X))


def test_a_stablehlo_stage_has_its_inputs_names():
    jax = pytest.importorskip("jax")
    module = ew.chain(NEGATE, jax.jit(lambda a, b: a - 2 * b).lower(X, X), links={"t0": "b"}).graph({})
    assert names(module)[0] == ["x0", "a"]
    assert_same(interpret(module, X, 3 * X)[0], 3 * X + 2 * X)


def test_an_output_of_varying_size_ends_a_chain():
    model = single_node("NonZero", Live(X.shape))
    [found] = interpret(ew.chain(single_node("Relu", Live(X.shape)), model).graph({}), X)
    np.testing.assert_array_equal(found, np.nonzero(X > 0))
    with pytest.raises(ew.EdgewrightError, match="depends on data"):
        ew.chain(model, single_node("Neg", Live((3, 24), np.int64))).graph({})


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ew.chain(), "needs stages"),
        (lambda: ew.chain(NEGATE, 3), "not int"),
        (lambda: ew.chain(NEGATE, single_node("Neg", Live((2, 3, 5)))), r"f32\[2,3,4\].*cannot feed.*sizes differ"),
        (lambda: ew.chain(NEGATE, single_node("Neg", Live((3, 8)))), "how the axes match"),
        (lambda: ew.chain(NEGATE, single_node("Neg", Live(X.shape, np.int32))), "without a scale"),
        (lambda: ew.chain(NEGATE, NEGATE, orders={"x0": (0, 1, 2)}), "joined are 'x0_2'"),
        (lambda: ew.chain(NEGATE, NEGATE, orders={"x0_2": (0, 1)}), "each axis"),
        (lambda: ew.chain(NEGATE, NEGATE, orders={"x0_2": (0, 2, 1)}), "order that is stated"),
        (lambda: ew.chain(NEGATE, NEGATE, orders=(0, 2, 1)), "orders maps"),
        (lambda: ew.chain(NEGATE, NEGATE, links={"t0": "y"}), "'y' is not among the inputs"),
        (lambda: ew.chain(NEGATE, accumulator(), links={"t1": "sum"}), "outputs before that are 't0'"),
        (lambda: ew.chain(NEGATE, ew.chain(NEGATE, accumulator()), links={"t0": "x"}), "fed already"),
        (lambda: bound(ew.chain(NEGATE, NEGATE), {"y": 1}), "inputs are 'x0'"),
    ],
)
def test_refusals(make, words):
    with pytest.raises(ew.EdgewrightError, match=words):
        make().graph({})


@pytest.mark.parametrize("fixed", [False, True])
def test_a_mask_scales_each_bin(fixed):
    writer = Writer()
    low_pass = writer.node("Mul", writer.node("Sign", writer.input("x", (1, 33))), np.float32(np.arange(33) < 16) / 2)
    low, high = (8000 * np.sin(2 * np.pi * k * np.arange(320) / 64) for k in (5, 25))
    magnitudes = audio.spectrogram(audio.stft(64, 16, stream=True, fixed=fixed), power=1)
    found = evaluated(audio.masked(magnitudes, writer.model(low_pass)), np.rint(low + high).astype(np.int16))
    np.testing.assert_allclose(found[0, 112:] * 32768, low[64:-48] / 2, rtol=0, atol=1)


@pytest.mark.slow
def test_a_keyword_is_spotted_from_pcm_in_a_clip_and_in_a_stream():
    def spotter(**options):
        spectrum = audio.stft(512, 320, window_length=480, like="tensorflow", fixed=True, **options)
        front = audio.mfcc(audio.mel(spectrum, 40, rate=16000, low=20, high=4000), 10)
        return ew.compile(ew.chain(front, shared("models/kws_int8.tflite")), chip("c"))

    pcm = recording("word_yes")
    [scores] = spotter(samples=16000).run(pcm)
    assert np.load(shared("data/kws.npz"))["classes"][scores.argmax()] == "yes"
    stream = spotter(stream=True, history=49)
    results = [stream.run(hop)[0] for hop in np.pad(pcm, (160, 160))[:-320].reshape(-1, 320)]
    np.testing.assert_array_equal(results[-1], scores)
    assert results[0].argmax() != scores.argmax()


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [False, True])
def test_gtcrn_denoises_pcm_as_it_does_in_onnx_runtime(fixed):
    spectrum = audio.stft(512, 256, stream=True, window="sqrt_hann", fixed=fixed)
    denoiser = ew.chain(spectrum, shared("models/gtcrn_stream.onnx"), audio.istft(spectrum))
    program = ew.compile(denoiser, state={f"{name}_cache_out": f"{name}_cache" for name in ("conv", "tra", "inter")})
    found = si_sdr(streamed(program, recording("speech1_noisy"), 256), recording("speech1_clean"))
    assert found == pytest.approx(11.4, abs=0.05)


@pytest.mark.slow
def test_dnsmos_scores_pcm_as_it_does_behind_librosa():
    spectrum = audio.stft(321, 160, samples=144000, like="librosa")
    front = audio.normalised(audio.mel(spectrum, 120, rate=16000, log="db", span=80, relative=True), -40, 40)
    program = ew.compile(ew.chain(front, shared("models/dnsmos_p808.onnx")))
    assert program.run(recording("speech1_noisy")[:144000])[0].item() == pytest.approx(2.56, abs=0.005)


@pytest.mark.slow
def test_a_pytorch_module_is_a_stage():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(4, 5).eval(), torch.from_numpy(X)
    assert_same(interpret(ew.chain(NEGATE, (layer, (x,))).graph({}), X)[0], layer(-x).detach().numpy())
