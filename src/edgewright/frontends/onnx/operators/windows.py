"""Convolutions and pools. ONNX puts channels first and `nn` puts them last, so each is wrapped in transposes."""

import math
from dataclasses import dataclass

from edgewright.frontends.onnx.node import Node, Tensor, converts, shape_of
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators import Conv, ConvTranspose, Operand, Pool
from edgewright.ir.operators.base import Shape, require
from edgewright.ir.operators.windows import Pads, same_padding


def channels_last(node: Node, x: Tensor) -> Tensor:
    return node.transpose(x, (0, *range(2, len(shape_of(x))), 1))


def channels_first(node: Node, x: Tensor) -> Tensor:
    rank = len(shape_of(x))
    return node.transpose(x, (0, rank - 1, *range(1, rank - 1)))


@dataclass(frozen=True)
class _Geometry:
    space: Shape
    window: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    explicit_pads: Pads
    auto_pad: str

    @staticmethod
    def of(node: Node, x: Tensor, window: Shape) -> "_Geometry":
        space = shape_of(x)[2:]
        rank = len(space)
        require(1 <= rank <= 3, f"an input of {shape_of(x)} must have one to three spatial dimensions")
        require(len(window) == rank, f"a window of {window} does not suit an input of {shape_of(x)}")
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

    @property
    def ceiling_pads(self) -> Pads:
        """Enough for a last, partial window, unless it would start in the padding."""
        pads = []
        for size, span, stride, (before, after) in zip(self.space, self.spans, self.strides, self.pads):
            last_start = -((span - size - before - after) // stride) * stride
            if last_start >= before + size:
                last_start -= stride
            pads.append((before, max(last_start + span - before - size, 0)))
        return tuple(pads)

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
    geometry = _Geometry.of(node, x, shape_of(w)[2:])
    geometry.require_agreed_start(spare=2)
    operator = Conv(geometry.strides, geometry.dilations, geometry.pads, node.integer("group", 1))
    weights = node.builder.transpose(node.value(w), (0, *range(2, len(shape_of(w))), 1))
    inputs = map(node.value, (channels_last(node, x), weights, *bias))
    return channels_first(node, node.builder.apply(operator, *inputs, like=like))


def _bias(node: Node) -> list[Tensor]:
    return [node.floats(2)] if node.has(2) else []


@converts("Conv")
def conv(node: Node) -> Tensor:
    return convolution(node, node.floats(0), node.floats(1), *_bias(node))


@converts("ConvTranspose")
def conv_transpose(node: Node) -> Tensor:
    x, w, groups = node.floats(0), node.floats(1), node.integer("group", 1)
    geometry = _Geometry.of(node, x, shape_of(w)[2:])
    depth, members, *window = shape_of(w)
    require(groups >= 1 and depth % groups == 0, f"weights of {shape_of(w)} cannot form {groups} group(s)")
    if groups == 1:
        weights = node.transpose(w, (*range(1, len(window) + 2), 0))
    else:
        grouped = node.reshape(w, (groups, depth // groups, members, *window))
        moved = node.transpose(grouped, (0, *range(2, len(window) + 3), 1))
        weights = node.reshape(moved, (groups * members, *window, depth // groups))
    operator = ConvTranspose(geometry.strides, geometry.dilations, _transposed_pads(node, geometry), groups)
    return channels_first(node, node.apply(operator, channels_last(node, x), weights, *_bias(node)))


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
    geometry = _Geometry.of(node, x, node.integers("kernel_shape"))
    geometry.require_agreed_start(spare=1)
    # With auto_pad, the specification's sizes are the same in either mode.
    rounds_up = node.flag("ceil_mode") and geometry.auto_pad == "NOTSET"
    return geometry, geometry.ceiling_pads if rounds_up else geometry.pads


def average_pooled(node: Node, x: Tensor) -> Tensor:
    geometry, pads = _pool_geometry(node, x)
    counts_pads = node.flag("count_include_pad")
    # Without pads, ONNX's own test counts what a last window overhangs, and ONNX Runtime does not.
    disputed = counts_pads and not node.has_attribute("pads") and pads != geometry.pads
    require(not disputed, "runtimes disagree on ceil_mode with count_include_pad and no pads: set pads to zeros")
    counted = geometry.pads if counts_pads and any(map(any, geometry.pads)) else ()
    operator = Pool(geometry.strides, geometry.dilations, pads, "average", geometry.window, counted)
    return channels_first(node, node.apply(operator, channels_last(node, x)))


@converts("AveragePool")
def average_pool(node: Node) -> Tensor:
    return average_pooled(node, node.floats(0))


@converts("MaxPool")
def max_pool(node: Node) -> Tensor:
    node.ignore("storage_order")  # only for the indices, which are refused if they are read
    x = node.input(0)
    geometry, pads = _pool_geometry(node, x)
    operator = Pool(geometry.strides, geometry.dilations, pads, "max", geometry.window)
    return channels_first(node, node.move(operator, channels_last(node, x)))
