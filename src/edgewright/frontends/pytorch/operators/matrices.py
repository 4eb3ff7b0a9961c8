"""Matrix products, and attention."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import Number
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.matrices import contracted, einsum, product
from edgewright.frontends.algebra.movement import moved
from edgewright.frontends.algebra.reductions import reduced, softmax
from edgewright.frontends.pytorch.call import Call, converts
from edgewright.ir.operators.base import require, require_inference, require_shape


@converts("matmul")
def matmul(g: Call, x: Tensor, other: Tensor) -> Tensor:
    return product(g, x, other)


@converts("mm bmm mv dot")
def fixed_product(
    g: Call, x: Tensor, mat2: Tensor | None = None, vec: Tensor | None = None, tensor: Tensor | None = None
) -> Tensor:
    return product(g, x, next(other for other in (mat2, vec, tensor) if other is not None))


def _with_bias(g: Call, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return product(g, a, b)
    if rank_of(b) == 2 and shape_of(bias) == shape_of(b)[1:]:
        return product(g, a, b, bias)
    return g.map("add", product(g, a, b), bias)


@converts("linear")
def linear(g: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return _with_bias(g, x, moved(g, weight, 0, -1), bias)


@converts("addmm")
def addmm(g: Call, bias: Tensor, mat1: Tensor, mat2: Tensor, beta: Number, alpha: Number) -> Tensor:
    offset = None if beta == 0 else bias if beta == 1 else g.map("mul", bias, beta)
    if alpha == 1:
        return _with_bias(g, mat1, mat2, offset)
    scaled = g.map("mul", product(g, mat1, mat2), alpha)
    return scaled if offset is None else g.map("add", scaled, offset)


@converts("einsum")
def einsum_(g: Call, equation: str, tensors: Sequence[Tensor], path: object) -> Tensor:
    """The path only orders the products."""
    return einsum(g, equation, tensors)


@converts("bilinear")
def bilinear(g: Call, x: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    result = einsum(g, "...i,oij,...j->...o", [x, weight, input2])
    return result if bias is None else g.map("add", result, bias)


@converts("_trilinear")
def trilinear(
    g: Call, x: Tensor, i2: Tensor, i3: Tensor, expand1: Sequence[int], expand2: Sequence[int], expand3: Sequence[int],
    sumdim: Sequence[int], unroll_dim: int,
) -> Tensor:  # fmt: skip
    """Each `expand` lists the axes that an operand lacks."""
    axes = range(rank_of(x) + len(expand1))
    *labels, wanted = ([axis for axis in axes if axis not in lacked] for lacked in (expand1, expand2, expand3, sumdim))
    return contracted(g, [x, i2, i3], labels, wanted)


@converts("scaled_dot_product_attention", unchecked=True)
def attention(
    g: Call, query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None, dropout_p: float, is_causal: bool,
    scale: float | None, enable_gqa: bool,
) -> Tensor:  # fmt: skip
    require_inference(not dropout_p)
    require_shape(min(map(rank_of, (query, key, value))) >= 2 + enable_gqa, "its operands have too few dimensions")
    if enable_gqa:
        heads = shape_of(query)[-3]
        key, value = (gathered(g, x, np.arange(heads) * shape_of(x)[-3] // heads, -3) for x in (key, value))
    scores = product(g, query, moved(g, key, -1, -2))
    scores = scores if scale == 1 else g.map("mul", scores, shape_of(query)[-1] ** -0.5 if scale is None else scale)
    mask = np.tri(*shape_of(scores)[-2:], dtype=np.bool_) if is_causal else attn_mask
    require(not is_causal or attn_mask is None, "it has both is_causal and a mask")
    if mask is None or (isinstance(mask, np.ndarray) and np.all(mask if mask.dtype == np.bool_ else mask == 0)):
        return product(g, softmax(g, scores, -1), value)
    if type_of(mask) == np.bool_:
        scores, seen = g.map("where", mask, scores, -math.inf), mask
    else:
        scores, seen = g.map("add", scores, mask), g.map("not_equal", mask, -math.inf)
    result, sees_any = product(g, softmax(g, scores, -1), value), reduced(g, "max", seen, [-1])
    # A query that sees no key gives zeros, not NaN.
    return result if isinstance(sees_any, np.ndarray) and sees_any.all() else g.map("where", sees_any, result, 0.0)
