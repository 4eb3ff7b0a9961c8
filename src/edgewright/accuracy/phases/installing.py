"""The second phase of tuning: each point is built for one chip and simulated, and the chip's own knobs are added."""

import itertools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from edgewright.accuracy.judging.limits import Limit
from edgewright.accuracy.judging.metrics import Quality
from edgewright.accuracy.judging.running import stacked
from edgewright.accuracy.task import Task, warn
from edgewright.compiler import build_artifact
from edgewright.describe.chip import Chip
from edgewright.errors import TargetError
from edgewright.frontends.onnx.marks import Marks
from edgewright.frontends.tuned import TunedSource
from edgewright.frontends.tuned_file import Frontier, Point, UnitKnobs
from edgewright.goals import Goals
from edgewright.inputs import stacked_samples
from edgewright.ir.elements import Array
from edgewright.ir.tensors import Blob
from edgewright.ir.traverse import substitute
from edgewright.profile import Profile
from edgewright.program import Program
from edgewright.search.frontier import pareto
from edgewright.search.journal import digest
from edgewright.search.trials import Trials
from edgewright.system.hardware import Hardware, Knobs

_MAX_SETTINGS, _MAX_VALUES = 6, 16  # of a unit, and of a knob
_LEAST_GAIN, _SAMPLES = 0.005, 16


def unit_settings(chip: Chip) -> Iterator[tuple[str, Knobs]]:
    """For each unit that sums: its own arithmetic, at some of the values that its knobs may have."""
    for unit in dict.fromkeys(role.job.unit for role in Hardware.under(chip, "hardware").of_kind("contraction")):
        jobs = chip.unit(unit).jobs
        knobs = {name: knob for job in jobs for name, knob in job.knobs.items() if name not in job.free_knobs}
        ranges = (
            np.unique(np.linspace(knob.lo, knob.hi, _MAX_VALUES).round()).astype(int).tolist()
            for knob in knobs.values()
        )
        allowed = [
            tuple(zip(knobs, values))
            for values in itertools.islice(itertools.product(*ranges), 1 << 12)
            if all(
                substitute(rule.holds, dict(zip(knobs.values(), values))).hi
                for job in jobs
                for rule in job.requirements
            )
        ]
        for number in np.unique(np.linspace(0, len(allowed) - 1, _MAX_SETTINGS).round()) if allowed else ():
            yield unit, allowed[int(number)]


def quality_of(point: Point) -> Quality:
    return Quality(point.quality, point._expected, 0, point.loss, point.interval)


@dataclass(frozen=True)
class Installation:
    frontier: Frontier
    chip: Chip
    trials: Trials
    task: Task | None  # without samples, the chip's knobs are left alone

    def _program(self, point: Point, calibration: tuple[Blob, ...] = ()) -> Program:
        source = TunedSource.of(
            "the tuned model", replace(self.frontier, points=(point,), chosen=0, target=self.chip.name)
        )
        goals = Goals(objective=self.frontier.objective, calibration=calibration)  # type: ignore[arg-type]
        return Program(build_artifact(source, self.chip, {}, "model", goals), self.chip)

    def _key(self, what: str, point: Point) -> str:
        return digest(what, point._model, point._unit_knobs, self.chip.fingerprint, self.frontier.objective)

    def _profile(self, point: Point) -> Profile:
        def run() -> Profile:
            with warnings.catch_warnings(action="ignore"):  # that floats are quantised
                return self._program(point).profile(
                    *(rows[0, ...] for rows in (self.task.data.inputs if self.task else ()))
                )

        return self.trials.here((self._key("profile", point), self.task and self.task.data.key), run)

    def _costed(self, point: Point) -> Point:
        profile = self._profile(point)
        return replace(point, cycles=profile.cycles, energy_uj=profile.energy_uj)

    def _outputs(self, point: Point, task: Task) -> Iterator[list[Array]]:
        program = self._program(point)
        for number, sample in enumerate(task.data.samples):
            self.trials.progress(f"simulating the chip's knobs: sample {number + 1:,} of {len(task.data.samples):,}")
            program.reset()
            for call in sample:
                with warnings.catch_warnings(action="ignore"):
                    found = program.run(*(rows[call, ...] for rows in task.data.inputs))
                yield [
                    x if info.scale is None else (x.astype(np.float32) - (info.zero_point or 0)) * info.scale
                    for x, info in zip(found, program.outputs)
                ]

    def _calibrated(self, base: Point, knobs: UnitKnobs, task: Task) -> UnitKnobs:
        """With the knobs that cost nothing set on the samples, so that the tuned file needs none."""
        if not any(job.free_knobs for unit, _ in knobs.values() for job in self.chip.unit(unit).jobs):
            return knobs

        def run() -> UnitKnobs:
            infos = self._program(base).inputs
            given = {info.name: rows[:: -(-len(rows) // _SAMPLES)] for info, rows in zip(infos, task.data.inputs)}
            samples = tuple(map(Blob.of, stacked_samples(given, infos, lambda _: None)))
            layers = self._program(replace(base, _unit_knobs=knobs), samples)._artifact.layers
            found = {name: layer.details.get("knobs", ()) for layer in layers for name in layer.sources}
            return {name: (unit, (*own, *map(tuple, found.get(name, ())))) for name, (unit, own) in knobs.items()}

        return self.trials.here((self._key("gains", replace(base, _unit_knobs=knobs)), task.data.key), run)

    def _with(self, base: Point, knobs: UnitKnobs, task: Task) -> Point:
        point = self._costed(replace(base, _unit_knobs=(knobs := self._calibrated(base, knobs, task))))
        quality = task.judge(
            self.trials.here((self._key("outputs", point), task.data.key), lambda: stacked(self._outputs(point, task)))
        )
        titles = (
            f"{layer}: {unit}'s own arithmetic" + "".join(f", {k}={v}" for k, v in own)
            for layer, (unit, own) in knobs.items()
        )
        # These samples may be others than the frontier's, so what carries over is the loss.
        shift = 0 if self.frontier.original is None else self.frontier.original - task.judge.original
        figures = {
            "quality": quality.value + shift,
            "_expected": quality.steady + shift,
            "loss": quality.loss,
            "interval": quality.interval,
        }
        return replace(point, changes=(*base.changes, *titles), **figures)  # type: ignore[arg-type]

    def _by_layer(self, point: Point, layers: list[str]) -> dict[str, float]:
        rows = [
            (row.sources, row.energy_uj if self.frontier.objective == "energy" else row.cycles)
            for row in self._profile(point).layers
            if row.macs
        ]
        return {layer: sum(cost or 0 for sources, cost in rows if layer in sources) for layer in layers}

    def _loosened(self, base: Point, limit: Limit, task: Task) -> Iterator[Point]:
        """Each setting, the mildest first, goes to as many layers as the limit allows, by their budgets of error."""
        budgets = (Marks.read("the tuned model", base.model) or Marks()).error_budgets
        layers = sorted(budgets, key=lambda layer: -budgets[layer])
        costs = {
            setting: self._by_layer(replace(base, _unit_knobs=dict.fromkeys(layers, setting)), layers)
            for setting in unit_settings(self.chip)
        }
        now, held = self._by_layer(base, layers), dict[str, tuple[str, Knobs]]()
        for setting in sorted(costs, key=lambda setting: -sum(costs[setting].values())):
            gaining = [layer for layer in layers if costs[setting][layer] < now[layer] * (1 - _LEAST_GAIN)]
            fits, fails, count = 0, len(gaining) + 1, len(gaining)
            while fits < count < fails:
                yield (point := self._with(base, held | dict.fromkeys(gaining[:count], setting), task))
                fits, fails = (count, fails) if limit.keeps(quality_of(point)) else (fits, count)
                count = (fits + fails) // 2
            held |= dict.fromkeys(gaining[:fits], setting)
            now |= {layer: costs[setting][layer] for layer in gaining[:fits]}

    @property
    def _portable(self) -> list[Point]:
        """Those that use no chip's own knobs."""
        every = (point for point in (*self.frontier.points, *self.frontier.spares) if not point._unit_knobs)
        return sorted(every, key=lambda point: -point.cost)

    def _fitting(self) -> list[Point]:
        points, refusal = [], None
        for number, point in enumerate(self._portable):
            self.trials.progress(f"building point {number} for {self.chip.name}")
            try:
                points.append(self._costed(point))
            except TargetError as problem:  # it outgrows the chip, and a smaller one may not
                refusal = problem
        if not points and refusal:
            raise refusal
        if points[0]._model != self._portable[0]._model:
            warn(f"the plain model outgrows {self.chip.name}, so point 0 is the costliest that fits")
        return points

    def plain_cycles(self) -> int | None:
        """None if it outgrows the chip."""
        try:
            return self._costed(self.frontier.points[0]).cycles
        except TargetError:
            return None

    def installed(self, limit: Limit) -> Frontier:
        """`limit` has no cost yet."""
        points = self._fitting()
        plain, speedup, cost = points[0], self.frontier.speedup, self.frontier.chip_cost
        limit = replace(limit, most=self.frontier.max_cycles or (speedup and cost(plain) / speedup))

        def best(among: list[Point]) -> Point:
            return among[limit.best([(cost(point), quality_of(point)) for point in among])]

        if self.task:
            for base in dict.fromkeys([id(best(points)), id(plain)]):
                points += self._loosened(next(point for point in points if id(point) == base), limit, self.task)
        chosen = best(points)
        front = pareto(points, lambda point: (cost(point), point._expected))
        cheaper = [point for point in front if point is not chosen and cost(point) < cost(plain)] + [chosen] * (
            chosen is not plain
        )
        kept = [plain, *sorted(cheaper, key=lambda point: -cost(point))]
        marked = tuple(replace(x, within_limit=limit.allows(cost(x), quality_of(x))) for x in kept)
        held = {point._model for point in kept if not point._unit_knobs}
        return replace(
            self.frontier,
            points=marked,
            chosen=next(n for n, point in enumerate(kept) if point is chosen),
            target=self.chip.name,
            chip=self.chip.fingerprint,
            spares=tuple(replace(x, cycles=None, energy_uj=None) for x in self._portable if x._model not in held),
        )
