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

_MAX_PLANES, _MAX_CODES = 16, 1 << 12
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
    if linear.terms[stored] == 1 and stored is not cell and not _in_powers(stored, cell, role):
        return _by_search(stored, cell, weight, added, role)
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


def _in_powers(stored: Expr, cell: Expr, role: Role) -> bool:
    """Whether it is a sum of whole unsigned cells, each worth more than those before together."""
    if stored.op != "reduce" or cell.lo:
        return False
    (index, *_), term = reduce_axes(stored), reduce_terms(stored)[0]
    return (
        role.job.extents[index].op != "const"
        or _worths(term, cell, index)[:, -1].sum() + 1 == (cell.hi + 1) ** index.extent
    )


def _worths(term: Expr, cell: Expr, plane: Expr) -> Array:
    """What each code of a cell adds to a weight, in each plane."""
    code = axis("code", cell.hi - cell.lo + 1)
    worth = substitute(term, {cell: code + cell.lo})
    if not worth.plain or not worth.free <= {plane, code} or code.extent > _MAX_CODES:
        raise Refused("its weights are neither plain cells nor sums of a fixed number of digits")
    return evaluate(worth, [plane, code])


def _by_search(stored: Expr, cell: Expr, weight: Expr, added: Expr, role: Role) -> Cells:
    """Signed digits, differential pairs and masked cells: the largest digit takes all that it can, and so on down."""
    summed = stored.op == "reduce" and stored.attr[:2] == ("sum", 1)
    (index,), term = (reduce_axes(stored), reduce_terms(stored)[0]) if summed else ([axis("plane", 1)], stored)
    offset = 0 if fields_in(added) else added.lo
    if (summed and role.job.extents[index].op != "const") or weight.hi - weight.lo >= _MAX_CODES:
        raise Refused("its weights are neither plain cells nor sums of a fixed number of digits")
    worths = _worths(term, cell, index)
    for may_pass in False, True:
        rest = np.arange(weight.lo, weight.hi + 1) - offset
        codes = np.zeros((len(rest), index.extent), int)
        for plane in np.argsort(-np.abs(worths).max(axis=1), kind="stable"):
            values, first = np.unique(worths[plane], return_index=True)
            left = rest[:, None] - values
            best = (np.abs(left) + (left * rest[:, None] < 0) * (not may_pass) * (1 << 40)).argmin(axis=1)
            codes[:, plane], rest = first[best] + cell.lo, rest - values[best]
        if not rest.any():
            digit = axis("plane", index.extent)
            chosen = Tensor.holding("digits", codes)[weight - weight.lo, digit]
            return Cells(chosen, {index: digit} if summed else {}, ((added, const(offset)),))
    raise Refused(f"its weights cannot span {weight.lo} to {weight.hi}")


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
