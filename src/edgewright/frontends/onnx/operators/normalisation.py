"""Normalisations."""

import numpy as np

from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of
from edgewright.frontends.algebra.arithmetic import power
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.normalisation import gain_and_offset, p_norm, standardised
from edgewright.frontends.algebra.windows import pooled
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.operators import Pool
from edgewright.ir.operators.base import require, require_inference, require_shape


def _by_channel(node: Node, position: int) -> Tensor:
    shape = shape_of(node.input(0))
    return node.reshape(node.folded(position), (shape[1] if len(shape) > 1 else 1, *[1] * (len(shape) - 2)))


@converts("BatchNormalization")
def batch_normalization(node: Node) -> Tensor:
    node.ignore("momentum")  # only for training
    node.only("spatial", 1)
    require_inference(not (node.integer("training_mode", 0) or any(node.proto.output[1:])))
    x, (weight, bias, average, variance) = node.floats(0), (_by_channel(node, position) for position in range(1, 5))
    gain, offset = gain_and_offset(node, weight, bias, average, variance, node.real("epsilon", 1e-5))
    return node.map("add", node.map("mul", x, gain), offset)


@converts("InstanceNormalization")
def instance_normalization(node: Node) -> Tensor:
    x = node.floats(0)
    scaled, _, _ = standardised(node, x, range(2, rank_of(x)), node.real("epsilon", 1e-5))
    return node.map("add", node.map("mul", scaled, _by_channel(node, 1)), _by_channel(node, 2))


@converts("LayerNormalization")
def layer_normalization(node: Node) -> list[Tensor]:
    """ONNX's own body takes the variance as a difference of two means, which loses digits."""
    node.only("stash_type", 1)
    x = node.floats(0)
    axes = range(axis_in(node.integer("axis", -1), rank_of(x)), rank_of(x))
    scaled, mean, gain = standardised(node, x, axes, node.real("epsilon", 1e-5))
    scaled = node.map("mul", scaled, node.input(1))
    return [node.map("add", scaled, node.input(2)) if node.has(2) else scaled, mean, gain]


def norm(node: Node, x: Tensor, axes: range, p: int) -> Tensor:
    require(p >= 1, f"p is {p}, and must be positive")
    return p_norm(node, x, p, axes)


@converts("LpNormalization")
def lp_normalization(node: Node) -> Tensor:
    x = node.floats(0)
    axis = axis_in(node.integer("axis", -1), rank_of(x))
    size = norm(node, x, range(axis, axis + 1), node.integer("p", 2))
    return node.map("div", x, node.map("where", node.map("equal", size, 0), 1, size))


@converts("LRN")
def local_response(node: Node) -> Tensor:
    x, size = node.floats(0), node.integer("size")
    require_shape(rank_of(x) >= 2, f"{shape_of(x)} has no channels")
    require_size((*shape_of(x), size))
    pads = ((size - 1) // 2, size // 2), (0, 0)
    squares = node.reshape(node.map("mul", x, x), (shape_of(x)[0], 1, shape_of(x)[1], -1))
    means = node.reshape(pooled(node, Pool((1, 1), (1, 1), pads, "average", (size, 1), pads), squares), shape_of(x))
    base = node.map("affine", means, parameters=[node.real("alpha", 1e-4), node.real("bias", 1.0)])
    return node.map("div", x, power(node, base, np.array(node.real("beta", 0.75), np.float32)))
