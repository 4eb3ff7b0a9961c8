"""Arithmetic, logic, activations and casts. Operands are brought to the type that torch promotes them to."""

import math

import numpy as np

from edgewright.frontends.algebra import Tensor
from edgewright.frontends.algebra.arithmetic import clipped, power
from edgewright.frontends.algebra.core import Number
from edgewright.frontends.pytorch.call import CONVERTERS, Call, converts
from edgewright.ir.operators.base import require_inference

Term = Tensor | Number

_ON_FLOATS = """
acos acosh asin asinh atan atanh cos cosh erf exp expm1 log log1p rsqrt sigmoid sin sinh sqrt tan tanh
"""
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_OF_TWO = {
    "maximum": "max", "minimum": "min", "remainder": "mod", "fmod": "rem", "atan2": "atan2", "logaddexp": "log_add_exp",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "bitwise_left_shift": "shift_left",
    "bitwise_right_shift": "shift_right", "__lshift__": "shift_left", "__rshift__": "shift_right",
}  # fmt: skip
_LOGARITHMS = {"log2": 1 / math.log(2), "log10": 1 / math.log(10)}
_LIVE = ("self", "other")


@converts(_ON_FLOATS, "abs neg sign")
def function_of_one(g: Call, x: Tensor) -> Tensor:
    return x if g.dtype == np.bool_ else g.map(g.name, g.typed(x))


@converts("floor ceil trunc round")
def rounding(g: Call, x: Tensor) -> Tensor:
    return g.map(g.name, x) if g.dtype.kind == "f" else x


@converts(*_LOGARITHMS)
def logarithm(g: Call, x: Tensor) -> Tensor:
    return g.map("mul", g.map("log", g.typed(x)), _LOGARITHMS[g.name])


@converts("exp2")
def power_of_two(g: Call, x: Tensor) -> Tensor:
    return g.map("pow", 2.0, g.typed(x))


@converts("erfc")
def erfc(g: Call, x: Tensor) -> Tensor:
    return g.map("sub", 1.0, g.map("erf", g.typed(x)))


@converts("signbit")
def sign_bit(g: Call, x: Tensor) -> Tensor:
    return g.map("less", g.reinterpret(g.cast(x, np.float32), np.int32), 0)


@converts("hypot")
def hypot(g: Call, x: Tensor, other: Tensor) -> Tensor:
    return g.map("sqrt", g.map("add", *(g.map("mul", side, side) for side in map(g.typed, (x, other)))))


@converts("reciprocal")
def reciprocal(g: Call, x: Tensor) -> Tensor:
    return g.map("div", 1.0, g.typed(x))


@converts("isnan isinf")
def float_test(g: Call, x: Tensor) -> Tensor:
    return g.map(f"is_{g.name[2:]}", g.cast(x, np.float32))


@converts("add sub rsub", live=_LIVE)
def sum_(g: Call, x: Term, other: Term, alpha: Number = 1) -> Tensor:
    a, b = (g.typed(other), g.typed(x)) if g.name == "rsub" else (g.typed(x), g.typed(other))
    if g.dtype == np.bool_:
        return g.map("or", a, g.map("and", b, bool(alpha)))
    return g.map("add" if g.name == "add" else "sub", a, b if alpha == 1 else g.map("mul", b, alpha))


@converts("mul", live=_LIVE)
def multiply(g: Call, x: Term, other: Term) -> Tensor:
    return g.map("and" if g.dtype == np.bool_ else "mul", g.typed(x), g.typed(other))


@converts("div floor_divide", live=_LIVE)
def divide(g: Call, x: Term, other: Term, rounding_mode: str | None = None) -> Tensor:
    a, b, floors = g.typed(x), g.typed(other), rounding_mode == "floor" or g.name == "floor_divide"
    if g.dtype.kind != "f":
        return g.map("floor_div" if floors else "div", a, b)
    quotient = g.map("div", a, b)
    if floors:  # as in Python, 1 // 0.1 is 9, though the quotient rounds to 10
        whole = g.map("round", g.map("div", g.map("sub", a, g.map("mod", a, b)), b))
        return g.map("where", g.map("equal", b, 0), quotient, whole)
    return g.map("trunc", quotient) if rounding_mode else quotient


@converts(*_OF_TWO, live=_LIVE)
def function_of_two(g: Call, x: Term, other: Term) -> Tensor:
    return g.map(_OF_TWO[g.name], g.typed(x), g.typed(other))


@converts("fmax fmin")
def extreme_number(g: Call, x: Tensor, other: Tensor) -> Tensor:
    """A NaN gives way to a number."""
    a, b = g.typed(x), g.typed(other)
    return g.map(
        "where", g.map("or", g.map("greater" if g.name == "fmax" else "less", a, b), g.map("not_equal", b, b)), a, b
    )


@converts("pow", live=("self", "exponent"))
def pow_(g: Call, x: Term, exponent: Term) -> Tensor:
    return power(g, g.typed(x), g.typed(exponent))


@converts(*_COMPARISONS, live=_LIVE)
def comparison(g: Call, x: Tensor, other: Term) -> Tensor:
    return g.map(_COMPARISONS[g.name], g.typed(x, g.common), g.typed(other, g.common))


@converts("logical_and logical_or logical_xor")
def logic(g: Call, x: Tensor, other: Tensor) -> Tensor:
    return g.map(g.name.removeprefix("logical_"), g.typed(x), g.typed(other))


@converts("logical_not bitwise_not")
def negation(g: Call, x: Tensor) -> Tensor:
    return g.map("not", g.typed(x))


@converts("where", live=_LIVE)
def where(g: Call, condition: Tensor, self: Term, other: Term) -> Tensor:
    return g.map("where", g.cast(condition, np.bool_), g.typed(self), g.typed(other))


@converts("prims.where")
def primitive_where(g: Call, condition: Tensor, a: Term, b: Term) -> Tensor:
    return where(g, condition, a, b)


@converts("masked_fill", live=("value",))
def masked_fill(g: Call, x: Tensor, mask: Tensor, value: Term) -> Tensor:
    return g.map("where", mask, g.typed(value), x)


@converts("clamp clamp_min clamp_max", live=("min", "max"))
def clamp(g: Call, x: Tensor, min: Term | None = None, max: Term | None = None) -> Tensor:
    low, high = (limit if limit is None or isinstance(limit, Number) else g.typed(limit) for limit in (min, max))
    return clipped(g, g.typed(x), low, high)


@converts("relu hardtanh")
def rectifier(g: Call, x: Tensor, min_val: Number = 0, max_val: Number | None = None) -> Tensor:
    return clipped(g, x, min_val, max_val)


@converts("leaky_relu")
def leaky_relu(g: Call, x: Tensor, negative_slope: float) -> Tensor:
    return g.map("leaky_relu", x, parameters=[negative_slope])


@converts("rrelu")
def random_leaky_relu(g: Call, x: Tensor, lower: float, upper: float, training: bool) -> Tensor:
    require_inference(not training)
    return leaky_relu(g, x, (lower + upper) / 2)


@converts("_prelu_kernel")
def prelu(g: Call, x: Tensor, weight: Tensor) -> Tensor:
    return g.map("prelu", x, weight)


def times(g: Call, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else g.map("mul", x, factor)


@converts("elu")
def elu(g: Call, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if input_scale == 1:
        return times(g, g.map("elu", x, parameters=[alpha]), scale)
    below = g.map("mul", g.map("expm1", g.map("mul", x, input_scale)), alpha)
    return times(g, g.map("where", g.map("greater", x, 0), x, below), scale)


@converts("gelu")
def gelu(g: Call, x: Tensor, approximate: str) -> Tensor:
    return g.map("gelu_tanh" if approximate == "tanh" else "gelu", x)


@converts("silu")
def silu(g: Call, x: Tensor) -> Tensor:
    return g.map("mul", x, g.map("sigmoid", x))


@converts("hardsigmoid")
def hard_sigmoid(g: Call, x: Tensor) -> Tensor:
    return g.map("hard_sigmoid", x, parameters=[1 / 6, 0.5])


@converts("hardswish")
def hard_swish(g: Call, x: Tensor) -> Tensor:
    return g.map("hard_swish", x)


@converts("softplus")
def softplus(g: Call, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = times(g, x, beta)
    curve = g.map("softplus", scaled) if beta == 1 else g.map("div", g.map("softplus", scaled), beta)
    return curve if threshold >= 17 else g.map("where", g.map("greater", scaled, threshold), x, curve)  # x, in float32


@converts("_to_copy prims.convert_element_type")
def cast(g: Call, x: Tensor) -> Tensor:
    return g.cast(x, g.declared if g.declared.itemsize == 2 else g.dtype)


@converts("alias clone detach lift_fresh lift_fresh_copy prims.view_of prims.clone", moves=True)
def unchanged(g: Call, x: Tensor) -> Tensor:
    return x


@converts("dropout feature_dropout alpha_dropout feature_alpha_dropout", moves=True)
def dropout(g: Call, x: Tensor, p: float, train: bool) -> Tensor:
    require_inference(not train or not p)
    return x


# Some decompositions go straight to torch's primitives, which do as these do.
for _name in f"{_ON_FLOATS} abs neg sign floor ceil trunc round erfc signbit add sub mul maximum minimum".split():
    CONVERTERS[f"prims.{_name}"] = CONVERTERS[f"aten.{_name}"]
