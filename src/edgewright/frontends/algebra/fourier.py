"""Fourier transforms. A complex tensor has a last axis of 2, (real, imaginary), which `axis` does not count.

As in NumPy, `length` cuts the axis or pads it with zeros, and only an inverse transform divides by it.
"""

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.core import Algebra, Tensor, axis_in, rank_of, shape_of
from edgewright.frontends.algebra.movement import expanded, moved, padded, selected, sliced, unsqueezed
from edgewright.ir.elements import f32
from edgewright.ir.operators.base import Operand, require, require_shape
from edgewright.ir.operators.fourier import Fourier, Frames, OverlapAdd
from edgewright.ir.operators.short_time import ShortTime

LEAST_ENVELOPE = 1e-11  # PyTorch's


def as_complex(g: Algebra, x: Tensor) -> Tensor:
    return _fitted(g, unsqueezed(g, x, -1), rank_of(x), 2)


def fft(g: Algebra, x: Tensor, axis: int = -1, length: int | None = None, inverse: bool = False) -> Tensor:
    axis = _complex_axis(x, axis)
    length = _checked(shape_of(x)[axis] if length is None else length)
    rows = moved(g, _fitted(g, x, axis, length), axis, -2)
    return moved(g, g.apply(Fourier(length, inverse), rows), -2, axis)


def rfft(g: Algebra, x: Tensor, axis: int = -1, length: int | None = None) -> Tensor:
    """Bins 0 to `length` // 2 of a real tensor."""
    axis = axis_in(axis, rank_of(x))
    length = _checked(shape_of(x)[axis] if length is None else length)
    rows = moved(g, _fitted(g, x, axis, length), axis, -1)
    return moved(g, g.apply(Fourier(length, real=True), rows), -2, axis)


def irfft(g: Algebra, x: Tensor, axis: int = -1, length: int | None = None) -> Tensor:
    """`length` real samples; by default, the even number that has these bins."""
    axis = _complex_axis(x, axis)
    length = _checked(2 * (shape_of(x)[axis] - 1) if length is None else length)
    rows = moved(g, _fitted(g, x, axis, length // 2 + 1), axis, -2)
    return moved(g, g.apply(Fourier(length, inverse=True, real=True), rows), -1, axis)


def frames(g: Algebra, x: Tensor, length: int, hop: int) -> Tensor:
    """The last axis as [frames, length]."""
    return unsqueezed(g, x, -2) if shape_of(x)[-1:] == (length,) and hop > 0 else g.move(Frames(length, hop), x)


def overlap_add(g: Algebra, x: Tensor, hop: int) -> Tensor:
    """[frames, length] as one axis."""
    return selected(g, x, -2, 0) if shape_of(x)[-2:-1] == (1,) and hop > 0 else g.apply(OverlapAdd(hop), x)


def stft(g: Algebra, x: Tensor, window: Tensor, hop: int, onesided: bool = True, is_complex: bool = False) -> Tensor:
    """[…, samples] as […, frames, bins, 2]. A frame is as long as the real `window`. Nothing is padded."""
    require_shape(rank_of(window) == 1, f"its window is {shape_of(window)}, and must have one dimension")
    require(not (onesided and is_complex), "a complex signal has no one-sided transform")
    if onesided:
        return g.apply(ShortTime(shape_of(window)[0], hop), x, window, like=Operand((), f32))
    if is_complex:
        x = moved(g, x, _complex_axis(x, -1), -1)
    cut = g.map("mul", frames(g, x, shape_of(window)[0], hop), window)
    return fft(g, moved(g, cut, -3, -1) if is_complex else as_complex(g, cut))


def istft(g: Algebra, x: Tensor, window: Tensor, hop: int, kept: range | None = None) -> Tensor:
    """The real signal whose one-sided `stft` is nearest to `x`. Of its samples, those in `kept` are given."""
    require_shape(rank_of(window) == 1, f"its window is {shape_of(window)}, and must have one dimension")
    pieces = g.map("mul", irfft(g, x, length=shape_of(window)[0]), window)
    summed = overlap_add(g, pieces, hop)
    envelope = overlap_add(g, expanded(g, g.map("mul", window, window), shape_of(pieces)[-2:]), hop)
    if kept is not None:
        summed, envelope = sliced(g, summed, {rank_of(summed) - 1: kept}), sliced(g, envelope, {0: kept})
    covered = isinstance(envelope, SSAValue) or bool(np.all(envelope >= LEAST_ENVELOPE))
    require(covered, "its windows are all zero at some sample, so the transform has no inverse")
    return g.map("mul", summed, g.map("div", 1.0, envelope))


def _complex_axis(x: Tensor, axis: int) -> int:
    require_shape(shape_of(x)[-1:] == (2,), f"{shape_of(x)} does not end in 2, as a complex tensor does")
    return axis_in(axis, rank_of(x) - 1)


def _checked(length: int) -> int:
    require_shape(length >= 1, f"a Fourier transform cannot have length {length}")
    return length


def _fitted(g: Algebra, x: Tensor, axis: int, length: int) -> Tensor:
    missing = length - shape_of(x)[axis]
    if missing <= 0:
        return sliced(g, x, {axis: range(length)})
    return padded(g, x, tuple((0, missing * (dimension == axis)) for dimension in range(rank_of(x))))
