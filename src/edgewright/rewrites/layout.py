"""Transposes move toward the outputs until they meet their inverse; reshapes merge; pads join the window after them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir.graph import Builder
from edgewright.ir.operators import (
    ArgExtreme,
    Concat,
    Conv,
    Cumulative,
    Gather,
    Map,
    MatMul,
    Operator,
    Pad,
    Pool,
    Reduce,
    Resample,
    Reshape,
    Slice,
    Softmax,
    Transpose,
)  # fmt: skip
from edgewright.ir.operators.elementwise import Pointwise
from edgewright.rewrites.rules import Node, absorb

Item = TypeVar("Item")


def _permuted(items: Sequence[Item], order: Sequence[int]) -> tuple[Item, ...]:
    return tuple(items[dimension] for dimension in order)


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(order.index(dimension) for dimension in range(len(order)))


def _moves_nothing(shape: Sequence[int], order: Sequence[int]) -> bool:
    long = [dimension for dimension in order if shape[dimension] > 1]
    return long == sorted(long)


def merge_transposes(graph: Builder, node: Node) -> SSAValue | None:
    match node.operator, node.inputs[0].operator:
        case Transpose(second), Transpose(first):
            absorb(graph, node.inputs[0], node)
            return graph.transpose(node.inputs[0].values[0], _permuted(first, second))
    return None


def merge_reshapes(graph: Builder, node: Node) -> SSAValue | None:
    operator, inner = node.operator, node.inputs[0]
    if not isinstance(operator, Reshape):
        return None
    if inner.value.type == node.value.type:
        return inner.value
    return graph.apply(operator, inner.values[0], like=node.operand) if isinstance(inner.operator, Reshape) else None


def transpose_as_reshape(graph: Builder, node: Node) -> SSAValue | None:
    if isinstance(node.operator, Transpose) and _moves_nothing(node.inputs[0].operand.shape, node.operator.order):
        return graph.apply(Reshape(node.operand.shape), node.values[0], like=node.operand)
    return None


def _before_transpose(operator: Operator | None, node: Node, order: tuple[int, ...]) -> Operator | None:
    """The operator that does the same to the tensor as it was before a transpose."""
    back = _inverse(order)
    match operator:
        case Map() | Pointwise():
            return operator
        case Reshape() if node.operand.shape == node.inputs[0].operand.shape:
            return Reshape(_permuted(operator.to, back))
        case Concat() | Softmax() | ArgExtreme() | Cumulative() | Resample():
            return replace(operator, axis=order[operator.axis])
        case Gather() if node.inputs[1].operand.rank == 1:
            return replace(operator, axis=order[operator.axis])
        case Reduce():
            return replace(operator, axes=_permuted(order, operator.axes))
        case Pad():
            return replace(operator, pads=_permuted(operator.pads, back))
        case Slice():
            return Slice(*(_permuted(part, back) for part in (operator.starts, operator.steps, operator.sizes)))
    return None


def sink_transpose(graph: Builder, node: Node) -> SSAValue | None:
    out = node.operand
    data = node.inputs[:1] if isinstance(node.operator, Gather | Resample) else node.inputs  # the rest say where
    found = [x for x in data if isinstance(x.operator, Transpose) and x.operand.rank == out.rank]
    if not found:
        return None
    transposed = max(found, key=lambda x: x.operand.size)
    transpose = transposed.operator
    assert isinstance(transpose, Transpose)
    order, back = transpose.order, _inverse(transpose.order)
    operator = _before_transpose(node.operator, node, order)
    if operator is None:
        return None
    values = []
    for x in data:
        shape = (1,) * (out.rank - x.operand.rank) + x.operand.shape
        if x.operator == transpose:
            values.append(x.values[0])
        elif x.operand.data is not None:
            values.append(graph.transpose(graph.reshape(x.value, shape), back))
        elif _moves_nothing(shape, back):
            values.append(graph.reshape(x.value, _permuted(shape, back)))
        else:
            return None
    quant = out.quant if out.quant is None or out.quant.axis is None else replace(out.quant, axis=order[out.quant.axis])
    result = graph.apply(operator, *values, *node.values[len(data) :], like=replace(out, quant=quant))
    absorb(graph, transposed)
    return graph.apply(transpose, result)


def transpose_into_weights(graph: Builder, node: Node) -> SSAValue | None:
    """A dense layer after a flatten takes its features in any order, if its weights follow."""
    if not isinstance(node.operator, MatMul):
        return None
    flat, weights = node.inputs[0], node.inputs[1].operand
    if not isinstance(flat.operator, Reshape) or weights.data is None or weights.rank != 2:
        return None
    (moved,) = flat.inputs
    transpose = moved.operator
    if not isinstance(transpose, Transpose) or transpose.order[0] != 0:
        return None
    if flat.operand.shape != (moved.operand.shape[0], weights.shape[0]):
        return None
    rows = np.arange(weights.shape[0]).reshape(1, *moved.operand.shape[1:]).transpose(_inverse(transpose.order))
    reordered = graph.constant(weights.values[rows.ravel()], weights.element, weights.quant)
    features = graph.apply(flat.operator, moved.values[0], like=flat.operand)
    return graph.apply(node.operator, features, reordered, *node.values[2:], like=node.operand)


def pad_into_window(graph: Builder, node: Node) -> SSAValue | None:
    operator, padded = node.operator, node.inputs[0]
    averages = isinstance(operator, Pool) and operator.kind == "average" and node.operand.element.real
    if not isinstance(operator, Conv | Pool) or not (averages or isinstance(operator, Conv)):
        return None
    order = tuple(range(node.operand.rank))
    if isinstance(transpose := padded.operator, Transpose):
        order, padded = transpose.order, padded.inputs[0]
    pad = padded.operator
    if not isinstance(pad, Pad) or pad.mode != "constant" or pad.value != padded.operand.zero_point:
        return None
    batch, *space, channels = _permuted(pad.pads, order)
    if any(batch + channels) or min(map(min, (*space, *operator.pads))) < 0:
        return None

    def widened(pads: Sequence[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
        return tuple((a + c, b + d) for (a, b), (c, d) in zip(pads or [(0, 0)] * len(space), space))

    operator = replace(operator, pads=widened(operator.pads))
    if isinstance(operator, Pool):
        operator = replace(operator, counted=widened(operator.counted))
    source = graph.transpose(padded.values[0], order)
    absorb(graph, node, padded)
    return graph.apply(operator, source, *node.values[1:], like=node.operand)


def crop_into_window(graph: Builder, node: Node) -> SSAValue | None:
    """A convolution reads a cropped image where it lies, if it pads no side that was cut."""
    operator, cropped = node.operator, node.inputs[0]
    if not isinstance(operator, Conv) or not isinstance(crop := cropped.operator, Slice) or set(crop.steps) != {1}:
        return None
    whole = cropped.inputs[0].operand.shape
    batch, *space, channels = ((start, n - start - size) for start, size, n in zip(crop.starts, crop.sizes, whole))
    sides = [(pad, cut) for pads, cuts in zip(operator.pads, space) for pad, cut in zip(pads, cuts)]
    if any(batch + channels) or any(pad > 0 and cut for pad, cut in sides):
        return None
    pads = tuple((a - c, b - d) for (a, b), (c, d) in zip(operator.pads, space))
    return graph.apply(replace(operator, pads=pads), cropped.values[0], *node.values[1:], like=node.operand)
