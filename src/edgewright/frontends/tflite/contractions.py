"""Converters for convolutions, matrix products and pools."""

import math
from functools import partial
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.tflite.conversions import real_weights
from edgewright.frontends.tflite.node import FLOAT, NUMERIC, SIGNED, Converter, Node
from edgewright.frontends.tflite.options import Options
from edgewright.ir import nn
from edgewright.ir.elements import f32, i4, i8, i16, i32, i64, u8
from edgewright.ir.operators import Conv, ConvTranspose, MatMul, Operand, Pool
from edgewright.ir.operators.base import Shape, require
from edgewright.ir.operators.scales import RoundSum
from edgewright.ir.operators.windows import Pads, same_padding

_SAME, _VALID = 0, 1
_INT32_SUMS = 2  # the schema's number for that type
_MAX_PAD = (1 << 15) - 1  # TFLite holds it in 16 bits
_POOL_SCALE_TOLERANCE = 1e-6


def _along(options: Options, name: str) -> Shape:
    """An option for each spatial dimension."""
    sizes = tuple(options[key] for key in (f"{name}_d", f"{name}_h", f"{name}_w") if key in options)
    require(min(sizes) >= 1, f"its {name} is {'x'.join(map(str, sizes))}, and must be positive")
    return sizes


def _pads(options: Options, space: Shape, window: Shape, dilations: Shape = (1, 1)) -> Pads:
    require(options["padding"] in (_SAME, _VALID), f"padding {options['padding']} is neither SAME nor VALID")
    pads = []
    for size, taps, stride, dilation in zip(space, window, _along(options, "stride"), dilations):
        span = (taps - 1) * dilation + 1
        total = max(same_padding(size, span, stride), 0) if options["padding"] == _SAME else 0
        require(total // 2 <= _MAX_PAD, f"its window needs {total // 2:,} elements of padding, over {_MAX_PAD:,}")
        pads.append((total // 2, total - total // 2))
    return tuple(pads)


def _weights(node: Node, x: SSAValue, symmetric: bool) -> SSAValue:
    """Operand 1, in floats if x is. TFLite's int8 convolutions have no use for a zero point in it."""
    element, value = nn.operand_of(x).element, node.weights(1)
    w = nn.operand_of(value)
    require(node.result.element == element, f"an input of {element} cannot give {node.result.element}")
    if element.real:
        return real_weights(node, 1)
    fits = w.element == element or (element.signed and w.element in (i8, i4))
    require(fits, f"{element} cannot take weights of {w.element}")
    require(w.quant is not None, "its weights have no scale")
    if w.quant is not None and element != u8 and (symmetric or w.quant.axis is not None):
        require(not any(w.quant.zero_points), "its weights must have zero point 0")
    return value


def bias_of(node: Node, position: int, x: SSAValue) -> list[SSAValue]:
    """An integer bias is at the scale of the products, whatever scale the file gives it. Its type is the sum's."""
    if not node.has(position):
        return []
    values = node.known(position)
    bias = node.value(position) if values is None else node.builder.constant(np.ravel(values))
    found, wanted = nn.operand_of(bias), {f32: (f32,), i16: (i64, i32, i16)}.get(nn.operand_of(x).element, (i32,))
    require(found.element in wanted, f"its bias must be {wanted[0]}, not {found.element}")
    return [node.builder.reshape(bias, [found.size])]


def _bias(node: Node, position: int, x: SSAValue, options: Options, channels: int) -> list[SSAValue]:
    """Without a bias, an option may still ask for int16 products to be summed in 32 bits."""
    if not node.has(position) and nn.operand_of(x).element == i16 and options.get("bias_type") == _INT32_SUMS:
        return [node.builder.constant(np.zeros(channels, np.int32))]
    return bias_of(node, position, x)


def _convolve(node: Node, options: Options, w: SSAValue, groups: int) -> SSAValue:
    x, dilations, (channels, *window, _) = node.value(0), _along(options, "dilation"), nn.operand_of(w).shape
    pads = _pads(options, node.shape(0)[1:-1], tuple(window), dilations)
    operator = Conv(_along(options, "stride"), dilations, pads, groups)
    return node.activate(node.compute(operator, x, w, *_bias(node, 2, x, options, channels)), options)


def _conv(node: Node) -> SSAValue:
    groups = node.ranked(0, 4, "input")[3] // node.ranked(1, 4, "weights")[3]
    return _convolve(node, node.options("Conv2D"), _weights(node, node.value(0), symmetric=True), groups)


def _conv_3d(node: Node) -> SSAValue:
    node.ranked(0, 5, "input")
    return _convolve(node, node.options("Conv3D"), node.builder.transpose(real_weights(node, 1), (4, 0, 1, 2, 3)), 1)


def _depthwise_conv(node: Node) -> SSAValue:
    options = node.options("DepthwiseConv2D")
    channels, filters = node.ranked(0, 4, "input")[3], node.ranked(1, 4, "weights")[3]
    # Converters write 0 when they could not tell the multiplier.
    fits = options["multiplier"] * channels in (0, filters)
    require(fits, f"{channels} channel(s) times a multiplier of {options['multiplier']} is not {filters}")
    w = node.builder.transpose(_weights(node, node.value(0), symmetric=True), (3, 1, 2, 0))
    return _convolve(node, options, w, channels)


def _spread(node: Node, options: Options, w: SSAValue, dilations: Shape) -> SSAValue:
    rank, weights = len(dilations) + 2, nn.operand_of(w).shape
    wanted, shape = tuple(node.integers(0, "output shape", rank)), node.ranked(2, rank, "input")
    x, strides = node.value(2), _along(options, "stride")
    fits = min(wanted) >= 1 and len(weights) == rank and (wanted[0], wanted[-1]) == (shape[0], weights[0])
    require(fits, f"an input of {list(shape)} and weights of {list(weights)} cannot give {list(wanted)}")
    # It starts where the convolution that it reverses would, and ends wherever the output shape says.
    reversed_pads = _pads(options, wanted[1:-1], weights[1:-1], dilations)
    reaches = ((size - 1) * s + (k - 1) * d + 1 for size, s, k, d in zip(shape[1:], strides, weights[1:], dilations))
    pads = tuple(
        (before, reach - before - size) for reach, size, (before, _) in zip(reaches, wanted[1:], reversed_pads)
    )
    spread = node.compute(ConvTranspose(strides, dilations, pads), x, w, *bias_of(node, 3, x))
    return node.activate(spread, options)


def _transpose_conv(node: Node) -> SSAValue:
    return _spread(node, node.options("TransposeConv"), _weights(node, node.value(2), symmetric=True), (1, 1))


def _transpose_conv_3d(node: Node) -> SSAValue:
    options, w = node.options("Conv3D"), node.builder.transpose(real_weights(node, 1), (3, 0, 1, 2, 4))
    return _spread(node, options, w, _along(options, "dilation"))


def _fully_connected(node: Node) -> SSAValue:
    options, x, shape = node.options("FullyConnected"), node.value(0), node.shape(0)
    require(options["weights_format"] == 0, "shuffled weights are not supported")
    units, depth = node.ranked(1, 2, "weights")
    fits = shape[-1:] == (depth,) if options["keep_num_dims"] else math.prod(shape) % depth == 0
    require(fits, f"an input of {list(shape)} does not divide into rows of {depth}")
    rows = node.builder.reshape(x, (math.prod(shape) // depth, depth))
    w = node.builder.transpose(_weights(node, x, symmetric=False), (1, 0))
    operands, result = (rows, w, *_bias(node, 2, x, options, units)), node.result
    if result.element == u8:  # only LiteRT has this type, and here alone it rounds once
        factor = nn.operand_of(x).scale * nn.operand_of(w).scale / result.scale
        product = node.compute(RoundSum(factor), node.apply(MatMul(), *operands, like=Operand((), i32)))
    else:
        product = node.compute(MatMul(), *operands)
    product = node.activate(product, options)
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


def _pooled(kind: Literal["max", "average"], node: Node, value: SSAValue) -> SSAValue:
    options, space = node.options("Pool2D"), node.ranked(0, 4, "input")[1:3]
    window = _along(options, "window")
    return node.apply(Pool(_along(options, "stride"), (1, 1), _pads(options, space, window), kind, window), value)


def _l2_pool(node: Node) -> SSAValue:
    squares = node.map("mul", node.value(0), node.value(0))
    return node.activate(node.map("sqrt", _pooled("average", node, squares)), node.options("Pool2D"))


def _pool(kind: Literal["max", "average"], node: Node) -> SSAValue:
    x, result = nn.operand_of(node.value(0)), node.result
    if x.quant is not None:
        alike = abs(x.scale - result.scale) <= _POOL_SCALE_TOLERANCE and x.zero_point == result.zero_point
        require(alike, "its input and its result must have the same scale and zero point")
    pooled = node.builder.with_quant(_pooled(kind, node, node.value(0)), result.quant)
    return node.activate(pooled, node.options("Pool2D"))


CONVERTERS = {
    "AVERAGE_POOL_2D": Converter(partial(_pool, "average"), NUMERIC),
    "BATCH_MATMUL": Converter(_batch_matmul, SIGNED, 2),
    "CONV_2D": Converter(_conv, NUMERIC, 3),
    "CONV_3D": Converter(_conv_3d, FLOAT, 3),
    "CONV_3D_TRANSPOSE": Converter(_transpose_conv_3d, FLOAT, 4, data=2),
    "DEPTHWISE_CONV_2D": Converter(_depthwise_conv, NUMERIC, 3),
    "FULLY_CONNECTED": Converter(_fully_connected, NUMERIC, 3),
    "L2_POOL_2D": Converter(_l2_pool, FLOAT),
    "MAX_POOL_2D": Converter(partial(_pool, "max"), NUMERIC),
    "TRANSPOSE_CONV": Converter(_transpose_conv, NUMERIC, 4, data=2),
}
