"""Quantised operators. The QLinear family becomes dequantise, compute, quantise: one form for the rewrites to fold."""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.onnx.node import Node, Tensor, axis_in, converts, require_same_type, shape_of, type_of
from edgewright.frontends.onnx.operators.elementwise import unary
from edgewright.frontends.onnx.operators.matrices import general_product, product
from edgewright.frontends.onnx.operators.movement import joined
from edgewright.frontends.onnx.operators.reductions import global_pool, softmax_of
from edgewright.frontends.onnx.operators.windows import average_pooled, channels_first, channels_last, convolution
from edgewright.frontends.onnx.tensors import dtype_for, element_for
from edgewright.ir.elements import Array, Element, i32, u8
from edgewright.ir.operators import Dequantize, Operand, Quant, Quantize
from edgewright.ir.operators.base import Shape, require

_SUMS = Operand((), i32)


def _quant(scales: Array, zero_points: Array, shape: Shape, axis: int | None) -> Quant:
    """`axis` is None where the operator takes only one scale."""
    require(scales.dtype == np.float32, f"a scale is {scales.dtype.name}, and must be float32")
    if scales.size == zero_points.size == 1:
        return Quant.of(scales, zero_points.astype(np.int64))
    channels = 1 if axis is None else shape[axis := axis_in(axis, len(shape))]
    for what, values in ("scales", scales), ("zero points", zero_points):
        fits = values.size == 1 or values.shape == (channels,)
        where = "" if axis is None else f", or one for each index of axis {axis} of {shape}"
        require(fits, f"its {what} are {values.shape}: there must be one{where}")
    return Quant.of(scales, zero_points.astype(np.int64), axis)


def _scaled(node: Node, x: Tensor, scales: Array, zero_at: int | None, axis: int | None) -> SSAValue:
    require(type_of(x) != np.float32, "its input is float32, and must be an integer")
    zero_points = np.zeros((), np.int64)
    if zero_at is not None and node.has(zero_at):
        zero_points = node.constant(zero_at)
        require_same_type(x, zero_points)
    return node.builder.with_quant(node.value(x), _quant(scales, zero_points, shape_of(x), axis))


def _dequantised(node: Node, position: int, axis: int | None = None) -> SSAValue:
    """The input at `position`, which its scale and zero point follow."""
    x = _scaled(node, node.input(position), node.constant(position + 1), position + 2, axis)
    return node.builder.apply(Dequantize(), x)


def _dequantised_bias(node: Node, position: int, axis: int) -> SSAValue:
    """A bias is at the scale of the products of inputs 0 and 3."""
    bias = node.input(position)
    require(type_of(bias) == np.int32, f"its bias is {type_of(bias).name}, and must be int32")
    scales = node.constant(1).reshape(()) * node.constant(4).ravel()
    return node.builder.apply(Dequantize(), _scaled(node, bias, scales, None, axis))


def _quantised(node: Node, x: Tensor, position: int, default: Element, axis: int | None = None) -> SSAValue:
    """`x` at the scale at `position`, which its zero point follows. Without one, the type is `default`."""
    scales, zero_points, element = node.constant(position), np.zeros((), np.int64), default
    if node.has(position + 1):
        zero_points = node.constant(position + 1)
        element = element_for(zero_points.dtype)
    require(not element.real and element.bits <= 16, f"it cannot quantise to {element}")
    quant = _quant(scales, zero_points, shape_of(x), axis)
    require(min(quant.scales) > 0, "a quantisation scale is zero")
    return node.apply(Quantize("half_even"), x, like=Operand((), element, quant))


def _requantised(node: Node, x: Tensor, position: int, like: int = 0) -> SSAValue:
    return _quantised(node, x, position, element_for(type_of(node.input(like))))


def _require_float32(node: Node, attribute: str) -> None:
    if code := node.integer(attribute, 0):
        require(dtype_for(code) == np.float32, f"{attribute}={dtype_for(code).name} is not supported")


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(node: Node) -> Tensor:
    node.ignore("saturate")  # only for 8-bit floats
    node.only("block_size", 0)
    _require_float32(node, "precision")
    element = u8
    if code := node.integer("output_dtype", 0):
        element = element_for(dtype_for(code))
        require(not node.has(2) or type_of(node.input(2)) == dtype_for(code), "output_dtype is not its zero point's")
    node.floats(0)
    return _quantised(node, node.folded(0), 1, element, node.integer("axis", 1))


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(node: Node) -> Tensor:
    node.only("block_size", 0)
    _require_float32(node, "output_dtype")
    return _dequantised(node, 0, node.integer("axis", 1))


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


def _centred(node: Node, position: int, axis: int | None = None) -> SSAValue:
    """An operand of an integer product, whose zero point comes two places later."""
    x = node.input(position)
    require(type_of(x).name in ("int8", "uint8"), f"its input is {type_of(x).name}, and must be int8 or uint8")
    return _scaled(node, x, np.ones((), np.float32), position + 2, axis)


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
