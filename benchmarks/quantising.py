"""What plain int8 loses, on samples that calibration never saw."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
from held_out import PUBLISHED, Classifier, cost
from tables import Table

import edgewright as ew

_FRAME, _HOP = 512, 128
_STATES = {"tf_op_layer_stack_2": "input_3"}, {"tf_op_layer_stack_5": "input_5"}
Stage = Callable[[np.ndarray], np.ndarray]


def _denoised(noisy: np.ndarray, masker: Stage, finisher: Stage) -> np.ndarray:
    """DTLN: a mask on the spectrum, then a second network on the samples."""
    padded, result = np.pad(noisy, (_FRAME - _HOP, _FRAME)), np.zeros(len(noisy) + 2 * _FRAME)
    for start in range(0, len(noisy) + _FRAME - _HOP, _HOP):
        spectrum = np.fft.rfft(padded[start : start + _FRAME], _FRAME)
        masked = np.fft.irfft(spectrum * masker(np.abs(spectrum).astype(np.float32)[None, None]).ravel())
        result[start : start + _FRAME] += finisher(masked.astype(np.float32)[None, None]).ravel()
    return result[_FRAME - _HOP :][: len(noisy)]


def _in_its_runtime(path: Path, seen: list[np.ndarray]) -> Stage:
    session, state = onnxruntime.InferenceSession(path), [np.zeros((1, 2, 128, 2), np.float32)]

    def run(x: np.ndarray) -> np.ndarray:
        seen.append(x)
        found, state[0] = session.run(
            None, {info.name: value for info, value in zip(session.get_inputs(), (x, *state))}
        )
        return found

    return run


def _si_sdr(found: np.ndarray, clean: np.ndarray) -> float:
    aligned = clean * (found @ clean) / (clean @ clean)
    return 10 * np.log10(aligned @ aligned / np.sum((found - aligned) ** 2))


def _denoiser(folder: Path) -> Table:
    """Each recording is judged with networks calibrated on the other two."""
    paths, names = [folder / f"dtln_{n}.onnx" for n in (1, 2)], [f"speech{n}" for n in (1, 2, 3)]
    noisy, clean = (
        [soundfile.read(folder.parent / f"data/audio/{name}_{kind}.wav")[0] for name in names]
        for kind in ("noisy", "clean")
    )
    seen = [([], []) for _ in names]
    before = [_si_sdr(_denoised(x, *map(_in_its_runtime, paths, own)), y) for x, y, own in zip(noisy, clean, seen)]
    table = Table("DTLN, SI-SDR in dB", [*names, "mean"], mean=False)
    table.counts("Floats, in ONNX Runtime", [*before, np.mean(before)], ".2f")
    for bits in 8, 16:
        after = []
        for held, (x, y) in enumerate(zip(noisy, clean)):
            others = [[np.stack(own[stage]) for n, own in enumerate(seen) if n != held] for stage in range(2)]
            programs = [
                ew.compile(ew.quantize(path, own, state=state, activations=bits))
                for path, own, state in zip(paths, others, _STATES)
            ]
            after.append(
                _si_sdr(
                    _denoised(x, *(lambda frame, program=program: program.run(frame)[0] for program in programs)), y
                )
            )
        lost = np.subtract(before, after)
        table.counts(f"Lost with {bits}-bit activations", [*lost, lost.mean()], ".2f")
    return table


def int8(folder: Path) -> Iterator[Table]:
    classifiers = [Classifier.published(folder, name) for name in PUBLISHED]
    models = [ew.quantize(one.model, one.given[0][:200], integer_io=True) for one in classifiers]
    table = Table("Calibrated on 200 samples", list(PUBLISHED), mean=False)
    table.counts("Right in LiteRT, in floats", [one.right.mean() for one in classifiers], ".1%")
    table.row("Points lost in int8", [one.loss(model)[1] for one, model in zip(classifiers, models)])
    ours = [cost(model, one.unseen[0][0])[0] for one, model in zip(classifiers, models)]
    theirs = [cost(folder / f"{name}_int8.tflite", one.unseen[0][0])[0] for name, one in zip(PUBLISHED, classifiers)]
    table.ratios("Cycles, of those of the published int8 file", ours, theirs)
    yield table
    yield _denoiser(folder)
