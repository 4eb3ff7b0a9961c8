"""Operators on the bits of a number."""

from typing import Any

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, shape_of, type_of
from edgewright.frontends.algebra.core import element_for
from edgewright.frontends.algebra.movement import unsqueezed
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.operators.elementwise import elementwise
from edgewright.frontends.stablehlo.operators.quantised import Grid
from edgewright.frontends.stablehlo.program import Type
from edgewright.frontends.stablehlo.values import Value, each
from edgewright.ir.operators import Cast, Operand, Reinterpret
from edgewright.ir.operators.base import require

_FRACTION_BITS, _EXPONENT_BITS = 23, 8


def _width(x: Tensor) -> int:
    return 8 * type_of(x).itemsize


@elementwise("shift_right_arithmetic")
def shift_in_signs(node: Node, x: Tensor, count: Tensor) -> Tensor:
    signed = f"int{_width(x)}"
    return node.cast(node.map("shift_right", node.cast(x, signed), node.cast(count, signed)), type_of(x))


@elementwise("popcnt")
def count_ones(g: Algebra, x: Tensor) -> Tensor:
    """Neighbouring fields are summed, at twice the width each time."""
    width = _width(x)
    for field in (1 << n for n in range(width.bit_length() - 1)):
        mask = ((1 << width) - 1) // ((1 << field) + 1)
        x = g.map("add", g.map("and", x, mask), g.map("and", g.map("shift_right_logical", x, field), mask))
    return x


@elementwise("count_leading_zeros")
def count_leading_zeros(g: Algebra, x: Tensor) -> Tensor:
    for n in range(_width(x).bit_length() - 1):
        x = g.map("or", x, g.map("shift_right_logical", x, 1 << n))
    return count_ones(g, g.map("not", x))


@elementwise("reduce_precision")
def reduce_precision(node: Node, x: Tensor) -> Tensor:
    """Rounded to even. Past the exponents that are left, a value becomes infinite or zero."""
    dropped, exponent = _FRACTION_BITS - node.attribute("mantissa_bits"), node.attribute("exponent_bits")
    bits = node.reinterpret(x, np.int32)
    if dropped > 0:
        odd = node.map("and", node.map("shift_right", bits, dropped), 1)
        bits = node.map("and", node.map("add", bits, node.map("add", odd, (1 << dropped - 1) - 1)), -1 << dropped)
    result = node.reinterpret(bits, np.float32)
    if exponent < _EXPONENT_BITS:
        largest, size = (1 << exponent - 1) - 1, node.map("abs", result)
        result = node.map("where", node.map("less", size, 2.0 ** (1 - largest)), node.map("mul", result, 0), result)
        result = node.map(
            "where", node.map("less", size, 2.0 ** (largest + 1)), result, node.map("mul", result, np.inf)
        )
    return node.map("where", node.map("is_nan", x), x if dropped < _FRACTION_BITS else np.inf, result)


def _stored_type(declared: Type) -> np.dtype[Any]:
    dtype = Grid.of(declared).dtype if declared.quantised else declared.dtype
    require(
        dtype.kind in "iu" or dtype.name in ("float32", "float16", "bfloat16"), f"the bits of {dtype.name} are not kept"
    )
    return dtype


def _as_unsigned(g: Algebra, x: Tensor, declared: Type) -> Tensor:
    if declared.quantised:
        x = Grid.of(declared).stored(g, x)
    if declared.element == "f16":
        x = g.apply(Cast(), x, like=Operand((), element_for(np.float16)))
    bits = g.reinterpret(x, f"uint{_width(x)}")
    return g.cast(g.map("shift_right", bits, 16), np.uint16) if declared.element == "bf16" else bits


def _from_unsigned(g: Algebra, bits: Tensor, declared: Type) -> Tensor:
    if declared.element == "bf16":
        return g.reinterpret(g.map("shift_left", g.cast(bits, np.uint32), 16), np.float32)
    if declared.element == "f16":
        return g.cast(g.apply(Reinterpret(), bits, like=Operand((), element_for(np.float16))), np.float32)
    x = g.reinterpret(bits, _stored_type(declared))
    return Grid.of(declared).real(g, x) if declared.quantised else x


@converts("bitcast_convert", elementwise=True)
def bitcast_convert(node: Node) -> Value:
    """Narrower values lie along a last axis, with the lowest bits first."""
    (source,), (target,) = node.op.operand_types, node.op.result_types
    old, new = (8 * _stored_type(declared).itemsize for declared in (source, target))
    if old == new and not (source.quantised or target.quantised):
        return each(node, lambda x: _from_unsigned(node, _as_unsigned(node, x, source), target), *node.operands)
    bits, shifts = _as_unsigned(node, node.input(0), source), np.arange(0, max(old, new), min(old, new))
    if old > new:
        bits = node.map("shift_right", unsqueezed(node, bits, -1), shifts.astype(f"uint{old}"))
    elif old < new:
        placed = node.map("shift_left", node.cast(bits, f"uint{new}"), shifts.astype(f"uint{new}"))
        bits = reduced(node, "sum", placed, [len(shape_of(bits)) - 1], keep=False)
    return _from_unsigned(node, node.cast(bits, f"uint{new}"), target)
