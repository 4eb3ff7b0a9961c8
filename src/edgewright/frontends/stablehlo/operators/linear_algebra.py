"""Triangular systems and Cholesky factors, as loops over rows."""

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, rank_of, shape_of
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.indexing import patched, window_at
from edgewright.frontends.algebra.matrices import product
from edgewright.frontends.algebra.movement import moved, resized_axis, triangle
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.ir.operators.base import require_shape

Step = tuple[Tensor, list[Tensor], list[Tensor]]


def _mirrored(g: Algebra, x: Tensor, wanted: bool = True) -> Tensor:
    return moved(g, x, -1, -2) if wanted else x


def _line(g: Algebra, x: Tensor, axis: int, number: Tensor) -> Tensor:
    """A row or a column, which keeps its axis."""
    axis += rank_of(x)
    return window_at(g, x, {axis: number}, resized_axis(shape_of(x), axis, 1))


def _order(a: Tensor) -> int:
    require_shape(shape_of(a)[-1] == shape_of(a)[-2], f"{shape_of(a)} is not square")
    return shape_of(a)[-1]


@converts("triangular_solve")
def triangular_solve(node: Node) -> Tensor:
    """Substitution. x·a = b is solved as aᵀ·xᵀ = bᵀ."""
    (a, b), right, unit = node.inputs(), not node.attribute("left_side"), node.attribute("unit_diagonal")
    flipped = (node.choice("transpose_a") != "NO_TRANSPOSE") != right
    a, b, lower = _mirrored(node, a, flipped), _mirrored(node, b, right), node.attribute("lower") != flipped
    size = _order(a)
    if 0 in shape_of(b):
        return node.input(1)
    others = triangle(node, a, not lower, np.array(-1 if lower else 1))

    def step(carried: list[Tensor], number: Tensor) -> Step:
        row = number if lower else node.map("sub", size - 1, number)
        rest = node.map("sub", _line(node, b, -2, row), product(node, _line(node, others, -2, row), carried[0]))
        solved = rest if unit else node.map("div", rest, _line(node, _line(node, a, -2, row), -1, row))
        return np.array(True), [patched(node, carried[0], solved, {rank_of(b) - 2: row})], []

    return _mirrored(node, scan(node, size, [np.zeros(shape_of(b), np.float32)], step)[0][0], right)


@converts("cholesky")
def cholesky(node: Node) -> Tensor:
    """Column by column. The other triangle is zero."""
    upper = not node.attribute("lower", False)
    size = _order(a := _mirrored(node, node.input(0), upper))
    if 0 in shape_of(a):
        return a

    def step(carried: list[Tensor], number: Tensor) -> Step:
        done = product(node, carried[0], _mirrored(node, _line(node, carried[0], -2, number)))
        rest = node.map("sub", _line(node, a, -1, number), done)
        column = node.map("mul", rest, node.map("rsqrt", _line(node, rest, -2, number)))
        below = node.map("greater_equal", np.arange(size, dtype=np.int32)[:, None], number)
        return (
            np.array(True),
            [patched(node, carried[0], node.map("where", below, column, 0), {rank_of(a) - 1: number})],
            [],
        )

    return _mirrored(node, scan(node, size, [np.zeros(shape_of(a), np.float32)], step)[0][0], upper)
