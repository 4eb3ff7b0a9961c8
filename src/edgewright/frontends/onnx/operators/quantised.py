"""Quantised operators. The QLinear family becomes dequantise, compute, quantise: one form for the rewrites to fold."""

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of, type_of
from edgewright.frontends.algebra.core import element_for, require_same_type, working_type
from edgewright.frontends.algebra.matrices import product
from edgewright.frontends.algebra.movement import joined
from edgewright.frontends.algebra.quantisation import Grid
from edgewright.frontends.algebra.windows import channels_first, channels_last
from edgewright.frontends.onnx.node import Node, converts
from edgewright.frontends.onnx.operators.elementwise import unary
from edgewright.frontends.onnx.operators.matrices import general_product
from edgewright.frontends.onnx.operators.reductions import global_pool, softmax_of
from edgewright.frontends.onnx.operators.windows import average_pooled, convolution
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.ir.elements import Element, i32, u8
from edgewright.ir.operators import Operand
from edgewright.ir.operators.base import require

_SUMS = Operand((), i32)


def _grid_at(node: Node, position: int, axis: int | None = None, block: int = 0) -> Grid:
    node.floats(position)
    zeros = node.folded(position + 1) if node.has(position + 1) else np.zeros((), np.int64)
    return Grid(node.folded(position), zeros, axis, block)


def _dequantised(node: Node, position: int, axis: int | None = None, block: int = 0) -> Tensor:
    """The input at `position`, which its scale and zero point follow."""
    if node.has(position + 2):
        require_same_type(node.input(position), node.input(position + 2))
    return _grid_at(node, position + 1, axis, block).real(node, node.input(position))


def _dequantised_bias(node: Node, position: int, axis: int) -> Tensor:
    """A bias is at the scale of the products of inputs 0 and 3."""
    bias = node.input(position)
    require(type_of(bias) == np.int32, f"its bias is {type_of(bias).name}, and must be int32")
    scales = node.map("mul", node.reshape(node.folded(1), ()), node.reshape(node.folded(4), [-1]))
    return Grid(scales, np.zeros((), np.int64), axis).real(node, bias)


def _quantised(
    node: Node, x: Tensor, position: int, default: Element, axis: int | None = None, block: int = 0
) -> Tensor:
    """`x` at the scale at `position`, which its zero point follows. Without one, the type is `default`."""
    element = element_for(type_of(node.input(position + 1))) if node.has(position + 1) else default
    return _grid_at(node, position, axis, block).stored(node, x, element)


def _requantised(node: Node, x: Tensor, position: int, like: int = 0) -> Tensor:
    return _quantised(node, x, position, element_for(type_of(node.input(like))))


def _require_float32(node: Node, attribute: str) -> None:
    if code := node.integer(attribute, 0):
        require(working_type(dtype_for(code)) == np.float32, f"{attribute}={dtype_for(code).name} is not supported")


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node) -> Tensor:
    node.ignore("saturate")  # only for 8-bit floats
    _require_float32(node, "precision")
    element = u8
    if code := node.integer("output_dtype", 0):
        element = element_for(dtype_for(code))
        require(not node.has(2) or type_of(node.input(2)) == dtype_for(code), "output_dtype is not its zero point's")
    node.floats(0)
    return _quantised(node, node.folded(0), 1, element, node.integer("axis", 1), max(node.integer("block_size", 0), 0))


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> Tensor:
    _require_float32(node, "output_dtype")
    return _dequantised(node, 0, node.integer("axis", 1), max(node.integer("block_size", 0), 0))


@converts("QLinearConv")
def qlinear_conv(node: Node) -> Tensor:
    x, w = _dequantised(node, 0), _dequantised(node, 3, axis=0)
    bias = [_dequantised_bias(node, 8, axis=0)] if node.has(8) else []
    return _requantised(node, convolution(node, x, w, *bias), 6)


@converts("QLinearMatMul")
def qlinear_matmul(node: Node) -> Tensor:
    return _requantised(node, product(node, _dequantised(node, 0), _dequantised(node, 3, _columns(node.input(3)))), 6)


def _columns(b: Tensor) -> int | None:
    return -1 if len(shape_of(b)) > 1 else None


def _centred(node: Node, position: int, axis: int | None = None) -> Tensor:
    """An operand of an integer product, whose zero point comes two places later."""
    x = node.input(position)
    require(type_of(x).name in ("int8", "uint8"), f"its input is {type_of(x).name}, and must be int8 or uint8")
    zeros = node.folded(position + 2) if node.has(position + 2) else np.zeros((), type_of(x))
    require_same_type(x, zeros)
    grid = Grid(np.ones((), np.float32), zeros, axis)
    if quant := grid.quant_for(node, x):
        return node.builder.with_quant(node.value(x), quant)
    return node.map("sub", node.cast(x, np.int16), node.cast(grid.spread(node, x)[1], np.int16))


@converts("ConvInteger")
def conv_integer(node: Node) -> Tensor:
    return convolution(node, _centred(node, 0), _centred(node, 1, axis=0), like=_SUMS)


@converts("MatMulInteger")
def matmul_integer(node: Node) -> Tensor:
    return product(node, _centred(node, 0), _centred(node, 1, _columns(node.input(1))), like=_SUMS)


@converts("com.microsoft.QGemm")
def qgemm(node: Node) -> Tensor:
    a, b = _dequantised(node, 0), _dequantised(node, 3, axis=0 if node.flag("transB") else 1)
    c, alpha = _dequantised_bias(node, 6, axis=-1) if node.has(6) else None, node.real("alpha", 1.0)
    result = general_product(node, a, b, c, alpha, beta=alpha)
    return _requantised(node, result, 7) if node.has(7) else result


@converts("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def qlinear_arithmetic(node: Node) -> Tensor:
    function = node.proto.op_type.removeprefix("QLinear").lower()
    return _requantised(node, node.map(function, _dequantised(node, 0), _dequantised(node, 3)), 6)


@converts("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu")
def qlinear_activation(node: Node) -> Tensor:
    return _requantised(node, unary(node, node.proto.op_type.removeprefix("QLinear"), _dequantised(node, 0)), 3)


@converts("com.microsoft.QLinearSoftmax")
def qlinear_softmax(node: Node) -> Tensor:
    result = softmax_of(node, _dequantised(node, 0), node.integer("axis", -1), node.integer("opset"))
    return _requantised(node, result, 3)


@converts("com.microsoft.QLinearGlobalAveragePool")
def qlinear_global_average_pool(node: Node) -> Tensor:
    return _requantised(node, global_pool(node, "mean", _dequantised(node, 0), node.flag("channels_last")), 3)


@converts("com.microsoft.QLinearAveragePool")
def qlinear_average_pool(node: Node) -> Tensor:
    x = _dequantised(node, 0)
    if node.flag("channels_last"):
        return _requantised(node, channels_last(node, average_pooled(node, channels_first(node, x))), 3)
    return _requantised(node, average_pooled(node, x), 3)


@converts("com.microsoft.QLinearConcat")
def qlinear_concat(node: Node) -> Tensor:
    parts = [_dequantised(node, position) for position in range(2, max(len(node.proto.input), 3), 3)]
    return _requantised(node, joined(node, parts, node.integer("axis")), 0, like=2)
