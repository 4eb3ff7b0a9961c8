"""How good the examples' models are, on data that their training never saw."""

import csv
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tables import Table

sys.path.insert(0, str(Path(__file__).parents[1]))
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import edgewright as ew
from examples import pictures, sounds
from examples.detector import __main__ as detector
from examples.detector import boxes, signs
from examples.siren import __main__ as siren
from examples.siren import street
from examples.speech import __main__ as speech
from support.audio import si_sdr

_STREETS, _SCENES = 40, 200


def denoising(folder: Path) -> Iterator[Table]:
    noisy, clean = (
        [sounds.read(path)[0] for path in sorted(folder.parent.glob(f"data/audio/speech?_{kind}.wav"))]
        for kind in ("noisy", "clean")
    )
    table, scores = Table(f"Means of {len(noisy)} recordings", ["SI-SDR, dB", "DNSMOS"], mean=False), speech.scorer()
    for title, model, most_db in (
        ("As recorded", speech.HERE / "denoiser.onnx", 0),
        ("Ours, with `--most-db 12`", speech.HERE / "denoiser.onnx", 12),
        ("Ours, with `--most-db 24`", speech.HERE / "denoiser.onnx", 24),
        ("GTCRN as `--model`, with `--most-db 24`", folder / "gtcrn_stream.onnx", 24),
    ):
        chain, state, length = speech.denoiser(model, 256, "sqrt_hann")
        program = ew.compile(chain, state=state)
        found = [speech.denoised(program, sounds.pcm(own), most_db, length - 256) for own in noisy]
        figures = [(si_sdr(own / 32768, wanted), scores(own)[-1]) for own, wanted in zip(found, clean)]
        table.counts(title, np.mean(figures, 0), ".2f")
    yield table


def sirens(folder: Path) -> Iterator[Table]:
    program, right, errors = siren.listener(siren.MODEL, "host"), [], []
    for seed in range(1, _STREETS + 1):
        truth = siren.passing(seed)
        ends, chances, places = siren.listen(program, truth.sound)
        right += list((chances > 0.5) == truth.sounding[ends])
        errors += list((places / truth.places[ends])[truth.sounding[ends]])
    table, audio = Table("The tracker", ["result"], mean=False), folder.parent / "data/audio"
    table.row(f"{_STREETS} simulated streets: hops in which it is right about a siren", [f"{np.mean(right):.0%}"])
    table.row("The median error of the angle", [f"{np.median(np.abs(np.angle(errors, deg=True))):.1f}°"])
    table.row("The median error of the distance", [f"{np.median(np.abs(np.abs(errors) - 1)):.0%}"])
    heard = {"1": [], "0": []}
    for row in csv.DictReader((audio / "sounds.csv").read_text("utf-8").splitlines()):
        ends, chances, _ = siren.listen(program, street.played(sounds.read(audio / row["file"])[0]))
        heard[row["is_siren"]].append(siren.steadiest(ends, chances) > 0.5)
    for title, own in zip(("Real sirens that it finds", "Other real sounds that it takes for one"), heard.values()):
        table.row(title, [f"{sum(own)} of {len(own)}"])
    yield table


def road_signs(_: Path) -> Iterator[Table]:
    program, right, found, drawn = ew.compile(detector.MODEL), 0, 0, 0
    camera, chance = pictures.Camera(program, Namespace(pixels=(0, 1), bgr=False)), np.random.default_rng(1)
    for _ in range(_SCENES):
        image, truths = signs.scene(chance, signs.photo("china.jpg"), 256)
        seen = detector.detect(program, camera, image, detector.LEAST)
        found, drawn = found + len(seen), drawn + len(truths)
        for kind, box in truths:
            right += any(own.kind == kind and boxes.overlap(own.corners, box / 256) > 0.5 for own in seen)
    table = Table("At an overlap of 0.5", ["signs", "precision", "recall"], mean=False)
    table.row(f"{_SCENES} scenes on an unseen photograph", [str(drawn), f"{right / found:.1%}", f"{right / drawn:.1%}"])
    yield table
