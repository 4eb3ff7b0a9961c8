"""The `plan` stage: loop order, vectors and register blocks for each kernel."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.work import operations
from edgewright.describe.core import HARDWARE_LOOPS
from edgewright.ir.kernel import Blocking, Kernel, Statement, Steps, case_axis
from edgewright.ir.scalar import Expr, reduce_axes, reduce_terms
from edgewright.ir.tensors import guard_of
from edgewright.ir.traverse import Linear, live_reads, reads, reductions, stored_constants
from edgewright.schedule.estimate import Stream, Work, best_block
from edgewright.schedule.flatten import address, flatten, partition
from edgewright.schedule.site import Site, sites
from edgewright.schedule.words import word_lanes

_RISCV_REGISTERS = 32 - 4 - 3  # less zero, sp, gp and tp, and two pointers and a loop bound
_PORTABLE_REGISTERS = 12  # what 32-bit Arm and x86-64 both leave free
_SOFT_FLOAT_REGISTERS = 8  # those that survive a call
_MAX_SHARED_STEPS = 32


@dataclass(frozen=True)
class Plan(ModulePass):
    """Flatten each kernel, split its borders off, and choose its blocking."""

    name = "plan"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, site in sites(op, self.repertoire):
            layer.body, cycles = plan(layer.body, site)
            layer.record(estimated_cycles=round(cycles))


def plan(body: Sequence[Statement], site: Site, repeats: int = 1) -> tuple[tuple[Statement, ...], float]:
    """The statements with every kernel blocked, and their estimated cycles."""
    planned: list[Statement] = []
    cycles = 0.0
    for statement in body:
        if isinstance(statement, Steps):
            inner, cost = plan(statement.body, site, repeats * statement.axis.extent)
            planned.append(Steps(statement.axis, inner))
            cycles += cost
            continue
        for part in partition(statement):
            # A kernel that is bound to an instruction is already flat, and padded to suit it.
            kernel = part if part.instruction else flatten(part)
            blocking, cost = min(_options(kernel, site, repeats), key=lambda option: option[1])
            planned.append(replace(kernel, blocking=blocking))
            cycles += cost
    return tuple(planned), cycles


def contiguous_axis(kernel: Kernel) -> Expr | None:
    offset = Linear.of(*kernel.index)
    return next((index for index in kernel.axes if offset.stride(index) == 1), None)


def vectorises(kernel: Kernel, column: Expr) -> bool:
    """Every read is then one value, consecutive values, or a look-up at a computed position."""
    accesses = [access for access in reads(kernel.value) if not access.constant]
    return all(column not in guard_of(a).free and address(a).stride(column) in (0, 1, None) for a in accesses)


def _lanes(kernel: Kernel, column: Expr | None, site: Site) -> tuple[int, bool]:
    if kernel.instruction:
        return site.repertoire.dots[kernel.instruction].lanes, False
    if column is None or column is not contiguous_axis(kernel):
        return 1, False
    vectors = site.core.vectors
    if vectors is None:
        lanes = word_lanes(kernel, column, site)
        return (lanes, True) if column.extent >= lanes > 1 else (1, False)
    if not vectorises(kernel, column):
        return 1, False
    moves = operations(kernel.value) <= 1 and not reductions(kernel.value)
    bits = max(t.element.bits for t in (kernel.output, *(a.attr for a in live_reads(kernel.value)))) if moves else 32
    return min(vectors.bits // bits, 1 << (column.extent - 1).bit_length()), False


def _by_cases(kernel: Kernel, case: Expr, site: Site, repeats: int) -> tuple[Blocking, float]:
    """A block holds every case. They share their loads, so vectors pay even where those must be gathered."""
    others = [index for index in kernel.axes if index is not case]
    column, vectors, lanes = others[-1] if others else None, site.core.vectors, 1
    if column is not None and vectors is not None and Linear.of(*kernel.index).stride(column) == 1:
        masked = any(column in guard_of(access).free for access in live_reads(kernel.value))
        lanes = 1 if masked else min(vectors.bits // 32, 1 << (column.extent - 1).bit_length())
    names = tuple(index.name for index in (*others, case))
    blocking = Blocking(names, case.name, case.extent, None if column is None else column.name, 1, lanes)
    each = operations(kernel.value, soft_float=site.soft_float) + len(reads(kernel.value))
    return blocking, repeats * kernel.points / case.extent / lanes * each


def _options(kernel: Kernel, site: Site, repeats: int) -> list[tuple[Blocking, float]]:
    if (case := case_axis(kernel)) is not None:
        return [_by_cases(kernel, case, site, repeats)]
    found = reductions(kernel.value)
    assert len(found) <= 1, "a kernel has at most one reduction"
    reduction = found[0] if found else None
    last = kernel.axes[-1] if kernel.axes else None
    stored = contiguous_axis(kernel)
    column = stored if stored is not None and (reduction is not None or stored is last) else last
    lanes, packed = _lanes(kernel, column, site)
    weights = [] if reduction is None else stored_constants(*reduce_terms(reduction))
    weighted = [index for index in kernel.axes if index is not column and any(index in w.free for w in weights)]
    plain = [index for index in kernel.axes if index is not column and index not in weighted]
    # Weights go outside, so that a block of them is read for every pixel before the next is touched.
    by_channel = site.core.simulated and any(column in constant.free for constant in stored_constants(kernel.value))
    order = [*weighted, column, *plain] if weights or by_channel else [*plain, column]
    guards = [guard_of(access) for access in live_reads(kernel.value)]
    rows = [index for index in plain if not any(index in guard.free for guard in guards)]
    options = []
    candidates: Sequence[Expr | None] = rows[-2 if weights else -1 :]
    for row in candidates or [None]:
        work = _work(kernel, reduction, row, column, lanes, site, repeats)
        best = best_block(work)
        names = tuple(index.name for index in order if index is not None)
        row_name, column_name = (None if index is None else index.name for index in (row, column))
        options.append(
            (Blocking(names, row_name, best.rows, column_name, best.columns, lanes, packed, best.unroll), best.cycles)
        )
    return options


def _work(
    kernel: Kernel, reduction: Expr | None, row: Expr | None, column: Expr | None, lanes: int, site: Site, repeats: int
) -> Work:
    core = site.core
    vector = lanes > 1 and core.vectors is not None
    inside = [] if reduction is None else live_reads(reduction)
    loads = sum(access not in inside for access in live_reads(kernel.value))
    outside = stored_constants(kernel.value)
    if core.vectors is not None:
        registers = core.vectors.registers if vector else _PORTABLE_REGISTERS
    elif site.soft_float and kernel.value.real:
        registers = _SOFT_FLOAT_REGISTERS
    else:
        registers = _RISCV_REGISTERS if core.is_riscv else _PORTABLE_REGISTERS
    work = Work(
        height=1 if row is None else row.extent,
        width=1 if column is None else column.extent,
        blocks=repeats * math.prod(index.extent for index in kernel.axes if index is not row and index is not column),
        lanes=lanes,
        registers=registers,
        superscalar=core.isa == "native",
        loop_cycles=core.cycles.taken_branch + 1,
        epilogue=operations(kernel.value, soft_float=site.soft_float, vector=vector) + loads + 1,
        parameters=len(outside),
    )
    return work if reduction is None else _with_reduction(work, kernel, reduction, row, column, site)


def _with_reduction(
    work: Work, kernel: Kernel, reduction: Expr, row: Expr | None, column: Expr | None, site: Site
) -> Work:
    dot = site.repertoire.dots[kernel.instruction] if kernel.instruction else None
    depth, axes, terms = dot.depth if dot else 1, reduce_axes(reduction), reduce_terms(reduction)
    steps = (*(index.extent for index in axes[:-1]), axes[-1].extent // depth)
    constants = stored_constants(*terms)
    streams = [Stream(row in constant.free, column in constant.free) for constant in constants]
    for access in live_reads(*terms):
        place = address(access)
        stream = Stream(row in access.free, column in access.free, cycles=1 + 3 * len(guard_of(access).free))
        if row is not None and place.affine and math.prod(steps) <= _MAX_SHARED_STEPS:
            strides = [place.terms.get(index, 0) * (depth if index is axes[-1] else 1) for index in axes]
            offsets = itertools.product(*([n * stride for n in range(count)] for stride, count in zip(strides, steps)))
            stream = replace(stream, row_stride=place.terms.get(row, 0), offsets=tuple(map(sum, offsets)))
        if (
            depth > 1
            and site.core.simulated
            and not site.aligned(access.attr, place.part(lambda t: t is not axes[-1], place.offset))
        ):
            stream = replace(stream, cycles=1 + 0.75 * site.core.cycles.misaligned_access)
        streams.append(stream)
    fused = (
        dot.accumulates
        if dot
        else reduction.real and site.core.simulated and not site.soft_float and terms[0].op == "mul"
    )
    if dot:
        step_cycles = dot.command.cycles + (not dot.accumulates)
    else:
        step_cycles = operations(*terms, soft_float=site.soft_float) + len(terms) - fused
        step_cycles += (site.core.cycles.mul - 1) * (terms[0].op == "mul" and not reduction.real)
    return replace(
        work,
        parameters=work.parameters - len(constants),
        steps=steps,
        streams=tuple(streams),
        step_cycles=step_cycles,
        fused=fused,
        compares_floats=terms[0].real and reduction.attr.kind != "sum",
        hardware_loop=bool(dot and dot.accumulates and HARDWARE_LOOPS in site.core.features),
    )
