"""Operators that work on each element alone: arithmetic, activations and conversions."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from edgewright.ir import fixedpoint, floatmath
from edgewright.ir.elements import i32
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators import quantised
from edgewright.ir.operators.base import Operand, Operator, Shape, broadcast_shape, require, require_alike
from edgewright.ir.primitives import Rounding
from edgewright.ir.scalar import Expr, clamp, equal, maximum, minimum, to_float, to_integer, where, wrap
from edgewright.ir.tensors import constant_at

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
        table = _ON_FLOATS if out.element.real else _ON_INTEGERS if out.quant is None else quantised.FUNCTIONS
        require(self.function in table, f"{self.function} is not supported on {out.element}")
        function = table[self.function]
        if out.quant is not None:
            require(all(x.element.bits == 8 for x in (out, *inputs)), f"quantised {self.function} needs 8-bit tensors")
            return function(out, *map(quantised.Stored, inputs, values), *self.parameters)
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


def _scale_and_zero(x: Operand, index: tuple[Expr, ...]) -> tuple[Expr, Expr]:
    require(x.quant is not None and not x.element.real, f"{x} is not quantised")
    assert x.quant is not None
    channel = 0 if x.quant.axis is None else index[x.quant.axis]
    scale = constant_at("scale", np.array(x.quant.scales, np.float32), channel)
    return scale, constant_at("zero_point", np.array(x.quant.zero_points), channel)


@dataclass(frozen=True)
class Quantize(Pointwise):
    name = "quantize"
    rounding: Rounding

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), element = inputs, out.element
        require(x.element.real and element.bits <= 16, f"{x} cannot be quantised to {out}")

        def value(*index: Expr) -> Expr:
            scale, zero = _scale_and_zero(out, index)
            steps = to_integer(x[index] / scale, self.rounding, element.lo - zero.hi, element.hi - zero.lo)
            return clamp(steps + zero, element.lo, element.hi)

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class Dequantize(Pointwise):
    name = "dequantize"

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require(out.element.real, f"{x} cannot be dequantised to {out}")

        def value(*index: Expr) -> Expr:
            scale, zero = _scale_and_zero(x, index)
            return to_float(x[index] - zero) * scale

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class Requantize(Pointwise):
    """The same real values at the result's scale."""

    name = "requantize"

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        factor = x.scale / out.scale

        def value(*index: Expr) -> Expr:
            centred = x[index] - x.zero_point
            return out.stored(centred if factor == 1 else fixedpoint.rescale(centred, factor))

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
