"""Work that a recurrence does on its inputs alone, done for all steps at once, so that its weights are read once."""

from collections.abc import Sequence
from dataclasses import replace

from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Statement, Steps, kernels, map_kernels, tensor_names
from edgewright.ir.scalar import Expr
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import live_reads, reductions, rewrite


def hoisted(body: Sequence[Statement], room: int) -> tuple[tuple[Statement, ...], int] | None:
    """With the bytes that it takes. A walk's first kernel moves, if it fills scratch from what the layer only reads."""
    written = {kernel.output.name for kernel in kernels(body)}
    for position, steps in enumerate(body):
        if not isinstance(steps, Steps) or steps.start is not None or not isinstance(first := steps.body[0], Kernel):
            continue
        filled, others = first.output, [*body[:position], *body[position + 1 :]]
        if not reductions(first.value) or written & {access.attr.name for access in live_reads(first.value)}:
            continue
        if first.points != filled.size or filled.name in (nn.RESULT, *tensor_names(others)) or len(steps.body) < 2:
            continue
        uses = [k.output for k in kernels(steps.body)] + [
            a.attr for k in kernels(steps.body) for a in live_reads(k.value)
        ]
        if 4 <= steps.axis.extent <= room // filled.nbytes and all(t == filled for t in uses if t.name == filled.name):
            return (*body[:position], *_by_step(steps), *body[position + 1 :]), steps.axis.extent * filled.nbytes
    return None


def _by_step(steps: Steps) -> tuple[Statement, Statement]:
    step, old = steps.axis, next(kernels(steps.body)).output
    new = replace(old, shape=(step.extent, *old.shape))

    def moved(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr != old:
            return expr
        return read(new, (step, *index_of(expr)), guard_of(expr), outside_of(expr))

    def changed(kernel: Kernel) -> list[Kernel]:
        kernel = kernel.mapped(lambda expr: rewrite(expr, after=moved))
        return [replace(kernel, output=new, index=(step, *kernel.index)) if kernel.output == old else kernel]

    first, *rest = map_kernels(steps.body, changed)
    assert isinstance(first, Kernel)
    return replace(first, axes=(step, *first.axes)), replace(steps, body=tuple(rest))
