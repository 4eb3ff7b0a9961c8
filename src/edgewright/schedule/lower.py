"""The `lower` stage: planned kernels become loops."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.ranges import points
from edgewright.ir.kernel import Blocking, Kernel, Statement, Steps, axis_names, fresh_name
from edgewright.ir.loops import Code, For, If, Shared, nested
from edgewright.ir.scalar import Expr, axis, reduce_axes
from edgewright.ir.tensors import guard_of, index_of, outside_of, read
from edgewright.ir.traverse import Linear, reductions, substitute
from edgewright.schedule.blocks import Block, BlockWriter
from edgewright.schedule.estimate import pieces
from edgewright.schedule.flatten import peeled_read, restrict
from edgewright.schedule.plan import independent_nest
from edgewright.schedule.site import Site, sites

_TURNS_A_THREAD = 8


@dataclass(frozen=True)
class Lower(ModulePass):
    """Spell out each kernel's loops, with its constants packed in the order in which they are read."""

    name = "lower"
    repertoire: Repertoire

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for layer, site in sites(op, self.repertoire):
            layer.body = lower(layer.body, site, (), itertools.count())


def lower(body: Sequence[Statement], site: Site, outer: tuple[Expr, ...], numbers: Iterator[int]) -> list[Code]:
    code: list[Code] = []
    for statement in body:
        assert _names_in(statement).isdisjoint(index.name for index in outer), "an axis would hide an outer one"
        if isinstance(statement, Kernel):
            code += _branching(statement, site, outer, numbers) or _blocks(statement, site, outer, numbers)
        elif statement.shared:
            nest = independent_nest(statement)
            axes = tuple(level.axis for level in nest)
            inner = lower(nest[-1].body, site, (*outer, *axes), numbers)
            code.append(Shared(axes, tuple(inner), site.threads, statement.private))
        else:
            inner = lower(statement.body, site, (*outer, statement.axis), numbers)
            window = For(statement.axis, tuple(inner), start=statement.start, count=statement.count)
            code += nested([statement.axis], inner) if statement.start is None else [window]
    return code


def _names_in(statement: Statement) -> set[str]:
    if isinstance(statement, Steps):
        return {statement.axis.name}
    folded = (index for reduction in reductions(statement.value) for index in reduce_axes(reduction))
    return {index.name for index in (*statement.axes, *folded)}


def _loops(kernel: Kernel, axes: Sequence[Expr], body: Sequence[Code], site: Site) -> list[Code]:
    """Threads share enough of the outer loops to keep them evenly busy, but none whose turns may write one place."""
    assert kernel.blocking is not None
    count, place = 0, Linear.of(*kernel.index)
    while kernel.blocking.shared and count < len(axes) and place.stride(axes[count]):
        count += 1
        if points(axes[:count]) >= _TURNS_A_THREAD * site.threads:
            break
    if not count:
        return nested(axes, body)
    return [Shared(tuple(axes[:count]), tuple(nested(axes[count:], body)), site.threads)]


def _ordered_axes(kernel: Kernel) -> list[Expr]:
    assert kernel.blocking is not None
    return sorted(kernel.axes, key=lambda index: kernel.blocking.order.index(index.name))  # type: ignore[union-attr]


def _branching(kernel: Kernel, site: Site, outer: tuple[Expr, ...], numbers: Iterator[int]) -> list[Code]:
    """A mask that the inner loops do not change is tested once, outside them."""
    access, axes, blocking = peeled_read(kernel), _ordered_axes(kernel), kernel.blocking
    if access is None:
        return []
    guard = guard_of(access)
    depth = max((position + 1 for position, index in enumerate(axes) if index in guard.free), default=0)
    assert blocking is not None
    if {blocking.row, blocking.column} & {a.name for a in axes[:depth]}:
        return []

    def branch(value: Expr) -> tuple[Code, ...]:
        inner = replace(kernel, axes=tuple(axes[depth:]), value=substitute(kernel.value, {access: value}))
        inner = replace(inner, blocking=replace(blocking, shared=False))
        return tuple(_blocks(inner, site, (*outer, *axes[:depth]), numbers))

    test = If(guard, branch(read(access.attr, index_of(access))), branch(outside_of(access)))
    return _loops(kernel, axes[:depth], [test], site)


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


def _column_runs(extent: int, blocking: Blocking, fixed_lanes: bool, any_lanes: bool) -> Iterator[_Run]:
    yield from _runs(extent, blocking.columns, blocking.lanes)
    left = extent % blocking.lanes
    if left and blocking.packed:
        yield _Run(extent - left, 1, left)
    elif any_lanes:  # each power of two is a vector of its own, which is cheaper than part of a longer one
        sizes = [1 << n for n in range(left.bit_length()) if left >> n & 1]
        yield from (_Run(extent - left % (2 * size), 1, 1, size, size) for size in reversed(sizes))
    elif left:
        yield _Run(extent - left, 1, 1, left, blocking.lanes if fixed_lanes else 1 << (left - 1).bit_length())


def _blocks(kernel: Kernel, site: Site, outer: tuple[Expr, ...], numbers: Iterator[int]) -> list[Code]:
    """One loop nest for the whole blocks, and one for each ragged edge."""
    blocking, axes = kernel.blocking, _ordered_axes(kernel)
    assert blocking is not None
    taken = axis_names(kernel)
    none, *names = (fresh_name(stem, taken) for stem in ("none", "lane", "row", "column"))
    row, column = (next((a for a in axes if a.name == name), axis(none, 1)) for name in (blocking.row, blocking.column))
    code: list[Code] = []
    columns = _column_runs(column.extent, blocking, kernel.instruction is not None, site.core.simulated)
    for across, down in itertools.product(columns, _runs(row.extent, blocking.rows)):
        lane, in_row, in_column = map(axis, names, (across.lanes, down.registers, across.registers))
        split = {}
        for index, run, inside in (row, down, in_row), (column, across, in_column * across.used + lane):
            loop = axis(index.name, run.trips)
            split[index] = ((loop,), loop * (run.registers * run.used) + inside + run.start)
        part = restrict(replace(kernel, axes=tuple(axes)), split)
        packed = blocking.packed and across.lanes > 1
        block = Block(part, (*outer, *part.axes), in_row, in_column, lane, across.used, packed)
        code += _loops(part, part.axes, BlockWriter(block, site, numbers).code(), site)
    return code
