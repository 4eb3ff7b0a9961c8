"""Arithmetic, activations, casts and batch normalisation."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.onnx.node import Node, Tensor, converts, require_same_type, shape_of, type_of
from edgewright.frontends.onnx.operators.movement import expanded
from edgewright.frontends.onnx.tensors import dtype_for, element_for, require_size
from edgewright.ir.elements import Array
from edgewright.ir.operators import Cast, Clamp, Operand
from edgewright.ir.operators.base import broadcast_shape, require

_LARGEST_EXPONENT = 16
_CAST_BY_NUMPY = {np.dtype(code).name for code in "?bBhHiIqQefd"}

# The function of `nn.map`, and the attributes that are its parameters, with their defaults.
_UNARY: dict[str, tuple[str, dict[str, float]]] = {
    "Abs": ("abs", {}),
    "Elu": ("elu", {"alpha": 1.0}),
    "Erf": ("erf", {}),
    "Exp": ("exp", {}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": ("hard_swish", {}),
    "LeakyRelu": ("leaky_relu", {"alpha": 0.01}),
    "Log": ("log", {}),
    "Neg": ("neg", {}),
    "Sigmoid": ("sigmoid", {}),
    "Softplus": ("softplus", {}),
    "Sqrt": ("sqrt", {}),
    "Tanh": ("tanh", {}),
}


def _truncated_quotient(a: Array, b: Array) -> Array:
    require(bool(b.all()), "it divides an integer by zero")
    return np.asarray((a - np.fmod(a, b)) // b)


# Shape arithmetic is folded here, since it has empty tensors and divides integers.
_ON_INTEGER_CONSTANTS: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _truncated_quotient,
    "max": np.maximum,
    "min": np.minimum,
}


def unary(node: Node, operator: str, x: Tensor) -> Tensor:
    function, defaults = _UNARY[operator]
    return node.map(function, x, parameters=[node.real(name, default) for name, default in defaults.items()])


def binary(node: Node, function: str, a: Tensor, b: Tensor) -> Tensor:
    if isinstance(a, SSAValue) or isinstance(b, SSAValue) or a.dtype.kind not in "iu":
        return node.map(function, a, b)
    require_same_type(a, b)
    require_size(broadcast_shape(a.shape, b.shape))
    return np.asarray(_ON_INTEGER_CONSTANTS[function](a, b))


@converts(*_UNARY)
def function_of_one(node: Node) -> Tensor:
    return unary(node, node.proto.op_type, node.input(0))


@converts("Add", "Sub", "Mul", "Div")
def arithmetic(node: Node) -> Tensor:
    return binary(node, node.proto.op_type.lower(), node.input(0), node.input(1))


@converts("Max", "Min")
def extreme(node: Node) -> Tensor:
    return reduce(partial(binary, node, node.proto.op_type.lower()), node.inputs())


@converts("Sum")
def sum_(node: Node) -> Tensor:
    return reduce(partial(binary, node, "add"), node.inputs())


@converts("Mean")
def mean(node: Node) -> Tensor:
    node.floats(0)
    return node.map("div", reduce(partial(binary, node, "add"), node.inputs()), len(node.proto.input))


@converts("Reciprocal")
def reciprocal(node: Node) -> Tensor:
    return node.map("div", 1.0, node.floats(0))


@converts("Pow")
def power(node: Node) -> Tensor:
    x, exponents = node.input(0), node.constant(1)
    shape = broadcast_shape(shape_of(x), exponents.shape)
    require_size(shape)
    if not isinstance(x, SSAValue) and x.dtype == np.float32:
        return np.asarray(x.astype(np.float64) ** exponents.astype(np.float64), np.float32)
    distinct = np.unique(exponents.astype(np.float64))
    require(distinct.size == 1, "its exponents must all be the same")
    return expanded(node, raised(node, x, distinct.item()), shape)


def raised(node: Node, x: Tensor, exponent: float) -> Tensor:
    simple = abs(exponent) <= _LARGEST_EXPONENT and (2 * exponent).is_integer()
    require(simple, f"the exponent {exponent:g} is not a multiple of 0.5 within ±{_LARGEST_EXPONENT}")
    whole = exponent >= 0 and exponent.is_integer()
    require(whole or type_of(x) == np.float32, f"the exponent {exponent:g} is supported on float32 only")
    if exponent < 0:
        return node.map("div", 1.0, raised(node, x, -exponent))
    if exponent == 0:
        return np.ones(shape_of(x), type_of(x))
    if exponent <= 1:
        return x if exponent == 1 else node.map("sqrt", x)
    if rest := exponent % 1 or exponent % 2:
        return node.map("mul", raised(node, x, exponent - rest), raised(node, x, rest))
    root = raised(node, x, exponent / 2)
    return node.map("mul", root, root)


@converts("Relu")
def relu(node: Node) -> Tensor:
    return node.move(Clamp(0.0), node.input(0))


@converts("Clip")
def clip(node: Node) -> Tensor:
    x = node.input(0)
    if node.opset < 11:
        low, high = node.real("min", -math.inf), node.real("max", math.inf)
    else:
        limits = {position: node.folded(position) for position in (1, 2) if node.has(position)}
        require_same_type(x, *limits.values())
        if any(isinstance(limit, SSAValue) for limit in limits.values()):
            for position, limit in limits.items():
                x = node.map("max" if position == 1 else "min", x, node.reshape(limit, ()))
            return x
        low, high = node.scalar(1) if 1 in limits else -math.inf, node.scalar(2) if 2 in limits else math.inf
    require(low == low and high == high, "a limit is not a number")
    return node.move(Clamp(None if low == -math.inf else low, None if high == math.inf else high), x)


@converts("PRelu")
def prelu(node: Node) -> Tensor:
    x, slope = node.floats(0), node.floats(1)
    shape = shape_of(x)
    require(broadcast_shape(shape, shape_of(slope)) == shape, f"a slope of {shape_of(slope)} does not suit {shape}")
    return node.map("prelu", x, slope)


@converts("Selu")
def selu(node: Node) -> Tensor:
    curve = node.map("elu", node.floats(0), parameters=[node.real("alpha", 1.67326319217681884765625)])
    return node.map("mul", curve, node.real("gamma", 1.05070102214813232421875))


@converts("Gelu")
def gelu(node: Node) -> Tensor:
    return node.map("gelu" if node.choice("approximate", "none", "tanh") == "none" else "gelu_tanh", node.floats(0))


@converts("Cast")
def cast(node: Node) -> Tensor:
    node.ignore("saturate", "round_mode")  # only for 8-bit floats
    x, wanted = node.input(0), dtype_for(node.integer("to"))
    found = type_of(x)
    if not isinstance(x, SSAValue) and {found.name, wanted.name} <= _CAST_BY_NUMPY:
        return x.astype(wanted)
    element = element_for(wanted)
    require(element.bits >= 8, f"a cast to {wanted.name} is not supported")
    require((found.name, wanted.name) != ("float32", "uint32"), "a cast from float32 to uint32 is not supported")
    return x if found == wanted else node.apply(Cast(), x, like=Operand((), element))


@converts("BatchNormalization")
def batch_normalization(node: Node) -> Tensor:
    node.ignore("momentum")  # only for training
    node.only("spatial", 1)
    node.only("training_mode", 0)
    require(not any(node.proto.output[1:]), "it has the outputs of training: export the model for inference")
    x = node.floats(0)
    shape = shape_of(x)
    channels = shape[1] if len(shape) > 1 else 1
    by_channel = (channels, *[1] * (len(shape) - 2))
    gain, offset, average, variance = (node.reshape(node.folded(position), by_channel) for position in range(1, 5))
    factor = node.map("div", gain, node.map("sqrt", node.map("add", variance, node.real("epsilon", 1e-5))))
    return node.map("add", node.map("mul", x, factor), node.map("sub", offset, node.map("mul", average, factor)))
