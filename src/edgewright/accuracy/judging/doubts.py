"""Signs that samples or labels are not what the model takes."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.metrics import Judge
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.nets.net import Net
from edgewright.errors import InputError
from edgewright.ir.elements import Array

_DOUBTFUL, _CLEARLY_BETTER = 70, 15  # percent right
_OUTLIER, _OTHER_RANGE = 30, 20  # times the usual size
_REMEDIES: dict[str, Callable[[Array], Array]] = {
    "divided by 255": lambda x: x / 255,
    "multiplied by 255": lambda x: x * 255,
    "brought from 0:255 to -1:1": lambda x: x / 127.5 - 1,
    "brought from 0:1 to -1:1": lambda x: x * 2 - 1,
    "brought from -1:1 to 0:1": lambda x: (x + 1) / 2,
    "divided by 32,768": lambda x: x / 32768,
}


def span(data: Dataset) -> str:
    return "which run from " + ", and ".join(f"{x.min():.4g} to {x.max():.4g}" for x in data.inputs)


def check_samples(data: Dataset) -> None:
    if all(np.all(rows == rows[:1]) for rows in data.inputs):
        raise InputError("the samples are all alike, so no range can be found from them: give real ones")


def without_outliers(data: Dataset, tell: Callable[[str], object]) -> Dataset:
    """One faulty value would set every range. In a recording, a loud moment among quiet ones is no fault."""
    for rows in (rows for rows in data.inputs if rows.dtype.kind == "f" and len(rows) >= 40 and not data.sequences):
        peaks = np.abs(rows).reshape(len(rows), -1).max(1)
        if peaks.max() > (most := _OUTLIER * np.percentile(peaks, 95)) > 0:
            tell(
                f"{np.sum(peaks > most)} of the samples reach up to {peaks.max():.4g}, and most stay within "
                f"{most / _OUTLIER:.4g}. They seem faulty, and have no say in the ranges"
            )
            return without_outliers(data.taken(np.flatnonzero(peaks <= most).tolist()), tell)
    return data


def guesses(judge: Judge) -> bool:
    """Whether the original model does little better than chance."""
    chance = 100 / judge.classes if judge.metric == "top1" else None
    return chance is not None and judge.original < chance + (100 - chance) * _CLEARLY_BETTER / 100


def check_labels(net: Net, judge: Judge, tell: Callable[[str], object]) -> None:
    data = judge.data
    if judge.metric == "top1" and judge.original < _DOUBTFUL:
        said = f"the model is right on only {judge.original:.1f}% of these samples, {span(data)}"
        _try_renumbering(judge, said)
        _try_remedies(net, judge, said)
        if guesses(judge):
            tell(f"{said}: check their range and layout, and the order of the classes")
    elif judge.logarithmic and data.calls >= 50 and len(np.unique(judge.first.argmax(-1))) == 1:
        tell(f"the model gives every sample the same class. Check their layout and their values, {span(data)}")
    elif judge.metric == "psnr" and data.labels:
        ours, theirs = float(np.abs(judge.first).max()), max(float(np.abs(x).max()) for x in data.labels)
        if max(ours, theirs) > _OTHER_RANGE * min(ours, theirs):
            raise InputError(f"the labels reach {theirs:.4g}, and the model's outputs {ours:.4g}: scale the labels")


def _try_renumbering(judge: Judge, said: str) -> None:
    truths, found = judge.decided
    usual = {int(label): int(np.bincount(found[truths == label]).argmax()) for label in np.unique(truths)}
    right = 100 * np.mean(found == [usual[label] for label in truths.tolist()])
    distinct = len(set(usual.values())) == len(usual) > 1 and len(truths) >= 5 * len(usual)
    if distinct and right > max(judge.original + _CLEARLY_BETTER, _DOUBTFUL):
        moved = ", ".join([f"{old} as {new}" for old, new in usual.items() if old != new][:12])
        raise InputError(f"{said}, but on {right:.0f}% with label {moved}: renumber the labels, or the folders")


def _try_remedies(net: Net, judge: Judge, said: str) -> None:
    few = judge.data.first(100)

    def right(x: Array) -> float:
        first = outputs_of(net, replace(few, inputs=[x, *few.inputs[1:]]))[0]
        return Judge("top1", few, [np.nan_to_num(first)]).original

    x = few.inputs[0]
    changed = {remedy: change(x) for remedy, change in _REMEDIES.items() if x.dtype.kind == "f"}
    for a, b in itertools.combinations(range(1, x.ndim), 2):
        if x.shape[a] == x.shape[b] > 1:
            changed[f"transposed, in their axes {a - 1} and {b - 1}"] = x.swapaxes(a, b)
    scores, truths = {remedy: right(values) for remedy, values in changed.items()}, judge.decided[0]
    constant = 100 * np.bincount(truths).max() / len(truths)  # what one answer for every sample would get
    if scores and scores[best := max(scores, key=scores.__getitem__)] > max(right(x), constant) + _CLEARLY_BETTER:
        raise InputError(
            f"{said}, but on {scores[best]:.0f}% once they are {best}: correct the data, or for a folder, pixels"
        )
