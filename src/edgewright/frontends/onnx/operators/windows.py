"""Convolutions, pools, and other operators on sliding windows."""

import math
from dataclasses import dataclass

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of, type_of
from edgewright.frontends.algebra.arithmetic import power
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.indexing import scattered
from edgewright.frontends.algebra.matrices import product
from edgewright.frontends.algebra.movement import selected
from edgewright.frontends.algebra.resizing import sampled
from edgewright.frontends.algebra.windows import (
    ceiling_pads,
    convolved,
    convolved_transposed,
    pooled,
    tap_positions,
    winners,
)
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators import Conv, ConvTranspose, Operand, Pool
from edgewright.ir.operators.base import Shape, require, require_shape
from edgewright.ir.operators.windows import Pads, same_padding


@dataclass(frozen=True)
class _Geometry:
    space: Shape
    window: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    explicit_pads: Pads
    auto_pad: str

    @staticmethod
    def of(node: Node, space: Shape, window: Shape) -> "_Geometry":
        rank = len(space)
        require_shape(1 <= rank <= 3, f"a space of {space} must have one to three dimensions")
        require_shape(len(window) == rank, f"a window of {window} does not suit a space of {space}")
        require(min(window) >= 1 and math.prod(window) <= MAX_ELEMENTS, f"a window of {window} is out of range")
        require(node.integers("kernel_shape", window) == window, f"kernel_shape is not {window}, as its weights are")
        strides, dilations = _amounts(node, "strides", rank, 1), _amounts(node, "dilations", rank, 1)
        pads = _amounts(node, "pads", 2 * rank, 0)
        auto_pad = node.choice("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")
        require(auto_pad == "NOTSET" or not any(pads), f"it has both pads and auto_pad={auto_pad}")
        return _Geometry(space, window, strides, dilations, tuple(zip(pads, pads[rank:])), auto_pad)

    @property
    def spans(self) -> Shape:
        return tuple((taps - 1) * dilation + 1 for taps, dilation in zip(self.window, self.dilations))

    @property
    def pads(self) -> Pads:
        if not self.auto_pad.startswith("SAME"):
            return self.explicit_pads
        return tuple(self.halves(max(total, 0)) for total in map(same_padding, self.space, self.spans, self.strides))

    def require_agreed_start(self, spare: int) -> None:
        """The specification does not say where SAME windows start if they leave elements over.

        ONNX Runtime skips the first element once more than `spare` are left, or one more than that with SAME_LOWER.
        """
        left = -min(map(same_padding, self.space, self.spans, self.strides))
        require(
            not self.auto_pad.startswith("SAME") or left <= spare + (self.auto_pad == "SAME_LOWER"),
            f"runtimes disagree on auto_pad={self.auto_pad} where windows leave {left} elements over: set pads instead",
        )

    def halves(self, total: int) -> tuple[int, int]:
        smaller = total // 2
        return (smaller, total - smaller) if self.auto_pad == "SAME_UPPER" else (total - smaller, smaller)


def _amounts(node: Node, name: str, count: int, least: int) -> tuple[int, ...]:
    found = node.integers(name, ()) or (least,) * count
    fits = len(found) == count and least <= min(found) and max(found) <= MAX_ELEMENTS
    require(fits, f"{name} is {list(found)}, and must be {count} numbers from {least} to {MAX_ELEMENTS:,}")
    return found


def convolution(node: Node, x: Tensor, w: Tensor, *bias: Tensor, like: Operand | None = None) -> Tensor:
    """Scales are kept."""
    geometry = _Geometry.of(node, shape_of(x)[2:], shape_of(w)[2:])
    geometry.require_agreed_start(spare=2)
    operator = Conv(geometry.strides, geometry.dilations, geometry.pads, node.integer("group", 1))
    return convolved(node, operator, x, w, *bias, like=like)


def _bias(node: Node) -> list[Tensor]:
    return [node.floats(2)] if node.has(2) else []


@converts("Conv")
def conv(node: Node) -> Tensor:
    return convolution(node, node.floats(0), node.floats(1), *_bias(node))


@converts("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, w, groups = node.floats(0), node.floats(1), node.integer("group", 1)
    geometry = _Geometry.of(node, shape_of(x)[2:], shape_of(w)[2:])
    operator = ConvTranspose(geometry.strides, geometry.dilations, _transposed_pads(node, geometry), groups)
    return convolved_transposed(node, operator, x, w, *_bias(node))


def _transposed_pads(node: Node, geometry: _Geometry) -> Pads:
    rank = len(geometry.space)
    extras = _amounts(node, "output_padding", rank, 0)
    axes = list(zip(geometry.space, geometry.strides, geometry.spans, extras))
    unpadded = [(size - 1) * stride + span + extra for size, stride, span, extra in axes]
    wanted = node.integers("output_shape", ())
    require(len(wanted) in (0, rank), f"output_shape is {list(wanted)}, and must be {rank} numbers")
    if not wanted and geometry.auto_pad.startswith("SAME"):
        wanted = tuple(size * stride for size, stride, _, _ in axes)
    pads = geometry.explicit_pads
    if wanted:
        # A result that is larger than the windows reach grows at its end.
        totals = [whole - size for whole, size in zip(unpadded, wanted)]
        pads = tuple(geometry.halves(total) if total >= 0 else (0, total) for total in totals)
    return tuple((before, after - extra) for (before, after), extra in zip(pads, extras))


def _pool_geometry(node: Node, x: Tensor) -> tuple[_Geometry, Pads]:
    geometry = _Geometry.of(node, shape_of(x)[2:], node.integers("kernel_shape"))
    geometry.require_agreed_start(spare=1)
    # With auto_pad, the specification's sizes are the same in either mode.
    rounds_up = node.flag("ceil_mode") and geometry.auto_pad == "NOTSET"
    return geometry, ceiling_pads(
        geometry.space, geometry.spans, geometry.strides, geometry.pads
    ) if rounds_up else geometry.pads


def average_pooled(node: Node, x: Tensor) -> Tensor:
    geometry, pads = _pool_geometry(node, x)
    counts_pads = node.flag("count_include_pad")
    # Without pads, ONNX's own test counts what a last window overhangs, and ONNX Runtime does not.
    disputed = counts_pads and not node.has_attribute("pads") and pads != geometry.pads
    require(not disputed, "runtimes disagree on ceil_mode with count_include_pad and no pads: set pads to zeros")
    counted = geometry.pads if counts_pads and any(map(any, geometry.pads)) else ()
    operator = Pool(geometry.strides, geometry.dilations, pads, "average", geometry.window, counted)
    return pooled(node, operator, x)


@converts("AveragePool")
def average_pool(node: Node) -> Tensor:
    return average_pooled(node, node.floats(0))


@converts("LpPool")
def lp_pool(node: Node) -> Tensor:
    x, p = node.floats(0), node.integer("p", 2)
    require(p >= 1, f"p is {p}, and must be positive")
    geometry, pads = _pool_geometry(node, x)
    operator = Pool(geometry.strides, geometry.dilations, pads, "average", geometry.window, pads)
    means = pooled(node, operator, power(node, node.map("abs", x), np.array(p)))
    return power(node, node.map("mul", means, math.prod(geometry.window)), np.array(1 / p, np.float32))


@converts("MaxPool")
def max_pool(node: Node) -> list[Tensor]:
    x, by_columns = node.input(0), node.flag("storage_order")
    geometry, pads = _pool_geometry(node, x)
    operator = Pool(geometry.strides, geometry.dilations, pads, "max", geometry.window)
    if not node.gives(1):
        return [pooled(node, operator, x)]
    starts = np.arange(math.prod(shape_of(x)[:2])).reshape(*shape_of(x)[:2], *[1] * len(pads)) * math.prod(
        geometry.space
    )
    return [pooled(node, operator, x), node.map("add", winners(node, operator, x, "F" if by_columns else "C"), starts)]


@converts("MaxUnpool")
def max_unpool(node: Node) -> Tensor:
    x = node.input(0)
    geometry = _Geometry.of(node, shape_of(x)[2:], node.integers("kernel_shape"))
    sides = zip(geometry.space, geometry.strides, geometry.window, geometry.pads)
    shape = (*shape_of(x)[:2], *((size - 1) * stride + taps - sum(pad) for size, stride, taps, pad in sides))
    require_size(shape := node.indices(2) if node.has(2) else shape)
    blank = np.broadcast_to(np.zeros((), type_of(x)), math.prod(shape))
    filled = scattered(node, blank, node.reshape(x, [-1]), [None], {0: node.reshape(node.input(1), [-1])}, False)
    return node.reshape(filled, shape)


@converts("Col2Im")
def columns_to_image(node: Node) -> Tensor:
    x, space, window = node.input(0), node.indices(1), node.indices(2)
    geometry = _Geometry.of(node, space, window)
    places = tap_positions(Conv(geometry.strides, geometry.dilations, geometry.pads), space, window)
    inside = math.prod((at >= 0) & (at < size) for at, size in zip(places, space))
    flat = np.where(inside, np.ravel_multi_index(places, space, "clip"), -1).reshape(-1, math.prod(window)).T
    require_shape(shape_of(x)[2:] == flat.shape[1:], f"{shape_of(x)} does not hold {flat.shape[1]} blocks")
    columns = node.reshape(x, (-1, *flat.shape))
    require_size(shape := (shape_of(columns)[0], math.prod(space)))
    image = scattered(
        node, np.broadcast_to(np.zeros((), type_of(x)), shape), columns, [0, None], {1: flat}, False, "add"
    )
    return node.reshape(image, (shape_of(x)[0], -1, *space))


@converts("DeformConv")
def deformable_conv(node: Node) -> Tensor:
    x, w, groups, sets = node.floats(0), node.floats(1), node.integer("group", 1), node.integer("offset_group", 1)
    require_shape(len(shape_of(x)) > 2, f"{shape_of(x)} is not a batch of images")
    (batch, _, *space), window = shape_of(x), shape_of(w)[2:]
    geometry = _Geometry.of(node, tuple(space), window)
    places = tap_positions(Conv(geometry.strides, geometry.dilations, geometry.pads), tuple(space), window)
    results, taps = np.broadcast_shapes(*(at.shape for at in places))[: len(space)], math.prod(window)
    offsets = node.reshape(node.floats(2), (batch * sets, taps, len(space), math.prod(results)))
    moved = [
        node.map("add", selected(node, offsets, 2, axis), at.reshape(-1, taps).T.astype(np.float32))
        for axis, at in enumerate(np.broadcast_arrays(*places))
    ]
    columns = sampled(node, node.reshape(x, (batch * sets, -1, *space)), moved, "linear", "zeros", False)
    if node.has(4):
        columns = node.map("mul", columns, node.reshape(node.floats(4), (batch * sets, 1, taps, -1)))
    weights = node.reshape(w, (groups, shape_of(w)[0] // max(groups, 1), -1))
    found = node.reshape(
        product(node, weights, node.reshape(columns, (batch, groups, -1, math.prod(results)))), (batch, -1, *results)
    )
    return node.map("add", found, node.reshape(node.floats(3), (-1, *[1] * len(space)))) if node.has(3) else found
