"""Converters for the operators that fold whole axes."""

import math
from functools import partial
from typing import Literal

from xdsl.ir import SSAValue

from edgewright.frontends.tflite.node import FLOAT, INDICES, NUMERIC, Converter, Node, resolve_axis
from edgewright.ir import nn
from edgewright.ir.operators import ArgExtreme, Reduce, Softmax
from edgewright.ir.operators.base import require, require_alike


def _without(node: Node, value: SSAValue, axes: tuple[int, ...]) -> SSAValue:
    shape = nn.operand_of(value).shape
    return node.builder.reshape(value, [extent for axis, extent in enumerate(shape) if axis not in axes])


def _reduce(kind: Literal["sum", "mean", "max", "min"], node: Node) -> SSAValue:
    x, rank = node.value(0), len(node.shape(0))
    element = nn.operand_of(x).element
    require(element == node.result.element, f"an input of {element} cannot give {node.result.element}")
    axes = tuple(sorted({resolve_axis(axis, rank) for axis in node.integers(1, "axes")}))
    if kind in ("max", "min"):
        require_alike(nn.operand_of(x), node.result)
        folded = node.apply(Reduce(kind, axes), x)
    else:
        folded = node.compute(Reduce(kind, axes), x)
    return folded if node.options("Reducer")["keep_dims"] else _without(node, folded, axes)


def _position(kind: Literal["argmax", "argmin"], node: Node) -> SSAValue:
    axis, result = resolve_axis(node.integers(1, "axis", 1)[0], len(node.shape(0))), node.result
    require(result.element.name in ("i32", "i64"), f"its result must be i32 or i64, not {result.element}")
    return _without(node, node.apply(ArgExtreme(kind, axis), node.value(0), like=result), (axis,))


def _softmax(node: Node) -> SSAValue:
    beta = float(node.options("Softmax")["beta"])
    require(math.isfinite(beta), f"its beta is {beta}")
    return node.compute(Softmax(resolve_axis(-1, len(node.shape(0))), beta), node.value(0))


def _log_softmax(node: Node) -> SSAValue:
    return node.compute(Softmax(resolve_axis(-1, len(node.shape(0))), logarithm=True), node.value(0))


CONVERTERS = {
    "ARG_MAX": Converter(partial(_position, "argmax"), NUMERIC + INDICES, 2),
    "ARG_MIN": Converter(partial(_position, "argmin"), NUMERIC + INDICES, 2),
    "LOG_SOFTMAX": Converter(_log_softmax, FLOAT),
    "MEAN": Converter(partial(_reduce, "mean"), NUMERIC, 2),
    "REDUCE_MAX": Converter(partial(_reduce, "max"), NUMERIC + INDICES, 2),
    "REDUCE_MIN": Converter(partial(_reduce, "min"), NUMERIC + INDICES, 2),
    "SOFTMAX": Converter(_softmax, NUMERIC),
    "SUM": Converter(partial(_reduce, "sum"), (*NUMERIC, "int32"), 2),
}
