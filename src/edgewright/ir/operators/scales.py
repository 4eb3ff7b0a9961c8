"""Conversions between real values and quantised ones, and from one scale to another."""

from dataclasses import dataclass

import numpy as np

from edgewright.ir import fixedpoint
from edgewright.ir.elements import i32
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import Operand, require
from edgewright.ir.operators.elementwise import Pointwise
from edgewright.ir.primitives import Rounding
from edgewright.ir.scalar import Expr, clamp, shift, to_float, to_integer
from edgewright.ir.tensors import constant_at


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
class RoundSum(Pointwise):
    """An int32 times `factor`, stored at the result's zero point. Unlike `nn.requantize`, it rounds only once."""

    name = "round_sum"
    factor: float

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), (mantissa, exponent) = inputs, map(int, fixedpoint.split_multiplier(self.factor))
        require(x.element == i32, f"{x} must be int32")
        bits = max(31 - exponent, 0)
        return [compute(out.tensor, lambda *index: out.stored(shift(x[index] * mantissa, bits, "half_away")))]
