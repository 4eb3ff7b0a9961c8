"""Batch normalisation."""

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of
from edgewright.frontends.algebra.arithmetic import power
from edgewright.frontends.algebra.normalisation import standardised
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.values import Value


def _by_feature(node: Node, x: Tensor, *positions: int) -> tuple[list[int], list[Tensor]]:
    """The other axes, and these operands as they broadcast along the features."""
    feature = node.attribute("feature_index")
    shape = [size if axis == feature else 1 for axis, size in enumerate(shape_of(x))]
    return [axis for axis in range(rank_of(x)) if axis != feature], [
        node.reshape(node.input(n), shape) for n in positions
    ]


@converts("batch_norm_inference")
def batch_norm_inference(node: Node) -> Tensor:
    _, (scale, offset, mean, variance) = _by_feature(node, x := node.input(0), 1, 2, 3, 4)
    gain = node.map("mul", scale, node.map("rsqrt", node.map("add", variance, node.attribute("epsilon"))))
    return node.map("add", node.map("mul", node.map("sub", x, mean), gain), offset)


@converts("batch_norm_training")
def batch_norm_training(node: Node) -> list[Value]:
    axes, (scale, offset) = _by_feature(node, x := node.input(0), 1, 2)
    normal, mean, _ = standardised(node, x, axes, node.attribute("epsilon"))
    variance = reduced(node, "mean", power(node, node.map("sub", x, mean), np.array(2)), axes, keep=False)
    return [node.map("add", node.map("mul", normal, scale), offset), node.reshape(mean, (-1,)), variance]


@converts("batch_norm_grad")
def batch_norm_grad(node: Node) -> list[Value]:
    axes, (scale, mean, variance) = _by_feature(node, x := node.input(0), 1, 2, 3)
    gain, slope = node.map("rsqrt", node.map("add", variance, node.attribute("epsilon"))), node.input(4)
    normal = node.map("mul", node.map("sub", x, mean), gain)
    weighted = node.map("mul", slope, normal)
    common = node.map(
        "add", reduced(node, "mean", slope, axes), node.map("mul", normal, reduced(node, "mean", weighted, axes))
    )
    by_input = node.map("mul", node.map("sub", slope, common), node.map("mul", scale, gain))
    return [by_input, *(reduced(node, "sum", part, axes, keep=False) for part in (weighted, slope))]
