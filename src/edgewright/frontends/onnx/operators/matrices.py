"""Matrix products."""

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.core import require_same_type
from edgewright.frontends.algebra.indexing import gathered, taken
from edgewright.frontends.algebra.matrices import einsum, product
from edgewright.frontends.algebra.movement import unsqueezed
from edgewright.frontends.algebra.reductions import arg_extreme
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.operators.base import broadcast_shape, require, require_shape


def general_product(node: Node, a: Tensor, b: Tensor, c: Tensor | None, alpha: float, beta: float) -> Tensor:
    rank = len(shape_of(a))
    require_shape(len(shape_of(b)) == 2, f"its second input is {shape_of(b)}, and must be a matrix")
    if node.flag("transA") and rank > 1:
        a = node.transpose(a, (*range(rank - 2), rank - 1, rank - 2))
    if node.flag("transB"):
        b = node.transpose(b, (1, 0))
    columns = shape_of(b)[1]
    c = None if beta == 0 or c is None else c if beta == 1 else node.map("mul", c, beta)
    if c is not None and alpha == 1 and shape_of(c) in ((columns,), (*[1] * (rank - 1), columns)):
        return product(node, a, b, node.reshape(c, (columns,)))
    result = product(node, a, b)
    if alpha != 1:
        result = node.map("mul", result, alpha)
    if c is None:
        return result
    shape = shape_of(result)
    require(broadcast_shape(shape, shape_of(c)) == shape, f"a bias of {shape_of(c)} does not suit a result of {shape}")
    return node.map("add", result, c)


@converts("MatMul")
def matmul(node: Node) -> Tensor:
    a, b = node.input(0), node.input(1)
    require_same_type(a, b)
    require(type_of(a).itemsize >= 4, f"it is not defined on {type_of(a).name}: use MatMulInteger")
    return product(node, a, b)


@converts("Gemm")
def gemm(node: Node) -> Tensor:
    c, factors = node.input(2) if node.has(2) else None, (node.real("alpha", 1.0), node.real("beta", 1.0))
    require_same_type(*map(node.input, range(2 + node.has(2))))
    whole = type_of(node.input(0)).kind == "f" or all(factor.is_integer() for factor in factors)
    require(whole, "on integers, alpha and beta must be whole numbers")
    return general_product(node, node.input(0), node.input(1), c, *factors)


@converts("Einsum")
def einsum_(node: Node) -> Tensor:
    return einsum(node, node.text("equation"), node.inputs())


@converts("Det")
def determinant(node: Node) -> Tensor:
    """Gaussian elimination, with the largest pivot of each column."""
    shape = shape_of(node.floats(0))
    require_shape(rank_of(node.input(0)) >= 2 and shape[-1] == shape[-2], f"{shape} is not square")
    matrices, rows = node.reshape(node.input(0), (-1, *shape[-2:])), np.arange(shape[-1])

    def eliminate(carried: list[Tensor], step: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        (a, found), step = carried, node.cast(step, np.int64)
        sizes = node.map("where", node.map("less", rows, step), -1.0, node.map("abs", gathered(node, a, step, 2)))
        best = arg_extreme(node, "max", sizes, 1)
        swapped = node.map(
            "where", node.map("equal", rows, step), best, node.map("where", node.map("equal", rows, best), step, rows)
        )
        a = taken(node, a, shape_of(a), [0, None, 2], {1: unsqueezed(node, swapped, 2)}, False)
        row = gathered(node, a, node.reshape(step, [1]), 1)
        pivot = gathered(node, row, step, 2)
        factors = node.map("where", node.map("equal", pivot, 0), 0, node.map("div", gathered(node, a, step, 2), pivot))
        signed = node.map("where", node.map("equal", best, step), pivot, node.map("neg", pivot))
        rest = node.map("sub", a, node.map("mul", unsqueezed(node, factors, 2), row))
        return np.array(True), [rest, node.map("mul", found, signed)], []

    (_, found), _, _ = scan(node, shape[-1], [matrices, np.ones((shape_of(matrices)[0], 1), np.float32)], eliminate)
    return node.reshape(found, shape[:-2])
