"""Fourier transforms and the mel matrix. The window operators come through their function bodies."""

import math

import numpy as np

from edgewright.frontends.algebra import Tensor, axis_in, fourier, rank_of, shape_of
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.movement import selected, unsqueezed
from edgewright.frontends.onnx.node import Node, converts
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.ir.operators.base import require, require_shape


def _signal(node: Node) -> tuple[Tensor, bool]:
    """The first input, and whether it is complex. A real one loses its last axis."""
    x = node.floats(0)
    shape = shape_of(x)
    require_shape(len(shape) >= 2 and shape[-1] in (1, 2), f"its input is {shape}, and must end in an axis of 1 or 2")
    return (x, True) if shape[-1] == 2 else (selected(node, x, -1, 0), False)


def _whole_number(node: Node, position: int) -> int:
    values = node.indices(position)
    require(len(values) == 1, f"its input {node.proto.input[position]!r} must be one value, not {len(values)}")
    return values[0]


@converts("DFT")
def dft(node: Node) -> Tensor:
    (x, is_complex), inverse, onesided = _signal(node), node.flag("inverse"), node.flag("onesided")
    length = _whole_number(node, 1) if node.has(1) else None
    axis = node.integer("axis", 1) if node.opset < 20 else _whole_number(node, 2) if node.has(2) else -2
    axis = axis_in(axis, rank := rank_of(node.input(0)))
    require(axis != rank - 1, "its axis is the last, which holds the real and imaginary parts")
    if onesided and not inverse:
        require(not is_complex, "a complex signal has no one-sided transform")
        return fourier.rfft(node, x, axis, length)
    x = x if is_complex else fourier.as_complex(node, x)
    if onesided:
        return unsqueezed(node, fourier.irfft(node, x, axis, length), -1)
    return fourier.fft(node, x, axis, length, inverse)


@converts("STFT")
def stft(node: Node) -> Tensor:
    (x, is_complex), shape = _signal(node), shape_of(node.input(0))
    require_shape(len(shape) == 3, f"its signal is {shape}, and must have three dimensions")
    length = _whole_number(node, 3) if node.has(3) else shape[1]
    require_size([length])
    window = node.floats(2) if node.has(2) else np.ones(length, np.float32)
    fits = not node.has(3) or shape_of(window) == (length,)
    require_shape(fits, f"its window is {shape_of(window)}, and its frame length {length}")
    return fourier.stft(node, x, window, _whole_number(node, 1), node.flag("onesided", True), is_complex)


@converts("MelWeightMatrix")
def mel_weight_matrix(node: Node) -> Tensor:
    """Unlike other libraries' triangles, these have their corners on whole bins, and stop short of the upper edge."""
    bands, length, rate = (_whole_number(node, position) for position in range(3))
    low, high = node.scalar(3), node.scalar(4)
    require(min(bands, length, rate) >= 1, "its bands, length and sample rate must be positive")
    require(0 <= low <= high < math.inf, f"its edges, {low} and {high} Hz, are not a range of frequencies")
    require_size((length // 2 + 1, bands))
    mels = np.linspace(math.log1p(low / 700), math.log1p(high / 700), bands + 2, endpoint=False)
    # The lower edge is often on a bin exactly, and must not fall short of it by a rounding.
    corners = (length + 1) * np.append(low, 700 * np.expm1(mels[1:])) // rate
    require(corners[-1] <= length // 2 + 1, f"its upper edge, {high} Hz, lies past the last bin")
    left, centre, right, bins = corners[:-2], corners[1:-1], corners[2:], np.arange(length // 2 + 1)[:, None]
    rising, falling = (bins - left) / np.maximum(centre - left, 1), (right - bins) / np.maximum(right - centre, 1)
    weights = np.where(bins == centre, 1, np.where(bins < centre, rising, falling).clip(0))
    return node.cast(weights, dtype_for(node.integer("output_datatype", 1)))
