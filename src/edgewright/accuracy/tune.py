"""`edgewright.tune`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from edgewright import catalogue, frontends
from edgewright.accuracy.judging.limits import Limit, count, number
from edgewright.accuracy.judging.metrics import UNITS, Metric
from edgewright.accuracy.knobs.named import TUNING, chosen
from edgewright.accuracy.knobs.own import Knob
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.accuracy.phases.aiming import aimed
from edgewright.accuracy.phases.application import for_application
from edgewright.accuracy.phases.developing import PLAIN, Development
from edgewright.accuracy.phases.exploring import Predictor
from edgewright.accuracy.phases.installing import Installation
from edgewright.accuracy.phases.tolerance import Application
from edgewright.accuracy.results import Tuned
from edgewright.accuracy.task import Task, net_of, searching, warn
from edgewright.accuracy.training.lessons import Augment
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.frontends import onnx
from edgewright.frontends.tuned import TunedSource
from edgewright.frontends.tuned_file import Frontier, Point
from edgewright.search.trials import Trials

_TRIALS, _MAX_TRIALS = 4000, 1_000_000


def tune(
    model: object,
    samples: object = None,
    *,
    labels: object = None,
    metric: Metric = None,
    max_loss: float | None = None,
    min_quality: float | None = None,
    speedup: float | None = None,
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

    The limit is `max_loss`, `min_quality`, or a `speedup` over plain quantisation. With a `target`, each point is
    simulated on it and gets the chip's own knobs; an earlier result can be given as the model for that alone. With an
    `application`, the limit is on its score, and lists of models and samples give a list of results.
    """
    limits = number("max_loss", max_loss, 0), number("min_quality", min_quality), number("speedup", speedup, 1)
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
    with searching(("tune", [one.task.key for one in developments]), workers, scheduler) as runner:

        def finished(
            task: Task, points: list[Point], best: int, scored: float | None = None, floor: float | None = None
        ) -> Frontier:
            """`scored` is the application's own score, and `floor` is the least that this net may leave of it."""
            given = to_onnx(task.net).SerializeToString(deterministic=True)
            name = getattr(application, "__name__", "score")
            frontier = Frontier(tuple(points), best, name, "", scored, None, *limits, given, objective)
            limit = Limit(floor, None, "")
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
                return development.points(plain, replace(limit, most=aim and plain.cost / aim), runner)[1:]

            if chip and limits[2] and limit.floor is None:
                frontiers = [aimed(limits[2], search, partial(finished, development.task))]
            else:
                frontiers = [finished(development.task, *search(limits[2]))]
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


def _require_limit(
    limits: tuple[float | None, ...], application: object, several: bool, samples: object, models: int
) -> None:
    if limits == (None, None, None):
        raise InputError("tuning needs a limit: give max_loss, min_quality or speedup")
    if None not in limits[:2]:
        raise InputError("give max_loss or min_quality, not both")
    if application is not None and (not callable(application) or limits[2] is not None):
        raise InputError("application is a function of the networks that gives a score, under max_loss or min_quality")
    if several and (
        application is None or not models or not isinstance(samples, list | tuple) or len(samples) != models
    ):
        raise InputError("a list of models needs an application that runs them, and a list with each one's samples")


def _again(
    source: TunedSource,
    chip: Chip | None,
    objective: str,
    limits: tuple[float | None, ...],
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
    if limits != (None, None, None):
        _require_limit(limits, None, False, None, 1)
        if limits[0] is not None and frontier.original is None:
            raise InputError(f"{source.name} was tuned without labels, so there is no loss to limit: give min_quality")
        frontier = replace(frontier, max_loss=limits[0], min_quality=limits[1], speedup=limits[2])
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
        )
    return Tuned(frontier)
