"""Constant folding, and scales and offsets by channel (batch norm among them) folded into the layer before."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators import Conv, ConvTranspose, Map, MatMul
from edgewright.rewrites.rules import Node, absorb


def fold_constant(graph: Builder, node: Node) -> SSAValue | None:
    operands, out = [x.operand for x in node.inputs], node.operand
    if node.operator is None or any(operand.data is None for operand in operands):
        return None
    return graph.constant(evaluate_operator(node.operator, out, operands), out.element, out.quant)


def _layer_and_factor(node: Node, functions: tuple[str, ...]) -> tuple[Node, Array] | None:
    """Matches a float layer of weights, combined with one constant for each of its channels."""
    operator, out = node.operator, node.operand
    if not isinstance(operator, Map) or operator.function not in functions or not out.element.real:
        return None
    layer, other = node.inputs
    if operator.function in ("add", "mul") and layer.is_constant:
        layer, other = other, layer
    if not isinstance(layer.operator, Conv | ConvTranspose | MatMul) or not layer.used_once or not other.is_constant:
        return None
    by_channel = max(other.operand.shape[:-1], default=1) == 1 and layer.operand.shape == out.shape
    if not by_channel or not all(bias.is_constant for bias in layer.inputs[2:]):
        return None
    return layer, np.broadcast_to(other.array.ravel(), out.shape[-1:]).astype(np.float64)


def fold_offset(graph: Builder, node: Node) -> SSAValue | None:
    found = _layer_and_factor(node, ("add", "sub"))
    if found is None:
        return None
    layer, offset = found
    bias = sum((old.array for old in layer.inputs[2:]), -offset if node.operator == Map("sub") else offset)
    absorb(graph, layer, node)
    assert layer.operator is not None
    return graph.apply(layer.operator, *layer.values[:2], graph.constant(bias.astype(np.float32)))


def fold_scale(graph: Builder, node: Node) -> SSAValue | None:
    found = _layer_and_factor(node, ("mul", "div"))
    if found is None or not found[0].inputs[1].is_constant:
        return None
    layer, factor = found
    weights, *bias = (x.array for x in layer.inputs[1:])
    with np.errstate(all="ignore"):
        factor = 1 / factor if node.operator == Map("div") else factor
        scaled = weights * factor if isinstance(layer.operator, MatMul) else (weights.T * factor).T
        arrays = [array.astype(np.float32) for array in (scaled, *(old * factor for old in bias))]
    if not all(np.isfinite(array).all() for array in arrays):
        return None
    absorb(graph, layer, node)
    assert layer.operator is not None
    return graph.apply(layer.operator, layer.values[0], *map(graph.constant, arrays))
