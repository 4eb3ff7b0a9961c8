"""How well speed-ups are predicted: on a published table of them, and on our own simulated labels."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from tables import Table

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))

import corpus
from learning import CLASSIFIERS, decisions, matrix, regressor

from edgewright.firmware.offloading.features import ESTIMATE
from edgewright.firmware.offloading.predicting import Predictor

_PUBLISHED_THRESHOLD, _AUTOPHASE, _LONG, _FOLDS = 2800, 56, 100, 4


def published(folder: Path) -> Iterator[Table]:
    rows = np.genfromtxt(folder.parent / "data/hls_speedups.csv", delimiter=",", names=True)
    x, unseen = corpus.split(np.stack([rows[f"feature_O3_{number}"] for number in range(_AUTOPHASE)], 1))
    above, truths = corpus.split(rows["sw_time"] / rows["hw_cycles_O3"] > _PUBLISHED_THRESHOLD)
    found, known = decisions(x, above, unseen), set(map(tuple, x))
    table = Table("Accuracy on published labels", [*CLASSIFIERS, "always the commoner class"], mean=False)
    for title, kept in ("as published", ...), ("without duplicates", [tuple(own) not in known for own in unseen]):
        shares = [np.mean(own[kept] == truths[kept]) for own in (*found.values(), truths | True)]
        table.counts(f"{len(truths[kept]):,} programs, {title}", [*shares[:-1], max(shares[-1], 1 - shares[-1])], ".1%")
    yield table


def _speed_ups(rows: list[dict]) -> np.ndarray:
    return np.array([row["speed_up"] for row in rows])


def _predicted(predictor: Predictor, rows: list[dict]) -> np.ndarray:
    return np.array([predictor.speed_up(row["features"]) for row in rows])


def predictions(_: Path) -> Iterator[Table]:
    (seen, unseen), kernels = corpus.split(list(corpus.random_programs(corpus.PROGRAMS))), corpus.kernels()
    names, median = list(seen[0]["features"]), np.median(_speed_ups(seen))
    known = {tuple(row["features"].values()) for row in seen}
    table = Table(f"Accuracy at the median speed-up, {median:.2f}", list(CLASSIFIERS), mean=False)
    for title, own in ("AutoPhase's 56 features", names[:_AUTOPHASE]), (f"All {len(names)}", names):
        found = decisions(matrix(seen, own), _speed_ups(seen) > median, matrix(unseen, own))
        table.counts(title, [np.mean(said == (_speed_ups(unseen) > median)) for said in found.values()], ".1%")
    yield table

    columns = "programs", "accuracy at their median", "rank correlation", "median error", "rank correlation, untrained"
    table = Table("The regressor", columns, mean=False)

    def add(title: str, rows: list[dict], found: np.ndarray | None = None) -> None:
        found, truths = _predicted(Predictor.shipped(), rows) if found is None else found, _speed_ups(rows)
        right = np.mean((found > np.median(truths)) == (truths > np.median(truths)))
        ranks = [spearmanr(own, truths).statistic for own in (found, matrix(rows, [ESTIMATE]))]
        error = np.median(np.abs(found / truths - 1))
        table.row(title, [f"{len(rows):,}", f"{right:.1%}", f"{ranks[0]:.2f}", f"{error:.0%}", f"{ranks[1]:.2f}"])

    add("Unseen Csmith programs", unseen)
    add(
        "Those whose features no training program has",
        [r for r in unseen if tuple(r["features"].values()) not in known],
    )
    add(f"Those that take {_LONG} cycles or more", [row for row in unseen if row["cycles"] >= _LONG])
    order, found = sorted({row["kernel"] for row in kernels}), np.zeros(len(kernels))
    for fold in range(_FOLDS):
        out = np.array([order.index(row["kernel"]) % _FOLDS == fold for row in kernels])
        predictor = regressor([*seen, *(row for row, left in zip(kernels, out) if not left)], corpus.CORE)
        found[out] = _predicted(predictor, kernels)[out]
    add(f"{len(order)} real kernels, each kept out of training", kernels, found)
    yield table
