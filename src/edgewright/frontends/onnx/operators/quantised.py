"""Quantised operators. The QLinear family becomes dequantise, compute, quantise: one form for the rewrites to fold."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.core import dtype_of, element_for, require_same_type, working_type
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.matrices import product
from edgewright.frontends.algebra.movement import joined
from edgewright.frontends.algebra.windows import channels_first, channels_last
from edgewright.frontends.onnx.node import Node, converts
from edgewright.frontends.onnx.operators.elementwise import unary
from edgewright.frontends.onnx.operators.matrices import general_product
from edgewright.frontends.onnx.operators.reductions import global_pool, softmax_of
from edgewright.frontends.onnx.operators.windows import average_pooled, convolution
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.ir.elements import Element, i32, u8
from edgewright.ir.operators import Dequantize, Operand, Quant, Quantize
from edgewright.ir.operators.base import require, require_shape

_SUMS = Operand((), i32)


@dataclass(frozen=True)
class _Grid:
    """Scales and zero points: one pair, one for each index of `axis`, or one for each `block` of its indices."""

    scales: Tensor
    zeros: Tensor
    axis: int | None = None
    block: int = 0

    @staticmethod
    def at(node: Node, position: int, axis: int | None = None, block: int = 0) -> "_Grid":
        node.floats(position)
        zeros = node.folded(position + 1) if node.has(position + 1) else np.zeros((), np.int64)
        return _Grid(node.folded(position), zeros, axis, block)

    def quant_for(self, node: Node, x: Tensor) -> Quant | None:
        """None where no integer kernel could take it: in blocks, or known only at run time."""
        scales, zeros = self.scales, self.zeros
        if self.block or isinstance(scales, SSAValue) or isinstance(zeros, SSAValue):
            return None
        self.spread(node, x)
        single = scales.size == zeros.size == 1 or self.axis is None
        return Quant.of(scales, zeros.astype(np.int64), None if single else axis_in(self.axis or 0, rank_of(x)))

    def spread(self, node: Node, x: Tensor) -> list[Tensor]:
        """The scales and the zero points, to be broadcast over x."""
        return [self._spread(node, part, shape_of(x)) for part in (self.scales, self.zeros)]

    def _spread(self, node: Node, part: Tensor, shape: tuple[int, ...]) -> Tensor:
        if math.prod(shape_of(part)) == 1:
            return node.reshape(part, ())
        require(self.axis is not None, f"its scales or zero points are {shape_of(part)}: there must be one")
        axis = axis_in(self.axis or 0, len(shape))
        wanted = (*shape[:axis], -(-shape[axis] // self.block), *shape[axis + 1 :]) if self.block else (shape[axis],)
        problem = (
            f"its scales or zero points are {shape_of(part)}: there must be one, or {wanted} for axis {axis} of {shape}"
        )
        require_shape(shape_of(part) == wanted, problem)
        if self.block:
            return gathered(node, part, np.arange(shape[axis]) // self.block, axis)
        return node.reshape(part, (-1, *[1] * (len(shape) - 1 - axis)))

    def real(self, node: Node, x: Tensor) -> Tensor:
        require(type_of(x).kind != "f" or not isinstance(x, SSAValue), "its input must be an integer")
        if type_of(x).kind != "f" and (quant := self.quant_for(node, x)):
            return node.scaled(Dequantize(), node.builder.with_quant(node.value(x), quant))
        scales, zeros = self.spread(node, x)
        return node.map("mul", node.map("sub", node.cast(x, np.float32), node.cast(zeros, np.float32)), scales)

    def stored(self, node: Node, x: Tensor, element: Element) -> Tensor:
        require(not element.real and element.bits <= 16, f"it cannot quantise to {element}")
        if quant := self.quant_for(node, x):
            require(min(quant.scales) > 0, "a quantisation scale is zero")
            return node.apply(Quantize("half_even"), x, like=Operand((), element, quant))
        scales, zeros = self.spread(node, x)
        steps = node.map("add", node.map("round", node.map("div", x, scales)), node.cast(zeros, np.float32))
        return node.cast(clipped(node, steps, element.lo, element.hi), dtype_of(element))


def _dequantised(node: Node, position: int, axis: int | None = None, block: int = 0) -> Tensor:
    """The input at `position`, which its scale and zero point follow."""
    if node.has(position + 2):
        require_same_type(node.input(position), node.input(position + 2))
    return _Grid.at(node, position + 1, axis, block).real(node, node.input(position))


def _dequantised_bias(node: Node, position: int, axis: int) -> Tensor:
    """A bias is at the scale of the products of inputs 0 and 3."""
    bias = node.input(position)
    require(type_of(bias) == np.int32, f"its bias is {type_of(bias).name}, and must be int32")
    scales = node.map("mul", node.reshape(node.folded(1), ()), node.reshape(node.folded(4), [-1]))
    return _Grid(scales, np.zeros((), np.int64), axis).real(node, bias)


def _quantised(
    node: Node, x: Tensor, position: int, default: Element, axis: int | None = None, block: int = 0
) -> Tensor:
    """`x` at the scale at `position`, which its zero point follows. Without one, the type is `default`."""
    element = element_for(type_of(node.input(position + 1))) if node.has(position + 1) else default
    return _Grid.at(node, position, axis, block).stored(node, x, element)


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
    grid = _Grid(np.ones((), np.float32), zeros, axis)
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
