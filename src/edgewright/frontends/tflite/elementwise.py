"""Converters for arithmetic and activations."""

import math
from collections.abc import Iterable
from functools import partial, reduce

from xdsl.ir import SSAValue

from edgewright.frontends.tflite.conversions import raised_steps, rescaled
from edgewright.frontends.tflite.node import (
    FLOAT,
    INDICES,
    NUMERIC,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SIGNED,
    Converter,
    Limits,
    Node,
)  # fmt: skip
from edgewright.ir import nn
from edgewright.ir.elements import u8
from edgewright.ir.operators import Map, Requantize
from edgewright.ir.operators.base import require

_SUMMED_BITS = 19  # the fraction bits of each term in ADD_N and CUMSUM


def operands(node: Node, positions: Iterable[int] = (0,)) -> list[SSAValue]:
    """Those that must be of the result's type."""
    values = [node.value(position) for position in positions]
    for element in (nn.operand_of(value).element for value in values):
        require(element == node.result.element, f"an operand of {element} cannot give {node.result.element}")
    return values


def _function(name: str, node: Node, count: int = 1) -> SSAValue:
    return node.compute(Map(name), *operands(node, range(count)))


def _arithmetic(kind: str, node: Node) -> SSAValue:
    return node.activate(_function(kind.lower(), node, 2), node.options(kind))


def _on_stored(name: str, node: Node) -> SSAValue:
    """TFLite works on the stored values, whatever their scales."""
    return node.map(name, *(node.builder.with_quant(x, None) for x in operands(node, (0, 1))))


def _square(node: Node) -> SSAValue:
    return node.compute(Map("mul"), *operands(node) * 2)


def _squared_difference(node: Node) -> SSAValue:
    if node.result.quant is not None:
        return _function("squared_difference", node, 2)
    difference = _function("sub", node, 2)
    return node.map("mul", difference, difference)


def term_of(node: Node, value: SSAValue) -> SSAValue:
    """An operand of ADD_N or CUMSUM, ready to be summed."""
    return value if node.result.quant is None else raised_steps(node, value, _SUMMED_BITS)


def total_of(node: Node, summed: SSAValue) -> SSAValue:
    """The result of ADD_N or CUMSUM. TFLite Micro starts from a stored zero, so it counts the zero point once more."""
    if node.result.quant is None:
        return summed
    x = nn.operand_of(node.value(0))
    return rescaled(
        node, node.map("sub", summed, x.zero_point << _SUMMED_BITS), x.scale / (1 << _SUMMED_BITS), node.result
    )


def _add_n(node: Node) -> SSAValue:
    values = operands(node, range(len(node.stored.inputs)))
    require(len({value.type for value in values}) == 1, "its operands must have one shape and one scale")
    return total_of(node, reduce(partial(node.map, "add"), (term_of(node, value) for value in values)))


def _relu(limits: Limits, node: Node) -> SSAValue:
    (x,) = operands(node)
    if nn.operand_of(x).quant != node.result.quant:
        x = node.compute(Requantize(), x)
    return node.clamp(x, limits)


def _relu6(node: Node) -> SSAValue:
    # TFLite Micro clamps at the input's scale, and does not convert to the result's.
    return _relu(RELU6, node) if node.result.element == u8 else node.clamp(operands(node)[0], RELU6)


def _leaky_relu(node: Node) -> SSAValue:
    alpha = float(node.options("LeakyRelu")["alpha"])
    require(math.isfinite(alpha), f"its alpha is {alpha}")
    return node.compute(Map("leaky_relu", (alpha,)), *operands(node))


def _prelu(node: Node) -> SSAValue:
    return node.compute(Map("prelu"), *operands(node), node.value(1))


def _elu(node: Node) -> SSAValue:
    return node.compute(Map("elu", (1.0,)), *operands(node))


def _gelu(node: Node) -> SSAValue:
    return _function("gelu_tanh" if node.options("Gelu")["approximate"] else "gelu", node)


CONVERTERS = {
    "ABS": Converter(partial(_function, "abs"), SIGNED + INDICES),
    "ADD": Converter(partial(_arithmetic, "Add"), NUMERIC + INDICES, 2),
    "ADD_N": Converter(_add_n, (*FLOAT, "int8", "int32"), None),
    "ATAN2": Converter(partial(_function, "atan2", count=2), FLOAT, 2),
    "DIV": Converter(partial(_arithmetic, "Div"), NUMERIC + INDICES, 2),
    "ELU": Converter(_elu, (*FLOAT, "int8")),
    "EXP": Converter(partial(_function, "exp"), SIGNED),
    "FLOOR_DIV": Converter(partial(_on_stored, "floor_div"), SIGNED + INDICES, 2),
    "FLOOR_MOD": Converter(partial(_on_stored, "mod"), SIGNED + INDICES, 2),
    "GELU": Converter(_gelu, NUMERIC),
    "HARD_SWISH": Converter(partial(_function, "hard_swish"), (*FLOAT, "int8", "uint8")),
    "LEAKY_RELU": Converter(_leaky_relu, NUMERIC),
    "LOG": Converter(partial(_function, "log"), SIGNED),
    "LOGISTIC": Converter(partial(_function, "sigmoid"), NUMERIC),
    "MAXIMUM": Converter(partial(_on_stored, "max"), NUMERIC + INDICES, 2),
    "MINIMUM": Converter(partial(_on_stored, "min"), NUMERIC + INDICES, 2),
    "MUL": Converter(partial(_arithmetic, "Mul"), (*NUMERIC, *INDICES, "uint32"), 2),
    "NEG": Converter(partial(_function, "neg"), (*FLOAT, "int8", *INDICES)),
    "POW": Converter(partial(_function, "pow", count=2), (*FLOAT, "int32"), 2),
    "PRELU": Converter(_prelu, NUMERIC, 2),
    "RELU": Converter(partial(_relu, RELU), NUMERIC),
    "RELU6": Converter(_relu6, NUMERIC),
    "RELU_0_TO_1": Converter(partial(_relu, (0.0, 1.0)), NUMERIC),
    "RELU_N1_TO_1": Converter(partial(_relu, RELU_N1_TO_1), NUMERIC),
    "RSQRT": Converter(partial(_function, "rsqrt"), SIGNED),
    "SIGN": Converter(partial(_function, "sign"), (*FLOAT, "int32")),
    "SQRT": Converter(partial(_function, "sqrt"), SIGNED),
    "SQUARE": Converter(_square, FLOAT),
    "SQUARED_DIFFERENCE": Converter(_squared_difference, (*SIGNED, "int32"), 2),
    "SUB": Converter(partial(_arithmetic, "Sub"), NUMERIC + INDICES, 2),
    "TANH": Converter(partial(_function, "tanh"), NUMERIC),
} | {name.upper(): Converter(partial(_function, name), FLOAT) for name in ("ceil", "cos", "floor", "round", "sin")}
