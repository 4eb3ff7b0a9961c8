"""The integer steps from a spectrum to features in TensorFlow Lite Micro's signal library, bit for bit."""

import math
from dataclasses import dataclass

import numpy as np

from edgewright.ir.elements import i16, i32, i64, u32
from edgewright.ir.kernel import Statement, Steps, assign, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.operators.elementwise import Pointwise
from edgewright.ir.scalar import Expr, apply, axis, clamp, equal, maximum, minimum, reduce, shift, where, within, wrap
from edgewright.ir.tensors import Tensor, constant_at

GAIN_KNOTS = 125
_LOG_BITS, _LOG_SEGMENTS = 16, 128
_SNR_BITS, _SHRUNK_BITS = 12, 6


@dataclass(frozen=True)
class Bands(Operator):
    """Operands: uint32 levels [bins]; positions among them and weights, each [bands, width]. It gives uint64."""

    name = "bands"

    def shape(self, *inputs: Operand) -> Shape:
        x, positions, weights = inputs
        require(x.rank == 1 and weights.rank == 2 and positions.shape == weights.shape, f"{weights} does not suit {x}")
        return weights.shape[:1]

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, positions, weights = inputs
        tap = axis("c", weights.shape[1])

        def total(band: Expr) -> Expr:
            return wrap(i64, reduce("sum", [tap], x[clamp(positions[band, tap], 0, x.size - 1)] * weights[band, tap]))

        return [compute(out.tensor, total)]


@dataclass(frozen=True)
class NearestRoot(Pointwise):
    """The uint32 nearest to the square root of each of a list of uint64. That of a uint32 stays within 16 bits."""

    name = "nearest_root"

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), n, step = inputs, axis("i", out.size), axis("t", 32)
        rest, root = Tensor("rest", out.shape, i64, limits=(0, 1 << 35)), out.tensor
        trial = root[n] * 4 + 1
        digit = (
            assign([n], rest, [n], rest[n] * 4 + (x[n] >> 62 - step * 2 & 3)),
            assign([n], root, [n], wrap(u32, root[n] * 2 + (rest[n] >= trial))),
            assign([n], rest, [n], rest[n] - where(root[n] & 1, root[n] * 2 - 1, 0)),
        )
        rounds_up = (rest[n] > root[n]) & 1 - equal(root[n], 0xFFFF)
        last = assign([n], root, [n], minimum(root[n] + rounds_up, u32.hi))
        return [compute(rest, lambda _: 0), compute(root, lambda _: 0), Steps(step, digit), last]


def _leading(x: Expr, bits: int) -> tuple[Expr, Expr]:
    """The position of a uint32's highest bit, and the `bits` that follow it."""
    zeros = apply("clz", maximum(x, 1))
    return 31 - zeros, wrap(u32, x << zeros) >> 31 - bits & (1 << bits) - 1


@dataclass(frozen=True)
class ScaledLog(Pointwise):
    """`gain` times the natural logarithm of a uint32 with `bits` more bits, as int16."""

    name = "scaled_log"
    gain: int
    bits: int

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        knots = np.arange(_LOG_SEGMENTS + 1) / _LOG_SEGMENTS
        bulges = np.rint((np.log2(1 + knots) - knots) * (1 << _LOG_BITS)).astype(np.int16)
        width = (1 << _LOG_BITS) // _LOG_SEGMENTS

        def value(*index: Expr) -> Expr:
            x = wrap(u32, inputs[0][index] << self.bits)
            whole, fraction = _leading(x, _LOG_BITS)
            start, end = (constant_at("bulge", bulges, fraction // width + side) for side in range(2))
            binary = (whole << _LOG_BITS) + fraction + start + ((end - start) * (fraction % width) >> _LOG_BITS)
            natural = shift(binary * round(math.log(2) * (1 << _LOG_BITS)), _LOG_BITS, "half_up")
            scaled = wrap(u32, natural * self.gain + (1 << _LOG_BITS - 1)) >> _LOG_BITS
            return where(x > 1, minimum(scaled, i16.hi), 0)

        return [compute(out.tensor, value)]


@dataclass(frozen=True)
class GainControl(Pointwise):
    """Operands: uint32 levels, their noise, and int16 knots: a parabola of the gain for each octave of the noise."""

    name = "gain_control"
    bits: int

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, noise, knots = inputs
        require(noise.shape == x.shape and knots.shape == (GAIN_KNOTS,), f"{noise} and {knots} do not suit {x}")

        def value(*index: Expr) -> Expr:
            octave, fraction = _leading(noise[index], 10)
            constant, slope, curve = (knots[maximum(octave, 1) * 4 - 2 + term] for term in range(3))
            rise = shift(wrap(i32, ((curve * fraction >> 5) + (slope << 5)) * fraction), 15, "half_up")
            gain = where(noise[index] <= 2, knots[minimum(noise[index], 2)], wrap(i16, constant + rise))
            product = wrap(i64, x[index] * wrap(u32, gain))
            ratio = wrap(u32, product >> self.bits)
            small = within(minimum(ratio, 2 << _SNR_BITS), (0, 2 << _SNR_BITS))
            large = maximum((ratio >> _SNR_BITS - _SHRUNK_BITS) - (1 << _SHRUNK_BITS), 0)
            return where(ratio < 2 << _SNR_BITS, small * small >> 2 + 2 * _SNR_BITS - _SHRUNK_BITS, large)

        return [compute(out.tensor, value)]
