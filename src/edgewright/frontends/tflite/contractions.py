"""Converters for convolutions, matrix products and pools."""

import math
from functools import partial
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.tflite.elementwise import dequantised
from edgewright.frontends.tflite.node import NUMERIC, Converter, Node
from edgewright.frontends.tflite.options import Options
from edgewright.ir import nn
from edgewright.ir.elements import f32, i4, i8, i32
from edgewright.ir.operators import Conv, ConvTranspose, MatMul, Pool
from edgewright.ir.operators.base import Shape, require
from edgewright.ir.operators.windows import Pads, same_padding

_SAME, _VALID = 0, 1
_MAX_PAD = (1 << 15) - 1  # TFLite holds it in 16 bits
_POOL_SCALE_TOLERANCE = 1e-6


def _pair(options: Options, name: str) -> tuple[int, int]:
    pair = options[f"{name}_h"], options[f"{name}_w"]
    require(min(pair) >= 1, f"its {name} is {pair[0]}x{pair[1]}, and must be positive")
    return pair


def _pads(options: Options, space: Shape, window: Shape, dilations: Shape = (1, 1)) -> Pads:
    require(options["padding"] in (_SAME, _VALID), f"padding {options['padding']} is neither SAME nor VALID")
    pads = []
    for size, taps, stride, dilation in zip(space, window, _pair(options, "stride"), dilations):
        span = (taps - 1) * dilation + 1
        total = max(same_padding(size, span, stride), 0) if options["padding"] == _SAME else 0
        require(total // 2 <= _MAX_PAD, f"its window needs {total // 2:,} elements of padding, over {_MAX_PAD:,}")
        pads.append((total // 2, total - total // 2))
    return tuple(pads)


def _require_rank(node: Node, position: int, rank: int, what: str) -> Shape:
    shape = node.shape(position)
    require(len(shape) == rank, f"its {what} must have {rank} dimensions, not {len(shape)}")
    return shape


def _weights(node: Node, x: SSAValue, symmetric: bool) -> SSAValue:
    """Operand 1, in floats if x is. TFLite's int8 convolutions have no use for a zero point in it."""
    element, value = nn.operand_of(x).element, node.weights(1)
    w = nn.operand_of(value)
    require(node.result.element == element, f"an input of {element} cannot give {node.result.element}")
    if element.real:
        return value if w.element.real else dequantised(node, value)
    require(w.element == element or (element, w.element) == (i8, i4), f"{element} cannot take weights of {w.element}")
    require(w.quant is not None, "its weights have no scale")
    if w.quant is not None and element == i8 and (symmetric or w.quant.axis is not None):
        require(not any(w.quant.zero_points), "its weights must have zero point 0")
    return value


def _bias(node: Node, position: int, x: SSAValue) -> list[SSAValue]:
    """An integer bias is at the scale of the products, whatever scale the file gives it."""
    if not node.has(position):
        return []
    values = node.known(position)
    bias = node.value(position) if values is None else node.builder.constant(np.ravel(values))
    found, wanted = nn.operand_of(bias), f32 if nn.operand_of(x).element.real else i32
    require(found.element == wanted, f"its bias must be {wanted}, not {found.element}")
    return [node.builder.reshape(bias, [found.size])]


def _convolve(node: Node, options: Options, w: SSAValue, groups: int) -> SSAValue:
    x, dilations = node.value(0), _pair(options, "dilation")
    pads = _pads(options, node.shape(0)[1:3], nn.operand_of(w).shape[1:3], dilations)
    operator = Conv(_pair(options, "stride"), dilations, pads, groups)
    return node.activate(node.compute(operator, x, w, *_bias(node, 2, x)), options)


def _conv(node: Node) -> SSAValue:
    groups = _require_rank(node, 0, 4, "input")[3] // _require_rank(node, 1, 4, "weights")[3]
    return _convolve(node, node.options("Conv2D"), _weights(node, node.value(0), symmetric=True), groups)


def _depthwise_conv(node: Node) -> SSAValue:
    options = node.options("DepthwiseConv2D")
    channels, filters = _require_rank(node, 0, 4, "input")[3], _require_rank(node, 1, 4, "weights")[3]
    # Converters write 0 when they could not tell the multiplier.
    fits = options["multiplier"] * channels in (0, filters)
    require(fits, f"{channels} channel(s) times a multiplier of {options['multiplier']} is not {filters}")
    w = node.builder.transpose(_weights(node, node.value(0), symmetric=True), (3, 1, 2, 0))
    return _convolve(node, options, w, channels)


def _transpose_conv(node: Node) -> SSAValue:
    options, wanted = node.options("TransposeConv"), tuple(node.integers(0, "output shape", 4))
    shape, weights = _require_rank(node, 2, 4, "input"), _require_rank(node, 1, 4, "weights")
    x, strides = node.value(2), _pair(options, "stride")
    fits = min(wanted) >= 1 and (wanted[0], wanted[3]) == (shape[0], weights[0])
    require(fits, f"an input of {list(shape)} and weights of {list(weights)} cannot give {list(wanted)}")
    # It starts where the convolution that it reverses would, and ends wherever the output shape says.
    geometry = zip(shape[1:3], weights[1:3], strides, wanted[1:3], _pads(options, wanted[1:3], weights[1:3]))
    pads = tuple((before, (size - 1) * s + k - before - extent) for size, k, s, extent, (before, _) in geometry)
    operands = x, _weights(node, x, symmetric=True), *_bias(node, 3, x)
    return node.activate(node.compute(ConvTranspose(strides, (1, 1), pads), *operands), options)


def _fully_connected(node: Node) -> SSAValue:
    options, x, shape = node.options("FullyConnected"), node.value(0), node.shape(0)
    require(options["weights_format"] == 0, "shuffled weights are not supported")
    units, depth = _require_rank(node, 1, 2, "weights")
    fits = shape[-1:] == (depth,) if options["keep_num_dims"] else math.prod(shape) % depth == 0
    require(fits, f"an input of {list(shape)} does not divide into rows of {depth}")
    rows = node.builder.reshape(x, (math.prod(shape) // depth, depth))
    w = node.builder.transpose(_weights(node, x, symmetric=False), (1, 0))
    product = node.activate(node.compute(MatMul(), rows, w, *_bias(node, 2, x)), options)
    return node.builder.reshape(product, (*shape[:-1], units)) if options["keep_num_dims"] else product


def _batch_matmul(node: Node) -> SSAValue:
    def oriented(value: SSAValue, transposed: bool) -> SSAValue:
        rank = nn.operand_of(value).rank
        require(rank >= 2, "its operands must have at least 2 dimensions")
        return node.builder.transpose(value, (*range(rank - 2), rank - 1, rank - 2)) if transposed else value

    options, a = node.options("BatchMatMul"), node.value(0)
    b = _weights(node, a, symmetric=False)
    quant = nn.operand_of(b).quant
    require(quant is None or quant.axis is None, "its integer operands must have one scale each")
    return node.compute(MatMul(), oriented(a, options["transpose_a"]), oriented(b, options["transpose_b"]))


def _pool(kind: Literal["max", "average"], node: Node) -> SSAValue:
    options, space = node.options("Pool2D"), _require_rank(node, 0, 4, "input")[1:3]
    x, result, window = nn.operand_of(node.value(0)), node.result, _pair(options, "window")
    if x.quant is not None:
        alike = abs(x.scale - result.scale) <= _POOL_SCALE_TOLERANCE and x.zero_point == result.zero_point
        require(alike, "its input and its result must have the same scale and zero point")
    pooled = node.apply(
        Pool(_pair(options, "stride"), (1, 1), _pads(options, space, window), kind, window), node.value(0)
    )
    return node.activate(node.builder.with_quant(pooled, result.quant), options)


CONVERTERS = {
    "AVERAGE_POOL_2D": Converter(partial(_pool, "average"), NUMERIC),
    "BATCH_MATMUL": Converter(_batch_matmul, ("float32", "int8"), 2),
    "CONV_2D": Converter(_conv, NUMERIC, 3),
    "DEPTHWISE_CONV_2D": Converter(_depthwise_conv, NUMERIC, 3),
    "FULLY_CONNECTED": Converter(_fully_connected, NUMERIC, 3),
    "MAX_POOL_2D": Converter(partial(_pool, "max"), NUMERIC),
    "TRANSPOSE_CONV": Converter(_transpose_conv, NUMERIC, 4, data=2),
}
