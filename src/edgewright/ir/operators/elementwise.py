"""Operators that work on each element alone: arithmetic, activations and conversions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from edgewright.ir import floatmath
from edgewright.ir.elements import i32
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators import quantised
from edgewright.ir.operators.base import Operand, Operator, Shape, broadcast_shape, require, require_alike
from edgewright.ir.scalar import Expr, clamp, equal, maximum, minimum, to_float, to_integer, where, wrap

Function = Callable[..., Expr]

_ON_INTEGERS: dict[str, Function] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "max": maximum,
    "min": minimum,
    "neg": lambda x: -x,
    "abs": abs,
}
# Operands come first, then the operator's parameters.
_ON_FLOATS: dict[str, Function] = _ON_INTEGERS | {
    "max": lambda a, b: where(equal(b, b), maximum(a, b), b),  # a NaN in either operand passes through
    "min": lambda a, b: where(equal(b, b), minimum(a, b), b),
    "div": lambda a, b: a / b,
    "sqrt": floatmath.sqrt,
    "exp": floatmath.exp,
    "log": floatmath.log,
    "erf": floatmath.erf,
    "tanh": floatmath.tanh,
    "sigmoid": floatmath.sigmoid,
    "softplus": floatmath.softplus,
    "prelu": lambda x, slope: where(x < 0.0, x * slope, x),
    "leaky_relu": lambda x, slope: where(x < 0.0, x * slope, x),
    "elu": lambda x, alpha: where(x < 0.0, floatmath.expm1(x) * alpha, x),
    "hard_sigmoid": lambda x, slope, offset: clamp(x * slope + offset, 0.0, 1.0),
    "hard_swish": lambda x: x * clamp(x + 3.0, 0.0, 6.0) / 6.0,
    "gelu": lambda x: x * 0.5 * (1.0 + floatmath.erf(x * math.sqrt(0.5))),
    "gelu_tanh": lambda x: x * floatmath.sigmoid((x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)),
}


@dataclass(frozen=True)
class Map(Operator):
    """A named function of operands that are broadcast together. Plain integers wrap."""

    name = "map"
    function: str
    parameters: tuple[float, ...] = ()

    def shape(self, *inputs: Operand) -> Shape:
        return broadcast_shape(*(x.shape for x in inputs))

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        for x in inputs:
            alike = (x.element.real, x.quant is None) == (out.element.real, out.quant is None)
            require(alike, f"{self.function} of {x} cannot give {out}")
        return [compute(out.tensor, lambda *index: self._value(out, inputs, [x.broadcast(index) for x in inputs]))]

    def _value(self, out: Operand, inputs: tuple[Operand, ...], values: list[Expr]) -> Expr:
        if out.quant is not None:
            return quantised.mapped(self.function, out, list(map(quantised.Stored, inputs, values)), self.parameters)
        table = _ON_FLOATS if out.element.real else _ON_INTEGERS
        require(self.function in table, f"{self.function} is not supported on {out.element}")
        function = table[self.function]
        value = function(*values, *self.parameters)
        return value if value.real else wrap(out.element, value)


@dataclass(frozen=True)
class Pointwise(Operator):
    def shape(self, *inputs: Operand) -> Shape:
        return inputs[0].shape


@dataclass(frozen=True)
class Clamp(Pointwise):
    """Limits are in stored values, so a quantised ReLU starts at the zero point. None leaves a side open."""

    name = "clamp"
    low: float | None = None
    high: float | None = None

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), element = inputs, out.element
        require_alike(x, out)

        def value(*index: Expr) -> Expr:
            result = x[index]
            for limit, bound in (self.low, maximum), (self.high, minimum):
                if limit is not None:
                    result = bound(result, limit if element.real else int(min(max(limit, element.lo), element.hi)))
            return result

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class Cast(Pointwise):
    """Stored values in another type. Integers wrap; floats are cut toward zero."""

    name = "cast"

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), element = inputs, out.element

        def value(*index: Expr) -> Expr:
            if element.real:
                return x[index] if x.element.real else to_float(x[index])
            limit = 1 << (31 if i32.holds(element.lo, element.hi) else 63)
            # The upper limit is the last float32 below the power of two.
            whole = to_integer(x[index], "zero", -limit, limit - (limit >> 24)) if x.element.real else x[index]
            return wrap(element, whole)

        return [compute(out.tensor, value)]
