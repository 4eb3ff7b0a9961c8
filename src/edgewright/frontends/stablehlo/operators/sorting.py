"""Sorting by a comparator, and top-k."""

import itertools
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import positions_along
from edgewright.frontends.algebra.indexing import put_along, taken_along
from edgewright.frontends.algebra.movement import expanded, moved, sliced, unsqueezed
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.algebra.selection import top
from edgewright.frontends.stablehlo.bodies import arguments_read, truth_table
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.operators.elementwise import in_total_order
from edgewright.frontends.stablehlo.program import Region
from edgewright.frontends.stablehlo.values import Value, core, spread
from edgewright.ir.elements import Array, i32
from edgewright.ir.operators import ArgSort, Operand
from edgewright.ir.operators.base import require, require_shape

Key = tuple[int, bool, bool]  # the operand, whether it descends, and whether in the total order of floats
_MAX_KEYS = 3


def _precedes(g: Algebra, a: Array, b: Array, descending: bool, total: bool) -> Array:
    """As `ArgSort` has it: NaN is the greatest value."""
    if total:
        a, b = (g.known(in_total_order(g, x), "a key") for x in (a, b))
    a, b = (b, a) if descending else (a, b)
    return np.asarray((a < b) | ((a == a) & (b != b)))


def _keys(node: Node, body: Region) -> list[Key] | None:
    """If the comparator orders by one operand, then by a later one, and so on."""
    read = arguments_read(node, body)
    used = [n for n in range(len(read) // 2) if read[2 * n] or read[2 * n + 1]]
    table = truth_table(node, body, [n // 2 in used for n in range(len(read))]) if len(used) <= _MAX_KEYS else None
    if table is None:
        return None
    arguments, (found,) = table
    unordered = np.any([x != x for x in arguments], axis=0)
    # A comparator that answers no whenever it meets a NaN is no order, so any place will do for them.
    judged = ~unordered if not found[unordered].any() else slice(None)
    options = [itertools.product([n], (False, True), {False, arguments[2 * n].dtype.kind == "f"}) for n in used]
    for keys in itertools.product(*options):
        wanted = np.zeros_like(found)
        for n, *manner in reversed(keys):
            a, b = arguments[2 * n : 2 * n + 2]
            wanted = _precedes(node, a, b, *manner) | (wanted & ~_precedes(node, b, a, *manner))
        if np.array_equal(found[judged], wanted[judged]):
            return list(keys)
    return None


def _by_counting(node: Node, body: Region, inputs: Sequence[Tensor], axis: int) -> list[Value]:
    """Any comparator: an element's place is the number of those that go before it. This compares every pair."""
    require(not any(map(node.count_of, inputs)), "with this comparator, its size cannot depend on data")
    rows = [moved(node, x, axis, -1) for x in inputs]
    pairs = (*shape_of(rows[0]), size := shape_of(rows[0])[-1])

    def holds(*axes: int) -> Tensor:
        sides = [spread(node, unsqueezed(node, x, new), pairs) for x in rows for new in axes]
        return core(node.run_on_elements(body, sides)[0])

    earlier = node.map("and", node.map("not", holds(-1, -2)), np.tri(size, k=-1, dtype=bool))
    before = expanded(node, node.map("or", holds(-2, -1), earlier), pairs)
    places = reduced(node, "sum", node.cast(before, np.int32), [-1], keep=False)
    return [moved(node, put_along(node, x, places, x, -1, "replace"), -1, axis) for x in rows]


def ordered(node: Node, body: Region, inputs: Sequence[Tensor], axis: int, count: int | None = None) -> list[Value]:
    """The first `count` of each input, in a stable order."""
    require_shape(len(set(map(shape_of, inputs))) == 1, "its inputs differ in shape")
    axis, shape = axis_in(axis, rank_of(inputs[0])), shape_of(inputs[0])
    count = shape[axis] if count is None else count
    require_shape(0 <= count <= shape[axis], f"axis {axis} of {shape} does not have {count} values")
    if 0 in shape or (keys := _keys(node, body)) == []:
        return [sliced(node, x, {axis: range(count)}) for x in inputs]
    if keys is None:
        return [sliced(node, core(x), {axis: range(count)}) for x in _by_counting(node, body, inputs, axis)]
    require(not any(map(node.count_of, inputs)), "its size cannot depend on data")
    order: Tensor | None = None
    for key in reversed(keys):
        x = inputs[key[0]] if order is None else taken_along(node, inputs[key[0]], order, axis)
        sort = ArgSort(axis, count if key is keys[0] else shape[axis], key[1])
        found = node.apply(sort, in_total_order(node, x) if key[2] else x, like=Operand((), i32))
        order = found if order is None else taken_along(node, order, found, axis)
    assert order is not None

    def gathered(x: Tensor) -> Tensor:
        counts = isinstance(x, np.ndarray) and bool((x == positions_along(shape, axis)).all())
        return node.cast(order, type_of(x)) if counts else taken_along(node, x, order, axis)

    return list(map(gathered, inputs))


@converts("sort")
def sort(node: Node) -> list[Value]:
    node.ignore("is_stable")  # it always is
    return ordered(node, node.op.regions[0], node.inputs(), node.attribute("dimension", -1))


def greatest(node: Node, count: int, largest: bool = True) -> list[Value]:
    x = node.input(0)
    _, positions = top(node, in_total_order(node, x) if type_of(x).kind == "f" else x, count, -1, largest)
    return [taken_along(node, x, node.cast(positions, np.int32), -1), node.cast(positions, np.int32)]


@converts("chlo.top_k", "mhlo.topk")
def top_k(node: Node) -> list[Value]:
    node.ignore("is_stable")
    return greatest(node, node.attribute("k"), node.attribute("largest", True))
