"""Converters for arithmetic, activations and conversions."""

import math
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.tflite.node import (
    ANY,
    FLOAT,
    INDICES,
    NUMERIC,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    Converter,
    Limits,
    Node,
)  # fmt: skip
from edgewright.ir import nn
from edgewright.ir.elements import i8
from edgewright.ir.operators import Cast, Dequantize, Map, Quantize, Requantize
from edgewright.ir.operators.base import require

_SIGNED = ("float32", "int8")


def _operands(node: Node, count: int) -> list[SSAValue]:
    values = [node.value(position) for position in range(count)]
    for element in (nn.operand_of(value).element for value in values):
        require(element == node.result.element, f"an operand of {element} cannot give {node.result.element}")
    return values


def _function(name: str, node: Node, operands: int = 1) -> SSAValue:
    return node.compute(Map(name), *_operands(node, operands))


def _arithmetic(kind: str, node: Node) -> SSAValue:
    return node.activate(_function(kind.lower(), node, 2), node.options(kind))


def _extreme(name: str, node: Node) -> SSAValue:
    """TFLite compares the stored values, whatever their scales."""
    return node.apply(Map(name), *(node.builder.with_quant(x, node.result.quant) for x in _operands(node, 2)))


def _square(node: Node) -> SSAValue:
    return node.compute(Map("mul"), *_operands(node, 1) * 2)


def _squared_difference(node: Node) -> SSAValue:
    difference = _function("sub", node, 2)
    return node.compute(Map("mul"), difference, difference)


def _rsqrt(node: Node) -> SSAValue:
    return node.compute(Map("div"), node.builder.constant(np.array(1, np.float32)), _function("sqrt", node))


def _relu(limits: Limits, node: Node) -> SSAValue:
    (x,) = _operands(node, 1)
    if nn.operand_of(x).quant != node.result.quant:
        x = node.compute(Requantize(), x)
    return node.clamp(x, limits)


def _relu6(node: Node) -> SSAValue:
    (x,) = _operands(node, 1)
    # TFLite Micro clamps at the input's scale, and does not convert to the result's.
    return node.clamp(x, RELU6) if node.result.element == i8 else _relu(RELU6, node)


def _leaky_relu(node: Node) -> SSAValue:
    alpha = float(node.options("LeakyRelu")["alpha"])
    require(math.isfinite(alpha), f"its alpha is {alpha}")
    return node.compute(Map("leaky_relu", (alpha,)), *_operands(node, 1))


def _elu(node: Node) -> SSAValue:
    return node.compute(Map("elu", (1.0,)), *_operands(node, 1))


def _gelu(node: Node) -> SSAValue:
    return _function("gelu_tanh" if node.options("Gelu")["approximate"] else "gelu", node)


def _quantize(node: Node) -> SSAValue:
    x, result = node.value(0), node.result
    require(
        result.quant is not None and result.element.bits <= 16, f"it cannot give {result.element}, or lacks a scale"
    )
    return node.compute(Quantize("half_away") if nn.operand_of(x).element.real else Requantize(), x)


def dequantised(node: Node, value: SSAValue) -> SSAValue:
    """The real values. Constants are converted here, so that float layers see float weights."""
    x = nn.operand_of(value)
    if x.data is None or x.quant is None:
        return node.apply(Dequantize(), value)
    along = [-1 if dimension == x.quant.axis else 1 for dimension in range(x.rank)]
    scales, zero_points = (np.array(part, np.float32).reshape(along) for part in (x.quant.scales, x.quant.zero_points))
    return node.builder.constant(np.asarray((x.values - zero_points) * scales, np.float32))


def _dequantize(node: Node) -> SSAValue:
    return node.value(0) if node.tensor(0).type == "float16" else dequantised(node, node.weights(0))


def _cast(node: Node) -> SSAValue:
    x = node.value(0)
    return x if nn.operand_of(x).element == node.result.element else node.apply(Cast(), x, like=node.result)


CONVERTERS = {
    "ABS": Converter(partial(_function, "abs"), _SIGNED),
    "ADD": Converter(partial(_arithmetic, "Add"), NUMERIC + INDICES, 2),
    "CAST": Converter(_cast, (*ANY, "float16")),
    "DEQUANTIZE": Converter(_dequantize, ("int8", "uint8", "int16", "int4", "float16")),
    "DIV": Converter(partial(_arithmetic, "Div"), _SIGNED, 2),
    "ELU": Converter(_elu, _SIGNED),
    "EXP": Converter(partial(_function, "exp"), _SIGNED),
    "GELU": Converter(_gelu, _SIGNED),
    "HARD_SWISH": Converter(partial(_function, "hard_swish"), NUMERIC),
    "LEAKY_RELU": Converter(_leaky_relu, NUMERIC),
    "LOG": Converter(partial(_function, "log"), _SIGNED),
    "LOGISTIC": Converter(partial(_function, "sigmoid"), NUMERIC),
    "MAXIMUM": Converter(partial(_extreme, "max"), NUMERIC + INDICES, 2),
    "MINIMUM": Converter(partial(_extreme, "min"), NUMERIC + INDICES, 2),
    "MUL": Converter(partial(_arithmetic, "Mul"), NUMERIC + INDICES, 2),
    "NEG": Converter(partial(_function, "neg"), _SIGNED + INDICES),
    "PRELU": Converter(partial(_function, "prelu", operands=2), NUMERIC, 2),
    "QUANTIZE": Converter(_quantize, (*NUMERIC, "int16")),
    "RELU": Converter(partial(_relu, RELU), NUMERIC),
    "RELU6": Converter(_relu6, NUMERIC),
    "RELU_N1_TO_1": Converter(partial(_relu, RELU_N1_TO_1), NUMERIC),
    "RSQRT": Converter(_rsqrt, FLOAT),
    "SQRT": Converter(partial(_function, "sqrt"), _SIGNED),
    "SQUARE": Converter(_square, FLOAT),
    "SQUARED_DIFFERENCE": Converter(_squared_difference, FLOAT, 2),
    "SUB": Converter(partial(_arithmetic, "Sub"), NUMERIC + INDICES, 2),
    "TANH": Converter(partial(_function, "tanh"), NUMERIC),
}
