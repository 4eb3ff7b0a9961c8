"""Converters for comparisons, choices, and operators on Booleans and bits."""

from functools import partial

from xdsl.ir import SSAValue

from edgewright.frontends.tflite.conversions import raised_steps, rescaled
from edgewright.frontends.tflite.elementwise import operands
from edgewright.frontends.tflite.node import ANY, BOOLEAN, INDICES, INTEGERS, NUMERIC, Converter, Node
from edgewright.ir import nn
from edgewright.ir.elements import boolean, i32
from edgewright.ir.operators import Clamp, Map, Operand, Quant
from edgewright.ir.operators.base import require

_COMPARED_BITS = 8  # TFLite compares quantised values after rounding them to this many fraction bits


def _comparable(node: Node, value: SSAValue) -> SSAValue:
    x = nn.operand_of(value)
    if x.quant is None or x.element.bits > 16:
        return node.builder.with_quant(value, None)
    fixed = rescaled(node, raised_steps(node, value, _COMPARED_BITS), x.scale, Operand((), i32, Quant.of(1.0)))
    return node.builder.with_quant(fixed, None)


def _compare(name: str, node: Node) -> SSAValue:
    values = node.value(0), node.value(1)
    a, b = map(nn.operand_of, values)
    require(a.element == b.element and (a.quant is None) == (b.quant is None), f"{a} cannot be compared with {b}")
    return node.apply(Map(name), *(_comparable(node, value) for value in values), like=Operand((), boolean))


def _select(by_rows: bool, node: Node) -> SSAValue:
    """SELECT's condition may be a vector that chooses whole rows. Stored values pass through, whatever their scales."""
    condition, shape, result = node.value(0), node.shape(0), node.result
    require(node.tensor(0).type == "bool", f"its condition must be bool, not {node.tensor(0).type}")
    if by_rows and len(shape) == 1:
        condition = node.builder.reshape(condition, shape + (1,) * (len(node.shape(1)) - 1))
    choices = (node.builder.with_quant(value, result.quant) for value in operands(node, (1, 2)))
    return node.apply(Map("where"), condition, *choices, like=result)


def _bitwise(name: str, node: Node) -> SSAValue:
    a, b = (node.builder.with_quant(value, None) for value in operands(node, (0, 1)))
    return node.map(name, a, node.apply(Clamp(0, node.result.element.bits - 1), b) if name == "shift_right" else b)


CONVERTERS = {
    "BITWISE_XOR": Converter(partial(_bitwise, "xor"), INTEGERS, 2),
    "EQUAL": Converter(partial(_compare, "equal"), NUMERIC + INDICES + BOOLEAN, 2),
    "GREATER": Converter(partial(_compare, "greater"), NUMERIC + INDICES, 2),
    "GREATER_EQUAL": Converter(partial(_compare, "greater_equal"), NUMERIC + INDICES, 2),
    "LESS": Converter(partial(_compare, "less"), NUMERIC + INDICES, 2),
    "LESS_EQUAL": Converter(partial(_compare, "less_equal"), NUMERIC + INDICES, 2),
    "LOGICAL_AND": Converter(partial(_bitwise, "and"), BOOLEAN, 2),
    "LOGICAL_NOT": Converter(lambda node: node.map("not", node.value(0)), BOOLEAN),
    "LOGICAL_OR": Converter(partial(_bitwise, "or"), BOOLEAN, 2),
    "NOT_EQUAL": Converter(partial(_compare, "not_equal"), NUMERIC + INDICES + BOOLEAN, 2),
    "RIGHT_SHIFT": Converter(partial(_bitwise, "shift_right"), INTEGERS, 2),
    "SELECT": Converter(partial(_select, True), ANY, 3, data=1),
    "SELECT_V2": Converter(partial(_select, False), ANY, 3, data=1),
}
