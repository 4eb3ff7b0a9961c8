"""`edgewright.quantize`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, get_args

from edgewright.accuracy.judging.limits import Limit, number
from edgewright.accuracy.judging.metrics import Judge, Metric, Quality
from edgewright.accuracy.judging.running import outputs_of
from edgewright.accuracy.knobs.moves import Move, Stage
from edgewright.accuracy.knobs.narrowing import width_moves, width_name
from edgewright.accuracy.nets.grids import BINARY, FLOAT, TERNARY, Calibration
from edgewright.accuracy.nets.net import Net
from edgewright.accuracy.phases.exploring import Explorer, Found
from edgewright.accuracy.phases.study import Study
from edgewright.accuracy.results import Compressed
from edgewright.accuracy.task import Task, net_of, searching, warn
from edgewright.accuracy.training.lessons import Augment
from edgewright.accuracy.widths import costs
from edgewright.accuracy.widths.placing import Bits, Precision
from edgewright.accuracy.widths.quantising import Quantiser
from edgewright.errors import InputError
from edgewright.progress import progress
from edgewright.search.frontier import pareto
from edgewright.search.trials import Trials

Widths = int | str | Sequence[int | str] | None
_WEIGHTS: dict[object, float] = {**{bits: bits for bits in range(8, 1, -1)}, "ternary": TERNARY, "binary": BINARY}
_ACTIVATIONS: dict[object, float] = {bits: bits for bits in (16, 8, 4, 2)}
_POOR_DECIBELS, _POOR_LOSS = 25, {"%": 3, " dB": 1}
_SEARCH_TRIALS, _TRAINED_POINTS = 3000, 3


def _widths(name: str, given: Widths, known: Mapping[object, float], usual: Sequence[int]) -> list[float]:
    listed = usual if given is None else given if isinstance(given, list | tuple) else [given]
    if not listed or not all(isinstance(bits, int | str) and bits in known for bits in listed):
        raise InputError(
            f"{name} is one of {', '.join(map(repr, known))}, or a list of those to choose from; not {given!r}"
        )
    return sorted({known[bits] for bits in listed}, reverse=True)


def _sensitivity(net: Net, quantiser: Quantiser, judge: Judge) -> list[dict[str, Any]]:
    rows, exact = [], Bits(FLOAT, FLOAT)
    parts = [*(("weights", bits) for bits in (8, 4, 2)), *(("activations", bits) for bits in (8, 4))]
    with progress() as step:
        for node in dict.fromkeys(step.node for step in net.layers()):
            step(f"sensitivity of {node}")
            for part, bits in parts:
                alone = Precision(exact, {node: replace(exact, **{part: bits})})  # type: ignore[arg-type]
                outputs = outputs_of(quantiser(net, alone), judge.data)
                noise = ((outputs[0] - judge.first.astype(float)) ** 2).mean() / (
                    judge.first.astype(float) ** 2
                ).mean().clip(1e-30)
                found = {"quality": judge(outputs).value, "noise_db": 10 * math.log10(max(noise, 1e-14))}
                rows.append({"layer": node, "part": part, "bits": bits, **found})
    return rows


def _candidates(study: Study, task: Task, limit: Limit, trials: Trials) -> list[Found]:
    """The uniform widths are among them."""
    if not study.moves:
        trial = study.measured(())
        return [Found((), sum(trial.costs.values()), task.judge(trial.outputs))]
    explorer = Explorer(study, task.judge, trials)
    uniform = [
        tuple(n for n, move in enumerate(study.moves) if move.bits == bits)
        for bits in dict.fromkeys(move.bits for move in study.moves)
    ]
    return explorer.frontier(limit, _SEARCH_TRIALS, range(len(study.moves))) + explorer.measure(uniform)


def _trained(
    study: Study, task: Task, limit: Limit, found: list[Found], trials: Trials
) -> dict[Found, tuple[Net, Quality]]:
    """The best as it is, and then by bisection the cheaper ones that training may bring within the limit."""
    best = found[limit.best([(one.cost, one.quality) for one in found])]
    cheaper = [one for one in pareto(found, lambda one: (one.cost, one.quality.steady)) if one.cost < best.cost]
    trained = {}
    for _ in range(1 + _TRAINED_POINTS):
        student = study.quantiser(study.net, study.precision(best.recipe), training=True)
        net = trials.here(
            ("trained", study.key, best.recipe), partial(task.lesson.taught, student, task.steps, 0, trials.progress)
        )
        trained[best] = net, (quality := task.judge(outputs_of(net, task.data)))
        cheaper = [one for one in cheaper if one is not best and (one.cost < best.cost) == limit.keeps(quality)]
        if not cheaper or limit.floor is None:
            break
        best = cheaper[len(cheaper) // 2]
    return trained


def _is_poor(quality: Quality, judge: Judge) -> bool:
    if quality.loss is None:
        return quality.value < _POOR_DECIBELS
    return quality.loss > _POOR_LOSS.get(judge.unit, math.inf)


def quantize(
    model: object,
    samples: object,
    *,
    labels: object = None,
    metric: Metric = None,
    max_loss: float | None = None,
    min_quality: float | None = None,
    max_bytes: int | None = None,
    weights: Widths = None,
    activations: Widths = None,
    ranges: Calibration | None = None,
    integer_io: bool = False,
    finetune: int = 0,
    augment: Augment = True,
    pixels: str | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    constants: Mapping[str, object] | None = None,
    example_inputs: object = None,
    state: Mapping[str, str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Compressed:
    """Quantise a model, to int8 unless `weights` or `activations` give other widths.

    Under a limit (`max_loss`, `min_quality` or `max_bytes` of weights), each layer's widths are chosen from lists.
    `finetune` steps of training, with PyTorch, adapt the weights to their grids. `compile` takes the result.
    """
    by_quality, budget = max_loss is not None or min_quality is not None, number("max_bytes", max_bytes, 1)
    of_weights = _widths("weights", weights, _WEIGHTS, (8, 4, 2) if by_quality or budget else (8,))
    of_inputs = _widths("activations", activations, _ACTIVATIONS, (16, 8) if by_quality and not budget else (8,))
    if len(of_weights) + len(of_inputs) > 2 and not by_quality and not budget:
        raise InputError("choosing among widths needs a limit: give max_loss, min_quality or max_bytes, or one width")
    if ranges not in (None, *get_args(Calibration)):
        raise InputError(f"ranges is {' or '.join(map(repr, get_args(Calibration)))}, not {ranges!r}")
    task = Task.of(
        net_of(model, example_inputs, shapes, constants, state), samples, labels, pixels, metric, finetune, augment
    )
    limit = task.limit(max_loss, min_quality, budget, f"at most {budget or 0:,.0f} bytes")
    net, quantiser = Quantiser.calibrated(task.net, task.known, ranges or "mse", bool(integer_io))
    base = Bits(of_weights[0], 8 if 8 in of_inputs else int(of_inputs[0]))
    moves = [*width_moves(net, base, of_weights, of_inputs)]
    if base.activations < of_inputs[0]:
        moves.append(Move("", "16 bits", "bits", Stage.ACTIVATION_BITS, bits=(("activations", 16),)))
    cost = costs.all_bytes if len(of_inputs) > 1 and not budget else costs.weight_bytes
    study = Study(net, task.data, quantiser, base, cost, moves)
    study = study if ranges else study.calibrated_best(task.judge)
    with searching(("quantize", task.key), workers, scheduler) as trials:
        found = _candidates(study, task, limit, trials)
        trained = _trained(study, task, limit, found, trials) if task.steps else {}
    options = [(one, None, one.quality) for one in found] + [(one, *result) for one, result in trained.items()]
    best, built, quality = options[limit.best([(one.cost, quality) for one, _, quality in options])]
    knobs = [f"{width_name(base.weights)} weights, {base.activations}-bit activations", *study.titles(best.recipe)]
    knobs += [f"fine-tuned for {task.steps:,} steps"] * (built is not None)
    built = built or study.built(best.recipe)
    sizes = {"weight_bytes": (sum(costs.weight_bytes(net).values()), sum(costs.weight_bytes(built).values()))}
    if not limit.text and weights is activations is None and _is_poor(quality, task.judge):
        warn(
            "int8 does this model harm: try 16-bit activations, or give a limit, to widen only the layers that need it"
        )
    sensitivity = cache(partial(_sensitivity, net, study.quantiser, task.judge))
    return Compressed(built, knobs, task.judge, quality, sizes, limit, limit.allows(best.cost, quality), sensitivity)
