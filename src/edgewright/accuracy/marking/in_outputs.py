"""The mark in the outputs: each leans, by the key, with features that the original's last layer gets and ignores.

A student that imitates the outputs learns the leaning with them. Those features vary on any ordinary input, so no
query stands out.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.expecting import log_softmax
from edgewright.accuracy.judging.metrics import are_probabilities
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.marking.keys import Key, Measured
from edgewright.accuracy.nets.net import Net, Same, Step
from edgewright.accuracy.widths.observing import showing
from edgewright.errors import InputError
from edgewright.ir.elements import Array
from edgewright.ir.operators import Conv, Map, MatMul, Reshape, Softmax

_PLACE = "outputs"
_MOST_FEATURES, _MOST_VALUES = 4096, 1 << 26
_DAMPING = 0.3  # of the mean variance: a student learns little of the features that hardly vary
_LEAST_SHARE = 1e-7
_MOST_INPUTS, _MOST_AXES, _NONLINEAR_SHARE = 1024, 150, 0.3
_TEMPERATURES, _USUAL_ERROR = (2, 5), 0.3  # a sample with larger errors counts for less


def last_layer(net: Net) -> tuple[Step, str] | None:
    """The dense layer that gives the first output, and what follows it: softmax, sigmoid or nothing."""
    makers, name, link = {step.result: step for step in net.steps}, next(iter(net.outputs.values())), ""
    while (step := makers.get(name)) and not net.has_weights(step):
        if not link and isinstance(step.operator, Softmax):
            link = "softmax"
        elif not link and step.operator == Map("sigmoid"):
            link = "sigmoid"
        elif not isinstance(step.operator, Reshape | Same):
            return None
        name = step.inputs[0]
    if step is None or not isinstance(step.operator, Conv | MatMul):
        return None
    (results, terms), x = net.rows(step)[0].shape, net.types[step.inputs[0]]
    dense = terms == x.shape[-1] <= _MOST_FEATURES and net.types[name].size * terms == x.size * results
    return (step, link) if dense else None


@dataclass(frozen=True)
class Features:
    """Of the original on some samples. `basis` whitens them, in a way that other samples change but little."""

    step: Step
    link: str
    data: Dataset
    centred: Array
    mean: Array
    scores: Array
    basis: Array

    @staticmethod
    def of(net: Net, data: Dataset) -> "Features | None":
        if (last := last_layer(net)) is None:
            return None
        (step, link), (rows, bias) = last, net.rows(last[0])
        if (size := net.types[step.inputs[0]].size + net.types[step.result].size) * data.calls > _MOST_VALUES:
            raise InputError(
                f"{data.calls:,} samples are too many for this model: give at most {_MOST_VALUES // size:,}"
            )
        x = outputs_of(showing(net, [step.inputs[0]]), data)[0].reshape(-1, rows.shape[1]).astype(np.float64)
        if not np.isfinite(x).all():
            raise InputError(f"on these samples, layer {step.node!r} gets NaN or infinity: check their range")
        centred, ignored = x - x.mean(0), np.eye(rows.shape[1])
        if 2 * len(rows) <= rows.shape[1]:  # any two models differ most in what the outputs already hold
            ignored -= rows.T @ np.linalg.lstsq(centred @ rows.T, centred, rcond=1e-6)[0]
        variances, axes = np.linalg.eigh(ignored.T @ (centred.T @ centred / len(x)) @ ignored)
        variances = variances.clip(0) + 1e-30
        gains = (variances + _DAMPING * variances.mean()) ** -0.5
        basis = ignored @ (axes * gains) @ axes.T / np.sqrt(np.sum(variances * gains**2))
        return Features(step, link, data, centred, x.mean(0), x @ rows.T + bias, basis)

    def marked(self, net: Net, key: Key, strength: float) -> Net:
        """`strength` is the mark's deviation, as a share of the outputs' before any softmax."""

        def change(new: Net, step: Step) -> bool:
            if step.result == self.step.result:
                rows, bias = new.rows(step)
                moves = strength * self._spread * key.signs(_PLACE, rows.shape) @ self.basis.T
                weights = new.weights(step, rows + moves, bias - moves @ self.mean)
                new.again(step, step.inputs[0], *weights, moments=step.moments)
            return step.result == self.step.result

        return net.rebuilt(change).tidied()

    @property
    def _spread(self) -> float:
        return float(np.sqrt(self.scores.var(0).mean()))

    def measured(self, answers: Array) -> list[Measured]:
        """`answers` has a row for each call: outputs, probabilities, or only the class that won."""
        features = self._learnable() @ self.basis
        return [{_PLACE: (own - own.mean(0)).T @ features} for own in self._leanings(answers.astype(np.float64))]

    def _learnable(self) -> Array:
        """Mostly what is linear in the input: any student learns that, and its own errors lie in the rest."""
        if len(self.centred) != self.data.calls or (count := min(_MOST_AXES, self.data.calls // 10)) < 2:
            return self.centred
        x = self.data.inputs[0].reshape(self.data.calls, -1)
        x = np.add.reduceat(x, np.arange(0, x.shape[1], -(-x.shape[1] // _MOST_INPUTS)), 1, np.float64)
        x -= x.mean(0)
        axes = x @ np.linalg.eigh(x.T @ x)[1][:, -count:]
        linear = axes @ np.linalg.lstsq(axes, self.centred, rcond=None)[0]
        return np.asarray(linear + _NONLINEAR_SHARE * (self.centred - linear))

    def _leanings(self, answers: Array) -> Iterator[Array]:
        """A student may have learnt all outputs alike, or only those of the likely classes."""
        count, results = self.scores.shape
        if answers.size == count != self.scores.size and np.isin(answers, np.arange(results)).all():
            yield (answers.reshape(-1, 1) == np.arange(results)) - np.exp(log_softmax(self.scores))
            return
        if answers.size != self.scores.size or not np.isfinite(answers).all():
            raise InputError(
                f"the answers have the shape {answers.shape}: give {self.scores.size // self.data.calls:,} finite "
                f"outputs, or one class from 0 to {results - 1}, for each of the {self.data.calls:,} samples"
            )
        yield (errors := self._errors(answers.reshape(self.scores.shape)))
        for temperature in _TEMPERATURES if results > 1 and self.link != "sigmoid" else ():
            shares = np.exp(log_softmax(self.scores / temperature))
            own = errors - np.sum(shares * errors, 1, keepdims=True)
            yield shares * own / np.sqrt(np.sum(shares * own**2, 1, keepdims=True) + _USUAL_ERROR)

    def _errors(self, answers: Array) -> Array:
        """Before any softmax or sigmoid."""
        least = max(answers.min(initial=1, where=answers > 0) / 2, _LEAST_SHARE)  # they may have been rounded
        if self.link == "sigmoid" and answers.min() >= 0 and answers.max() <= 1:
            ours = (1 + np.tanh(self.scores / 2)) / 2
            return np.asarray(np.log((answers + least) / (1 - answers + least) * (1 - ours + least) / (ours + least)))
        shares = np.exp(log_softmax(self.scores))
        found = np.log((answers + least) / (shares + least)) if are_probabilities(answers) else answers - self.scores
        return np.asarray(found - found.mean(1, keepdims=True) * (found.shape[1] > 2 or self.link == "softmax"))
