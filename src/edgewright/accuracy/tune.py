"""`edgewright.tune`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

from edgewright import catalogue, frontends
from edgewright.accuracy.judging.limits import Limit, count, number
from edgewright.accuracy.judging.metrics import UNITS, Metric
from edgewright.accuracy.knobs.named import TUNING, chosen
from edgewright.accuracy.knobs.own import Knob
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.accuracy.phases.aiming import aimed
from edgewright.accuracy.phases.application import for_application
from edgewright.accuracy.phases.developing import PLAIN, Development, plain_point
from edgewright.accuracy.phases.exploring import Predictor
from edgewright.accuracy.phases.installing import Installation
from edgewright.accuracy.phases.tolerance import Application
from edgewright.accuracy.results import Tuned
from edgewright.accuracy.task import Task, net_of, note_fixed_widths, searching, warn
from edgewright.accuracy.training.lessons import Augment
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.frontends import onnx
from edgewright.frontends.tuned import TunedSource
from edgewright.frontends.tuned_file import Frontier, Point
from edgewright.search.trials import Trials

_TRIALS, _MAX_TRIALS = 4000, 1_000_000
_BLIND_AIM = 2  # the speed-up that is first sought under a budget, where the plain model outgrows the chip


class _Limits(NamedTuple):
    max_loss: float | None
    min_quality: float | None
    speedup: float | None
    max_cycles: int | None

    @property
    def are_given(self) -> bool:
        return any(limit is not None for limit in self)


def tune(
    model: object,
    samples: object = None,
    *,
    labels: object = None,
    metric: Metric = None,
    max_loss: float | None = None,
    min_quality: float | None = None,
    speedup: float | None = None,
    max_cycles: int | None = None,
    target: catalogue.Target | None = None,
    objective: str = "cycles",
    application: Application | None = None,
    knobs: str | Knob | Sequence[str | Knob] = "all",
    precision: str | None = None,
    integer_io: bool = False,
    predictor: Predictor = "auto",
    trials: int = _TRIALS,
    finetune: int = 0,
    augment: Augment = True,
    pixels: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, object] | None = None,
    example_inputs: object = None,
    state: Mapping[str, str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Any:
    """Find a frontier of quality against cost, and choose its cheapest point within the limit, for `compile`.

    The limit is `max_loss`, `min_quality`, a `speedup` over plain quantisation, or `max_cycles`. With a `target`, each
    point is simulated on it and gets the chip's own knobs; an earlier result can be given as the model for that alone.
    With an `application`, the limit is on its score, and lists of models and samples give a list of results.
    """
    limits = _Limits(
        number("max_loss", max_loss, 0), number("min_quality", min_quality), number("speedup", speedup, 1),
        None if max_cycles is None else count("max_cycles", max_cycles, 1, 1 << 50),
    )  # fmt: skip
    chip, several = _simulated(target), isinstance(model, list | tuple)
    for name, given, known in (
        ("objective", objective, ("cycles", "energy")),
        ("predictor", predictor, get_args(Predictor)),
        ("precision", precision, (None, *PLAIN)),
    ):
        if given not in known:
            raise InputError(f"{name} is {' or '.join(repr(word) for word in known if word)}, not {given!r}")
    if chip is None and objective == "energy":
        raise InputError("energy is that of a chip: give a target, or leave the objective out")
    if max_cycles is not None and (chip is None or objective != "cycles" or speedup is not None):
        raise InputError("max_cycles is a budget on one chip: give a target, and neither speedup nor an objective")
    sources = [frontends.load(one, example_inputs) for one in (model if isinstance(model, list | tuple) else [model])]
    if not several and isinstance(sources[0], TunedSource):
        first = {"application": application, "precision": precision, "integer_io": integer_io, "finetune": finetune}
        first |= {"knobs": knobs not in ("all", ["all"]), "predictor": predictor != "auto", "trials": trials != _TRIALS}
        if unused := [name for name, given in first.items() if given]:
            raise InputError(f"{sources[0].name} is tuned already: leave out {unused[0]}, or give the original model")
        with searching((sources[0].digest, "install"), workers, scheduler) as runner:
            return _result(_again(sources[0], chip, objective, limits, samples, labels, pixels, metric, runner))
    _require_limit(limits, application, several, samples, len(sources))
    options = (
        chosen("knobs", knobs, TUNING, own=True),
        precision,
        bool(integer_io),
        predictor,
        count("trials", trials, 8, _MAX_TRIALS),
    )
    developments = [
        Development(
            Task.of(net_of(source, None, shapes, constants, state), own, labels, pixels, metric, finetune, augment),
            *options,
        )
        for source, own in zip(sources, samples if several and isinstance(samples, list | tuple) else [samples])
    ]
    for development in (own for own in developments if "channels" in own.knobs):
        note_fixed_widths(development.task.net)
    with searching(("tune", [one.task.key for one in developments]), workers, scheduler) as runner:

        def portable(task: Task, points: list[Point], best: int, scored: float | None = None) -> Frontier:
            given = to_onnx(task.net).SerializeToString(deterministic=True)
            name, own = getattr(application, "__name__", "score"), limits._asdict()
            return Frontier(tuple(points), best, name, "", scored, None, model=given, objective=objective, **own)

        def finished(
            task: Task, points: list[Point], best: int, scored: float | None = None, floor: float | None = None
        ) -> Frontier:
            """`scored` is the application's own score, and `floor` is the least that this net may leave of it."""
            frontier, limit = portable(task, points, best, scored), Limit(floor, None, "")
            if scored is None:
                judge, samples = task.judge, len(task.data.samples)
                original = None if judge.relative else judge.original
                frontier = replace(frontier, metric=judge.name, unit=judge.unit, original=original, samples=samples)
                limit = Limit(frontier.floor, None, "")
            own = task if scored is None else None
            return Installation(frontier, chip, runner, own).installed(limit) if chip else frontier

        if application is None:
            (development,) = developments
            plain = development.plain(limit := development.task.limit(max_loss, min_quality))

            def search(aim: float | None) -> tuple[list[Point], int]:
                runner.progress(f"searching for a nominal speed-up of {aim:.2f}" if aim else "searching")
                return development.points(plain, replace(limit, most=aim and plain.cost / aim), runner)[1:]

            task, aim = development.task, limits.speedup
            if chip and limits.max_cycles:
                alone = Installation(portable(task, [plain_point(plain, limit)], 0), chip, runner, task)
                aim = max(cycles / limits.max_cycles, 1) if (cycles := alone.plain_cycles()) else _BLIND_AIM
            if chip and aim and limit.floor is None:
                frontiers = [aimed(aim, search, partial(finished, task))]
            else:
                frontiers = [finished(task, *search(aim))]
        else:
            frontiers = for_application(application, developments, *limits[:2], runner, finished)
    results = [_result(frontier) for frontier in frontiers]
    return results if several else results[0]


def _simulated(target: catalogue.Target | None) -> Chip | None:
    chip = None if target is None else catalogue.target(target)
    if chip and not chip.core.simulated:
        raise InputError(
            f"{chip.name} has no simulator to count cycles on: leave the target out, and compile the result for it"
        )
    return chip


def _require_limit(limits: _Limits, application: object, several: bool, samples: object, models: int) -> None:
    if not limits.are_given:
        raise InputError("tuning needs a limit: give max_loss, min_quality, speedup or max_cycles")
    if None not in limits[:2]:
        raise InputError("give max_loss or min_quality, not both")
    if application is not None and (not callable(application) or limits.speedup or limits.max_cycles):
        raise InputError("application is a function of the networks that gives a score, under max_loss or min_quality")
    if several and (
        application is None or not models or not isinstance(samples, list | tuple) or len(samples) != models
    ):
        raise InputError("a list of models needs an application that runs them, and a list with each one's samples")


def _again(
    source: TunedSource,
    chip: Chip | None,
    objective: str,
    limits: _Limits,
    samples: object,
    labels: object,
    pixels: str | None,
    metric: Metric,
    runner: Trials,
) -> Frontier:
    """The second phase alone."""
    frontier, task = replace(source.frontier, objective=objective), None
    if chip is None:
        raise InputError(f"{source.name} is tuned already: give a target to tune it for, or give the original model")
    if limits.are_given:
        _require_limit(limits, None, False, None, 1)
        if limits.max_loss is not None and frontier.original is None:
            raise InputError(f"{source.name} was tuned without labels, so there is no loss to limit: give min_quality")
        frontier = replace(frontier, **limits._asdict())
    if frontier.max_cycles and objective != "cycles":
        raise InputError(f"{source.name} was tuned to a budget of cycles: for energy, give another limit")
    judged = frontier.samples is None
    if samples is not None and not judged:
        if metric is None and frontier.metric not in UNITS:
            raise InputError(f"{source.name} was tuned for {frontier.metric}: give that function as the metric")
        net = net_of(onnx.from_content(source.name, frontier.model), None, None, None, None)
        task = Task.of(net, samples, labels, pixels, metric or frontier.metric)
        if (task.judge.name, task.judge.relative) != (frontier.metric, frontier.original is None):
            raise InputError(
                f"{source.name} was tuned for {frontier.metric}: give that metric, and labels if it had them"
            )
    elif chip.units and not judged:
        warn(f"without samples, {chip.name}'s own knobs are left alone")
    return Installation(frontier, chip, runner, task).installed(Limit(frontier.floor, None, ""))


def _result(frontier: Frontier) -> Tuned:
    if not (point := frontier.points[frontier.chosen]).within_limit:
        plain = frontier.points[0]
        gain = (plain.cycles or plain.cost) / (point.cycles or point.cost)
        warn(
            "no point is within the limit. The nearest is chosen: "
            f"{frontier.metric} {point.quality:.4g}{frontier.unit}, with a speed-up of {gain:.2f}"
            + f", in {point.cycles or 0:,} cycles" * bool(frontier.max_cycles)
            + ". Fine-tuning, more trials or a looser limit may find one"
        )
    return Tuned(frontier)
