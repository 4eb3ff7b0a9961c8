"""What `tune` gains, on samples that it never saw."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fashion
import numpy as np
import torch
from held_out import CHIP, PUBLISHED, Classifier, cost, outputs, stored
from PIL import Image
from tables import Table

import edgewright as ew

_STEPS = {"kws": 2500, "ic": 1000, "mnist_lstm": 2500, "fashion": 1500}
_GAIN = 2.25
_TILE, _DECIBELS = 48, 30


def _gains(name: str, classifier: Classifier, plain: np.ndarray) -> Table:
    tune = partial(ew.tune, classifier.model, classifier.given, target=CHIP, integer_io=True)
    results, sample = [tune(max_loss=1), tune(max_loss=1, finetune=_STEPS[name])], classifier.unseen[0][0]
    results.append(tune(speedup=_GAIN * results[1].points[0].cycles / plain[0], finetune=_STEPS[name]))
    costs, columns = np.array([cost(result, sample) for result in results]), ("loss", "loss, trained", "speed, trained")
    table = Table(f"`{name}`, {classifier.right.mean():.1%} right; the limit is on", columns, mean=False)
    table.row(f"Points lost on {len(classifier.right):,} samples", [classifier.loss(one)[1] for one in results])
    table.counts("Cycles", costs[:, 0], ",.0f")
    table.ratios("Times as fast as plain int8", [plain[0]] * 3, costs[:, 0])
    table.ratios("Times less energy", [plain[1]] * 3, costs[:, 1])
    table.counts("Times as fast as floats", cost(classifier.model, sample)[0] / costs[:, 0], ".0f")
    return table


def _plain(classifier: Classifier) -> object:
    return ew.quantize(classifier.model, classifier.given[0][:500], integer_io=True)


def _published(name: str):
    def section(folder: Path) -> Iterator[Table]:
        classifier = Classifier.published(folder, name)
        yield _gains(name, classifier, cost(_plain(classifier), classifier.unseen[0][0]))

    section.__name__ = name
    return section


def trained(_: Path) -> Iterator[Table]:
    """Its plain int8 is that of the narrowest version which loses at most a point."""
    full, *narrowed = (fashion.trained(width) for width in fashion.WIDTHS)
    models = [_plain(classifier) for classifier in (full, *narrowed)]
    losses, costs = [full.loss(model) for model in models], [cost(model, full.unseen[0][0]) for model in models]
    table = Table("`fashion` in int8, by the width of its first layer", [*map(str, fashion.WIDTHS)], mean=False)
    table.row("Points lost", [text for _, text in losses])
    table.counts("Cycles", [cycles for cycles, _ in costs], ",.0f")
    yield table
    yield _gains(
        "fashion", full, min((own for own, (loss, _) in zip(costs, losses) if loss <= 1), key=lambda own: own[0])
    )


def _tiles(folder: Path, *names: str) -> np.ndarray:
    photos = [
        np.asarray(Image.open(folder.parent / f"data/images/{name}.png").convert("L"), np.float32) / 255
        for name in names
    ]
    places = (
        (photo, y, x)
        for photo in photos
        for y in range(0, len(photo) - _TILE, 64)
        for x in range(0, photo.shape[1] - _TILE, 64)
    )
    return np.stack([photo[None, y : y + _TILE, x : x + _TILE] for photo, y, x in places])


def image_filter(folder: Path) -> Iterator[Table]:
    """A Gaussian blur, a diagonal motion blur, and sharpening."""
    bell = np.exp(-((np.arange(9) - 4) ** 2) / 6)
    kernels = np.outer(bell, bell) / bell.sum() ** 2, np.eye(7) / 7, np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])
    network = torch.nn.Sequential(*(torch.nn.Conv2d(1, 1, len(kernel), bias=False) for kernel in kernels))
    for layer, kernel in zip(network, kernels):
        layer.weight.data[...] = torch.tensor(kernel)
    given, unseen = _tiles(folder, "astronaut", "coffee"), _tiles(folder, "camera", "chelsea")
    model, wanted = (
        torch.export.export(network.eval(), (torch.tensor(given[:1]),)),
        network(torch.tensor(unseen)).detach().numpy(),
    )
    results = (
        ew.quantize(model, given, integer_io=True),
        ew.tune(model, given, min_quality=_DECIBELS, target=CHIP, integer_io=True),
    )
    costs, table = (
        np.array([cost(result, unseen[0]) for result in results]),
        Table("An image filter", ("plain int8", "as tuned"), mean=False),
    )
    errors = (((outputs(ew.compile(result), unseen)[:, 0] - wanted) ** 2).mean((1, 2, 3)) for result in results)
    table.counts(
        f"PSNR on {len(unseen)} tiles of unseen photos, dB", [np.mean(-10 * np.log10(own)) for own in errors], ".1f"
    )
    table.counts("Cycles", costs[:, 0], ",.0f")
    table.ratios("Times as fast as plain int8", [costs[0, 0]] * 2, costs[:, 0])
    table.ratios("Times less energy", [costs[0, 1]] * 2, costs[:, 1])
    table.counts("Times as fast as floats", cost(model, unseen[0])[0] / costs[:, 0], ".0f")
    yield table


def prediction(folder: Path) -> Iterator[Table]:
    classifier, columns = Classifier.published(folder, "kws"), ("outputs", "scores", "none")
    results, seconds = [], []
    for predictor in columns:
        start = time.perf_counter()
        results.append(ew.tune(classifier.model, classifier.given, max_loss=1, predictor=predictor, trials=6000))
        seconds.append(time.perf_counter() - start)
    table = Table("`kws`, 6,000 trials, by `predictor`", [f"`{column}`" for column in columns], mean=False)
    table.counts("Seconds in all, measured", seconds, ".0f")
    table.ratios("Times as quick as measuring every trial", [seconds[-1]] * 3, seconds)
    table.counts(
        "Nominal speed-up of the chosen point", [1 / result.points[result.chosen].cost for result in results], ".2f"
    )
    table.row("Its points lost on unseen samples", [classifier.loss(result)[1] for result in results])
    for gain in 1.5, 2:
        lines = (
            [(1 / point.cost, result.points[0]._expected - point._expected) for point in result.points]
            for result in results
        )
        table.counts(
            f"Points expected to be lost at a speed-up of {gain}",
            [np.interp(gain, *zip(*line)) for line in lines],
            ".1f",
        )
    yield table


def controller(folder: Path) -> Iterator[Table]:
    """The deadline is a tenth above the plain point's time, and the clock is halved for frames 10 to 19."""
    classifier = Classifier.published(folder, "kws")
    tuned = ew.tune(classifier.model, classifier.given, max_loss=1, target=CHIP, integer_io=True)
    program, rows = ew.compile(tuned, CHIP, levels="all"), []
    deadline = 1.1 * tuned.points[0].cycles / 100
    for frame, sample in enumerate(stored(program, classifier.unseen[0][:30])):
        elapsed = program.profile(sample).cycles / (50 if 10 <= frame < 20 else 100)
        rows.append((program.level, elapsed > deadline))
        program.adapt(elapsed, deadline)
    levels, late = zip(*rows)
    apart = [ew.compile(tuned, CHIP, levels=number).profile().flash_bytes for number in range(program.levels)]
    table = Table(f"`kws` with {program.levels} levels, simulated", ("",), mean=False)
    table.counts("Frames that miss the deadline, of 30", [sum(late)])
    table.row("Level before, at the end of, and after the slow spell", [f"{levels[9]}, {levels[19]}, {levels[29]}"])
    table.row(
        "Flash: one library, and the sum of one for each level", [f"{program.profile().flash_bytes:,}, {sum(apart):,}"]
    )
    yield table


SECTIONS = [*map(_published, PUBLISHED), trained, image_filter, prediction, controller]
