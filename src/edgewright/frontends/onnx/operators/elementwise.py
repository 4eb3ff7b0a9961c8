"""Arithmetic, logic, activations and casts."""

import math
from functools import partial, reduce

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of, type_of
from edgewright.frontends.algebra.arithmetic import clipped, power
from edgewright.frontends.algebra.core import require_same_type
from edgewright.frontends.algebra.stretching import stretched
from edgewright.frontends.onnx.node import Node, converts
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.ir.operators.base import broadcast_shape, require, require_shape

_BY_THEIR_NAMES = """
Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg Not Round Sigmoid Sign Sin Sinh
Softplus Softsign Sqrt Tan Tanh
"""
# The function of `nn.map`, and the attributes that are its parameters, with their defaults.
_UNARY: dict[str, tuple[str, dict[str, float]]] = {
    **{name: (name.lower(), {}) for name in _BY_THEIR_NAMES.split()},
    "BitwiseNot": ("not", {}),
    "Elu": ("elu", {"alpha": 1.0}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hard_swish", {}),
    "IsNaN": ("is_nan", {}),
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "ThresholdedRelu": ("thresholded_relu", {"alpha": 1.0}),
}
_BINARY = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "And", "Or", "Xor", "Equal", "Less", "Greater")},
    **{f"Bitwise{name}": name.lower() for name in ("And", "Or", "Xor")},
    "LessOrEqual": "less_equal",
    "GreaterOrEqual": "greater_equal",
}


def _pair(node: Node) -> list[Tensor]:
    return stretched(node, node.input(0), node.input(1))


def unary(node: Node, operator: str, x: Tensor) -> Tensor:
    function, defaults = _UNARY[operator]
    return node.map(function, x, parameters=[node.real(name, default) for name, default in defaults.items()])


@converts(*_UNARY)
def function_of_one(node: Node) -> Tensor:
    return unary(node, node.proto.op_type, node.input(0))


@converts(*_BINARY)
def function_of_two(node: Node) -> Tensor:
    function, a, b = _BINARY[node.proto.op_type], node.input(0), node.input(1)
    if function == "div" and isinstance(b, np.ndarray) and b.dtype.kind in "iu":
        require(bool(b.all()), "it divides an integer by zero")
    return node.map(function, *stretched(node, a, b))


@converts("Max", "Min", "Sum")
def function_of_many(node: Node) -> Tensor:
    return reduce(partial(node.map, node.proto.op_type.lower().replace("sum", "add")), stretched(node, *node.inputs()))


@converts("Mean")
def mean(node: Node) -> Tensor:
    node.floats(0)
    return node.map("div", reduce(partial(node.map, "add"), stretched(node, *node.inputs())), len(node.proto.input))


@converts("Mod")
def modulo(node: Node) -> Tensor:
    return node.map("rem" if node.flag("fmod") else "mod", *_pair(node))


@converts("BitShift")
def bit_shift(node: Node) -> Tensor:
    require(node.has_attribute("direction"), "the attribute 'direction' is missing")
    return node.map(f"shift_{node.choice('direction', 'LEFT', 'RIGHT').lower()}", *_pair(node))


@converts("Where")
def where(node: Node) -> Tensor:
    return node.map("where", *stretched(node, *map(node.input, range(3))))


@converts("IsInf")
def is_infinite(node: Node) -> Tensor:
    x, wanted = node.floats(0), (node.flag("detect_positive", True), node.flag("detect_negative", True))
    if all(wanted):
        return node.map("is_inf", x)
    return node.map("equal", x, math.inf if wanted[0] else -math.inf if wanted[1] else math.nan)


@converts("Reciprocal")
def reciprocal(node: Node) -> Tensor:
    return node.map("div", 1.0, node.floats(0))


@converts("Pow")
def pow_(node: Node) -> Tensor:
    return power(node, *_pair(node))


@converts("Relu")
def relu(node: Node) -> Tensor:
    return clipped(node, node.input(0), 0.0, None)


@converts("Clip")
def clip(node: Node) -> Tensor:
    x = node.input(0)
    if node.opset < 11:
        return clipped(node, x, node.real("min", -math.inf), node.real("max", math.inf))
    limits = {position: node.reshape(node.input(position), ()) for position in (1, 2) if node.has(position)}
    require_same_type(x, *limits.values())
    return clipped(node, x, limits.get(1), limits.get(2))


@converts("PRelu")
def prelu(node: Node) -> Tensor:
    x, slope = node.input(0), node.input(1)
    shape = shape_of(x)
    require_shape(
        broadcast_shape(shape, shape_of(slope)) == shape, f"a slope of {shape_of(slope)} does not suit {shape}"
    )
    if type_of(x).kind == "f":
        return node.map("prelu", x, slope)
    return node.map("where", node.map("less", x, 0), node.map("mul", x, slope), x)


@converts("Selu")
def selu(node: Node) -> Tensor:
    curve = node.map("elu", node.floats(0), parameters=[node.real("alpha", 1.67326319217681884765625)])
    return node.map("mul", curve, node.real("gamma", 1.05070102214813232421875))


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    return node.map("gelu" if node.choice("approximate", "none", "tanh") == "none" else "gelu_tanh", node.floats(0))


@converts("Cast", "CastLike")
def cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # only for 8-bit floats
    like = node.proto.op_type == "CastLike"
    return node.cast(node.input(0), type_of(node.input(1)) if like else dtype_for(node.integer("to")))


@converts("BitCast")
def bit_cast(node: Node) -> Tensor:
    return node.reinterpret(node.input(0), dtype_for(node.integer("to")))
