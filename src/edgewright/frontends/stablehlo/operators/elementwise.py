"""Arithmetic, comparisons and conversions."""

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor, type_of
from edgewright.frontends.algebra.arithmetic import clipped, power
from edgewright.frontends.stablehlo.idioms import exact_gelu, quotient
from edgewright.frontends.stablehlo.node import Node, converts
from edgewright.frontends.stablehlo.values import Complex, Value, each, extent, spread
from edgewright.ir.operators.base import require

_MAPPED = {
    **{name: name for name in ("abs", "and", "atan2", "ceil", "floor", "log", "not", "or", "rsqrt", "sign", "sqrt")},
    **{name: name for name in ("shift_left", "shift_right_logical", "tan", "tanh", "xor")},
    **{f"chlo.{name}": name for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "erf", "sinh")},
    "chlo.tan": "tan",
    "mhlo.erf": "erf",
    "cosine": "cos",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "logistic": "sigmoid",
    "negate": "neg",
    "remainder": "rem",
    "round_nearest_afz": "round_away",
    "round_nearest_even": "round",
    "sine": "sin",
    "subtract": "sub",
}
_DIRECTIONS = {
    "EQ": "equal",
    "NE": "not_equal",
    "LT": "less",
    "LE": "less_equal",
    "GT": "greater",
    "GE": "greater_equal",
}


def elementwise(*names: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Registers a function of the node and its operands, which it gets without their broadcasts."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        converts(*names, elementwise=True)(lambda node: each(node, partial(function, node), *node.operands))
        return function

    return register


def _mapped(function: str, node: Node, *operands: Tensor) -> Tensor:
    return node.map(function, *operands)


for _name, _function in _MAPPED.items():
    elementwise(_name)(partial(_mapped, _function))


@elementwise("add")
def add(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return node.map("or" if type_of(a) == np.bool_ else "add", a, b)


@elementwise("multiply")
def multiply(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if (gelu := exact_gelu(node, a, b, node.scope.model.complements)) is not None:
        return gelu
    return node.map("and" if type_of(a) == np.bool_ else "mul", a, b)


@elementwise("divide")
def divide(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return quotient(node, a, b) if type_of(a).kind == "f" else node.map("div", a, b)


@elementwise("power")
def raised(node: Node, x: Tensor, exponent: Tensor) -> Tensor:
    return power(node, x, exponent)


@elementwise("cbrt")
def cube_root(node: Node, x: Tensor) -> Tensor:
    return node.map("mul", node.map("sign", x), node.map("pow", node.map("abs", x), 1 / 3))


@elementwise("is_finite")
def is_finite(node: Node, x: Tensor) -> Tensor:
    return node.map("less", node.map("abs", x), np.inf)


def _limited(node: Node, x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    if not isinstance(x, SSAValue):  # a clamp of constants would round 64-bit limits
        x = x if low is None else node.map("max", x, low)
        return x if high is None else node.map("min", x, high)
    limits = (low, -np.inf), (high, np.inf)
    low, high = (None if isinstance(a, np.ndarray) and a.shape == () and a == b else a for a, b in limits)
    return x if low is None and high is None else clipped(node, x, low, high)


@elementwise("maximum")
def maximum(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return _limited(node, a, b, None) if isinstance(a, SSAValue) else _limited(node, b, a, None)


@elementwise("minimum")
def minimum(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return _limited(node, a, None, b) if isinstance(a, SSAValue) else _limited(node, b, None, a)


@elementwise("clamp")
def clamp(node: Node, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return _limited(node, x, low, high)


@elementwise("select")
def select(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if isinstance(condition, np.ndarray) and condition.size == 1:
        return a if condition.item() else b
    return node.map("where", condition, a, b)


def in_total_order(g: Algebra, x: Tensor) -> Tensor:
    """Integers that are ordered as IEEE 754 orders these floats: -NaN, -inf, …, -0, +0, …, +inf, +NaN."""
    bits = g.reinterpret(x, np.int32)
    return g.map("xor", bits, g.map("and", g.map("shift_right", bits, 31), 0x7FFF_FFFF))


@elementwise("compare")
def compare(node: Node, a: Tensor, b: Tensor) -> Tensor:
    kind, dtype = node.choice("compare_type", "NOTYPE"), type_of(a)
    if kind == "TOTALORDER" and dtype.kind == "f":
        a, b = in_total_order(node, a), in_total_order(node, b)
    suits = dtype.kind != {"SIGNED": "u", "UNSIGNED": "i"}.get(kind)
    require(suits, f"a {kind} comparison does not suit {dtype.name}")
    return node.map(_DIRECTIONS[node.choice("comparison_direction")], a, b)


def _converted(node: Node, x: Tensor) -> Tensor:
    wanted = node.op.result_types[0].dtype
    wanted = node.dtype if wanted.kind == "c" else wanted
    if node.op.operand_types[0].element == node.op.result_types[0].element:
        return x
    if type_of(x).kind != "f" and type_of(x).name.endswith(("int4", "int2")):
        return node.cast(node.known(x, "a tensor of fewer than 8 bits").astype(np.int8), wanted)
    if type_of(x).kind == "f" and wanted.kind in "iu":  # XLA saturates
        limits = np.iinfo(wanted)
        if not isinstance(x, SSAValue):
            inside = np.nan_to_num(x).astype(np.float64)
            return np.where(
                inside >= limits.max, wanted.type(limits.max), np.maximum(inside, limits.min).astype(wanted)
            )
        if wanted.itemsize < 4 or wanted.kind == "u":
            x = clipped(node, x, limits.min, float(np.nextafter(np.float32(limits.max + 1), np.float32(0))))
    return node.cast(x, wanted)


@converts("convert", elementwise=True)
def convert(node: Node) -> Value:
    x = each(node, partial(_converted, node), *node.operands)
    if node.op.result_types[0].dtype.kind == "c":
        return Complex(x, spread(node, np.zeros((), np.float32), extent(x)))
    return x
