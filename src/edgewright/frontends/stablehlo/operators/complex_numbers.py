"""Complex tensors, which are held as a real and an imaginary part."""

import numpy as np

from edgewright.frontends.algebra import Algebra
from edgewright.frontends.stablehlo.bodies import function_of
from edgewright.frontends.stablehlo.complex_functions import FUNCTIONS, compared, complex_product
from edgewright.frontends.stablehlo.node import Converter, Node, converts
from edgewright.frontends.stablehlo.values import Complex, Real, Value, extent, real, spread
from edgewright.ir.operators.base import require

_BY_PARTS = {
    *("add", "subtract", "negate", "select", "reshape", "transpose", "broadcast", "broadcast_in_dim", "slice", "pad"),
    *("concatenate", "reverse", "gather", "dynamic_slice", "dynamic_update_slice", "dynamic_broadcast_in_dim"),
    *("dynamic_reshape", "dynamic_pad", "dynamic_gather", "real_dynamic_slice"),
}
_BY_PARTS_IF_LINEAR = frozenset(["reduce", "reduce_window", "scatter"])
_PRODUCTS = frozenset(["multiply", "dot", "dot_general", "convolution"])


def _part(node: Node, name: str) -> list[Value]:
    return [getattr(x, name) if isinstance(x, Complex) else x for x in node.operands]


def _one(result: Value | list[Value]) -> Real:
    return real(result[0] if isinstance(result, list) else result)


def on_complex(node: Node, converter: Converter) -> Value | list[Value]:
    """An operation with a complex operand. Converters that are not named here take it as it is, or refuse it."""
    kind = node.op.name.removeprefix("stablehlo.")
    linear = kind in _BY_PARTS_IF_LINEAR and function_of(node, node.op.regions[0]) is not None
    if kind in _BY_PARTS or linear:
        return Complex(*(_one(converter(node.on(_part(node, name)))) for name in ("real", "imag")))
    if kind == "convert":
        return (
            node.operands[0] if node.op.result_types[0].dtype.kind == "c" else converter(node.on(_part(node, "real")))
        )
    if kind == "compare":
        node.ignore("compare_type")
        require((direction := node.choice("comparison_direction")) in ("EQ", "NE"), "complex numbers have no order")
        return compared(node, *node.operands, equal=direction == "EQ")  # type: ignore[arg-type, misc]
    if kind in _PRODUCTS:
        a, b = (x if isinstance(x, Complex) else Complex(real(x), _zeros_like(node, x)) for x in node.operands)
        return complex_product(node, lambda x, y: _one(converter(node.on([x, y]))), a, b)
    return FUNCTIONS[kind](node, *node.operands) if kind in FUNCTIONS else converter(node)


def _zeros_like(g: Algebra, x: Value) -> Real:
    return spread(g, np.zeros((), np.float32), extent(x))


@converts("complex", elementwise=True)
def pair(node: Node) -> Value:
    return Complex(*map(real, node.operands))


@converts("real", elementwise=True)
def real_part(node: Node) -> Value:
    return _part(node, "real")[0]


@converts("imag", elementwise=True)
def imaginary_part(node: Node) -> Value:
    (z,) = node.operands
    return z.imag if isinstance(z, Complex) else _zeros_like(node, z)
