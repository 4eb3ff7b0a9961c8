"""Fourier transforms, and cutting a signal into frames and joining it again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgewright.ir.elements import f32, i32
from edgewright.ir.fft import Complex, Signal, Transforms
from edgewright.ir.kernel import Statement, Steps, assign, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, require, require_alike, require_shape
from edgewright.ir.scalar import Expr, axis, lift, minimum, reduce, sat, where
from edgewright.ir.tensors import Tensor

MAX_LENGTH = 1 << 20  # the twiddles are stored, and are about as many


def for_each(row: Expr, body: Sequence[Statement]) -> list[Statement]:
    return [Steps(row, tuple(body))] if row.extent > 1 else list(body)


@dataclass(frozen=True)
class Fourier(Operator):
    """The discrete Fourier transform of each row, in float32. The inverse divides by `length`.

    A complex row is [length, 2], as (real, imaginary). With `real`, samples are [length] and bins [length // 2 + 1, 2];
    the inverse then ignores the imaginary parts that a real signal's bins cannot have.
    """

    name = "fourier"
    length: int
    inverse: bool = False
    real: bool = False

    def _rows(self) -> tuple[Shape, Shape]:
        """The shapes of a row of the operand and of the result."""
        sides = ((self.length,), (self.length // 2 + 1, 2)) if self.real else ((self.length, 2), (self.length, 2))
        return sides[self.inverse], sides[not self.inverse]

    def shape(self, *inputs: Operand) -> Shape:
        (x,), (taken, given) = inputs, self._rows()
        require(self.length <= MAX_LENGTH, f"a Fourier transform takes at most {MAX_LENGTH:,} points")
        require_shape(x.shape[-len(taken) :] == taken, f"{x} does not suit a transform of length {self.length}")
        return (*x.shape[: -len(taken)], *given)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), (taken, given), length = inputs, self._rows(), self.length
        require(x.element == out.element == f32, f"a Fourier transform takes float32, not {x}")
        row, transforms = axis("r", x.size // math.prod(taken)), Transforms(f32)
        source, result = replace(x.tensor, shape=(row.extent, *taken)), replace(out.tensor, shape=(row.extent, *given))

        def signal(n: Expr) -> Complex:
            return Complex(source[row, n, 0], source[row, n, 1])

        if self.real and self.inverse:
            self._to_reals(transforms, signal, result, row)
        elif self.real:
            transforms.of_reals(lambda n: source[row, n], length, result, lambda k, part: (row, k, part))
        else:
            k = axis("k", length)
            value = (transforms.inverse if self.inverse else transforms.forward)(signal, length)(k)
            value = value.scaled(1 / length if self.inverse else 1)
            transforms.store(result, lambda k, part: (row, k, part), [k], [(lift(k), value)])
        return for_each(row, transforms.body)

    def _to_reals(self, transforms: Transforms, bins: Signal, result: Tensor, row: Expr) -> None:
        length = self.length
        if length % 2 == 0:
            n = axis("n", length // 2)
            pair = transforms.to_reals(bins, length)(n).scaled(2 / length)
            transforms.store(result, lambda n, part: (row, n * 2 + part), [n], [(lift(n), pair)])
            return

        def doubled(k: Expr) -> Complex:
            """Each bin stands for its mirror image too, which adds the same to the real part."""
            value, kept = bins(minimum(k, length // 2)), (k > 0) & (k <= length // 2)
            return Complex(where(kept, value.re * 2.0, where(k > 0, 0.0, value.re)), where(kept, value.im * 2.0, 0.0))

        n = axis("n", length)
        samples = transforms.inverse(doubled, length)
        transforms.body.append(assign([n], result, (row, n), samples(n).re * (1 / length)))


@dataclass(frozen=True)
class Frames(Operator):
    """The last axis as [frames, length]: runs that start `hop` apart. Samples that fill no frame are left out."""

    name = "frames"
    length: int
    hop: int

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(min(self.length, self.hop) >= 1, "a frame's length and hop must be positive")
        require_shape(x.rank > 0 and x.shape[-1] >= self.length, f"{x} is shorter than a frame of {self.length}")
        return (*x.shape[:-1], (x.shape[-1] - self.length) // self.hop + 1, self.length)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require_alike(x, out)
        return [compute(out.tensor, lambda *index: x[*index[:-2], index[-2] * self.hop + index[-1]])]


@dataclass(frozen=True)
class OverlapAdd(Operator):
    """The sum of [frames, length] laid out `hop` apart along one axis. Integers saturate."""

    name = "overlap_add"
    hop: int

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(self.hop >= 1, "a frame's hop must be positive")
        require_shape(x.rank >= 2, f"{x} does not hold frames")
        return (*x.shape[:-2], (x.shape[-2] - 1) * self.hop + x.shape[-1])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        require(x.element in (f32, i32), f"only float32 and int32 frames can be added, not {x}")
        back = axis("back", -(-x.shape[-1] // self.hop))

        def value(*index: Expr) -> Expr:
            place = (*index[:-1], index[-1] // self.hop - back, index[-1] % self.hop + back * self.hop)
            total = reduce("sum", [back], x.tensor.get(*place, outside=0))
            return total if total.real else sat(i32, total)

        return [compute(out.tensor, value)]
