"""Operators that keep every element, under another shape or in another order."""

import math

import numpy as np

from edgewright.frontends.algebra import Tensor, axes_in, rank_of, shape_of
from edgewright.frontends.algebra.movement import expanded, squeezed, unsqueezed
from edgewright.frontends.onnx.node import Node, Value, converts
from edgewright.ir.operators.base import require, require_inference, require_shape


@converts("Identity")
def identity(node: Node) -> Value:
    return node.anything(0)


@converts("Dropout")
def dropout(node: Node) -> list[Tensor]:
    node.ignore("ratio", "seed")
    if node.has(1):
        node.input(1)  # the ratio, which only training uses
    require_inference(not (node.has(2) and node.scalar(2)))
    x = node.input(0)
    return [x, expanded(node, np.ones((), bool if node.opset >= 10 else np.float32), shape_of(x))]


@converts("Reshape")
def reshape(node: Node) -> Tensor:
    x, (wanted, stated) = node.input(0), node.extents(1)
    found, own = shape_of(x), node.count_of(x)
    varying = stated.axis if stated else wanted.index(-1) if -1 in wanted else None
    if node.flag("allowzero"):
        return node.reshape(x, wanted, varying)
    require_shape(0 not in wanted[len(found) :], f"{found} cannot be reshaped to {wanted}")
    varying = own.axis if own and wanted[own.axis : own.axis + 1] == (0,) else varying
    return node.reshape(x, [extent or found[dimension] for dimension, extent in enumerate(wanted)], varying)


@converts("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node.input(0), node.integer("axis", 1)
    shape = shape_of(x)
    require_shape(abs(axis) <= len(shape), f"a tensor of {len(shape)} dimensions has no axis {axis}")
    return node.reshape(x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


@converts("Squeeze")
def squeeze(node: Node) -> Tensor:
    x = node.input(0)
    shape = shape_of(x)
    units = [dimension for dimension, extent in enumerate(shape) if extent == 1]
    axes = axes_in(node.listed("axes", 1, 13, ()) or units, len(shape))
    require_shape(set(axes) <= set(units), f"the axes {list(axes)} of {shape} are not all of size 1")
    return squeezed(node, x, axes)


@converts("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    x, axes = node.input(0), node.indices(1) if node.opset >= 13 else node.integers("axes")
    for axis in sorted(axes_in(axes, rank_of(x) + len(axes))):
        x = unsqueezed(node, x, axis)
    return x


@converts("Transpose")
def transpose(node: Node) -> Tensor:
    x = node.input(0)
    return node.transpose(x, node.integers("perm", range(len(shape_of(x)))[::-1]))


def _blocked(node: Node) -> tuple[Tensor, int, bool]:
    """The input, the size of a block, and whether the channel is the outermost part of the depth."""
    x, block = node.input(0), node.integer("blocksize")
    require(len(shape_of(x)) == 4 and block >= 1, f"blocks of {block} do not suit an input of {shape_of(x)}")
    return x, block, node.choice("mode", "DCR", "CRD") == "CRD"


@converts("DepthToSpace")
def depth_to_space(node: Node) -> Tensor:
    x, block, channel_first = _blocked(node)
    batch, depth, height, width = shape_of(x)
    channels = depth // block**2
    parts = (channels, block, block) if channel_first else (block, block, channels)
    order = (0, 1, 4, 2, 5, 3) if channel_first else (0, 3, 4, 1, 5, 2)
    moved = node.transpose(node.reshape(x, (batch, *parts, height, width)), order)
    return node.reshape(moved, (batch, channels, height * block, width * block))


@converts("SpaceToDepth")
def space_to_depth(node: Node) -> Tensor:
    x, block, channel_first = _blocked(node)
    batch, channels, height, width = shape_of(x)
    blocks = node.reshape(x, (batch, channels, height // block, block, width // block, block))
    moved = node.transpose(blocks, (0, 1, 3, 5, 2, 4) if channel_first else (0, 3, 5, 1, 2, 4))
    return node.reshape(moved, (batch, channels * block**2, height // block, width // block))
