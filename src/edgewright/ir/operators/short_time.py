"""The short-time Fourier transform, a frame at a time: in float32, or from int16 to int32 with no floats."""

import math
from dataclasses import dataclass, replace

import numpy as np

from edgewright.ir.elements import Array, f32, i16, i32
from edgewright.ir.fft import INTEGER_LIMIT, Complex, Place, Transforms, radices
from edgewright.ir.kernel import Statement, assign
from edgewright.ir.levels import bit_length
from edgewright.ir.operators.base import Operand, Operator, Shape, require, require_shape
from edgewright.ir.operators.fourier import MAX_LENGTH, Frames, for_each
from edgewright.ir.scalar import Expr, axis, clamp, lift, reduce, to_float, within
from edgewright.ir.tensors import Tensor, constant_at, read

_ROOM = 0.999  # of the integers' range; the rest is for rounding


def spectrum_scale(pcm_scale: float, window: Array) -> float:
    """The finest step of an int32 spectrum at which no signal overflows. Even and odd samples are summed apart."""
    sizes = np.abs(window.astype(np.float64))
    reach = 2 * max(sizes[::2].sum(), sizes[1::2].sum(), 2 * sizes.max())
    return float(np.float32(pcm_scale * -i16.lo * reach / (INTEGER_LIMIT * _ROOM)))


@dataclass(frozen=True)
class ShortTime(Operator):
    """Operands: […, samples] and a window, which zeros extend to `length`. Gives […, frames, length // 2 + 1, 2].

    Samples may have a scale. An int32 result has that of `spectrum_scale`.
    """

    name = "short_time"
    length: int
    hop: int

    def shape(self, *inputs: Operand) -> Shape:
        x, window = inputs
        require(self.length <= MAX_LENGTH, f"a Fourier transform takes at most {MAX_LENGTH:,} points")
        require_shape(window.rank == 1 and window.size <= self.length, f"{window} is no window for {self.length}")
        return (*Frames(window.size, self.hop).shape(x)[:-1], self.length // 2 + 1, 2)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, window = inputs
        require(out.element == f32 or out.scale == spectrum_scale(x.scale, window.values), f"{out} has another scale")
        row, frame = axis("r", math.prod(x.shape[:-1])), axis("f", out.shape[-3])
        result = replace(out.tensor, shape=(row.extent, *out.shape[-3:]))
        body = self.transform(x, window, row, frame, result, lambda k, part: (row, frame, k, part))
        return for_each(row, for_each(frame, body))

    def transform(
        self, x: Operand, window: Operand, row: Expr, frame: Expr, result: Tensor, place: Place
    ) -> list[Statement]:
        """One frame. The window is applied as the first pass reads."""
        source, transforms = replace(x.tensor, shape=(row.extent, x.shape[-1])), Transforms(result.element)
        require(window.element == f32 and not x.zero_point, f"{x} cannot be windowed by {window}")
        require(x.element in (f32, i16), f"a Fourier transform takes float32, not {x}")
        factors = None if window.data is None else np.pad(window.values, (0, self.length - window.size))
        if x.element == i16:
            assert factors is not None
            factors = factors.astype(np.float64) * x.scale
            if not result.element.real:
                require(radices(self.length) is not None, f"{self.length} has a prime factor above 7")
                factors = np.rint(factors / spectrum_scale(x.scale, window.values) * 2**17).astype(np.int64)

        def windowed(n: Expr) -> Expr:
            sample = read(source, (row, frame * self.hop + n), n < window.size)
            factor = window.tensor.get(n, outside=0) if factors is None else constant_at("window", factors, n)
            if factor.real:
                return (sample if sample.real else to_float(sample)) * factor
            return (within(sample << 16, (i32.lo, i32.hi)) * factor >> 32) + 1 >> 1

        transforms.of_reals(windowed, self.length, result, place)
        return transforms.body


def frame_scale(bin_scale: float, length: int, window: Array) -> float:
    """The finest step of the frames that `IntegerInverse` can give."""
    return float(np.float32(bin_scale * 4 * (2 / length) * 2 * np.abs(window).max() / _ROOM))


@dataclass(frozen=True)
class IntegerInverse(Operator):
    """The first samples of the inverse real transform of int32 bins, times a window: […, bins, 2] to […, window].

    Each frame is scaled down by what its own bins sum to, so that no spectrum overflows. The result saturates.
    """

    name = "integer_inverse"
    length: int

    def shape(self, *inputs: Operand) -> Shape:
        x, window = inputs
        require_shape(x.shape[-2:] == (self.length // 2 + 1, 2), f"{x} does not suit a length of {self.length}")
        return (*x.shape[:-2], window.size)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x, window), half = inputs, self.length // 2
        require(self.length % 2 == 0 and radices(half) is not None, f"{self.length} is odd, or has a large factor")
        row, term = axis("r", out.size // window.size), axis("c", 2 * half + 2)
        source = replace(x.tensor, shape=(row.extent, term.extent))
        result = replace(out.tensor, shape=(row.extent, window.size))
        exponent, transforms = Tensor("exponent", (1,), i32, limits=(0, MAX_LENGTH.bit_length() + 2)), Transforms(i32)
        total = reduce("sum", [term], within(source[row, term] ^ source[row, term] >> 31, (0, i32.hi)))
        transforms.body.append(assign([], exponent, [0], bit_length(total >> 30)))
        bits = exponent[0]

        def bins(k: Expr) -> Complex:
            return Complex(*((source[row, k * 2 + part] >> 1 >> bits) + 1 >> 1 for part in range(2)))

        pairs = transforms.to_reals(bins, self.length)
        factors = np.rint(window.values.astype(np.float64) * x.scale * 4 / half / out.scale * 2**32).astype(np.int64)
        for part in range(min(2, window.size)):
            n = axis("n", (window.size + 1 - part) // 2)
            sample = (pairs(lift(n)).re, pairs(lift(n)).im)[part]
            limit = i32.hi >> bits
            value = clamp(sample * constant_at("window", factors[part::2], n) >> 32, -limit, limit)
            transforms.body.append(assign([n], result, (row, n * 2 + part), within(value << bits, (-i32.hi, i32.hi))))
        return for_each(row, transforms.body)
