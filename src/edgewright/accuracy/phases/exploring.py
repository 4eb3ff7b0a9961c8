"""Finding good combinations of moves: each move is profiled alone, and combinations are predicted from that."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgewright.accuracy.judging.expecting import log_softmax
from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.metrics import Judge, Quality
from edgewright.accuracy.knobs.moves import Stage
from edgewright.accuracy.phases.study import Study, Trial
from edgewright.accuracy.widths.costs import Costs
from edgewright.ir.elements import Array
from edgewright.search.frontier import Combination, evolve, pareto, spread
from edgewright.search.trials import Trials

Predictor = Literal["auto", "outputs", "scores", "none"]
Tried = dict[Combination, tuple[float, float]]

_MAX_PROFILE_BYTES = 1 << 29  # of all the moves' outputs; past it, only their scores are kept
_MAX_TRIAL_BYTES = 1 << 22  # past it, adding outputs is no quicker than running the net
_FIRST_ROUND, _NEAR_GOAL, _ELSEWHERE = 8, 12, 10  # combinations that are measured
_ALPHAS = np.geomspace(0.3, 1.7, 18)


@dataclass(frozen=True)
class Found:
    recipe: Combination
    cost: float
    quality: Quality


@dataclass(frozen=True)
class _Profile:
    """What one move does alone, to the score and to the outputs."""

    costs: Costs
    gain: float
    changes: list[Array]


class Prices:
    """A move scales the cost of each layer that it touches, and adds any that it makes."""

    def __init__(self, study: Study, base: Costs, each: Sequence[Costs]) -> None:
        nodes = list(dict.fromkeys([*base, *(node for costs in each for node in costs)]))
        self._base = np.array([base.get(node, 0.0) for node in nodes])
        alone = np.array([[costs.get(node, 0.0) for node in nodes] for costs in each]).reshape(len(each), len(nodes))
        self._ratios = np.divide(alone, self._base, out=np.ones_like(alone), where=self._base > 0)
        self._added = (alone * (self._base == 0)).sum(1)
        self.claims: list[set[Hashable]] = []
        for move, ratios in zip(study.moves, self._ratios):
            spreads = Stage.FIRST_AXIS <= move.stage <= Stage.THIRD_AXIS
            touched = [node for node, ratio in zip(nodes, ratios) if spreads and abs(ratio - 1) > 1e-6]
            self.claims.append({(node, move.stage) for node in (move.node, *touched)})

    def __call__(self, recipe: Combination) -> float:
        return float(self._base @ self._ratios[list(recipe)].prod(0) + self._added[list(recipe)].sum())


class Explorer:
    """`figure` is what the search raises."""

    def __init__(
        self,
        study: Study,
        judge: Judge,
        trials: Trials,
        predictor: Predictor = "auto",
        figure: Callable[[Quality], float] = lambda quality: quality.steady,
    ) -> None:
        self.study, self.judge, self.trials, self.figure = study, judge, trials, figure
        (base,) = trials.map("measuring", Study.probed, study, [()])
        size = sum(rows.nbytes for rows in base.outputs)
        small = (
            size <= _MAX_TRIAL_BYTES and size * len(study.moves) <= _MAX_PROFILE_BYTES and not callable(judge.metric)
        )
        self.predictor = ("outputs" if small else "scores") if predictor == "auto" else predictor
        self.alpha, self._score, self._outputs = 1.0, self.score(base.outputs), self._summable(base.outputs)
        singles = [(number,) for number in range(len(study.moves))]
        if predictor == "none":
            costs = trials.map("pricing knobs", Study.costs, study, singles)
        else:
            self._profiles = trials.reduced("profiling knobs", Study.probed, study, singles, self._profile)
            costs = [profile.costs for profile in self._profiles]
        self.prices = Prices(study, base.costs, costs)

    def score(self, outputs: Sequence[Array]) -> float:
        return self.figure(self.judge(outputs, steering=True))

    def _summable(self, outputs: list[Array]) -> list[Array]:
        """Probabilities saturate, and their logarithms do not."""
        first, *rest = (np.nan_to_num(rows.astype(np.float32)) for rows in outputs)
        return [np.log(first.clip(1e-12)) if self.judge.logarithmic else first, *rest]

    def _profile(self, trial: Trial) -> _Profile:
        kept = self._summable(trial.outputs) if self.predictor == "outputs" else []
        changes = [new - old for new, old in zip(kept, self._outputs)]
        return _Profile(trial.costs, self.score(trial.outputs) - self._score, changes)

    def predicted(self, recipe: Combination, alpha: float) -> float:
        """By the sum of the moves' changes to the outputs, or to the score. One move alone is known exactly."""
        if self.predictor == "scores" or len(recipe) < 2:
            return self._score + (alpha if len(recipe) > 1 else 1) * sum(
                self._profiles[number].gain for number in recipe
            )
        columns = zip(self._outputs, *(self._profiles[number].changes for number in recipe))
        first, *rest = (base + np.float32(alpha) * sum(changes) for base, *changes in columns)
        return self.score([np.exp(log_softmax(first)) if self.judge.logarithmic else first, *rest])

    def search(
        self, near_goal: Callable[[float, float], bool], count: int, options: Sequence[int], seed: int = 0
    ) -> Tried:
        """Among some of the moves."""

        def recipe(picks: Combination) -> Combination:
            return tuple(options[pick] for pick in picks)

        def qualities(batch: Sequence[Combination]) -> list[float]:
            if self.predictor != "none":
                self.trials.progress("searching on predictions")
                return [self.predicted(recipe(picks), self.alpha) for picks in batch]
            recipes, title = list(map(recipe, batch)), "measuring every trial"
            return self.trials.reduced(title, Study.probed, self.study, recipes, lambda x: self.score(x.outputs))

        claims = [self.prices.claims[option] for option in options]
        tried = evolve(claims, lambda picks: self.prices(recipe(picks)), qualities, near_goal, count, seed)
        return {recipe(picks): figures for picks, figures in tried.items()}

    def measure(self, recipes: Sequence[Combination]) -> list[Found]:
        def figures(trial: Trial) -> tuple[float, Quality]:
            return sum(trial.costs.values()), self.judge(trial.outputs)

        recipes = list(dict.fromkeys(recipes))
        found = self.trials.reduced("measuring the frontier", Study.measured, self.study, recipes, figures)
        return [Found(recipe, *own) for recipe, own in zip(recipes, found)]

    def cheaper(self) -> list[int]:
        """The moves that save something."""
        return [n for n in range(len(self.study.moves)) if self.prices((n,)) < self.prices(()) * 0.9995]

    def frontier(self, limit: Limit, count: int, options: Sequence[int]) -> list[Found]:
        """Measured combinations, most of them near the limit. A first round fits the predictions' one coefficient."""
        slack = max(self._score - limit.floor, 1e-3) if limit.floor is not None else math.inf

        def distance(cost: float, score: float) -> float:
            off = abs(math.log(max(cost, 1e-9) / limit.most)) * 4 if limit.most else math.inf
            return min(off, math.inf if limit.floor is None else abs(score - limit.floor) / slack)

        def picks(tried: Tried, near: int, far: int) -> list[Combination]:
            front = [
                r for r in pareto(tried, tried.__getitem__) if tried[r][1] >= self._score - 12 * slack or limit.most
            ]
            close = [r for r in front if distance(*tried[r]) <= 0.7] or sorted(
                front, key=lambda r: distance(*tried[r])
            )[:near]
            inside = [r for r in front if limit.most and tried[r][0] <= limit.most][-2:]
            inside += [r for r in front if limit.floor is not None and tried[r][1] >= limit.floor][:2]
            return [*spread(close, self.prices, near), *inside, *spread(front, self.prices, far)]

        def search(trials: int, seed: int) -> Tried:
            return self.search(lambda cost, score: distance(cost, score) <= 1, trials, options, seed)

        if self.predictor == "none":
            return self.measure([(), *picks(search(count, 0), _NEAR_GOAL, _ELSEWHERE)])
        first = self.measure(picks(search(count // 4, 0), _FIRST_ROUND, 0))
        if fitted := [found for found in first if len(found.recipe) > 1]:
            self.alpha = min(
                _ALPHAS, key=lambda a: sum(abs(self.predicted(f.recipe, a) - self.figure(f.quality)) for f in fitted)
            )
        later = [(), *picks(search(count - count // 4, 1), _NEAR_GOAL, _ELSEWHERE)]
        return first + self.measure([recipe for recipe in later if recipe not in {found.recipe for found in first}])
