"""Matrix products and convolutions."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import element_for, require_size
from edgewright.frontends.algebra.matrices import contracted, einsum, product
from edgewright.frontends.algebra.movement import moved, padded, sliced
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.values import Value, spread
from edgewright.ir import nn
from edgewright.ir.operators import Conv, ConvTranspose, Dequantize, Operand
from edgewright.ir.operators.base import require, require_shape
from edgewright.ir.operators.windows import Pads

_DOT = tuple(f"{side}_{kind}_dimensions" for kind in ("batching", "contracting") for side in ("lhs", "rhs"))


def _factors(node: Node) -> tuple[list[Tensor], Operand | None]:
    """Narrow integers stay narrow, and only their sums take the result's type. Others are converted to it."""
    factors = [node.input(0), node.input(1)]
    require(node.dtype != np.bool_, "products of Booleans are not supported")
    if node.dtype.kind in "iu" and all(type_of(x).kind in "iu" for x in factors):
        return factors, Operand((), element_for(node.dtype))
    return [node.cast(x, node.dtype) for x in factors], None


def _transposed(node: Node, x: Tensor, order: Sequence[int]) -> Tensor:
    """Quantised weights are moved as they are stored, so that their scales follow."""
    if isinstance(x, SSAValue) and isinstance(nn.operator_of(x), Dequantize) and list(order) != sorted(order):
        return node.scaled(Dequantize(), node.builder.transpose(nn.inputs_of(x)[0], order))
    return node.transpose(x, order)


@converts("dot")
def dot(node: Node) -> Tensor:
    (a, b), like = _factors(node)
    return product(node, a, b, like=like)


@converts("dot_general")
def dot_general(node: Node) -> Tensor:
    a_batch, b_batch, a_depth, b_depth = node.numbers("dot_dimension_numbers", *_DOT)
    (a, b), like = _factors(node)
    shared = list(zip(a_batch + a_depth, b_batch + b_depth))
    fits = all(shape_of(a)[i] == shape_of(b)[j] for i, j in shared)
    require_shape(fits, f"{shape_of(a)} cannot be multiplied by {shape_of(b)}")
    if not a_batch and a_depth == [rank_of(a) - 1] and rank_of(b) == 2:  # no reshape parts a dense layer from its bias
        return product(node, a, _transposed(node, b, (b_depth[0], 1 - b_depth[0])), like=like)
    rows = [axis for axis in range(rank_of(a)) if axis not in a_batch + a_depth]
    partner = {j: i for i, j in shared}
    right: list[Hashable] = [partner.get(axis, ("column", axis)) for axis in range(rank_of(b))]
    wanted = [*a_batch, *rows, *(label for axis, label in enumerate(right) if axis not in partner)]
    return contracted(node, [node.cast(x, node.dtype) for x in (a, b)], [range(rank_of(a)), right], wanted)


@converts("einsum", "unary_einsum")
def einstein_sum(node: Node) -> Tensor:
    return einsum(node, node.attribute("einsum_config"), [node.cast(x, node.dtype) for x in node.inputs()])


def _layouts(node: Node) -> list[list[int]]:
    """For the input, the weights and the result: the axes in `nn`'s order, from `[b, 0, f]x[0, i, o]->[b, 0, f]`."""
    groups = [group.split(", ") for group in re.findall(r"\[([^\]]*)\]", node.attribute("dimension_numbers"))]
    space = list(map(str, range(len(groups[0]) - 2)))
    orders = [[first, *space, last] for first, last in ("bf", "oi", "bf")]
    require(list(map(sorted, groups)) == list(map(sorted, orders)), "its dimension numbers leave out an axis")
    return [list(map(group.index, order)) for group, order in zip(groups, orders)]


@converts("convolution", "dynamic_conv")
def convolution(node: Node) -> Value:
    (x, w), like = _factors(node)
    of_input, of_weights, of_result = _layouts(node)
    x, w, rank = node.transpose(x, of_input), _transposed(node, w, of_weights), len(of_input) - 2
    strides, gaps, dilations = (
        node.integers(n, [1] * rank) for n in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    flat = node.setting(2, "its padding") if len(node.operands) > 2 else node.integers("padding", [0] * 2 * rank)
    pads, reversed_ = tuple(zip(flat[::2], flat[1::2])), node.integers("window_reversal", [False] * rank)
    groups, batch_groups = node.attribute("feature_group_count"), node.attribute("batch_group_count")
    if batch_groups > 1:  # each part of the batch meets its own filters, as a group of features does
        batch, *space, depth = shape_of(x)
        parts = moved(node, node.reshape(x, (batch_groups, batch // batch_groups, *space, depth)), 0, -2)
        x, groups = node.reshape(parts, (batch // batch_groups, *space, batch_groups * depth)), batch_groups
    window, spaced = shape_of(w)[1:-1], max(gaps, default=1) > 1
    w = sliced(node, w, {1 + d: range(window[d])[::-1] for d in range(rank) if bool(reversed_[d]) != spaced})
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations)]
    sizes = [max((n - 1) * gap + 1, 0) + sum(pad) for n, gap, pad in zip(shape_of(x)[1:-1], gaps, pads)]
    places = [max((size - span) // stride + 1, 0) for size, span, stride in zip(sizes, spans, strides)]
    require_size(shape := (shape_of(x)[0], *places, shape_of(w)[0]))
    if 0 in shape or 0 in shape_of(x) or 0 in shape_of(w):
        return spread(node, np.zeros((), node.dtype), [shape[axis] for axis in np.argsort(of_result)])
    if not rank:
        x, w = (node.reshape(part, (shape_of(part)[0], 1, -1)) for part in (x, w))
        y = node.reshape(node.scaled(Conv((1,), (1,), ((0, 0),), groups), x, w, like=like), shape)
    elif spaced:  # a transposed convolution spends no product on the gaps
        cuts = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in zip(spans, pads))
        y = node.scaled(ConvTranspose(gaps, dilations, cuts, groups), x, w, like=like)
        y = sliced(node, y, {1 + d: range(0, places[d] * strides[d], strides[d]) for d in range(rank)})
    else:
        x, pads = without_cuts(node, x, ((0, 0), *pads, (0, 0)))
        y = node.scaled(Conv(strides, dilations, pads[1:-1], groups), x, w, like=like)
    return node.transpose(y, np.argsort(of_result).tolist())


def without_cuts(node: Node, x: Tensor, pads: Pads, fill: Tensor | int = 0) -> tuple[Tensor, Pads]:
    """Negative padding is carried out, so that what is left for a window is positive."""
    if min(map(min, pads), default=0) >= 0:
        return x, pads
    return padded(node, x, pads, fill), ((0, 0),) * len(pads)
