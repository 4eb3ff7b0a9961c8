"""The first phase of tuning: a frontier of quality against nominal cost, for no chip in particular."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.metrics import Quality
from edgewright.accuracy.knobs.moves import Move, Stage
from edgewright.accuracy.knobs.named import structure_moves
from edgewright.accuracy.knobs.narrowing import width_moves
from edgewright.accuracy.knobs.own import Knob
from edgewright.accuracy.nets.grids import FLOAT
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.accuracy.phases.budgets import error_budgets
from edgewright.accuracy.phases.descent import descend
from edgewright.accuracy.phases.exploring import Explorer, Predictor
from edgewright.accuracy.phases.study import Study
from edgewright.accuracy.task import Task
from edgewright.accuracy.widths import costs
from edgewright.accuracy.widths.placing import Bits
from edgewright.accuracy.widths.quantising import Quantiser
from edgewright.frontends.tuned_file import Point
from edgewright.search.frontier import Combination, pareto, spread
from edgewright.search.trials import Trials

PLAIN = {"int8": Bits(8, 8), "int16": Bits(8, 16), "float": Bits(FLOAT, FLOAT)}
_WITHIN, _OUTSIDE, _NARROW = 5, 4, 3  # points that are kept


@dataclass(frozen=True)
class Candidate:
    study: Study
    recipe: Combination
    knobs: tuple[str, ...]
    cost: float
    quality: Quality

    @property
    def figures(self) -> tuple[float, float]:
        return self.cost, self.quality.steady


@dataclass(frozen=True)
class Development:
    task: Task
    knobs: Sequence[str | Knob]
    precision: str | None
    integer_io: bool
    predictor: Predictor
    count: int  # of combinations that a search tries

    def _width_moves(self, net: Net, base: Bits) -> Iterator[Move]:
        if base.weights == FLOAT and "half" in self.knobs:
            for node in dict.fromkeys(step.node for step in net.layers()):
                yield Move(node, "half precision", "half", Stage.WEIGHT_BITS, bits=(("half", True),))
        if "bits" in self.knobs:
            yield from width_moves(net, base, (4, 2) if base.weights == 8 else (), (8,) if base.weights == 8 else ())

    def _studied(self, net: Net, bits: Bits) -> Study:
        net, quantiser = Quantiser.calibrated(net, self.task.known, "mse", self.integer_io)
        study = Study(net, self.task.data, quantiser, bits, costs.work, structure_moves(net, self.knobs))
        return study.calibrated_best(self.task.judge)

    def plain(self, limit: Limit) -> Candidate:
        """In the narrowest precision that keeps the limit."""
        first = self._studied(self.task.net, PLAIN["int8"])
        for name in [self.precision] if self.precision else PLAIN:
            trial = (study := replace(first, bits=PLAIN[name])).measured(())
            found = Candidate(
                study, (), (name,) * (name != "int8"), sum(trial.costs.values()), self.task.judge(trial.outputs)
            )
            if limit.keeps(found.quality):
                break
        return found

    def _around(self, start: Candidate, limit: Limit, trials: Trials) -> tuple[list[Candidate], list[Candidate]]:
        """Without narrower weights, and with them: only some chips gain by those."""
        study = replace(start.study, moves=[*start.study.moves, *self._width_moves(start.study.net, start.study.bits)])
        explorer = Explorer(study, self.task.judge, trials, self.predictor)
        useful = explorer.cheaper()
        everywhere = [n for n in useful if study.moves[n].stage != Stage.WEIGHT_BITS] or useful
        narrow = self.count // 4 * (everywhere != useful)
        found = (
            explorer.frontier(limit, self.count - narrow, everywhere),
            explorer.frontier(limit, narrow, useful) if narrow else [],
        )
        usual, others = (
            [Candidate(study, x.recipe, start.knobs + study.titles(x.recipe), x.cost, x.quality) for x in own]
            for own in found
        )
        return usual, [x for x in others if not set(x.recipe) <= set(everywhere)]

    def points(self, plain: Candidate, limit: Limit, trials: Trials) -> tuple[list[Net], list[Point], int]:
        """And the number of the best among those that gain on any chip."""
        found = [plain]
        for shrunk in (
            descend(lambda net: self._studied(net, plain.study.bits), self.task, limit, trials)
            if self.task.steps
            else ()
        ):
            found.append(
                Candidate(shrunk.study, (), (*plain.knobs, *shrunk.knobs, "fine-tuned"), shrunk.cost, shrunk.quality)
            )
        start = found[limit.best([(x.cost, x.quality) for x in found])]
        usual, narrow = self._around(start, limit, trials)
        found += usual
        best = found[limit.best([(x.cost, x.quality) for x in found])]
        front = [x for x in pareto(found, lambda x: x.figures) if x.cost < plain.cost]
        within = [x for x in front if x.cost > best.cost and limit.keeps(x.quality)]
        narrow = [x for x in pareto(narrow, lambda x: x.figures) if x.cost < best.cost and limit.keeps(x.quality)]
        parts = (
            (within, _WITHIN),
            ([x for x in front if x.cost < best.cost], _OUTSIDE + _WITHIN - min(len(within), _WITHIN)),
            (narrow, _NARROW),
        )
        others = [x for part, most in parts for x in spread(part, lambda x: x.cost, most)] + [best] * (
            best is not plain
        )
        kept = [plain, *sorted(others, key=lambda x: -x.cost)]
        budgets = error_budgets(start.study, self.task.judge, _floor(limit, best), trials)
        nets = [x.study.built(x.recipe) for x in kept]
        points = [_point(x, net, plain, limit, budgets) for x, net in zip(kept, nets)]
        return nets, points, next(n for n, x in enumerate(kept) if x is best)


def plain_point(plain: Candidate, limit: Limit) -> Point:
    return _point(plain, plain.study.built(()), plain, limit, {})


def _floor(limit: Limit, best: Candidate) -> float:
    return best.quality.steady if limit.floor is None else limit.floor


def _point(found: Candidate, net: Net, plain: Candidate, limit: Limit, budgets: dict[str, float]) -> Point:
    model, quality = to_onnx(net, error_budgets=budgets), found.quality
    figures = quality.value, quality.loss, quality.interval, limit.allows(found.cost, quality), found.cost / plain.cost
    return Point(found.knobs, *figures, _expected=quality.steady, _model=model.SerializeToString(deterministic=True))
