"""Number formats of a chip's own: how a float becomes a code, and a code a float."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgewright.ir.elements import Array, Element, f32, i32
from edgewright.ir.scalar import Expr, Value, apply, clamp, lift, minimum, to_float, to_integer
from edgewright.ir.tensors import Tensor

_FRACTION_BITS, _EXPONENT_BIAS = 23, 127  # of a float32
_MOST_BUCKETS = 1 << 13


def _power_of_two(exponent: Value) -> Expr:
    return apply("from_bits", clamp(lift(exponent) + _EXPONENT_BIAS, 1, 2 * _EXPONENT_BIAS) << _FRACTION_BITS)


@dataclass(frozen=True)
class Coding:
    """A code is a position in `values`; without any, a signed integer. Either is worth 2**exponent times that."""

    bits: int
    values: tuple[float, ...] = ()

    @property
    def element(self) -> Element:
        return Element(next(size for size in (8, 16, 32) if size >= self.bits), signed=not self.values)

    def decode(self, code: Expr, exponent: Value) -> Expr:
        if not self.values:
            return to_float(code) * _power_of_two(exponent)
        scale, position = _power_of_two(exponent), minimum(code, len(self.values) - 1)
        if scale.op == "const":
            return Tensor.holding("values", np.array(self.values, np.float32) * np.float32(scale.attr), f32)[position]
        return Tensor.holding("values", np.array(self.values, np.float32), f32)[position] * scale

    def encode(self, value: Expr, exponent: Value) -> Expr:
        """The nearest code. A tie goes to the even integer, or to the larger of two listed magnitudes."""
        if not self.values:
            own = Element(self.bits)
            return to_integer(value * _power_of_two(-lift(exponent)), "half_even", own.lo, own.hi)
        kept, lowest, codes = self._buckets
        bits = apply("bits", value)
        bucket = ((bits & i32.hi) >> _FRACTION_BITS - kept) - (lift(exponent) + lowest + _EXPONENT_BIAS) * (1 << kept)
        return Tensor.holding("codes", codes, self.element)[bits < 0, clamp(bucket + 1, 0, codes.shape[1] - 1)]

    @cached_property
    def _buckets(self) -> tuple[int, int, Array]:
        """A float's top bits choose its code, in a few integer instructions. Gives the bits of its fraction that count,
        the lowest exponent, and a code for each sign and bucket. The first bucket holds all that is smaller."""
        values, first = np.unique(np.array(self.values, np.float64), return_index=True)
        edges = (values[1:] + values[:-1]) / 2
        fractions, exponents = np.frexp(np.abs(edges[edges != 0]) if edges.any() else np.ones(1))
        lowest, span = int(exponents.min()) - 1, int(np.ptp(exponents)) + 1
        most = max(int(math.log2(_MOST_BUCKETS / span)), 0)
        kept = next((bits for bits in range(most) if not (np.ldexp(fractions, bits + 1) % 1).any()), most)
        numbers = np.arange(span << kept)
        centres = np.ldexp(1 + (numbers % (1 << kept) + 0.5) / (1 << kept), lowest + (numbers >> kept))
        centres = np.r_[2.0 ** (lowest - 1), centres]
        return kept, lowest, first[np.searchsorted(edges, np.stack([centres, -centres]))]
