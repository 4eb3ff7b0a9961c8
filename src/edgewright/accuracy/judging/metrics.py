"""Quality: how a net's outputs are scored, and what a loss against the original model is worth."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.expecting import expected_loss, log_softmax, trust
from edgewright.errors import EdgewrightError, InputError
from edgewright.ir.elements import Array

Metric = str | Callable[[Any, Any], Any] | None
UNITS = {"top1": "%", "agreement": "%", "psnr": " dB", "sisdr": " dB"}

_MOST_DECIBELS = 140  # about where float32 ends
_NORMAL_95 = 1.96
_TIE_BREAK = 0.1


@dataclass(frozen=True)
class Quality:
    """Higher is better. `steady` follows `value` with less noise, and searches steer by it."""

    value: float
    steady: float
    distortion: float  # from the original outputs
    loss: float | None = None  # None where the original outputs are the only truth
    interval: tuple[float, float] | None = None


def are_probabilities(rows: Array) -> bool:
    return bool(rows.ndim > 1 and rows.shape[-1] > 1 and rows.min() >= 0 and np.abs(rows.sum(-1) - 1).max() < 0.05)


def _without_batch(rows: Array) -> Array:
    return rows[:, 0] if rows.ndim > 2 and rows.shape[1] == 1 else rows


def _psnr(found: Array, truth: Array, peak: float) -> float:
    return 10 * math.log10(peak**2 / max(float(np.mean((found - truth) ** 2, dtype=np.float64)), 1e-300))


def _sisdr(found: Array, truth: Array, _: float) -> float:
    found, truth = (x.astype(np.float64) - x.mean() for x in (found, truth))
    aligned = truth * (found @ truth) / (truth @ truth + 1e-300)
    return 10 * math.log10((aligned @ aligned + 1e-300) / (np.sum((found - aligned) ** 2) + 1e-300))


def _peak(truths: Sequence[Array]) -> float:
    """Of images from 0 to 1, or to 255; for other data, its span."""
    least, most = min(float(x.min()) for x in truths), max(float(x.max()) for x in truths)
    usual = (peak for peak in (1, 255) if least >= -0.1 * peak and peak / 2 < most <= 1.1 * peak)
    return next(usual, (most - least) or 1)


class Judge:
    """Built-in metrics score the first output."""

    def __init__(self, metric: Metric, data: Dataset, original: Sequence[Array]) -> None:
        labels, self.data, self.first = data.labels, data, original[0]
        if metric is None:
            metric = "top1" if labels and labels[0].dtype.kind in "iub" and labels[0].size <= self._places() else "psnr"
        if not callable(metric) and (not isinstance(metric, str) or metric not in UNITS):
            raise InputError(
                f"metric is {', '.join(map(repr, UNITS))} or a function of outputs and labels; not {metric!r}"
            )
        if metric == "top1" and labels is None:
            raise InputError(
                "top1 needs labels: give y beside x, labels, or a folder a class; or use the metric 'agreement'"
            )
        self.metric, self.name = metric, metric if isinstance(metric, str) else getattr(metric, "__name__", "quality")
        self.unit, self.classifies = UNITS.get(self.name, "") * isinstance(metric, str), metric in ("top1", "agreement")
        self.logarithmic = are_probabilities(self.first)
        self._original, self._truths = original, self._truths_for(original)
        self._base = self._scores(original)
        self.decisions = len(self._logits) if self.classifies else len(data.samples)
        self.relative = metric in ("psnr", "sisdr") and labels is None
        self.original = math.inf if self.relative else float(self._base.mean())

    @property
    def classes(self) -> int:
        return int(self._logits.shape[-1])

    @property
    def decided(self) -> tuple[Array, Array]:
        """For a classifier: the true classes, and the original's."""
        return self._truths, self._logits.argmax(-1)

    def _places(self) -> int:
        """How many classes a sample may have."""
        return len(self.data.samples[0]) * max(self.first[0].size // 2, 1)

    def _truths_for(self, original: Sequence[Array]) -> Any:
        labels, own = self.data.labels, self.data.by_sample(self.first)
        if callable(self.metric):
            return self._presented(original) if labels is None else labels if self.data.sequences else np.stack(labels)
        if self.classifies:
            return self._class_truths(None if self.metric == "agreement" else labels)
        for found, label in zip(own, labels or ()):
            if [n for n in found.shape if n > 1] != [n for n in label.shape if n > 1] and label.shape != (found.size,):
                raise InputError(
                    f"for {self.name}, a label is the wanted output, {found.squeeze().shape}; not {label.shape}"
                )
        truths = [x.ravel().astype(np.float32) for x in labels or own]
        self._top = _peak(truths)
        return truths

    def _class_truths(self, labels: Sequence[Array] | None) -> Array:
        """Also finds the axis of the classes, and the calls that are judged: all of them, or each sample's last."""
        shape, runs = self.first.shape[1:], self.data.samples
        axes = [axis for axis in reversed(range(len(shape))) if shape[axis] > 1] or [len(shape) - 1]
        fitting = [
            (axis, every)
            for axis in axes
            for every in (False, True)
            if labels is None
            or all(x.size * shape[axis] == math.prod(shape) * len(run) ** every for x, run in zip(labels, runs))
        ]
        if not shape or not fitting:
            assert labels is not None
            raise InputError(
                f"labels of shape {labels[0].shape} do not suit an output of {shape}: give one class a sample"
            )
        self._axis, every = fitting[0][0] + 1, fitting[0][1] or labels is None
        self._calls = np.arange(self.data.calls) if every else np.array([run[-1] for run in runs])
        self._owners = np.repeat(
            np.arange(len(runs)), [len(run) ** every * math.prod(shape) // shape[self._axis - 1] for run in runs]
        )
        self._logits = self._class_scores(self.first)
        if labels is None:
            return np.asarray(self._logits.argmax(-1))
        truths, count = np.concatenate([label.ravel() for label in labels]), self._logits.shape[-1]
        if np.any(truths != np.rint(truths)) or truths.min() < 0 or truths.max() >= count:
            raise InputError(
                f"the labels run from {truths.min()} to {truths.max()}, and the model's classes from 0 to {count - 1}"
            )
        self._trust = trust([self._logits], truths := truths.astype(np.int64))
        return truths

    def _class_scores(self, rows: Array) -> Array:
        """Logarithms of probabilities, as [decisions, classes]."""
        scores = np.moveaxis(rows[self._calls], self._axis, -1).reshape(-1, rows.shape[self._axis]).astype(np.float64)
        if scores.shape[1] == 1:
            unit = self.first.min() >= 0 and self.first.max() <= 1
            return (
                np.log(np.hstack([1 - scores, scores]).clip(1e-7))
                if unit
                else log_softmax(np.hstack([0 * scores, scores]))
            )
        shares = (
            self.logarithmic
            if self._axis == rows.ndim - 1
            else are_probabilities(np.moveaxis(self.first, self._axis, -1))
        )
        return log_softmax(np.log(scores.clip(1e-7)) if shares else scores)

    def _shares_right(self, logits: Array) -> Array:
        return np.asarray(
            100 * np.bincount(self._owners, logits.argmax(-1) == self._truths) / np.bincount(self._owners)
        )

    def _presented(self, outputs: Sequence[Array]) -> Any:
        plain = [_without_batch(rows) for rows in outputs]
        shown = [self.data.by_sample(rows) for rows in plain] if self.data.sequences else plain
        return shown[0] if len(shown) == 1 else shown

    def _scores(self, outputs: Sequence[Array]) -> Array:
        """One for each sample, or one in all."""
        if callable(self.metric):
            return _asked(self.metric, self.name, *copy.deepcopy((self._presented(outputs), self._truths)))
        if self.classifies:
            return self._shares_right(self._class_scores(outputs[0]))
        score, pairs = _psnr if self.metric == "psnr" else _sisdr, zip(self.data.by_sample(outputs[0]), self._truths)
        return np.minimum([score(found.ravel(), truth, self._top) for found, truth in pairs], _MOST_DECIBELS)

    def _steady(self, logits: Array, distortion: float, steering: bool) -> float:
        if steering:
            return self.original - expected_loss(self._logits, logits, self._trust * self._logits) - distortion
        weights = trust([self._logits, logits], self._truths)
        belief = weights[0] * self._logits + weights[1] * logits
        return self.original - expected_loss(self._logits, logits, belief) - _TIE_BREAK * distortion

    def __call__(self, outputs: Sequence[Array], steering: bool = False) -> Quality:
        """For `steering` a search, no label has a say in `steady`, or the search would learn the labels' noise."""
        outputs = [np.nan_to_num(rows, posinf=1e18, neginf=-1e18) for rows in outputs]
        logits = self._class_scores(outputs[0]) if self.classifies else None
        scores = self._scores(outputs) if logits is None else self._shares_right(logits)
        value = steady = float(scores.mean())
        if logits is not None:
            distortion = float(np.mean(np.sum(np.exp(self._logits) * (self._logits - logits), -1)))
            steady = (
                self._steady(logits, distortion, steering) if self.metric == "top1" else value - distortion * steering
            )
        else:
            errors = (
                np.mean((a - b.astype(np.float64)) ** 2) / (np.var(b, dtype=np.float64) + 1e-30)
                for a, b in zip(outputs, self._original)
            )
            distortion = float(sum(errors))
        if self.relative:
            return Quality(value, steady, distortion)
        return Quality(
            value, steady, distortion, self.original - value, paired_interval(self._base, scores, self.classifies)
        )


def paired_interval(before: Array, after: Array, percents: bool) -> tuple[float, float] | None:
    """At 95%, of the mean loss. Shares get half a sample more each way (Agresti and Min), so that it never closes."""
    if before.size < 2 or before.shape != after.shape:
        return None
    losses, count = (before - after).ravel(), before.size
    mean = float(losses.mean())
    variance = (np.sum(losses**2) + 100**2) / (count + 2) - mean**2 if percents else losses.var(ddof=1)
    half = (_NORMAL_95 + 2.4 / (count - 1) + 8.3 / (count - 1) ** 3) * math.sqrt(
        max(variance, 0) / count
    )  # about Student's t
    return mean - half, mean + half


def _asked(function: Callable[..., Any], name: str, *arguments: object) -> Array:
    try:
        scores = np.asarray(function(*arguments), np.float64)
    except EdgewrightError:
        raise
    except Exception as problem:  # the user's own code
        raise InputError(f"the metric {name}(outputs, labels) fails: {type(problem).__name__}: {problem}") from problem
    if not scores.size or not np.isfinite(scores).all():
        raise InputError(f"the metric {name} must give a finite number, or one for each sample; higher is better")
    return scores
