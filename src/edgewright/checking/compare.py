"""A compiled program beside the model's own runtime.

Each layer is run on the runtime's own inputs to it, so that an error is named where it arises and does not
spread. The real program, with its fusion and shared memory, is then judged by its outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgewright.checking import onnx_reference, tflite_reference
from edgewright.checking.isolate import Cut, isolate
from edgewright.describe.chip import Chip, MiB
from edgewright.frontends.onnx import OnnxSource
from edgewright.frontends.source import Shapes, Source
from edgewright.frontends.tflite import TfliteSource
from edgewright.ir.elements import Array
from edgewright.pipeline import compile_module
from edgewright.program import Program

_LAYER_RELATIVE, _OUTPUT_RELATIVE = 1e-4, 1e-3  # of a float tensor's largest magnitude
_DRIFT = 0.1  # of an output's range: single steps, which ONNX allows each layer, add up along a network
_SMALLEST_SCALE = 1e-3


@dataclass(frozen=True)
class Difference:
    """The worst error in a tensor over all samples, in steps for integers."""

    name: str
    error: float
    allowed: float
    agrees: bool


@dataclass(frozen=True)
class Report:
    runtime: str
    samples: int
    layers: list[Difference]
    outputs: list[Difference]

    @property
    def first_difference(self) -> Difference | None:
        return next((row for row in (*self.layers, *self.outputs) if not row.agrees), None)


def difference(name: str, got: Array, want: Array, steps: float, relative: float) -> Difference:
    ours, theirs = got.astype(np.float64).ravel(), want.astype(np.float64).ravel()
    allowed = steps
    if want.dtype.kind == "f":
        allowed = relative * float(np.abs(theirs[np.isfinite(theirs)]).max(initial=_SMALLEST_SCALE))
    with np.errstate(invalid="ignore"):
        errors = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, np.abs(ours - theirs))
    largest = np.finfo(np.float64).max  # stands for an infinite error, which JSON cannot hold
    error = float(np.nan_to_num(errors, nan=largest, posinf=largest).max())
    return Difference(name, error, allowed, error <= allowed)


def _worst(rows: Sequence[Sequence[Difference]]) -> list[Difference]:
    return [max(column, key=lambda row: (not row.agrees, row.error)) for column in zip(*rows)]


def _with_room(chip: Chip, cuts: Sequence[Cut]) -> Chip:
    """The same core, with memory for every tensor twice over and for code that is not fused."""
    extra = 2 * sum(cut.operand.tensor.nbytes + 8 for cut in cuts) + 4 * MiB
    return replace(chip, memories=[replace(m, size=min(m.size + extra, 256 * MiB), host=None) for m in chip.memories])


def _trace(source: Source, inputs: Sequence[Array], keys: Sequence[str]) -> tuple[str, list[Array], dict[str, Array]]:
    if isinstance(source, TfliteSource):
        return tflite_reference.trace(source, inputs, keys)
    assert isinstance(source, OnnxSource)
    return onnx_reference.trace(source, inputs, keys)


def compare(
    source: Source,
    chip: Chip,
    shapes: Shapes,
    program: Program,
    samples: Sequence[Sequence[Array]],
    progress: Callable[[str], object] = lambda _: None,
) -> Report:
    module = source.graph(shapes)
    cuts, roomy = isolate(module), None
    inexact = isinstance(source, OnnxSource) and any(cut.operand.quant for cut in cuts)
    layers, outputs, runtime = [], [], ""
    for number, sample in enumerate(samples):
        progress(f"checking sample {number + 1:,} of {len(samples):,}")
        runtime, wanted, tensors = _trace(source, sample, [cut.key for cut in cuts])
        if cuts and roomy is None:
            larger = _with_room(chip, cuts)
            roomy = Program(
                compile_module(module, larger, "model", lambda stage: progress(f"compiling each layer alone: {stage}")),
                larger,
            )
        given = [tensors[cut.key].reshape(cut.operand.shape) for cut in cuts]
        found = roomy.run(*sample, *given) if roomy else []
        layers.append([
            difference(cut.layer, got, want, int(inexact and cut.operand.quant is not None), _LAYER_RELATIVE)
            for cut, got, want in zip(cuts, found, given)
        ])  # fmt: skip
        steps, relative = (_DRIFT * 255, _DRIFT) if inexact else (0, _OUTPUT_RELATIVE)
        results = zip(program.outputs, program.run(*sample), wanted, strict=True)
        outputs.append([difference(info.name, got, want, steps, relative) for info, got, want in results])
    return Report(runtime, len(samples), _worst(layers), _worst(outputs))
