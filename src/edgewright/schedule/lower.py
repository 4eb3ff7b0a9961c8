"""The `lower` stage: planned kernels become loops. It decides nothing."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.ranges import points
from edgewright.ir import nn
from edgewright.ir.kernel import Blocking, Kernel, Statement, Steps, kernels, tensor_names
from edgewright.ir.loops import Code, If, nested
from edgewright.ir.scalar import ONE, Expr, axis
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, holds_data, live_reads, reductions, substitute
from edgewright.schedule.blocks import Block, BlockWriter
from edgewright.schedule.estimate import pieces
from edgewright.schedule.flatten import address, restrict
from edgewright.schedule.site import Site, sites


@dataclass(frozen=True)
class Lower(ModulePass):
    """Spell out each kernel's loops, with its constants packed in the order in which they are read."""

    name = "lower"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, site in sites(op, self.repertoire):
            names = [nn.input_name(position) for position in range(len(layer.inputs))]
            layer.record(overwritable=[n for n, name in enumerate(names) if _may_overwrite(layer.body, name)])
            layer.body = lower(layer.body, site, (), itertools.count())


def _writes(body: Sequence[Statement]) -> int:
    """How many times the result is written to."""
    return sum(
        part.axis.extent * _writes(part.body)
        if isinstance(part, Steps)
        else points(part.axes) * (part.output.name == nn.RESULT)
        for part in body
    )


def _may_overwrite(body: Sequence[Statement], name: str) -> bool:
    """Whether the result may share an input's buffer: each element is read only to compute the one in its place."""
    size = next((kernel.output.size for kernel in kernels(body) if kernel.output.name == nn.RESULT), 0)
    if _writes(body) > size and name in tensor_names(body[isinstance(body[0], Kernel) :]):
        return False  # an element is written again, so it may be gone before it is read
    for kernel in kernels(body):
        accesses = live_reads(kernel.value, *kernel.index)
        reduced = live_reads(*reductions(kernel.value))
        if any(access.attr.name == nn.RESULT for access in accesses):
            return False
        for access in (access for access in accesses if access.attr.name == name):
            alike = kernel.output.name == nn.RESULT and access.attr.element.bits == kernel.output.element.bits
            if access in reduced or not alike or address(access) != Linear.of(*kernel.index):
                return False
    return True


def lower(body: Sequence[Statement], site: Site, outer: tuple[Expr, ...], numbers: Iterator[int]) -> list[Code]:
    code: list[Code] = []
    for statement in body:
        if isinstance(statement, Steps):
            code += nested([statement.axis], lower(statement.body, site, (*outer, statement.axis), numbers))
        else:
            code += _branching(statement, site, outer, numbers) or _blocks(statement, site, outer, numbers)
    return code


def _ordered_axes(kernel: Kernel) -> list[Expr]:
    assert kernel.blocking is not None
    return sorted(kernel.axes, key=lambda index: kernel.blocking.order.index(index.name))  # type: ignore[union-attr]


def _branching(kernel: Kernel, site: Site, outer: tuple[Expr, ...], numbers: Iterator[int]) -> list[Code]:
    """A mask that the inner loops do not change is tested once, outside them."""
    masked = [access for access in live_reads(kernel.value) if guard_of(access) is not ONE]
    if len(masked) != 1 or reductions(kernel.value):
        return []
    (access,), axes, blocking = masked, _ordered_axes(kernel), kernel.blocking
    guard = guard_of(access)
    depth = max((position + 1 for position, index in enumerate(axes) if index in guard.free), default=0)
    assert blocking is not None
    if not guard.constant or holds_data(guard) or {blocking.row, blocking.column} & {a.name for a in axes[:depth]}:
        return []

    def branch(value: Expr) -> tuple[Code, ...]:
        inner = replace(kernel, axes=tuple(axes[depth:]), value=substitute(kernel.value, {access: value}))
        return tuple(_blocks(inner, site, (*outer, *axes[:depth]), numbers))

    return nested(axes[:depth], [If(guard, branch(read(access.attr, index_of(access))), branch(outside_of(access)))])


class _Run(NamedTuple):
    """`trips` blocks from `start`, each of `registers` registers with `used` of their `lanes` in use."""

    start: int
    trips: int
    registers: int
    used: int = 1
    lanes: int = 1


def _runs(extent: int, registers: int, lanes: int = 1) -> Iterator[_Run]:
    start = 0
    for trips, size in pieces(extent // lanes, registers):
        yield _Run(start, trips, size, lanes, lanes)
        start += trips * size * lanes


def _column_runs(extent: int, blocking: Blocking, fixed_lanes: bool) -> Iterator[_Run]:
    yield from _runs(extent, blocking.columns, blocking.lanes)
    left = extent % blocking.lanes
    if left and blocking.packed:
        yield _Run(extent - left, 1, left)
    elif left:
        yield _Run(extent - left, 1, 1, left, blocking.lanes if fixed_lanes else 1 << (left - 1).bit_length())


def _blocks(kernel: Kernel, site: Site, outer: tuple[Expr, ...], numbers: Iterator[int]) -> list[Code]:
    """One loop nest for the whole blocks, and one for each ragged edge."""
    blocking, axes = kernel.blocking, _ordered_axes(kernel)
    assert blocking is not None
    row, column = (
        next((a for a in axes if a.name == name), axis("none", 1)) for name in (blocking.row, blocking.column)
    )
    code: list[Code] = []
    columns = _column_runs(column.extent, blocking, kernel.instruction is not None)
    for across, down in itertools.product(columns, _runs(row.extent, blocking.rows)):
        lane, in_row, in_column = (
            axis("lane", across.lanes),
            axis("row", down.registers),
            axis("column", across.registers),
        )
        split = {}
        for index, run, inside in (row, down, in_row), (column, across, in_column * across.used + lane):
            loop = axis(index.name, run.trips)
            split[index] = ((loop,), loop * (run.registers * run.used) + inside + run.start)
        part = restrict(replace(kernel, axes=tuple(axes)), split)
        packed = blocking.packed and across.lanes > 1
        block = Block(part, (*outer, *part.axes), in_row, in_column, lane, across.used, packed)
        code += nested(part.axes, BlockWriter(block, site, numbers).code())
    return code
