"""Shrinking a net in rounds, each of a few moves and then fine-tuning."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.metrics import Judge, Quality
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import fingerprint
from edgewright.accuracy.phases.exploring import Explorer
from edgewright.accuracy.phases.study import Study
from edgewright.accuracy.task import Task
from edgewright.accuracy.training.lessons import Lesson
from edgewright.search.frontier import Combination
from edgewright.search.trials import Trials

_KEPT, _KEPT_AT_EASE = 0.8, 0.62  # of the cost, in one round
_MAX_ROUNDS = 16
_PROFILE_SAMPLES, _SEARCH_TRIALS = 96, 600
_AUDITION = 8  # each way to shrink first gets this fraction of a round's steps
_GIVEN_UP = 1.4
_SECOND_CHANCE = 3  # times a round's steps


@dataclass(frozen=True)
class Shrunk:
    study: Study  # of the trained net
    knobs: tuple[str, ...]
    cost: float
    quality: Quality


@dataclass(frozen=True)
class _Audition:
    study: Study
    lesson: Lesson
    steps: int

    @property
    def key(self) -> str:
        return f"{self.study.key} {self.steps}"

    def trained(self, recipe: Combination) -> Net:
        return self.lesson.taught(self.study.shaped(recipe), self.steps)


def _ways(study: Study, task: Task, target: float, trials: Trials) -> dict[Combination, float]:
    """The least harmful combination of each knob alone, and of all: what harms most at first may heal best."""
    few = task.known.first(_PROFILE_SAMPLES)
    metric = "agreement" if task.judge.classifies else "psnr"
    judge = Judge(metric, replace(few, labels=None), outputs_of(study.net, few))
    explorer = Explorer(replace(study, data=few), judge, trials, "auto", lambda quality: -quality.distortion)
    useful, now, ways = explorer.cheaper(), explorer.prices(()), {}
    families = [
        [n for n in useful if study.moves[n].knob == knob]
        for knob in dict.fromkeys(study.moves[n].knob for n in useful)
    ]
    for options in [useful, *families[: len(families) * (len(families) > 1)]]:
        tried = explorer.search(lambda cost, _: 0.85 * target <= cost <= 1.1 * target, _SEARCH_TRIALS, options)
        enough = [recipe for recipe, (cost, _) in tried.items() if cost <= target] or [
            min(tried, key=tried.__getitem__)
        ]
        best = max(enough, key=lambda recipe: tried[recipe][1])
        if tried[best][0] <= (target + now) / 2:
            ways[best] = tried[best][0]
    return ways


def descend(studied: Callable[[Net], Study], task: Task, limit: Limit, trials: Trials) -> Iterator[Shrunk]:
    """Until a round ends within the budget, or well outside the limit. `studied` calibrates, and finds moves."""

    def assessed(net: Net, knobs: Sequence[str]) -> Shrunk:
        trial = (study := studied(net)).measured(())
        return Shrunk(study, tuple(knobs), sum(trial.costs.values()), task.judge(trial.outputs))

    def taught(net: Net, steps: int, seed: int) -> Net:
        return trials.here(
            ("taught", fingerprint(net), steps, seed), partial(task.lesson.taught, net, steps, seed, trials.progress)
        )

    def used(shrunk: Shrunk) -> float:
        """The share of the room that the limit leaves."""
        room = math.inf if limit.floor is None else max(first.quality.steady - limit.floor, 1e-9)
        return 0.5 if room == math.inf else (first.quality.steady - shrunk.quality.steady) / room

    first = last = assessed(task.net, ())
    for number in range(_MAX_ROUNDS):
        if limit.floor is None and last.cost <= (limit.most or 0):
            return
        target = max(
            (_KEPT_AT_EASE if used(last) < 0.3 else _KEPT) * last.cost, 0.99 * (limit.most or 0) * (limit.floor is None)
        )
        if not (ways := _ways(last.study, task, target, trials)):
            return
        audition = _Audition(last.study, task.lesson, max(task.steps // _AUDITION, 1))
        nets = trials.map(f"round {number + 1}: trying ways to shrink", _Audition.trained, audition, list(ways))
        harms = [task.judge(outputs_of(net, task.data)).distortion - 0.5 * last.quality.distortion for net in nets]
        gains = [math.log(last.cost / max(cost, 0.7 * target)) for cost in ways.values()]
        net, recipe, *_ = min(
            zip(nets, ways, harms, gains), key=lambda way: way[2] / way[3] if way[2] > 0 else way[2] * way[3]
        )
        knobs = (*last.knobs, *last.study.titles(recipe))
        last = assessed(net := taught(net, task.steps, 2 * number + 1), knobs)
        if not limit.keeps(last.quality):
            last = assessed(taught(net, _SECOND_CHANCE * task.steps, 2 * number + 2), knobs)
        yield last
        if used(last) > _GIVEN_UP:
            return
