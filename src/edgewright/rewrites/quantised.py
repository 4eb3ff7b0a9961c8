"""Dequantize, operator, Quantize becomes the integer operator that a TFLite model would have had."""

import math
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir.elements import Array, i16, i32, i64
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators import (
    Clamp,
    Concat,
    Conv,
    ConvTranspose,
    Dequantize,
    Gather,
    Map,
    MatMul,
    Operand,
    Operator,
    Pad,
    Pool,
    Quant,
    Quantize,
    Reduce,
    Reshape,
    Slice,
    Softmax,
    Transpose,
)  # fmt: skip
from edgewright.ir.operators.mixed import Blend, Interpolated, fewest_knots
from edgewright.rewrites.rules import Node, absorb

# How much coarser than a sum's steps its terms' can be. Beyond it, the rounding of the terms shows in the result.
_MAX_SCALE_RATIO = 1 << 12
_MAX_KNOTS = 4097


def _stored(node: Node, bits: int = 8) -> Node | None:
    """The tensor of at most so many bits that `node` dequantises."""
    quantised = isinstance(node.operator, Dequantize) and node.inputs[0].operand.element.bits <= bits
    return node.inputs[0] if quantised else None


def _per_tensor(operand: Operand) -> bool:
    return operand.quant is not None and operand.quant.axis is None


def dequantize_later(graph: Builder, node: Node) -> SSAValue | None:
    """What only moves or compares values can do so on the stored integers."""
    operator, first = node.operator, node.inputs[0]
    if not isinstance(first.operator, Dequantize):
        return None
    (stored,) = first.inputs
    match operator:
        case Reshape() | Transpose():
            pass
        case Slice() | Gather() | Pool(kind="max") | Reduce(kind="max" | "min") if _per_tensor(stored.operand):
            pass
        case Pad(value=0):
            operator = replace(operator, value=stored.operand.zero_point)
        case _:
            return None
    moved = graph.apply(operator, stored.value, *node.values[1:])
    absorb(graph, first)
    return graph.apply(Dequantize(), moved)


def quantize_earlier(graph: Builder, node: Node) -> SSAValue | None:
    """Quantising keeps order, so it can pass clamps and movement on its way to the operator that it belongs to."""
    quantize, inner, out = node.operator, node.inputs[0], node.operand
    if not isinstance(quantize, Quantize) or not _per_tensor(out):
        return None
    operator = inner.operator
    if isinstance(operator, Dequantize):
        return inner.values[0] if inner.values[0].type == node.value.type else None
    if not isinstance(operator, Reshape | Transpose | Concat | Clamp) or not inner.used_once:
        return None

    def level(limit: float | None) -> int | None:
        real = [np.array(limit or 0, np.float32)]
        return (
            None
            if limit is None
            else int(evaluate_operator(quantize, replace(out, shape=()), [Operand((), inner.operand.element)], real))
        )

    if isinstance(operator, Clamp):
        operator = Clamp(level(operator.low), level(operator.high))
    quantised = [graph.apply(quantize, value, like=out) for value in inner.values]
    absorb(graph, inner)
    return graph.apply(operator, *quantised)


def _product_scales(x: Node, w: Node) -> Array:
    assert w.operand.quant is not None
    return np.asarray(x.operand.scale * np.array(w.operand.quant.scales))


def _centred_range(x: Operand) -> tuple[int, int]:
    assert x.quant is not None
    return x.element.lo - max(x.quant.zero_points), x.element.hi - min(x.quant.zero_points)


def _sums_fit(operator: Operator, x: Operand, w: Operand, bias: Array | int = 0) -> bool:
    """Whether the products and the bias stay within 32 bits for every input. The model's floats would not wrap."""
    assert w.quant is not None
    summed = (w.rank - 2,) if isinstance(operator, MatMul) else tuple(range(1, w.rank))
    lo, hi = _centred_range(x)
    if w.data is None:
        corners = np.outer((lo, hi), _centred_range(w)) * math.prod(w.shape[dimension] for dimension in summed)
        least, most = corners.min(), corners.max()
    else:
        along = [-1 if dimension == w.quant.axis else 1 for dimension in range(w.rank)]
        centred = w.values - np.array(w.quant.zero_points, np.int16).reshape(along)
        above, below = (side(centred, 0).sum(summed, np.int64) for side in (np.maximum, np.minimum))
        least, most = above * lo + below * hi, above * hi + below * lo
    return i32.holds(int(np.min(least + np.minimum(bias, 0))), int(np.max(most + np.maximum(bias, 0))))


def _keeps_a_step(operator: Operator | None, out: Operand, stored: list[Operand], *bias: Array) -> bool:
    """Whether TFLite's 32-bit arithmetic gives the result to within a step."""
    match operator:
        case Conv() | ConvTranspose() | MatMul():
            return _sums_fit(operator, stored[0], stored[1], *bias)
        case Map("add" | "sub"):
            return out.element.bits == 8 and max(x.scale for x in stored) <= _MAX_SCALE_RATIO * out.scale
        case Map("mul" | "prelu"):
            return out.element.bits == 8
        case Softmax():
            return out.element.bits == 8 and not operator.logarithm
        case Reduce():
            return i32.holds(*(end * (stored[0].size // out.size) for end in _centred_range(stored[0])))
    return True


def _integer_bias(bias: Node, scales: Array, out: Operand) -> Array | None:
    """The bias at the scale of the products, if that moves the result by well under a step."""
    if not bias.is_constant:
        return None
    stored = bias.inputs[0].operand if bias.inputs else None
    if (
        stored
        and stored.quant
        and not any(stored.quant.zero_points)
        and np.allclose(stored.quant.scales, scales, 1e-6, 0)
    ):
        return stored.values.astype(np.int64)
    with np.errstate(all="ignore"):
        steps = np.rint(bias.array / scales)
        close = np.abs(steps * scales - bias.array) <= out.scale / 8
    return steps.astype(np.int64) if np.all(close & (np.abs(steps) < 1 << 30)) else None


def integer_operator(graph: Builder, node: Node) -> SSAValue | None:
    inner, out = node.inputs[0], node.operand
    if not isinstance(node.operator, Quantize) or not _per_tensor(out) or not inner.used_once:
        return None
    operator = inner.operator
    match operator:
        case Conv() | ConvTranspose() | MatMul():
            count = 2
        case Map("add" | "sub" | "mul" | "prelu") | Pool(kind="average") | Reduce(kind="sum" | "mean") | Softmax():
            count = len(inner.inputs)
        case _:
            return None
    widths = [8 if isinstance(operator, Map | Softmax) else 16, 8]
    stored = [found for operand, bits in zip(inner.inputs[:count], widths) if (found := _stored(operand, bits))]
    if len(stored) < count:
        return None
    biases = []
    for bias in inner.inputs[count:]:
        steps = _integer_bias(bias, _product_scales(*stored), out)
        if steps is None:
            return None
        biases.append(steps)
    fits = _keeps_a_step(operator, out, [x.operand for x in stored], *biases)
    if stored[0].operand.element == i16 and isinstance(operator, Conv | ConvTranspose | MatMul):
        biases = biases or [np.zeros(out.shape[-1])]  # its type is that of the sums
    elif not fits:
        return None
    sums = (i32 if fits else i64).dtype
    values = [*(x.value for x in stored), *(graph.constant(steps.astype(sums)) for steps in biases)]
    absorb(graph, inner, node)
    return graph.apply(operator, *values, like=out)


def mixed_widths(graph: Builder, node: Node) -> SSAValue | None:
    """What TFLite has no operator for, or none that keeps within a step: elementwise functions that involve 16 bits."""
    inner, out = node.inputs[0], node.operand
    if not isinstance(node.operator, Quantize) or not _per_tensor(out):
        return None
    operator = inner.operator
    operands = [inner] if isinstance(operator, Dequantize) else inner.inputs
    stored = [found for operand in operands if (found := _stored(operand, 16)) and _per_tensor(found.operand)]
    if not stored or len(stored) < len(operands) or max(x.operand.element.bits for x in (node, *stored)) < 16:
        return None
    absorb(graph, inner, node)
    match operator:
        case Dequantize():
            return graph.apply(Blend("add"), stored[0].value, like=out)
        case Map("add" | "sub" | "mul" as function) if inner.used_once:
            return graph.apply(Blend(function), *(x.value for x in stored), like=out)
        case Map() | Clamp() if inner.used_once and len(stored) == 1 and stored[0].operand.element.bits == 16:
            x = stored[0].operand
            values = np.arange(x.element.lo, x.element.hi + 1).astype(x.element.dtype)
            for step, like in (Dequantize(), inner.operand), (operator, inner.operand), (node.operator, out):
                x, given = replace(like, shape=values.shape), replace(x, shape=values.shape)
                values = evaluate_operator(step, x, [given], [values])
            knots = fewest_knots(values, _MAX_KNOTS)
            return (
                None
                if knots is None
                else graph.apply(Interpolated(), *operands[0].values, graph.constant(knots), like=out)
            )
    return None


def integer_products(graph: Builder, node: Node) -> SSAValue | None:
    """Where the result stays in floating point, the products can still be summed in integers."""
    operator = node.operator
    if not isinstance(operator, Conv | ConvTranspose | MatMul):
        return None
    x, w = _stored(node.inputs[0], 16), _stored(node.inputs[1])
    if x is None or w is None or not _sums_fit(operator, x.operand, w.operand):
        return None
    summed = graph.apply(operator, x.value, w.value, like=Operand((), i32))
    scaled = graph.with_quant(summed, Quant.of(_product_scales(x, w), 0, node.operand.rank - 1))
    result = graph.apply(Dequantize(), scaled)
    return graph.apply(Map("add"), result, node.values[2]) if len(node.values) > 2 else result
