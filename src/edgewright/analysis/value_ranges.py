"""The least and greatest integer that each layer can give, carried forward from the types of the model's inputs."""

from collections.abc import Mapping
from dataclasses import replace

from xdsl.ir import SSAValue

from edgewright.analysis.ranges import bounds, points
from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, kernels
from edgewright.ir.layers import LayerOp, ViewOp
from edgewright.ir.primitives import Range
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import reductions, rewrite, stored_constants

_MAX_CHANNELS = 1 << 16


def recorded_range(value: SSAValue) -> Range | None:
    while isinstance(value.owner, ViewOp):
        value = value.owner.source
    found: Range | None = value.owner.fact("range", None) if isinstance(value.owner, LayerOp) else None
    return found


def narrow_inputs(layer: LayerOp) -> dict[str, Range]:
    """By their names in its kernels: the inputs that are known to fill less than their types."""
    known = ((n, recorded_range(value), nn.operand_of(value).element.stored) for n, value in enumerate(layer.inputs))
    return {nn.input_name(n): span for n, span, element in known if span and span != (element.lo, element.hi)}


def limited(kernel: Kernel, ranges: Mapping[str, Range], in_reductions: bool) -> Kernel:
    """The same kernel, with whatever cannot matter for inputs in these ranges left out."""

    def skipped(expr: Expr) -> Expr | None:
        return expr if expr.constant or (expr.op == "reduce" and not in_reductions) else None

    def narrowed(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.data is not None or expr.attr.name not in ranges:
            return expr
        return read(replace(expr.attr, limits=ranges[expr.attr.name]), index_of(expr), guard_of(expr), outside_of(expr))

    return kernel.mapped(lambda root: rewrite(root, skipped, narrowed)) if ranges else kernel


def _with_real_weights(expr: Expr, kernel: Kernel) -> Range:
    channels = [index for index in kernel.axes if any(index in part.free for part in stored_constants(expr))]
    least, most = bounds(expr, channels if points(channels) <= _MAX_CHANNELS else [])
    return max(int(least.min()), expr.lo), min(int(most.max()), expr.hi)


def _hull(spans: list[Range]) -> Range:
    return min(lo for lo, _ in spans), max(hi for _, hi in spans)


def ranges_in(layer: LayerOp) -> dict[str, Range]:
    """`range` is that of its result, and `sums` that of its integer sums. Floats have neither."""
    inputs, results, sums = narrow_inputs(layer), [], []
    for kernel in (limited(kernel, inputs, in_reductions=True) for kernel in kernels(layer.body)):
        summed = [found for found in reductions(kernel.value) if found.attr.kind == "sum" and not found.real]
        sums += [_with_real_weights(found, kernel) for found in summed if max(-found.lo, found.hi) < 1 << 62]
        if kernel.output.name == nn.RESULT and not kernel.value.real:
            wide = summed and kernel.output.element.bits == 32 and sums
            results.append(_with_real_weights(kernel.value, kernel) if wide else (kernel.value.lo, kernel.value.hi))
    results *= layer.destination is None  # it may leave part of what its buffer held
    return {name: _hull(spans) for name, spans in (("range", results), ("sums", sums)) if spans}
