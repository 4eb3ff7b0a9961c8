"""Constants as a job reads them: each value is put wherever the job's own index expression will look for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.analysis.ranges import points
from edgewright.errors import TargetError
from edgewright.ir.elements import Array, Element, to_bytes
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import ONE, Expr, axis, const, reduce_axes, reduce_terms
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import Linear, reads, substitute
from edgewright.matching.assignments import may_have
from edgewright.matching.equations import free_axes
from edgewright.matching.refusal import Refused
from edgewright.matching.roles import Role, fields_in

_MAX_PLANES = 16
_MAX_COUNTED = 1 << 12


@dataclass(frozen=True)
class Cells:
    """What the cells of a view must hold: an expression in the kernel's axes, and in `planes`."""

    values: Expr
    planes: Mapping[Expr, Expr]  # for an axis of the job that walks a weight's digits, that axis at its real extent
    settings: tuple[tuple[Expr, Expr], ...] = ()


def weight_cells(role: Role, weight: Expr) -> Cells:
    """A job's weight is a cell, or a sum of cells as digits; and to that it may add a field."""
    assert role.weight is not None and role.weights is not None
    cell, linear = role.weights.read, Linear.of(role.weight)
    (stored,) = (term for term in linear.terms if reads(term))
    added, span = linear.part(lambda term: term is not stored, linear.offset).expr, f"{weight.lo} to {weight.hi}"
    digits = stored.op == "reduce" and stored.attr[:2] == ("sum", 1) and cell.lo == 0
    if linear.terms[stored] != 1 or not (stored is cell or digits):
        raise Refused("its weights are neither plain cells nor sums of unsigned digits")
    for count in range(1, _MAX_PLANES + 1) if digits else (1,):
        hi = (cell.hi + 1) ** count - 1 if digits else cell.hi
        fits = cell.lo <= weight.lo and weight.hi <= hi
        offset = (0 if fits else weight.lo - cell.lo) if fields_in(added) else added.lo
        if weight.lo - offset < cell.lo or weight.hi - offset > hi:
            continue
        if not digits:
            return Cells(weight - offset, {}, ((added, const(offset)),))
        (index,) = reduce_axes(stored)
        if may_have(role.job, index, count):
            plane = axis("plane", count)
            digit = (weight - offset) >> _lowest_bit(stored, cell, plane) & cell.hi
            return Cells(digit, {index: plane}, ((added, const(offset)), (role.job.extents[index], const(count))))
    raise Refused(f"its weights cannot span {span}")


def _lowest_bit(digits: Expr, cell: Expr, plane: Expr) -> Expr:
    worth = substitute(reduce_terms(digits)[0], {cell: ONE, reduce_axes(digits)[0]: plane})
    values = evaluate(worth, [plane]) if worth.plain and worth.free <= {plane} else np.zeros(1, int)
    if sorted(values.tolist()) != [(cell.hi + 1) ** n for n in range(plane.extent)]:
        raise Refused("its weights' digits are not worth successive powers")
    return Tensor.holding("bit", np.log2(values).astype(int))[plane]


def collide(places: Sequence[Expr]) -> bool:
    """Whether two points of them give one cell. Large ones are judged by their count alone, and again when filled."""
    count = sum(points(list(place.free)) for place in places)
    if count > _MAX_COUNTED and len(places) == 1:
        return count > places[0].hi + 1
    return len(np.unique(np.concatenate([evaluate(place, free_axes(place)).ravel() for place in places]))) < count


def scatter(parts: Sequence[tuple[Expr, Expr]], element: Element, size: int, outer: Sequence[Expr]) -> Array:
    """`size` bytes for each point of `outer`. Each part gives cells' numbers, and values that are added into them."""
    lead = [index.extent for index in outer]
    cells = np.zeros((*lead, size * 8 // element.bits), element.dtype)
    for place, value in parts:
        inner = [index for index in free_axes(place, value) if index not in outer]
        numbers, values = evaluate(place, inner), evaluate(value, [*outer, *inner]).astype(element.dtype)
        numbers, values = numbers.reshape(-1), values.reshape(*lead, -1)
        part = np.zeros_like(cells)
        part[..., numbers] = values
        if not np.array_equal(part[..., numbers], values):
            raise TargetError("a command reads two different constants from one cell: check its views' strides")
        cells |= part
    if element.bits < 8:
        return to_bytes(cells, element).reshape(*lead, size)
    return cells.astype(cells.dtype.newbyteorder("<")).view(np.uint8)
