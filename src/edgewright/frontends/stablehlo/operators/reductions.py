"""Folding whole axes."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.core import positions_along
from edgewright.frontends.algebra.indexing import window_at
from edgewright.frontends.algebra.movement import expanded
from edgewright.frontends.algebra.reductions import Kind, arg_extreme, neutral, reduced
from edgewright.frontends.stablehlo.bodies import argument_types, function_of, truth_table
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.program import Region
from edgewright.frontends.stablehlo.values import Value, core, extent, single, spread
from edgewright.ir.operators.base import require, require_shape

KINDS: dict[str | None, Kind] = {"add": "sum", "mul": "product", "max": "max", "min": "min"}


def is_neutral(function: str, initial: Tensor) -> bool:
    return isinstance(initial, np.ndarray) and initial.item() == neutral(function, type_of(initial))


def promoted(node: Node, body: Region, values: Sequence[Value]) -> list[Tensor]:
    """A body may work in a wider type than its operands have."""
    types = [np.dtype(np.float32) if dtype.kind == "c" else dtype for dtype in argument_types(body)]
    return [node.cast(node.on([x]).input(0), dtype) for x, dtype in zip(values, types)]


def folded_in_turn(node: Node, body: Region, rows: Sequence[Tensor], initial: Sequence[Tensor]) -> list[Tensor]:
    """Any body: a loop along the last axis, which is dropped."""
    *shape, steps = shape_of(rows[0])
    require(not any(map(node.count_of, rows)), "with this body, its size cannot depend on data")

    def step(carried: list[Tensor], number: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        terms = [node.reshape(window_at(node, x, {len(shape): number}, (*shape, 1)), shape) for x in rows]
        results = node.run_on_elements(body, [*carried, *terms])
        return np.array(True), [expanded(node, core(x), shape) for x in results], []

    starts = [expanded(node, x, shape) for x in initial]
    return scan(node, steps, starts, step)[0] if steps and 0 not in shape else starts


def _extreme_and_position(node: Node, body: Region, axis: int) -> list[Value] | None:
    """If it folds values with their positions, and keeps the first or the last of the greatest or the least."""
    values, positions, start, first_position = node.operands
    counting, shape = core(positions), extent(values)
    if not isinstance(counting, np.ndarray) or not shape[axis] or single(first_position) != 0:
        return None
    counts = counting.shape[axis] == shape[axis] and bool((counting == positions_along(shape, axis)).all())
    same_types = argument_types(body)[:2] == [type_of(core(values)), counting.dtype]
    if not counts or not same_types or not (table := truth_table(node, body, [True] * 4)):
        return None
    (a, i, b, j), (value, position) = table
    judged = (a == a) & (b == b) & (i != j)
    for kind, last in ("max", False), ("min", False), ("max", True), ("min", True):
        wins = np.where(a == b, (i < j) != last, (a > b) == (kind == "max"))
        agrees = (value == np.where(wins, a, b)) & (position == np.where(wins, i, j))
        if agrees[judged].all() and is_neutral(kind, core(start)):
            x = node.input(0)
            found = arg_extreme(node, kind, x, axis, keep=False, last=last)  # type: ignore[arg-type]
            return [reduced(node, KINDS[kind], x, [axis], keep=False), node.cast(found, counting.dtype)]
    return None


@converts("reduce")
def reduce(node: Node) -> list[Value]:
    (body,), axes, count = node.op.regions, node.integers("dimensions"), len(node.operands) // 2
    require_shape(len(set(map(extent, node.operands[:count]))) == 1, "its inputs differ in shape")
    if count == 2 and len(axes) == 1 and (found := _extreme_and_position(node, body, axes[0])):
        return found
    inputs, initial = promoted(node, body, node.operands[:count]), promoted(node, body, node.operands[count:])
    if (function := function_of(node, body)) and function in KINDS:
        result = reduced(node, KINDS[function], inputs[0], axes, keep=False)
        return [result if is_neutral(function, initial[0]) else node.map(function, result, initial[0])]
    shape, kept = shape_of(inputs[0]), [axis for axis in range(rank_of(inputs[0])) if axis not in axes]
    flat = (*(shape[axis] for axis in kept), math.prod(shape[axis] for axis in axes))
    rows = [node.reshape(node.transpose(x, [*kept, *sorted(axes)]), flat) for x in inputs]
    return list(folded_in_turn(node, body, rows, initial))


@converts("map")
def mapped(node: Node) -> Value:
    node.ignore("dimensions")  # always all of them
    (result,) = node.run_on_elements(node.op.regions[0], node.operands)
    return result if extent(result) else spread(node, core(result), extent(node.operands[0]))
