"""Takes the noise out of speech. Every step from PCM to PCM runs in the generated C, on the simulated chip."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx.parser
import soundfile
from rich.progress import track

import edgewright as ew
from edgewright import audio
from examples import common, sounds
from examples.sounds import RATE

HERE = Path(__file__).parent
_SETTINGS = 0, 6, 12, 24, 60  # of the knob, in dB
_SCORED = 144_160  # samples
# DNSMOS P.835 (Reddy, Gopal and Cutler, 2022) maps its network's outputs to listeners' scores by these polynomials.
_SCORES = {
    "speech": (-0.08397278, 1.22083953, 0.0052439),
    "background": (-0.13166888, 1.60915514, -0.39604546),
    "overall": (-0.06766283, 1.11546468, 0.04602535),
}


def graph(text: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')


def knob(shape: str, has_input: bool) -> onnx.ModelProto:
    """Lets back in a share of what was removed, so that nothing falls by more than `most_db`."""
    return graph(f"""knob (float{shape} cleaned, {f"float{shape} noisy, " * has_input}float[1] most_db)
        => (float{shape} mixed) <float nepers = {{-0.115129255}}{", float noisy = {1.0}" * (not has_input)}> {{
        exponent = Mul(most_db, nepers)  share = Exp(exponent)
        removed = Sub(noisy, cleaned)  back = Mul(removed, share)  mixed = Add(cleaned, back)
    }}""")


def denoiser(model: Path, hop: int, window: str) -> tuple[object, dict[str, str], int]:
    """The chain, its state, and the length of a frame."""
    first, result, state = common.fed_back(model)
    size, is_complex = int(np.prod(first.shape)), first.shape[-1] == 2
    if np.prod(result.shape) != size or (length := 2 * (size // (1 + is_complex) - 1)) < hop:
        raise common.Refusal(f"{model} must take one frame's magnitudes and give gains, or take and give its spectrum")
    hops = audio.stft(length, hop, stream=True, window=window)
    shape = str([1, 1, length // 2 + 1, *[2] * is_complex])
    if not is_complex:
        return audio.masked(audio.spectrogram(hops, power=1), ew.chain(model, knob(shape, False))), state, length
    both = graph(
        f"both (float{shape} x) => (float{shape} y, float{shape} kept) {{ y = Identity(x) kept = Identity(x) }}"
    )
    return ew.chain(hops, both, model, knob(shape, True), audio.istft(hops), links={"kept": "noisy"}), state, length


def denoised(program, pcm: np.ndarray, most_db: float, delay: int, shown: bool = False) -> np.ndarray:
    hop = program.inputs[0].shape[-1]
    hops = np.pad(pcm, (0, delay + -(len(pcm) + delay) % hop)).reshape(-1, 1, hop)
    program.reset()
    calls = (
        program.run(own, np.float32([most_db]))[0]
        for own in track(hops, "denoising", disable=not shown, transient=True)
    )
    return np.concatenate(list(calls), axis=None)[delay:][: len(pcm)]


def scorer():
    """Of a clip's first nine seconds. The network comes with Microsoft's speechmos package."""
    program = ew.compile(files("speechmos") / "dnsmos_models/sig_bak_ovr.onnx")

    def scores(pcm: np.ndarray) -> list[float]:
        [[raw]] = program.run(np.resize(pcm, (1, _SCORED)) / np.float32(32768))
        return [np.polyval(terms, value) for terms, value in zip(_SCORES.values(), raw)]

    return scores


def main() -> None:
    parser = common.options("speech", __doc__, HERE / "denoiser.onnx", "rv32imfc")
    parser.add_argument("sound", nargs="?", type=Path, default=HERE / "noisy.wav", help="at any rate")
    parser.add_argument("--most-db", type=common.within(0, 100), default=24, help="the knob: the most that it removes")
    parser.add_argument("--hop", type=common.within(16, 4096, int), default=256, help="samples a call, for your model")
    parser.add_argument("--window", default="sqrt_hann", help="for your model: hann, rectangular and so on")
    parser.add_argument("--no-scores", action="store_true", help="leave DNSMOS out")
    given = parser.parse_args()
    pcm, result = sounds.pcm(sounds.read(given.sound).mean(0)), given.output / f"{given.sound.stem}_denoised.wav"
    chain, state, length = denoiser(given.model, given.hop, given.window)
    program, delay = ew.compile(chain, common.chip_of(given), state=state, name="denoiser"), length - given.hop
    cleaned = denoised(program, pcm, given.most_db, delay, shown=True)
    program.save(given.output)
    common.write(result, lambda stream: soundfile.write(stream, cleaned, RATE, format="WAV"))
    profile = program.profile(np.resize(pcm[len(pcm) // 2 :], (1, given.hop)), np.float32([given.most_db]))
    common.show_costs(profile, f"hop of {given.hop} samples", given.hop / RATE)
    if not given.no_scores:
        here, scores = ew.compile(chain, state=state), scorer()
        print("Predicted quality (DNSMOS P.835, from 1 to 5), with the same library built for this machine:")
        print("   --most-db", *(f"{name:>10}" for name in _SCORES))
        for setting in sorted({*_SETTINGS, given.most_db}):
            found = scores(denoised(here, pcm[:_SCORED], setting, delay))
            print(f"{setting:12g}", *(f"{own:10.2f}" for own in found), *["<- written"] * (setting == given.most_db))
    print(f"\nWrote {result}, and the C library beside it.")


if __name__ == "__main__":
    common.run(main)
