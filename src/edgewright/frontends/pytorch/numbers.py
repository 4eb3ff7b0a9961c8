"""Python's own arithmetic in a graph: on sizes, and on numbers that are read from tensors.

A number that is known only at run time is a value of the graph, with no dimensions.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from edgewright.errors import IllShaped
from edgewright.frontends.algebra import Algebra, Tensor, type_of
from edgewright.frontends.algebra.arithmetic import clipped, power
from edgewright.frontends.algebra.core import Number
from edgewright.frontends.pytorch.graphs import Range
from edgewright.ir.operators.base import require

Scalar = Number | SSAValue

# What each does to constants, and its function of `nn.map`.
FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    **{name: (getattr(operator, name), name) for name in ("add", "sub", "mul", "neg", "mod", "abs", "xor")},
    **{name: (getattr(math, name), name) for name in ("floor", "ceil", "trunc")},
    "truediv": (operator.truediv, "div"), "floordiv": (operator.floordiv, "floor_div"), "pos": (operator.pos, ""),
    "pow": (lambda a, b: a**b if abs(b) < 64 else math.pow(a, b), "pow"),
    "eq": (operator.eq, "equal"), "ne": (operator.ne, "not_equal"), "lt": (operator.lt, "less"),
    "le": (operator.le, "less_equal"), "gt": (operator.gt, "greater"), "ge": (operator.ge, "greater_equal"),
    "and_": (operator.and_, "and"), "or_": (operator.or_, "or"), "sym_not": (operator.not_, "not"),
    "lshift": (lambda a, b: a << min(b, 64), "shift_left"), "rshift": (operator.rshift, "shift_right"),
    "sym_min": (min, "min"), "sym_max": (max, "max"), "min": (min, "min"), "max": (max, "max"),
    "sym_int": (int, "trunc"), "sym_float": (float, ""), "round": (round, "round"),
    "sym_sqrt": (math.sqrt, "sqrt"), "_sym_sqrt": (math.sqrt, "sqrt"),
    "sym_ite": (lambda condition, a, b: a if condition else b, "where"),
}  # fmt: skip
_ORDERINGS = ("lt", "le", "gt", "ge")


def as_number(g: Algebra, x: Tensor) -> Scalar:
    found = g.resolved(g.reshape(x, ()))
    return found if isinstance(found, SSAValue) else found.item()


def as_array(number: Scalar) -> Tensor:
    return number if isinstance(number, SSAValue) else np.array(number)


def limits_of(g: Algebra, number: Scalar) -> tuple[Number, Number] | None:
    if not isinstance(number, SSAValue):
        return number, number
    found = g.builder.extremes.get(number)
    return (found[0].item(), found[1].item()) if found else None


def within(g: Algebra, number: Scalar, limits: Range) -> Scalar:
    """With the range that `torch._check` gave it, it can be a size. The caller makes sure that it keeps to that."""
    low, high = limits
    if not isinstance(number, SSAValue) or low is None or high is None or low >= high or max(-low, high) >> 31:
        return number
    held = g.value(clipped(g, g.cast(number, np.int64), low, high))
    g.builder.extremes[held] = np.array(low), np.array(high)
    return held


def calculated(g: Algebra, name: str, *numbers: Scalar) -> Scalar:
    require(name in FUNCTIONS, "this function is not supported")
    require(all(isinstance(x, Number | SSAValue) for x in numbers), "it is supported on numbers only")
    on_constants, function = FUNCTIONS[name]
    if not any(isinstance(x, SSAValue) for x in numbers):
        try:
            return on_constants(*numbers)  # type: ignore[no-any-return]
        except (ArithmeticError, TypeError, ValueError) as problem:
            raise IllShaped(str(problem)) from None
    if name in _ORDERINGS and len(numbers) == 2:
        first, second = (limits_of(g, x) for x in numbers)
        if first and second and len(verdicts := {on_constants(a, b) for a in first for b in second}) == 1:
            return bool(verdicts.pop())
    tensors = list(map(as_array, numbers))
    conditions, operands = tensors[: function == "where"], tensors[function == "where" :]
    kinds = {type_of(x).kind for x in operands}
    real = "f" in kinds or function in ("div", "sqrt") or name == "sym_float"
    logical = kinds == {"b"} and function in ("and", "or", "xor", "not", "where")
    operands = [g.cast(x, np.float32 if real else np.bool_ if logical else np.int64) for x in operands]
    rounds = function in ("floor", "ceil", "trunc", "round")
    if not function or (rounds and not real):
        return as_number(g, operands[0])
    result = power(g, *operands) if function == "pow" else g.map(function, *conditions, *operands)
    return as_number(g, g.cast(result, np.int64) if rounds else result)
