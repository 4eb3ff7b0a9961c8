"""Operators that fold whole axes: sums, extremes, global pools and softmax."""

import math
from collections.abc import Sequence
from typing import Literal

from edgewright.frontends.onnx.node import Node, Tensor, axis_in, converts, shape_of
from edgewright.ir.elements import i64
from edgewright.ir.operators import ArgExtreme, Operand, Reduce, Softmax
from edgewright.ir.operators.base import require

Kind = Literal["sum", "mean", "max", "min"]
_KINDS: dict[str, Kind] = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "max", "ReduceMin": "min"}


def reduced(node: Node, kind: Kind, x: Tensor, axes: Sequence[int]) -> Tensor:
    if not axes:
        return x
    operator = Reduce(kind, tuple(axes))
    return node.move(operator, x) if kind in ("max", "min") else node.apply(operator, x)


def _with_keepdims(node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    if node.flag("keepdims", True):
        return x
    return node.reshape(x, [extent for axis, extent in enumerate(shape_of(x)) if axis not in axes])


@converts(*_KINDS)
def reduction(node: Node) -> Tensor:
    x, kind = node.input(0), _KINDS[node.proto.op_type]
    rank = len(shape_of(x))
    default = () if node.flag("noop_with_empty_axes") else range(rank)
    axes = sorted({axis_in(axis, rank) for axis in node.listed("axes", 1, 13 if kind == "sum" else 18, ()) or default})
    return _with_keepdims(node, reduced(node, kind, x, axes), axes)


@converts("ArgMax", "ArgMin")
def arg_extreme(node: Node) -> Tensor:
    x = node.input(0)
    axis = axis_in(node.integer("axis", 0), len(shape_of(x)))
    operator = ArgExtreme(
        "argmax" if node.proto.op_type == "ArgMax" else "argmin", axis, node.flag("select_last_index")
    )
    return _with_keepdims(node, node.apply(operator, x, like=Operand((), i64)), [axis])


def global_pool(node: Node, kind: Kind, x: Tensor, channels_last: bool = False) -> Tensor:
    rank = len(shape_of(x))
    require(rank >= 3, f"an input of {shape_of(x)} has no spatial dimension")
    return reduced(node, kind, x, range(1, rank - 1) if channels_last else range(2, rank))


@converts("GlobalAveragePool")
def global_average_pool(node: Node) -> Tensor:
    return global_pool(node, "mean", node.floats(0))


@converts("GlobalMaxPool")
def global_max_pool(node: Node) -> Tensor:
    return global_pool(node, "max", node.input(0))


@converts("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    x, p = node.floats(0), node.integer("p", 2)
    require(p in (1, 2), f"p is {p}, and must be 1 or 2")
    if p == 1:
        return global_pool(node, "sum", node.map("abs", x))
    return node.map("sqrt", global_pool(node, "sum", node.map("mul", x, x)))


def softmax_of(node: Node, x: Tensor, axis: int, opset: int, logarithm: bool = False) -> Tensor:
    """Before opset 13, a softmax covers `axis` and all the axes after it together."""
    shape = shape_of(x)
    axis = axis_in(axis, len(shape))
    covered = [axis] if opset >= 13 else [later for later in range(axis, len(shape)) if shape[later] > 1] or [axis]
    if len(covered) == 1:
        return node.apply(Softmax(covered[0], logarithm=logarithm), x)
    rows = node.reshape(x, (*shape[:axis], math.prod(shape[axis:])))
    return node.reshape(node.apply(Softmax(axis, logarithm=logarithm), rows), shape)


@converts("Softmax", "LogSoftmax")
def softmax(node: Node) -> Tensor:
    axis = node.integer("axis", -1 if node.opset >= 13 else 1)
    return softmax_of(node, node.floats(0), axis, node.opset, logarithm=node.proto.op_type == "LogSoftmax")
