"""Operators that fold whole axes: sums, extremes, running sums, global pools and softmax."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.core import positions_along
from edgewright.frontends.algebra.reductions import Kind, accumulated, arg_extreme, log_sum_exp, reduced, softmax
from edgewright.frontends.onnx.node import Node, converts
from edgewright.frontends.onnx.operators.normalisation import norm
from edgewright.ir.operators.base import require_shape

_KINDS: dict[str, Kind] = {
    "ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "max", "ReduceMin": "min", "ReduceProd": "product",
}  # fmt: skip
# The functions before and after a sum.
_OF_SUMS = {
    "ReduceL1": ("abs", ""), "ReduceL2": ("square", "sqrt"), "ReduceLogSum": ("", "log"),
    "ReduceSumSquare": ("square", ""),
}  # fmt: skip


def _axes(node: Node) -> Sequence[int]:
    default = () if node.flag("noop_with_empty_axes") else range(rank_of(node.input(0)))
    return node.listed("axes", 1, 13 if node.proto.op_type == "ReduceSum" else 18, ()) or default


@converts(*_KINDS)
def reduction(node: Node) -> Tensor:
    return reduced(node, _KINDS[node.proto.op_type], node.input(0), _axes(node), node.flag("keepdims", True))


@converts(*_OF_SUMS)
def function_of_sum(node: Node) -> Tensor:
    x, (before, after) = node.input(0), _OF_SUMS[node.proto.op_type]
    terms = node.map("mul", x, x) if before == "square" else node.map(before, x) if before else x
    summed = reduced(node, "sum", terms, _axes(node), node.flag("keepdims", True))
    return node.cast(node.map(after, node.cast(summed, np.float32)), type_of(x)) if after else summed


@converts("ReduceLogSumExp")
def reduce_log_sum_exp(node: Node) -> Tensor:
    x = node.input(0)
    return node.cast(log_sum_exp(node, node.cast(x, np.float32), _axes(node), node.flag("keepdims", True)), type_of(x))


@converts("ArgMax", "ArgMin")
def arg_max(node: Node) -> Tensor:
    keep, last = node.flag("keepdims", True), node.flag("select_last_index")
    return arg_extreme(
        node, "max" if node.proto.op_type == "ArgMax" else "min", node.input(0), node.integer("axis", 0), keep, last
    )


@converts("CumSum", "CumProd")
def running(node: Node) -> Tensor:
    function = "add" if node.proto.op_type == "CumSum" else "mul"
    return accumulated(node, function, node.input(0), node.whole(1), node.flag("reverse"), node.flag("exclusive"))


def _space(x: Tensor, channels_last: bool = False) -> range:
    require_shape(rank_of(x) >= 3, f"an input of {shape_of(x)} has no spatial dimension")
    return range(1, rank_of(x) - 1) if channels_last else range(2, rank_of(x))


def global_pool(node: Node, kind: Kind, x: Tensor, channels_last: bool = False) -> Tensor:
    return reduced(node, kind, x, _space(x, channels_last))


@converts("GlobalAveragePool")
def global_average_pool(node: Node) -> Tensor:
    return global_pool(node, "mean", node.floats(0))


@converts("GlobalMaxPool")
def global_max_pool(node: Node) -> Tensor:
    return global_pool(node, "max", node.input(0))


@converts("GlobalLpPool")
def global_lp_pool(node: Node) -> Tensor:
    return norm(node, node.floats(0), _space(node.input(0)), node.integer("p", 2))


def _as_rows(node: Node, x: Tensor, axis: int, opset: int) -> tuple[Tensor, int]:
    """Before opset 13, a softmax covers `axis` and all the axes after it together."""
    shape, axis = shape_of(x), axis_in(axis, rank_of(x))
    covered = [axis] if opset >= 13 else [later for later in range(axis, len(shape)) if shape[later] > 1] or [axis]
    return (x, covered[0]) if len(covered) == 1 else (node.reshape(x, (*shape[:axis], math.prod(shape[axis:]))), axis)


def softmax_of(node: Node, x: Tensor, axis: int, opset: int, logarithm: bool = False) -> Tensor:
    return node.reshape(softmax(node, *_as_rows(node, x, axis, opset), logarithm), shape_of(x))


@converts("Softmax", "LogSoftmax", "Hardmax")
def maximum_of_rows(node: Node) -> Tensor:
    x, axis = node.floats(0), node.integer("axis", -1 if node.opset >= 13 else 1)
    if node.proto.op_type != "Hardmax":
        return softmax_of(node, x, axis, node.opset, logarithm=node.proto.op_type == "LogSoftmax")
    rows, axis = _as_rows(node, x, axis, node.opset)
    chosen = node.map("equal", positions_along(shape_of(rows), axis, np.int64), arg_extreme(node, "max", rows, axis))
    return node.reshape(node.cast(chosen, np.float32), shape_of(x))
