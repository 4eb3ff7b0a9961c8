"""Copies in the terms of the job that makes them: in its elements, and in the order in which it moves them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edgewright.ir.elements import Array, Element
from edgewright.ir.evaluate import evaluate
from edgewright.ir.kernel import grid
from edgewright.ir.scalar import ONE, Expr, axis, const, lift
from edgewright.ir.tensors import Tensor, index_of
from edgewright.ir.traverse import Linear, substitute, total
from edgewright.matching.binding import Piece
from edgewright.matching.equations import Equations, free_axes, quotient
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Access, Role


def _flat(tensor: Tensor, element: Element, cell: Expr) -> Expr:
    return Tensor(tensor.name, (tensor.nbytes * 8 // element.bits,), element)[cell]


def in_elements(role: Role, result: Expr, source: Expr, axes: Sequence[Expr]) -> Piece:
    assert role.source is not None
    own, unit = source.attr.element.bits // 8, role.result.view.element.bits // 8
    lines = [Linear.of(side.attr.offset(index_of(side)) * own) for side in (result, source)]
    loops = [(a.extent, [line.terms.get(a, 0) for line in lines]) for a in axes if a.extent > 1]
    run = own
    while loops and loops[-1][1] == [run, run]:
        run *= loops.pop()[0]
    origins = [line.part(lambda term: term not in axes, line.offset).expr for line in lines]
    steps = [run, *(stride for _, strides in loops for stride in strides)]
    if math.gcd(*steps, *(int(np.gcd.reduce(evaluate(o, free_axes(o)), None)) for o in origins), unit) != unit:
        raise Refused(f"it moves {unit} bytes at a time")
    counts, cell = grid([extent for extent, _ in loops], "run"), axis("cell", run // unit)

    def flat(side: int, tensor: Tensor, access: Access) -> Expr:
        moved = total(index * (strides[side] // unit) for index, (_, strides) in zip(counts, loops))
        return _flat(tensor, access.view.element, quotient(origins[side], unit) + moved + lift(cell))

    return Piece((*counts, cell), flat(0, result.attr, role.result), flat(1, source.attr, role.source))


def transposes(role: Role) -> bool:
    """Whether what is side by side in its result was not so in its source."""
    assert role.source is not None
    written, taken = ({a for a, stride in side.strides.items() if stride is ONE} for side in (role.result, role.source))
    return bool(written and taken) and written != taken


@dataclass(frozen=True)
class Shuffle:
    """A job that reorders each block of cells as it copies it. Constants are stored so that they arrive in order."""

    role: Role
    axes: tuple[Expr, ...]
    written: Expr
    taken: Expr

    @property
    def bytes(self) -> int:
        return self.role.result.view.element.bytes_for(self.written.hi + 1)

    def undone(self, wanted: Array) -> Array:
        blocks = wanted.reshape(-1, self.written.hi + 1, self.role.result.view.element.bits // 8)
        stored = np.empty_like(blocks)
        stored[:, evaluate(self.taken, self.axes)] = blocks[:, evaluate(self.written, self.axes)]
        return stored.reshape(wanted.shape)

    def piece(self, result: Expr, source: Expr, byte: Expr) -> Piece:
        """For two runs of bytes, both read along `byte`."""
        assert self.role.source is not None
        block, sides = axis("block", byte.extent // self.bytes), []
        for side, access, cell in (result, self.role.result, self.written), (source, self.role.source, self.taken):
            start = quotient(substitute(side.attr.offset(index_of(side)), {byte: 0}), access.view.element.bits // 8)
            sides.append(_flat(side.attr, access.view.element, start + block * (self.written.hi + 1) + cell))
        return Piece((block, *self.axes), sides[0], sides[1])


@lru_cache(256)
def shuffle_of(role: Role) -> Shuffle | None:
    """None for a job that keeps the order. A block is as large as the job's fixed extents and views."""
    assert role.source is not None
    sides, equations, real = (role.result, role.source), Equations(role.job), {}
    for index in role.axes:
        sizes = [size for side in sides for at, size in zip(side.index, side.view.shape) if at is index]
        extent = min((size.lo for size in (role.job.extents[index], *sizes) if size.op == "const"), default=1)
        equations.prefer(role.job.extents[index], const(extent))
        real[index] = axis(f"block_{index.name}", extent)
    cells = []
    for side in sides:
        dense = 1
        for position, stride in reversed(list(zip(side.index, side.view.strides))):
            equations.prefer(stride, const(dense))
            dense *= math.prod(real[index].extent for index in position.free)
        cell = total(real[index] * equations.value(stride) for index, stride in side.strides.items())
        cells.append(cell - cell.lo)
    axes = tuple(index for index in real.values() if index.extent > 1)
    count = math.prod(index.extent for index in axes)
    if not all(cell.plain and cell.hi + 1 == count for cell in cells):
        return None
    orders = [evaluate(cell, axes).ravel() for cell in cells]
    permutes = all(len(np.unique(order)) == count for order in orders) and not np.array_equal(orders[0], orders[1])
    return Shuffle(role, axes, *cells) if permutes else None
