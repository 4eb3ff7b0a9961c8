"""The real Fourier transform of TensorFlow Lite Micro's signal library, in int16 or int32, bit for bit.

It is a complex transform of half the length, in radix 4 and at most one radix 2. Each pass divides by its radix.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from edgewright.ir.elements import Array, Element, i16, i32
from edgewright.ir.kernel import Statement, Steps, assign, one_of
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.scalar import ZERO, Expr, Value, axis, shift, wrap
from edgewright.ir.tensors import Tensor, constant_at


class _Number(NamedTuple):
    """Sums wrap only where they are stored or scaled."""

    re: Expr
    im: Expr

    def plus(self, other: "_Number") -> "_Number":
        return _Number(self.re + other.re, self.im + other.im)

    def minus(self, other: "_Number") -> "_Number":
        return _Number(self.re - other.re, self.im - other.im)

    def conjugate(self) -> "_Number":
        return _Number(self.re, -self.im)


@dataclass(frozen=True)
class _Arithmetic:
    element: Element
    inverse: bool

    def wrapped(self, z: _Number) -> _Number:
        return _Number(*(wrap(self.element, part) for part in z))

    def _rounded(self, *products: Expr) -> _Number:
        return self.wrapped(_Number(*(shift(product, self.element.bits - 1, "half_up") for product in products)))

    def divided(self, z: _Number, by: int) -> _Number:
        return self._rounded(*(part * (self.element.hi // by) for part in self.wrapped(z)))

    def turned(self, z: _Number, angles: Array, at: Value) -> _Number:
        phases, z = angles if self.inverse else -angles, self.wrapped(z)
        tables = (np.floor(0.5 + self.element.hi * f(phases)).astype(self.element.dtype) for f in (np.cos, np.sin))
        cos, sin = (constant_at("twiddle", table, at) for table in tables)
        return self._rounded(z.re * cos - z.im * sin, z.re * sin + z.im * cos)

    def butterfly(self, given: list[_Number], span: int, at: Expr) -> list[_Number]:
        radix = len(given)
        first, *rest = (self.divided(z, radix) for z in given)
        angles = 2 * math.pi * np.arange(span) / (radix * span)
        rest = [self.turned(z, angles * number, at) for number, z in enumerate(rest, 1)]
        if radix == 2:
            return [first.plus(rest[0]), first.minus(rest[0])]
        even, odd = first.plus(rest[1]), rest[0].plus(rest[2])
        near, far = first.minus(rest[1]), rest[0].minus(rest[2])
        across = _Number(-far.im, far.re) if self.inverse else _Number(far.im, -far.re)
        return [even.plus(odd), near.plus(across), even.minus(odd), near.minus(across)]


@dataclass(frozen=True)
class MicroFourier(Operator):
    """[rows, length] samples to [rows, length + 2], each bin's real and then its imaginary part; or back."""

    name = "micro_fourier"
    inverse: bool

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(x.rank == 2 and x.element in (i16, i32), f"{x} must be a matrix of int16 or int32")
        length = x.shape[1] - 2 * self.inverse
        require(length >= 4 and length.bit_count() == 1, f"its length is {length}, and must be a power of two from 4")
        return (x.shape[0], length if self.inverse else length + 2)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, result = (replace(t.tensor, shape=(t.shape[0], t.shape[1] // 2, 2)) for t in (inputs[0], out))
        size, row, maths = min(x.shape[1], result.shape[1]), axis("r", x.shape[0]), _Arithmetic(x.element, self.inverse)
        work = [Tensor(name, (1, size, 2), x.element) for name in ("ping", "pong")]
        radices = [2] * (size.bit_length() % 2 == 0) + [4] * ((size.bit_length() - 1) // 2)
        body = _untangled(maths, x, row, work[1], ZERO) if self.inverse else []
        source, span = (work[1], ZERO) if self.inverse else (x, row), 1
        order = np.arange(size).reshape(radices).T.ravel()  # the digits of each position, reversed
        for number, radix in enumerate(radices):
            target = (result, row) if self.inverse and span * radix == size else (work[number % 2], ZERO)
            block, at, case = axis("b", size // (span * radix)), axis("j", span), axis("case", 2 * radix)
            places = [(block * radix + leg) * span + at for leg in range(radix)]
            places = places if number else [constant_at("order", order, place) for place in places]
            values = maths.butterfly([_read(*source, place) for place in places], span, at)
            value = one_of(case, [part for z in values for part in maths.wrapped(z)])
            place = (block * radix + case // 2) * span + at
            body.append(assign((block, at, case), target[0], (target[1], place, case % 2), value))
            source, span = target, span * radix
        body += [] if self.inverse else _untangled(maths, *source, result, row)
        return [Steps(row, tuple(body))] if row.extent > 1 else body


def _read(tensor: Tensor, row: Expr, place: Value) -> _Number:
    return _Number(tensor[row, place, 0], tensor[row, place, 1])


def _untangled(maths: _Arithmetic, source: Tensor, row: Expr, target: Tensor, to: Expr) -> list[Statement]:
    """Between the transform of the samples taken in pairs, and their own. Bins k and size - k go together."""
    size, part = min(source.shape[1], target.shape[1]), axis("case", 2)

    def stored(axes: tuple[Expr, ...], place: Value, z: _Number) -> Statement:
        return assign((*axes, part), target, (to, place, part), one_of(part, list(maths.wrapped(z))))

    if maths.inverse:
        first, last = source[row, 0, 0], source[row, size, 0]
        body = [stored((), 0, maths.divided(_Number(first + last, first - last), 2))]
    else:
        re, im = maths.divided(_read(source, row, 0), 2)
        body = [stored((), 0, _Number(re + im, ZERO)), stored((), size, _Number(re - im, ZERO))]
    k = axis("k", size // 2)
    low, high = (maths.divided(z, 2) for z in (_read(source, row, k + 1), _read(source, row, size - 1 - k).conjugate()))
    even = maths.wrapped(low.plus(high))
    odd = maths.turned(low.minus(high), math.pi * (np.arange(1, k.extent + 1) / size + 0.5), k)
    pair = [even.plus(odd), even.minus(odd).conjugate()]
    pair = pair if maths.inverse else [_Number(*(wrap(i32, value) >> 1 for value in z)) for z in pair]
    return [*body, stored((k,), k + 1, pair[0]), stored((k,), size - 1 - k, pair[1])]
