"""Hears a siren with four microphones, and tracks its angle and distance. From PCM on, it is the generated C."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import edgewright as ew
from edgewright import audio
from examples import common, sounds
from examples.siren import street
from examples.sounds import RATE

MODEL = Path(__file__).with_name("tracker.onnx")
_STEADY_SECONDS, _SECONDS, _SOUNDING = 1, 12, (2, 11)


def listener(model: Path, chip):
    first, result, state = common.fed_back(model)
    if len(first.shape) != 4 or first.shape[::3] != (4, 2) or np.prod(result.shape) != 4:
        raise common.Refusal(f"{model} must take spectra as [4, frames, bins, 2], and give four numbers")
    length = 2 * (first.shape[2] - 1)
    hops = audio.stft(length, length, stream=True, channels=4, history=first.shape[1])
    chain = ew.chain(hops, model, orders={first.name: (0, 1, 2, 3)})
    return ew.compile(chain, chip, state=state, name="siren")


def passing(seed: int) -> street.Scene:
    return street.scene(np.random.default_rng(seed), _SECONDS, _SOUNDING, _SECONDS / 2)


def hops_of(program, sound: np.ndarray) -> np.ndarray:
    hop = program.inputs[0].shape[-1]
    return np.pad(sounds.pcm(sound), ((0, 0), (0, -sound.shape[1] % hop))).reshape(4, -1, hop).swapaxes(0, 1).copy()


def listen(program, sound: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each hop: its last sample, the chance of a siren, and its place as a complex number."""
    program.reset()
    chances, cosines, sines, distances = np.stack([program.run(own)[0].ravel() for own in hops_of(program, sound)]).T
    ends = np.minimum((1 + np.arange(len(chances))) * program.inputs[0].shape[-1], sound.shape[1]) - 1
    return ends, chances, distances * np.exp(1j * np.arctan2(sines, cosines))


def steadiest(ends: np.ndarray, chances: np.ndarray) -> float:
    """The greatest mean chance over a second."""
    count = np.searchsorted(ends, _STEADY_SECONDS * RATE) + 1
    return np.convolve(chances, np.ones(count) / count).max()


def draw(sound, ends, chances, places, truth: street.Scene | None, path: Path) -> None:
    figure, times = Figure((8, 7), layout="constrained"), ends / RATE
    spectrum, *rows = figure.subplots(4, sharex=True)
    audible = sound[0] + 1e-6 * np.cos(np.arange(sound.shape[1]) ** 2)  # silence has no level in dB
    spectrum.specgram(audible, NFFT=512, Fs=RATE, noverlap=256, cmap="magma")
    spectrum.set(ylabel="Hz", ylim=(0, 4000))
    tracks = {"network": (chances, places), **({"truth": (truth.sounding[ends], truth.places[ends])} if truth else {})}
    for (name, (sure, own)), style in zip(tracks.items(), ({"lw": 0, "marker": ".", "ms": 4}, {"lw": 1, "c": "k"})):
        angles = np.where(sure > 0.5, np.angle(own, deg=True), np.nan)
        angles[np.flatnonzero(np.abs(np.diff(angles)) > 180)] = np.nan
        for row, values in zip(rows, (sure, angles, np.where(sure > 0.5, np.abs(own), np.nan))):
            row.plot(times, values, label=name, **style)
    rows[0].set(ylabel="siren", ylim=(-0.05, 1.05))
    rows[0].legend()
    rows[1].set(ylabel="degrees to the left", ylim=(-180, 180), yticks=range(-180, 181, 90))
    rows[2].set(ylabel="metres", xlabel="seconds", ylim=(0, None))
    common.write(path, lambda stream: figure.savefig(stream, dpi=100))


def main() -> None:
    parser = common.options("siren", __doc__, MODEL, "rv32imfc")
    parser.add_argument("recordings", nargs="*", type=Path, help="of four channels; others are played from ahead")
    parser.add_argument("--seed", type=common.within(1, 10**9, int), default=1, help="of the simulated street")
    given = parser.parse_args()
    if len({path.stem for path in given.recordings}) < len(given.recordings):
        raise common.Refusal("two recordings have one name, and so would their pictures: give them in separate runs")
    for path in given.recordings:
        sounds.read(path)  # to refuse it before anything is written
    program = listener(given.model, common.chip_of(given))
    program.save(given.output)
    for path in given.recordings:
        sound = own if len(own := sounds.read(path)) == 4 else street.played(own.mean(0))
        ends, chances, places = listen(program, sound)
        draw(
            sound, ends, chances, places if len(own) == 4 else places * np.nan, None, given.output / f"{path.stem}.png"
        )
        print(f"{(sure := steadiest(ends, chances)):4.0%}  {'siren' if sure > 0.5 else 'none '}  {path}")
    if not given.recordings:
        sound = (truth := passing(given.seed)).sound
        ends, chances, places = listen(program, sound)
        draw(sound, ends, chances, places, truth, given.output / "street.png")
        errors = (places / truth.places[ends])[truth.sounding[ends]]
        print(f"Whether a siren sounds is right in {np.mean((chances > 0.5) == truth.sounding[ends]):.0%} of the hops.")
        print(f"The median error is {np.median(np.abs(np.angle(errors, deg=True))):.1f} degrees,", end=" ")
        print(f"and {np.median(np.abs(np.abs(errors) - 1)):.0%} of the distance.")
    hop = hops_of(program, sound)[0]
    common.show_costs(program.profile(hop), f"hop of 4 x {hop.shape[1]} samples", hop.shape[1] / RATE)
    print(f"The pictures and the C library are in {given.output}.")


if __name__ == "__main__":
    common.run(main)
