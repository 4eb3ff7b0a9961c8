"""Converters for the operators that reshape, join, pad and rearrange stored values."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor
from edgewright.frontends.algebra.movement import joined, padded
from edgewright.frontends.tflite.node import ANY, MOVED, Converter, Node, resolve_axis
from edgewright.frontends.tflite.shapes import sizes_of
from edgewright.frontends.tflite.slicing import take
from edgewright.ir import nn
from edgewright.ir.elements import u8
from edgewright.ir.operators import Concat, Gather, Pad
from edgewright.ir.operators.base import Shape, require, require_alike
from edgewright.ir.operators.curves import nearest
from edgewright.ir.operators.windows import Pads


def _reshape(node: Node) -> SSAValue:
    size = math.prod(node.shape(0))
    if node.has(1) and len(node.tensor(1).shape) == 1:
        shape, _ = sizes_of(node, 1, "new shape")  # a count passes through with the data
    else:
        # TFLite Micro needs no more than the result's declared shape, so some files give no more.
        shape = list(node.options("Reshape")["shape"] or node.declared(0).shape)
        shape = [] if shape == [0] else shape  # how old converters wrote a scalar
    require(shape.count(-1) <= 1 and all(n == -1 or n > 0 for n in shape), f"{shape[:16]} is not a shape")
    rest = math.prod(extent for extent in shape if extent != -1)
    return node.builder.reshape(node.value(0), [size // rest if extent == -1 else extent for extent in shape])


def _squeeze(node: Node) -> SSAValue:
    shape = node.shape(0)
    named = {resolve_axis(axis, len(shape)) for axis in node.options("Squeeze")["axes"]}
    require(all(shape[axis] == 1 for axis in named), f"axes {sorted(named)} of {list(shape)} are not all of size 1")
    dropped = named or {axis for axis, extent in enumerate(shape) if extent == 1}
    return node.builder.reshape(node.value(0), [extent for axis, extent in enumerate(shape) if axis not in dropped])


def _expanded(node: Node, position: int, axis: int) -> SSAValue:
    shape = node.shape(position)
    return node.builder.reshape(node.value(position), (*shape[:axis], 1, *shape[axis:]))


def _expand_dims(node: Node) -> SSAValue:
    return _expanded(node, 0, resolve_axis(node.integers(1, "axis", 1)[0], len(node.shape(0)) + 1))


def _transpose(node: Node) -> SSAValue:
    rank = len(node.shape(0))
    return node.builder.transpose(node.value(0), [resolve_axis(d, rank) for d in node.integers(1, "order", rank)])


def _join(node: Node, parts: Sequence[SSAValue], axis: int) -> SSAValue:
    if any(part in node.builder.counts for part in parts):
        require_alike(*map(nn.operand_of, parts), node.result)
        return node.algebra.value(joined(node.algebra, parts, axis))
    return node.apply(Concat(axis), *parts, like=node.result)


def _at_result_scale(node: Node, value: SSAValue) -> SSAValue:
    """Only LiteRT's uint8 concatenation converts between scales, which it does in floats."""
    x, result = nn.operand_of(value), node.result
    if x.element != u8 or x.quant == result.quant:
        return value
    gain = np.float32(x.scale) * (1 / np.float32(result.scale))
    steps = nearest(np.arange(256, dtype=np.float32) * gain - x.zero_point * gain) + result.zero_point
    table = node.builder.constant(np.clip(np.nan_to_num(steps), 0, 255), u8, result.quant)
    return node.apply(Gather(0), table, value)


def _concatenation(node: Node) -> SSAValue:
    options, filled = node.options("Concatenation"), [n for n in range(len(node.stored.inputs)) if not node.is_empty(n)]
    parts = [_at_result_scale(node, node.value(position)) for position in filled or [0]]
    return node.activate(_join(node, parts, resolve_axis(options["axis"], nn.operand_of(parts[0]).rank)), options)


def _pack(node: Node) -> SSAValue:
    options, count = node.options("Pack"), len(node.stored.inputs)
    require(options["count"] == count, f"it has {count} operand(s), but says {options['count']}")
    axis = resolve_axis(options["axis"], len(node.shape(0)) + 1)
    return _join(node, [_expanded(node, position, axis) for position in range(count)], axis)


def _pairs(node: Node, position: int, what: str, count: int) -> Pads:
    flat = node.integers(position, what, 2 * count)
    require(min(flat, default=0) >= 0, f"its {what} cannot be negative")
    return tuple(zip(flat[::2], flat[1::2]))


def _padded(node: Node, pads: Pads, fill: float | None = None) -> SSAValue:
    fill = node.result.zero_point if fill is None else fill
    return node.apply(Pad(pads, fill), node.value(0)) if any(map(any, pads)) else node.value(0)


def _pad(node: Node) -> Tensor:
    pads = _pairs(node, 1, "pads", len(node.shape(0)))
    if not node.has(2):
        return _padded(node, pads)
    require_alike(fill := nn.operand_of(node.value(2)), node.result)
    require(fill.size == 1, f"it needs one fill value, not {fill.size}")
    return padded(node.algebra, node.value(0), pads, node.plain(2))


def _reverse(node: Node) -> SSAValue:
    shape = node.shape(0)
    axes = {resolve_axis(axis, len(shape)) for axis in node.integers(1, "axes")}
    return take(node, node.value(0), [range(n)[:: -1 if axis in axes else 1] for axis, n in enumerate(shape)])


def _mirror_pad(node: Node) -> SSAValue:
    shape, symmetric = node.shape(0), node.options("MirrorPad")["mode"]
    require(symmetric in (0, 1), f"mode {symmetric} is neither REFLECT nor SYMMETRIC")
    pads = _pairs(node, 1, "pads", len(shape))
    require(all(max(pad) < n + symmetric for pad, n in zip(pads, shape)), f"its pads are too wide for {list(shape)}")
    if not any(map(any, pads)):
        return node.value(0)
    return node.apply(Pad(pads, mode="symmetric" if symmetric else "reflect"), node.value(0))


def _rearranged(node: Node, value: SSAValue, split: Shape, order: Sequence[int], merged: Shape) -> SSAValue:
    return node.builder.reshape(node.builder.transpose(node.builder.reshape(value, split), order), merged)


def _depth_block(node: Node, kind: str) -> int:
    block: int = node.options(kind)["block"]
    require(len(node.shape(0)) == 4, f"its input must have 4 dimensions, not {len(node.shape(0))}")
    require(block >= 1, f"its block size is {block}, and must be positive")
    return block


def _depth_to_space(node: Node) -> SSAValue:
    block = _depth_block(node, "DepthToSpace")
    batch, height, width, channels = node.shape(0)
    require(channels % block**2 == 0, f"{channels} channel(s) do not divide into blocks of {block}x{block}")
    depth = channels // block**2
    split, merged = (batch * height, width, block, block * depth), (batch, height * block, width * block, depth)
    return _rearranged(node, node.value(0), split, (0, 2, 1, 3), merged)


def _space_to_depth(node: Node) -> SSAValue:
    block = _depth_block(node, "SpaceToDepth")
    batch, height, width, depth = node.shape(0)
    require(height % block == width % block == 0, f"{height}x{width} does not divide into blocks of {block}x{block}")
    rows, columns = height // block, width // block
    split, merged = (batch * rows, block, columns, block * depth), (batch, rows, columns, block * block * depth)
    return _rearranged(node, node.value(0), split, (0, 2, 1, 3), merged)


def _batch_blocks(node: Node, margins: str) -> tuple[list[int], Pads]:
    """The block's extent and the margins, for each dimension between the batch and the channels."""
    rank = len(node.shape(0))
    require(rank in (3, 4), f"its input must have 3 or 4 dimensions, not {rank}")
    blocks = node.integers(1, "block shape", rank - 2)
    require(min(blocks) >= 1, f"its block shape is {blocks}, and must be positive")
    return blocks, _pairs(node, 2, margins, rank - 2)


def _space_to_batch(node: Node) -> SSAValue:
    blocks, pads = _batch_blocks(node, "pads")
    whole = _padded(node, ((0, 0), *pads, (0, 0)))
    batch, *space, depth = nn.operand_of(whole).shape
    require(not any(n % block for n, block in zip(space, blocks)), f"{space} does not divide into blocks of {blocks}")
    counts, last = [n // block for n, block in zip(space, blocks)], 2 * len(blocks) + 1
    split = (batch, *(extent for pair in zip(counts, blocks) for extent in pair), depth)
    order = (*range(2, last, 2), 0, *range(1, last, 2), last)
    return _rearranged(node, whole, split, order, (batch * math.prod(blocks), *counts, depth))


def _batch_to_space(node: Node) -> SSAValue:
    blocks, crops = _batch_blocks(node, "crops")
    (stacked, *counts, depth), rank = node.shape(0), len(blocks)
    require(stacked % math.prod(blocks) == 0, f"a batch of {stacked} does not divide into blocks of {blocks}")
    batch, space = stacked // math.prod(blocks), [count * block for count, block in zip(counts, blocks)]
    order = (rank, *(axis for d in range(rank) for axis in (rank + 1 + d, d)), 2 * rank + 1)
    whole = _rearranged(node, node.value(0), (*blocks, batch, *counts, depth), order, (batch, *space, depth))
    kept = [range(before, extent - after) for extent, (before, after) in zip(space, crops)]
    return take(node, whole, [range(batch), *kept, range(depth)])


CONVERTERS = {
    "BATCH_TO_SPACE_ND": Converter(_batch_to_space, ANY, 3),
    "CONCATENATION": Converter(_concatenation, MOVED, None),
    "DEPTH_TO_SPACE": Converter(_depth_to_space, ANY),
    "EXPAND_DIMS": Converter(_expand_dims, MOVED, 2),
    "MIRROR_PAD": Converter(_mirror_pad, ANY, 2),
    "PACK": Converter(_pack, MOVED, None),
    "PAD": Converter(_pad, ANY, 3),
    "PADV2": Converter(_pad, ANY, 3),
    "RESHAPE": Converter(_reshape, MOVED, 2),
    "REVERSE_V2": Converter(_reverse, ANY, 2),
    "SPACE_TO_BATCH_ND": Converter(_space_to_batch, ANY, 3),
    "SPACE_TO_DEPTH": Converter(_space_to_depth, ANY),
    "SQUEEZE": Converter(_squeeze, MOVED),
    "TRANSPOSE": Converter(_transpose, MOVED, 2),
}
