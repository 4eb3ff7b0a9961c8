"""The fast Fourier transform as kernels: Stockham's self-sorting passes, and Bluestein's chirp for large primes.

Values are floats, or int32 with twiddles of 31 fraction bits. Integers are never scaled down, so the caller must leave
room: the sum of the inputs' magnitudes stays below `INTEGER_LIMIT`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.ir.elements import Array, Element, i32
from edgewright.ir.kernel import Statement, assign, one_of
from edgewright.ir.scalar import Expr, Value, axis, const, lift, within
from edgewright.ir.tensors import Tensor, constant_at
from edgewright.ir.traverse import Linear

RADICES = (4, 2, 3, 5, 7)
INTEGER_LIMIT = (1 << 30) - 1


def _held(value: Expr) -> Expr:
    return value if value.real else within(value, (-INTEGER_LIMIT, INTEGER_LIMIT))


def _times(value: Expr, factor: Expr) -> Expr:
    """Integers take the high word of a product, which is one instruction."""
    return value * factor if value.real else (value + value) * factor >> 32


@dataclass(frozen=True)
class Complex:
    re: Expr
    im: Expr

    def __add__(self, other: Complex) -> Complex:
        return Complex(_held(self.re + other.re), _held(self.im + other.im))

    def __sub__(self, other: Complex) -> Complex:
        return Complex(_held(self.re - other.re), _held(self.im - other.im))

    def __mul__(self, factor: Complex) -> Complex:
        """Integer products are rounded down, so each part is a difference of two: their biases cancel."""
        re, crossed = _times(self.re, factor.re) - _times(self.im, factor.im), _times(self.re, factor.im)
        im = crossed + self.im * factor.re if re.real else crossed - _times(-self.im, factor.re)
        return Complex(_held(re), _held(im))

    def scaled(self, factor: float) -> Complex:
        gain = const(_factors(np.array(factor), self.re.real)[()])
        return Complex(_times(self.re, gain), _times(self.im, gain))

    def plus_and_minus_i_times(self, other: Complex) -> tuple[Complex, Complex]:
        ahead = Complex(_held(self.re - other.im), _held(self.im + other.re))
        return ahead, Complex(_held(self.re + other.im), _held(self.im - other.re))

    @property
    def swapped(self) -> Complex:
        """A forward transform between two swaps is the inverse one."""
        return Complex(self.im, self.re)


Signal = Callable[[Expr], Complex]  # a value for each position
Place = Callable[[Expr, Expr], Sequence[Value]]  # an index for a position and a part


def _factors(values: Array, real: bool) -> Array:
    if real:
        return np.where(np.abs(values) < 1e-15, 0.0, values).astype(np.float32)
    return np.clip(np.rint(values * 2.0**31), -i32.hi, i32.hi).astype(np.int64)


def _turns(numerators: Array, denominator: int) -> Array:
    return np.asarray(np.exp(-2j * np.pi * (numerators % denominator) / denominator))


def radices(length: int) -> list[int] | None:
    """The passes for a length, or None if it has a prime factor that no butterfly takes."""
    found = []
    for radix in RADICES:
        while length % radix == 0:
            found.append(radix)
            length //= radix
    return found[::-1] if length == 1 else None


def _butterfly(x: Sequence[Complex]) -> list[Complex]:
    radix = len(x)
    if radix == 2:
        return [x[0] + x[1], x[0] - x[1]]
    if radix == 4:
        even, odd = x[0] + x[2], x[1] + x[3]
        last, second = (x[0] - x[2]).plus_and_minus_i_times(x[1] - x[3])
        return [even + odd, second, even - odd, last]
    # An odd prime: mirrored inputs share their cosines, and mirrored outputs share both sums.
    half = range(1, radix // 2 + 1)
    sums, differences = [x[j] + x[-j] for j in half], [x[j] - x[-j] for j in half]
    result = [sum(sums, x[0])] * radix
    for k in half:
        angles = [2 * math.pi * j * k / radix for j in half]
        first, *others = (value.scaled(math.sin(angle)) for value, angle in zip(differences, angles))
        even = sum((value.scaled(math.cos(angle)) for value, angle in zip(sums, angles)), x[0])
        result[-k], result[k] = even.plus_and_minus_i_times(sum(others, first))
    return result


class Transforms:
    """Adds the kernels of unscaled transforms to `body`. A result must be used before the next transform starts."""

    def __init__(self, element: Element) -> None:
        self.element = element
        self.body: list[Statement] = []
        self._sides = itertools.cycle(["ping", "pong"])

    def store(self, tensor: Tensor, place: Place, axes: Sequence[Expr], values: Sequence[tuple[Expr, Complex]]) -> None:
        """One kernel that writes several values, each at its position, so that they share their arithmetic."""
        case = axis("which", 2 * len(values))
        first = values[0][0]
        position = first + one_of(case, [Linear.of(at - first).expr for at, _ in values for _ in range(2)])
        parts = [part for _, value in values for part in (value.re, value.im)]
        self.body.append(assign((case, *axes), tensor, place(position, case % 2), one_of(case, parts)))

    def forward(self, x: Signal, length: int, bins: int | None = None) -> Signal:
        """Only the first `bins` may be read."""
        passes = radices(length)
        if passes is None:
            return self._by_chirp(x, length, bins or length)
        done, strides = 1, (1, 1)
        for radix in passes:
            x, strides = self._pass(x, strides, done, radix, length // done // radix)
            done *= radix
        return x

    def inverse(self, x: Signal, length: int) -> Signal:
        result = self.forward(lambda n: x(n).swapped, length)
        return lambda n: result(n).swapped

    def of_reals(self, x: Callable[[Expr], Expr], length: int, tensor: Tensor, place: Place) -> None:
        """Store bins 0 to `length` // 2. Pairs of samples go through a transform of half an even length."""
        half, zero = length // 2, lift(0, self.element.real)
        if length % 2:
            whole, k = self.forward(lambda n: Complex(x(n), zero), length, half + 1), axis("k", half + 1)
            self.store(tensor, place, [k], [(lift(k), whole(k))])
            return
        z = self.forward(lambda n: Complex(x(n * 2), x(n * 2 + 1)), half)
        first = z(const(0))
        ends = [(0, first.re + first.im), (half, first.re - first.im)]
        self.store(tensor, place, [], [(const(at), Complex(_held(value), zero)) for at, value in ends])
        self._untangle(z, half, -1, tensor, place)

    def to_reals(self, bins: Signal, length: int) -> Signal:
        """Half the inverse of `of_reals` for an even length: value n is samples 2n and 2n + 1."""
        half, low, high = length // 2, bins(const(0)).re, bins(const(length // 2)).re
        tensor = self._scratch(half)
        self.store(tensor, _planar, [], [(const(0), Complex(low + high, low - high).scaled(0.5))])
        self._untangle(bins, half, 1, tensor, _planar)
        return self.inverse(_signal(tensor), half)

    def _untangle(self, z: Signal, half: int, sign: int, tensor: Tensor, place: Place) -> None:
        """Between a real signal's bins, and those of its even samples plus i times its odd ones."""
        if half % 2 == 0:
            middle = z(const(half // 2))
            self.store(tensor, place, [], [(const(half // 2), Complex(middle.re, -middle.im))])
        if half < 3:
            return
        k = axis("k", (half - 1) // 2)
        a, b = z(k + 1), z(half - 1 - k)
        turn = self._table(0.5j * sign * _turns(-sign * np.arange(1, k.extent + 1), 2 * half), k)
        even = Complex(_held(a.re + b.re), _held(a.im - b.im)).scaled(0.5)
        odd = Complex(_held(a.re - b.re), _held(a.im + b.im)) * turn
        mirrored = Complex(_held(even.re - odd.re), _held(odd.im - even.im))
        self.store(tensor, place, [k], [(k + 1, even + odd), (half - 1 - k, mirrored)])

    def _pass(
        self, x: Signal, strides: tuple[int, int], done: int, radix: int, left: int
    ) -> tuple[Signal, tuple[int, int]]:
        """Joins transforms of `done` bins, `radix` at a time, into `left` longer ones.

        `strides` are those of a bin and of a transform. The longer of the two goes innermost, to fill vectors.
        """
        k, m = axis("k", done), axis("m", left)
        inputs = [x(k * strides[0] + (m + j * left) * strides[1]) for j in range(radix)]
        for j in range(1, radix if done > 1 else 0):
            inputs[j] *= self._table(_turns(j * np.arange(done), done * radix), k)
        axes, strides = ((k, m), (left, 1)) if left >= done else ((m, k), (1, done * radix))
        tensor = self._scratch(done * radix * left)
        positions = [k * strides[0] + m * strides[1] + j * done * strides[0] for j in range(radix)]
        self.store(tensor, _planar, axes, list(zip(positions, _butterfly(inputs))))
        return _signal(tensor), strides

    def _by_chirp(self, x: Signal, length: int, bins: int) -> Signal:
        """The transform as a circular convolution, of any length that has room for it."""
        assert self.element.real
        size = min(odd << ((length + bins - 2) // odd).bit_length() for odd in (1, 3, 5))
        chirp = _turns(np.arange(length, dtype=np.int64) ** 2, 2 * length)
        taps = np.concatenate([chirp[:bins], np.zeros(size - bins - length + 1), chirp[:0:-1]])
        response = np.fft.fft(taps.conj()) / size
        padded, n, rest = self._scratch(size), axis("n", length), axis("n", size - length)
        self.store(padded, _planar, [n], [(n, x(n) * self._table(chirp, n))])
        self.store(padded, _planar, [rest], [(rest + length, Complex(const(0.0), const(0.0)))])
        spectrum = self.forward(_signal(padded), size)
        result = self.inverse(lambda k: spectrum(k) * self._table(response, k), size)
        return lambda k: result(k) * self._table(chirp[:bins], k)

    def _table(self, values: Array, index: Expr) -> Complex:
        parts = (_factors(part, self.element.real) for part in (values.real, values.imag))
        return Complex(*(constant_at("twiddles", part, index) for part in parts))

    def _scratch(self, length: int) -> Tensor:
        limits = None if self.element.real else (-INTEGER_LIMIT, INTEGER_LIMIT)
        return Tensor(f"{next(self._sides)}{length}", (2, length), self.element, limits=limits)


def _planar(position: Expr, part: Expr) -> tuple[Expr, Expr]:
    return part, position


def _signal(tensor: Tensor) -> Signal:
    return lambda n: Complex(tensor[0, n], tensor[1, n])
