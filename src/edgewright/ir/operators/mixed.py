"""Elementwise functions of quantised values of any widths, in integers, to within a step of their real result."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgewright.ir.elements import Array
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, broadcast_shape, require
from edgewright.ir.scalar import Expr, shift

_MAX_FRACTION_BITS = 40
_SLACK = 0.25  # of a step: what rounding the factors may cost


@dataclass(frozen=True)
class Blend(Operator):
    """The sum of one or two operands, their difference or their product."""

    name = "blend"
    function: Literal["add", "sub", "mul"]

    def shape(self, *inputs: Operand) -> Shape:
        return broadcast_shape(*(x.shape for x in inputs))

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        def value(*index: Expr) -> Expr:
            terms = [x.broadcast(index) - x.zero_point for x in inputs]
            factors = [x.scale / out.scale for x in inputs]
            if self.function == "mul":
                terms, factors = [terms[0] * terms[1]], [factors[0] * inputs[1].scale]
            elif self.function == "sub":
                factors[1] = -factors[1]
            return out.stored(_weighted_sum(terms, factors))

        return [compute(out.tensor, value)]


def _weighted_sum(terms: list[Expr], factors: list[float]) -> Expr:
    """With the fewest fraction bits that do, so that it most often stays within 32 bits."""
    sizes = [max(-term.lo, term.hi) for term in terms]

    def error(bits: int) -> float:
        return sum(size * abs(round(factor * 2**bits) / 2**bits - factor) for size, factor in zip(sizes, factors))

    bits = next((bits for bits in range(_MAX_FRACTION_BITS) if error(bits) <= _SLACK), _MAX_FRACTION_BITS)
    wholes = [round(factor * 2**bits) for factor in factors]
    require(sum(size * abs(whole) for size, whole in zip(sizes, wholes)) < 1 << 62, "its scales are too far apart")
    first, *rest = (term * whole for term, whole in zip(terms, wholes))
    return shift(sum(rest, first), bits, "half_up")


@dataclass(frozen=True)
class Interpolated(Operator):
    """Operands: x, and the stored results at even steps over all that x can hold, and one step past it."""

    name = "interpolated"

    def shape(self, *inputs: Operand) -> Shape:
        return inputs[0].shape

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, knots = inputs
        bits = x.element.bits - int(math.log2(knots.size - 1))

        def value(*index: Expr) -> Expr:
            position = x[index] - x.element.lo
            below = knots[position >> bits]
            rise = (knots[(position >> bits) + 1] - below) * (position & (1 << bits) - 1)
            return out.stored(below + shift(rise, bits, "half_up") - out.zero_point)

        return [compute(out.tensor, value)]


def fewest_knots(results: Array, most: int) -> Array | None:
    """Those from which `Interpolated` comes within a step of `results`, which has one for each input."""
    wanted = results.astype(np.int64)
    for bits in reversed(range(1, 9)):
        knots = np.append(wanted[:: 1 << bits], wanted[-1])
        rises = np.diff(knots)[:, None] * np.arange(1 << bits)
        found = (knots[:-1, None] + (rises + (1 << bits - 1) >> bits)).ravel()
        if knots.size <= most and np.abs(found - wanted).max() <= 1:
            return knots.astype(results.dtype)
    return None
