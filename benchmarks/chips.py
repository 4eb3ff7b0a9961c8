"""Every family of accelerator on the same models, and the figures that only one family has."""

import subprocess
import sys
import tempfile
import warnings
import wave
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from held_out import outputs, stored
from tables import Table, tiny_models

import edgewright as ew

EXACT, ANALOG, REAL = ("dimc", "cgra", "vsa", "fibha", "tiled"), ("aimc", "rram"), ("flexnlp", "spiking")
DATA = {"kws": ("kws", 1), "ic": ("ic", 1), "vww": ("vww", 255), "mnist_lstm": ("mnist", 255)}  # and what divides it
_CALIBRATION, _UNSEEN, _FRAME, _HOP = 16, 200, 512, 128
_TOO_SLOW = 50_000_000  # cycles, to simulate for every sample


@cache
def _data(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first samples, for calibration; the last, and their labels."""
    data = np.load(folder.parent / f"data/{DATA[name][0]}.npz")
    x, count = data["x"].astype(np.float32) / DATA[name][1], min(_UNSEEN, len(data["y"]) - _CALIBRATION)
    return x[:_CALIBRATION], x[-count:], data["y"][-count:]


def _program(folder: Path, name: str, target: str, **settings: float):
    path, chip = folder / f"{name}_{'f32' if target in REAL else 'int8'}.tflite", ew.target(target, **settings)
    if target not in (*ANALOG, *REAL):
        return ew.compile(path, chip)
    return ew.compile(path, chip, rounding="hardware", calibration=stored(ew.compile(path), _data(folder, name)[0]))


def _top1(program, x: np.ndarray, y: np.ndarray) -> str:
    return f"{np.mean(outputs(program, x).reshape(len(y), -1).argmax(1) == y):.1%}"


def _cell(folder: Path, name: str, target: str) -> str:
    try:
        program, (_, x, y) = _program(folder, name, target), _data(folder, name)
    except ew.EdgewrightError:
        return "does not fit"
    profile = program.profile(stored(program, x[0]))
    if not profile.offloaded and target != "cv32e40p":
        return "none offloaded"
    # A plain core gives what the host does, which is quicker to ask.
    judged = _program(folder, name, "host") if target == "cv32e40p" else program
    accuracy = _top1(judged, x, y) if profile.cycles < _TOO_SLOW else "not run"
    energy = float(f"{profile.energy_uj:.3g}")
    return f"{profile.cycles / 1e3:,.0f}k, {energy:,g} µJ<br>{accuracy}, {profile.offloaded:.0%}"


def chips(folder: Path) -> list[Table]:
    table = Table("Cycles, energy<br>top-1, offloaded", list(DATA), mean=False)
    with warnings.catch_warnings(action="ignore"):
        for target in "cv32e40p", *EXACT, *ANALOG, *REAL:
            table.row(f"`{target}`", [_cell(folder, name, target) for name in DATA])
    return [table]


def hybrids(folder: Path) -> list[Table]:
    table, models = (
        Table("`fibha`, 128 multipliers: cycles, µJ", ("kws", "ic", "vww"), mean=False),
        tiny_models(folder)[:3],
    )

    def cycles(path: Path, **settings: int) -> str:
        try:
            profile = ew.compile(path, ew.target("fibha", **settings)).profile()
        except ew.EdgewrightError:
            return "does not fit"
        built = next(line for layer in profile.layers for line in layer.chosen if "as built" in line)
        return f"{profile.cycles:,}, {profile.energy_uj:.3g}" + (
            "" if "dedicated" in settings else f" ({built.split(': ')[1].split(' layers')[0]})"
        )

    for kib in 384, 48:
        for title, style in (
            ("shared engines", {"dedicated": 0}),
            ("an engine a layer", {"dedicated": 99}),
            ("hybrid", {}),
        ):
            table.row(f"{kib} KiB, {title}", [cycles(path, bram=kib << 10, **style) for path in models])
    return [table]


def _recording(folder: Path, name: str) -> np.ndarray:
    with wave.open(str(folder.parent / f"data/audio/{name}.wav")) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(1 << 15)


def _denoised(stages, noisy: np.ndarray, seen: list | None = None) -> np.ndarray:
    """`stages` are DTLN's two, as functions of a frame and a state. `seen` gets their inputs."""
    padded, states = np.pad(noisy, (_FRAME - _HOP, _FRAME)), np.zeros((2, 1, 2, 128, 2), np.float32)
    result = np.zeros(len(padded))

    def through(number: int, frame: np.ndarray) -> np.ndarray:
        given = frame.astype(np.float32)[None, None], states[number].copy()
        found, states[number] = stages[number](*given)
        if seen is not None:
            seen[number].append(given)
        return found.ravel()

    for start in range(0, len(padded) - _FRAME, _HOP):
        spectrum = np.fft.rfft(padded[start : start + _FRAME])
        result[start : start + _FRAME] += through(1, np.fft.irfft(spectrum * through(0, np.abs(spectrum))))
    return result[_FRAME - _HOP :][: len(noisy)]


def _si_sdr(found: np.ndarray, clean: np.ndarray) -> float:
    target = clean * (found @ clean) / (clean @ clean)
    return 10 * np.log10(np.sum(target**2) / np.sum((found - target) ** 2))


def denoiser(folder: Path) -> list[Table]:
    paths, seen = [folder / f"dtln_{number}.onnx" for number in (1, 2)], [[], []]
    sessions = [onnxruntime.InferenceSession(path) for path in paths]
    names = [[port.name for port in session.get_inputs()] for session in sessions]
    outside = [lambda *given, s=s, n=n: s.run(None, dict(zip(n, given))) for s, n in zip(sessions, names)]
    other = [
        _recording(folder, name)[:16_000] for name in ("word_yes", "cc0_other_crowd", "word_no", "cc0_other_train")
    ]
    _denoised(outside, np.concatenate([other[0] + other[1] / 4, other[2] + other[3] / 4]), seen)
    programs = [
        ew.compile(path, "flexnlp", rounding="hardware", calibration=dict(zip(own, map(np.stack, zip(*calls)))))
        for path, own, calls in zip(paths, names, seen)
    ]
    table = Table("DTLN: SI-SDR, dB", [f"speech{number}" for number in (1, 2, 3)], mean=False)
    pairs = [[_recording(folder, f"{name}_{kind}") for kind in ("noisy", "clean")] for name in table.models]
    table.counts("The noisy input", [_si_sdr(*pair) for pair in pairs], ".2f")
    for title, stages in ("ONNX Runtime", outside), ("`flexnlp`", [program.run for program in programs]):
        table.counts(title, [_si_sdr(_denoised(stages, noisy), clean) for noisy, clean in pairs], ".2f")
    return [table]


def behaviours(folder: Path) -> list[Table]:
    (_, x, y), ages = _data(folder, "kws"), {"a second": 1, "a day": 86_400, "ten years": 3.2e8}
    aged = Table("`rram` after", list(ages), mean=False)
    aged.row("`kws`: top-1", [_top1(_program(folder, "kws", "rram", age=age), x, y) for age in ages.values()])
    links = Table("`tiled`: bytes a link", ["16", "8", "2", "1"], mean=False)
    links.counts(
        "`vww`: cycles", [_program(folder, "vww", "tiled", link=int(n)).profile().cycles for n in links.models]
    )
    rates = Table("`spiking`: steps", ["float", "8", "16", "64"], mean=False)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        subprocess.run(
            [sys.executable, Path(__file__).parents[1] / "examples/digits/prepare.py"], cwd=scratch, check=True
        )
        model, data = Path(scratch) / "build/float.onnx", dict(np.load(Path(scratch) / "build/samples.npz"))
        x, y, options = data["x"][200:], data["y"][200:], {"rounding": "hardware", "calibration": data["x"][:200]}
        programs = [ew.compile(model, "spiking", steps=int(steps), **options) for steps in rates.models[1:]]
        rates.row("The digit classifier: top-1", [_top1(program, x, y) for program in (ew.compile(model), *programs)])
        rates.row("µJ", ["", *(f"{program.profile(x[0]).energy_uj:.3g}" for program in programs)])
    return [aged, links, rates]
