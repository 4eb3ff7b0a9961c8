"""A compiled program beside the model's own runtime.

Each layer is run on the runtime's own inputs to it, so that an error is named where it arises and does not
spread. The real program, with its fusion and shared memory, is then judged by its outputs. Where those may drift
from the runtime's, the evaluator, which rounds as the program should, holds them exactly.

No bound holds for the drift of a quantised ONNX model: an argmax or a sharp softmax turns one step into any distance.
An output beyond its allowance is put down to rounding if the layers, which each agree, give the same when chained.

Nor does one hold after a layer that a unit scales with its own arithmetic, and the evaluator cannot round as that
does. The outputs that follow such a layer are only measured. `inexact.py` has the measures for noise and formats.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from edgewright.checking.inexact import Accuracy, Classes, Error, inexact_layers, regions
from edgewright.checking.isolate import Cut, chained, isolate
from edgewright.checking.reference import Reference, has_runtime
from edgewright.checking.rounding import drifting, reproducible, rounded_inside
from edgewright.checking.scaling import following, nodes_of, scaled_by_units
from edgewright.checking.sliding import on_windows
from edgewright.checking.tflite_reference import MICRO
from edgewright.describe.chip import Chip
from edgewright.describe.memory import MiB
from edgewright.errors import InputError
from edgewright.frontends.source import Shapes, Source
from edgewright.frontends.tflite import TfliteSource
from edgewright.goals import DEFAULT, Goals
from edgewright.ir import nn
from edgewright.ir.control import StateOp
from edgewright.ir.elements import Array, u8
from edgewright.ir.forms import has_loops
from edgewright.ir.graph import interface, labelled, operations, shown_outputs
from edgewright.ir.interpret import State, interpret, values_on
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import Shape
from edgewright.ir.parsing import context
from edgewright.matching.epilogues import MAX_ERROR
from edgewright.pipeline import compile_module
from edgewright.program import Program
from edgewright.rewrites.graph import Rewrite
from edgewright.streaming.source import StreamedSource
from edgewright.system.calibration import random_samples
from edgewright.system.gains import MOST_ERROR

_LAYER_RELATIVE, _OUTPUT_RELATIVE = 1e-4, 1e-3  # of a float tensor's largest magnitude
_DRIFT = 0.1  # of an output's range: single steps, which ONNX allows each layer, add up along a network
_SMALLEST_SCALE = 1e-3
_LARGEST = float(np.finfo(np.float64).max)  # stands for an infinite error, which JSON cannot hold


@dataclass(frozen=True)
class Difference:
    """The worst error in a tensor over all samples, in steps for integers."""

    name: str
    error: float
    allowed: float
    agrees: bool
    shapes: tuple[Shape, Shape] | None = None  # ours and theirs, if they differ
    samples_differing: int = 0
    samples_drifted: int = 0  # beyond what is allowed, but only by the layers' rounding
    of_signal: bool = False  # the error is a root mean square over all samples, as a share of the signal's


@dataclass(frozen=True)
class Report:
    runtime: str
    samples: int
    layers: list[Difference]
    outputs: list[Difference]
    evaluated: list[Difference]  # outputs beside the evaluator's, where the runtime's cannot hold them closely
    scaled: list[str] = field(default_factory=list)  # the program's layers that a unit scales in its own way
    scaled_untested: list[str] = field(default_factory=list)  # those of them that none does when they are alone
    inexact: list[str] = field(default_factory=list)  # the program's layers with noise, or in a unit's own formats
    accuracy: Accuracy | None = None  # if there are such

    @property
    def first_difference(self) -> Difference | None:
        return next((row for row in (*self.layers, *self.evaluated, *self.outputs) if not row.agrees), None)


def difference(name: str, got: Array, want: Array, steps: float, relative: float) -> Difference:
    if got.shape != want.shape:
        return Difference(name, _LARGEST, 0, False, (got.shape, want.shape), samples_differing=1)
    ours, theirs = got.astype(np.float64), want.astype(np.float64)
    allowed = steps
    if want.dtype.kind == "f":
        allowed = relative * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=_SMALLEST_SCALE))
    with np.errstate(invalid="ignore"):
        errors = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs))
    if want.dtype.kind != "f":
        errors = np.maximum(errors, got != want)  # float64 cannot tell large integers apart
    error = float(np.nan_to_num(errors, nan=_LARGEST, posinf=_LARGEST).max(initial=0))
    return Difference(name, error, allowed, error <= allowed, samples_differing=int(error > allowed))


def _worst(rows: Sequence[Sequence[Difference]]) -> list[Difference]:
    return [
        replace(
            max(column, key=lambda row: (not row.agrees, row.samples_drifted, row.error)),
            samples_differing=sum(row.samples_differing for row in column),
            samples_drifted=sum(row.samples_drifted for row in column),
        )
        for column in zip(*rows)
    ]


def _with_room(chip: Chip, cuts: Sequence[Cut]) -> Chip:
    """The same core, with memory for every tensor twice over and for code that is not fused."""
    extra = 2 * sum(cut.operand.tensor.nbytes + 8 for cut in cuts) + 4 * MiB
    grown = (chip.data_memory, chip.code_memory) if chip.core.simulated else ()
    return replace(
        chip,
        memories=[replace(m, size=min(m.size + extra, chip.limit_of(m))) if m in grown else m for m in chip.memories],
    )


def _computes_in_uint8(module: ModuleOp) -> bool:
    """TFLite's old format, whose rounding the runtimes do not share."""
    products = (op for op in operations(module) if isinstance(op, nn.OperatorOp) and len(op.inputs) > 1)
    return any(nn.operand_of(op.result).element == u8 and nn.operand_of(op.result).quant for op in products)


def _tolerance(output: Operand, drifts: bool) -> tuple[float, float]:
    """In steps for integers, and relative for floats. ONNX's bytes lose their scale in operators such as Clip."""
    in_steps = output.quant is not None or output.element.bits == 8
    return (_DRIFT * 255 * in_steps, _DRIFT) if drifts else (0, _OUTPUT_RELATIVE)


def _zeros(like: Operand) -> Array:
    return np.zeros(like.shape, like.element.dtype)


def _drifted(row: Difference) -> Difference:
    return row if row.agrees or row.shapes else replace(row, agrees=True, samples_differing=0, samples_drifted=1)


def _for_cuts(goals: Goals, source: Source, shapes: Shapes, apart: ModuleOp, cuts: Sequence[Cut]) -> Goals:
    """Each cut is one more input, and so needs calibration too."""
    if not goals.calibration:
        return goals
    if len(interface(apart)[0]) != len(goals.calibration) + len(cuts):
        raise InputError("`check` cannot take both --state and --calibration: leave one out")
    module = source.graph(shapes)
    values = labelled(module)
    given = values_on(module, goals.calibration, [values[cut.key] for cut in cuts])
    return replace(goals, calibration=(*goals.calibration, *given))


def _in_shares(rows: Sequence[Difference], errors: Mapping[int, Error], allowed: float) -> list[Difference]:
    """With 0 allowed, they are measured and not judged."""
    shares = {
        n: Difference(rows[n].name, error.share, allowed, not 0 < allowed < error.share, of_signal=True)
        for n, error in errors.items()
        if n < len(rows) and not rows[n].shapes
    }
    return [shares.get(n, row) for n, row in enumerate(rows)]


def _error_of(operand: Operand) -> Error:
    return Error(float(np.mean(operand.quant.zero_points)) if operand.quant else 0)


def _against_evaluator(
    source: Source, shapes: Shapes, program: Program, samples: Sequence[Sequence[Array]], inexact: list[str]
) -> Report:
    module, state, rows = source.graph(shapes), State(), []
    errors = {n: Error(info.zero_point or 0) for n, info in enumerate(program.outputs) if inexact}
    if has_loops(module):
        raise InputError(f"{source.name} holds loops, which only a build can run: name its model with --against")
    for sample in samples:
        both = list(zip(program.outputs, program.run(*sample), interpret(module, *sample, state=state), strict=True))
        for n, error in errors.items():
            error.add(*both[n][1:])
        rows.append([difference(info.name, got, want, 0, _OUTPUT_RELATIVE) for info, got, want in both])
    return Report("the evaluator", len(samples), [], _in_shares(_worst(rows), errors, 0), [], inexact=inexact)


def compare(
    source: Source,
    chip: Chip,
    shapes: Shapes,
    program: Program,
    samples: Sequence[Sequence[Array]],
    progress: Callable[[str], object] = lambda _: None,
    goals: Goals = DEFAULT,
    labels: Array | None = None,
) -> Report:
    fed, noisy = samples, inexact_layers(program._artifact.layers, chip)
    inexact = [layer.name for layer in noisy] or ["rates of spikes"] * bool(goals.steps)
    if not has_runtime(source):
        return _against_evaluator(source, shapes, program, samples, inexact)
    if isinstance(source, StreamedSource):
        source, samples, goals = on_windows(source, shapes, samples, goals)
    module, reference = source.graph(shapes), Reference(source, shapes)
    parts = regions(module, noisy, chip, goals)
    cuts = isolate(apart := reference.untied, regions=parts)
    after_several = {cut.key for cut, follows in zip(cuts, drifting(apart, rounded_inside(apart))) if follows}
    calls = (reference.call(sample, [cut.key for cut in cuts]) for sample in samples)
    first, old_format = next(calls), _computes_in_uint8(module)
    # Integers are computed as TFLite Micro computes them. ONNX leaves that to the runtime, and LiteRT rounds otherwise.
    by_reals = first.runtime != MICRO and not (old_format and isinstance(reference.model, TfliteSource))
    exact = not by_reals and not old_format
    stepped = {key: value for key, value in labelled(module).items() if not exact and nn.operand_of(value).quant}
    drifts = drifting(module, stepped.values())
    tolerances = [_tolerance(nn.operand_of(value), drift) for (_, value), drift in zip(shown_outputs(module), drifts)]
    may_jump = drifting(module, stepped.values() if by_reals else (), through_positions=True)
    on_hardware = goals.rounding == "hardware" and bool(chip.units)
    scaled = scaled_by_units(program.profile(*fed[0]).layers) if on_hardware else []
    unbounded = following(module, nodes_of(scaled).union(*parts))
    whole, held = module, []
    if stepped:
        Rewrite().apply(context(), whole)
        held = [position for position, sure in enumerate(reproducible(whole)) if sure and not unbounded[position]]

    @functools.cache  # not before the runtime has been found to work
    def each_layer_alone() -> tuple[Program, set[str]]:
        """With the nodes that a unit scales in it."""
        larger, drawn = _with_room(chip, cuts), inexact and not goals.calibration and not stateful
        own = replace(goals, calibration=random_samples(module)) if drawn else goals  # as the program's were
        own = _for_cuts(own, source, shapes, apart, cuts)
        built = compile_module(
            apart,
            larger,
            "model",
            replace(own, ram=None, effort=0, mapper=None, passes=None, rules=(), schedule=()),
            lambda stage: progress(f"compiling each layer alone: {stage}"),
        )
        return Program(built, larger), nodes_of(scaled_by_units(built.layers) if on_hardware else ())

    def steps(cut: Cut) -> float:
        if cut.key in after_several and cut.key in stepped:
            return _DRIFT * ((1 << cut.operand.element.bits) - 1)
        return MAX_ERROR if cut.layer in each_layer_alone()[1] else int(cut.key in stepped)

    @functools.cache
    def layer_after_layer() -> ModuleOp:
        return chained(source.graph(shapes), lambda cut_up: Rewrite().apply(context(), cut_up))

    layers, outputs, evaluated, runtime = [], [], [], ""
    names, evaluator_state, chained_state = [info.name for info in program.outputs], State(), State()
    loose, classes = nodes_of(noisy).union(*parts), Classes()
    errors = {n: _error_of(cut.operand) for n, cut in enumerate(cuts) if cut.layer in loose}
    drift = {n: Error(info.zero_point or 0) for n, info in enumerate(program.outputs) if inexact and unbounded[n]}
    stateful = any(isinstance(op, StateOp) for op in operations(module))
    for number, sample in enumerate(samples):
        progress(f"checking sample {number + 1:,} of {len(samples):,}")
        runtime, untied, wanted, tensors = next(calls) if number else first
        # The layers after one of another shape cannot be given the runtime's inputs, and so are not judged.
        fits = [tensors[cut.key].shape == cut.operand.shape for cut in cuts]
        judged = cuts if all(fits) else cuts[: fits.index(False) + 1]
        given = [tensors[cut.key] if fit else _zeros(cut.operand) for cut, fit in zip(cuts, fits)]
        found = each_layer_alone()[0].run(*untied, *given) if cuts else []
        alone = ((cut.layer, got, tensors[cut.key], steps(cut)) for cut, got in zip(judged, found))
        layers.append([difference(*row, _LAYER_RELATIVE) for row in alone])
        results = program.run(*fed[number])
        classes.add(results[0], wanted[0])
        for pooled, ours, theirs in (errors, found, given), (drift, results, wanted):
            for n in (n for n in pooled if ours[n].shape == theirs[n].shape):
                pooled[n].add(ours[n], theirs[n])
        rows = zip(names, results, wanted, tolerances, strict=True)
        outputs.append([difference(name, got, want, *tolerance) for name, got, want, tolerance in rows])
        outputs[-1] = [_drifted(row) if free else row for row, free in zip(outputs[-1], unbounded)]
        meant = interpret(whole, *sample, state=evaluator_state) if held else []
        evaluated.append([difference(names[n], results[n], meant[n], 0, _OUTPUT_RELATIVE) for n in held])
        far = [n for n, row in enumerate(outputs[-1]) if may_jump[n] and not row.agrees and not row.shapes]
        rounded = interpret(layer_after_layer(), *sample, state=chained_state) if stateful and any(may_jump) else None
        if far and all(row.agrees for row in (*layers[-1], *evaluated[-1])):
            rounded = rounded or interpret(layer_after_layer(), *sample)
            for n in far:
                if difference(names[n], results[n], rounded[n], *tolerances[n]).agrees:
                    outputs[-1][n] = _drifted(outputs[-1][n])
    untested = [layer.name for layer in scaled if not cuts or each_layer_alone()[1].isdisjoint(layer.sources)]
    worst = _in_shares(_worst(layers), errors, MOST_ERROR), _in_shares(_worst(outputs), drift, 0), _worst(evaluated)
    accuracy = classes.accuracy(labels) if inexact else None
    return Report(runtime, len(samples), *worst, [layer.name for layer in scaled], untested, inexact, accuracy)
