"""Matrix products."""

from edgewright.frontends.onnx.node import Node, Tensor, converts, require_same_type, shape_of, type_of
from edgewright.ir.operators import MatMul, Operand
from edgewright.ir.operators.base import broadcast_shape, require


def product(node: Node, a: Tensor, b: Tensor, *bias: Tensor, like: Operand | None = None) -> Tensor:
    """NumPy's matmul, in which a vector is a row on the left and a column on the right. Scales are kept."""
    left, right = shape_of(a), shape_of(b)
    require(bool(left and right), f"{left} cannot be multiplied by {right}")
    a = node.reshape(a, (1, *left)) if len(left) == 1 else a
    b = node.reshape(b, (*right, 1)) if len(right) == 1 else b
    result = node.builder.apply(MatMul(), *map(node.value, (a, b, *bias)), like=like)
    *batch, rows, columns = shape_of(result)
    return node.reshape(result, [*batch, *[rows] * (len(left) > 1), *[columns] * (len(right) > 1)])


def general_product(node: Node, a: Tensor, b: Tensor, c: Tensor | None, alpha: float, beta: float) -> Tensor:
    rank = len(shape_of(a))
    require(len(shape_of(b)) == 2, f"its second input is {shape_of(b)}, and must be a matrix")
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
    c = node.floats(2) if node.has(2) else None
    return general_product(node, node.floats(0), node.floats(1), c, node.real("alpha", 1.0), node.real("beta", 1.0))
