"""A compiled program beside the model's own runtime.

Each layer is run on the runtime's own inputs to it, so that an error is named where it arises and does not
spread. The real program, with its fusion and shared memory, is then judged by its outputs.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from edgewright.checking import onnx_reference, tflite_reference
from edgewright.checking.isolate import Cut, isolate
from edgewright.describe.chip import Chip, MiB
from edgewright.frontends.onnx import OnnxSource
from edgewright.frontends.source import Shapes, Source
from edgewright.frontends.tflite import TfliteSource
from edgewright.ir import nn
from edgewright.ir.elements import Array, u8
from edgewright.ir.graph import operations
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


def _computes_in_uint8(module: ModuleOp) -> bool:
    """TFLite's old format, whose rounding the runtimes do not share."""
    products = (op for op in operations(module) if isinstance(op, nn.OperatorOp) and len(op.inputs) > 1)
    return any(nn.operand_of(op.result).element == u8 and nn.operand_of(op.result).quant for op in products)


def compare(
    source: Source,
    chip: Chip,
    shapes: Shapes,
    program: Program,
    samples: Sequence[Sequence[Array]],
    progress: Callable[[str], object] = lambda _: None,
) -> Report:
    module = source.graph(shapes)
    exact = not isinstance(source, OnnxSource) and not _computes_in_uint8(module)
    cuts = isolate(module)
    allowed = [int(not exact and cut.operand.quant is not None) for cut in cuts]
    steps, relative = (_DRIFT * 255, _DRIFT) if any(allowed) else (0, _OUTPUT_RELATIVE)

    @functools.cache  # not before the runtime has been found to work
    def each_layer_alone() -> Program:
        larger = _with_room(chip, cuts)
        built = compile_module(module, larger, "model", lambda stage: progress(f"compiling each layer alone: {stage}"))
        return Program(built, larger)

    layers, outputs, runtime = [], [], ""
    for number, sample in enumerate(samples):
        progress(f"checking sample {number + 1:,} of {len(samples):,}")
        runtime, wanted, tensors = _trace(source, sample, [cut.key for cut in cuts])
        given = [tensors[cut.key].reshape(cut.operand.shape) for cut in cuts]
        found = each_layer_alone().run(*sample, *given) if cuts else []
        layers.append([difference(c.layer, *row, _LAYER_RELATIVE) for c, row in zip(cuts, zip(found, given, allowed))])
        results = zip(program.outputs, program.run(*sample), wanted, strict=True)
        outputs.append([difference(info.name, got, want, steps, relative) for info, got, want in results])
    return Report(runtime, len(samples), _worst(layers), _worst(outputs))
