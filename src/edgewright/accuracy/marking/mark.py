"""Putting both marks in a model, as strongly as a limit on quality allows."""

from dataclasses import replace
from typing import Any

from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.marking import in_weights
from edgewright.accuracy.marking.detect import FALSE_ALARM, Finding
from edgewright.accuracy.marking.in_outputs import Features
from edgewright.accuracy.marking.keys import Key
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.results import Compressed
from edgewright.accuracy.task import Task, warn
from edgewright.accuracy.widths.observing import with_moments
from edgewright.errors import ModelError

_WEIGHTS_SCORE, _MOST_IN_WEIGHTS, _PROBE = 16, 0.2, 0.02  # the score is thrice what detection asks for
# The strength in the outputs, and the share of the full one in the weights.
_STRENGTHS = (
    (0.09, 1), (0.08, 1), (0.07, 1), (0.06, 1), (0.05, 0.85), (0.04, 0.7), (0.03, 0.7), (0.03, 0.55), (0.02, 0.55),
    (0.02, 0.4), (0.01, 0.4), (0.01, 0.3), (0.005, 0.2),
)  # fmt: skip
_USUAL_LOSS = {"top1": 0.3, "agreement": 1.5, "psnr": 0.1, "sisdr": 0.1}
_USUAL_DECIBELS = 40


class Marked(Compressed):
    finding: Finding

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"scores": self.finding.scores, "needed": self.finding.needed}


def mark(task: Task, key: Key, max_loss: float | None, min_quality: float | None) -> Marked:
    """The usual limit on top-1 is on the loss that the scores lead one to expect: the measured one is mostly luck."""
    usual = max_loss is None and min_quality is None and task.judge.metric == "top1"
    limit, net = _limit(task, max_loss, min_quality), with_moments(task.net, task.known)
    if Finding.of(key, {"weights": in_weights.measured(net)}, FALSE_ALARM).found:
        raise ModelError("the model already has this key's mark: mark the original")
    if (features := Features.of(task.net, task.data)) is None:
        warn("only the weights get a mark: one in the outputs needs a dense last layer")
    full = _strength_in_weights(net, key)
    for strength, share in _STRENGTHS:
        marked = features.marked(net, key, strength) if features else net
        marked = in_weights.marked(marked, key, share * full)
        quality = task.judge(outputs := outputs_of(marked, task.data))
        if kept := limit.keeps(replace(quality, value=quality.steady) if usual else quality):
            break
    tests = {"weights": in_weights.measured(marked)} | ({"outputs": features.measured(outputs[0])} if features else {})
    if not (finding := Finding.of(key, tests, FALSE_ALARM)).found:
        raise ModelError(
            f"no mark that could be found has {limit.text}: {'; '.join(finding.lines)}. "
            "Loosen the limit, or give more samples; a model of a few hundred weights has no room for one"
        )
    for place in (place for place, score in finding.scores.items() if score < finding.needed):
        warn(f"the mark in the {place} is too weak to be found by itself: loosen the limit, or give more samples")
    result = Marked(marked, finding.lines, task.judge, quality, {}, limit, kept)
    result.finding = finding
    return result


def _limit(task: Task, max_loss: float | None, min_quality: float | None) -> Limit:
    if max_loss is None and min_quality is None:
        if task.judge.relative:
            min_quality = _USUAL_DECIBELS
        else:
            max_loss = _USUAL_LOSS.get(task.judge.name, abs(task.judge.original) / 300)
    return task.limit(max_loss, min_quality)


def _strength_in_weights(net: Net, key: Key) -> float:
    """The score grows in proportion, at first."""
    before, after = (key.score(*in_weights.measured(own)) for own in (net, in_weights.marked(net, key, _PROBE)))
    return min(_PROBE * (_WEIGHTS_SCORE - before) / max(after - before, 1e-9), _MOST_IN_WEIGHTS)
