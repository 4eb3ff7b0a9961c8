"""The geometry of sliding windows, and pooling. Tensors are channels-last: batch, space…, channels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from edgewright.ir import fixedpoint
from edgewright.ir.kernel import Statement, assign
from edgewright.ir.operators.base import Operand, Operator, Shape, require, require_alike
from edgewright.ir.scalar import ONE, Expr, axis, divide, maximum, reduce, to_float, within, wrap

Pads = tuple[tuple[int, int], ...]

_LEAST_FRACTION_BITS, _MOST_FRACTION_BITS = 8, 23  # of a quantised mean, which must fit in 32 bits


def space_axes(extents: Sequence[int], prefix: str = "") -> tuple[Expr, ...]:
    return tuple(axis(prefix + name, extent) for name, extent in zip("zyx"[-len(extents) :], extents))


def same_padding(size: int, span: int, stride: int) -> int:
    """The padding in all that gives ceil(size / stride) windows. It is negative if they leave elements over."""
    return (size - 1) // stride * stride + span - size


@dataclass(frozen=True)
class Sliding(Operator):
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: Pads  # before and after, for each spatial dimension

    def require_geometry(self, x: Operand, window: Shape) -> None:
        rank = x.rank - 2
        require(1 <= rank <= 3, f"{x} must have one to three spatial dimensions")
        lengths = {len(part) for part in (window, self.strides, self.dilations, self.pads)}
        require(lengths == {rank}, f"the window, strides, dilations and pads must each cover {rank} dimensions")
        require(min(*window, *self.strides, *self.dilations) >= 1, "the window, strides and dilations must be positive")

    def space(self, x: Operand, window: Shape) -> Shape:
        self.require_geometry(x, window)
        geometry = zip(x.shape[1:-1], window, self.strides, self.dilations, self.pads)
        space = tuple((size + sum(pad) - (k - 1) * d - 1) // s + 1 for size, k, s, d, pad in geometry)
        require(min(space) >= 1, f"a window of {window} does not fit in {x}")
        return space

    def source(self, pixel: Sequence[Expr], taps: Sequence[Expr]) -> list[Expr]:
        geometry = zip(pixel, taps, self.strides, self.dilations, self.pads)
        return [position * s + tap * d - before for position, tap, s, d, (before, _) in geometry]


@dataclass(frozen=True)
class Pool(Sliding):
    """Padding never wins a maximum. An average divides by the taps on the input and on its `counted` padding."""

    name = "pool"
    kind: Literal["max", "average", "sum"]
    window: Shape
    counted: Pads = ()

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        return (*x.shape[:1], *self.space(x, self.window), *x.shape[-1:])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        batch, channel = axis("n", out.shape[0]), axis("c", out.shape[-1])
        pixel, taps = space_axes(out.shape[1:-1]), space_axes(self.window, "k")
        source = self.source(pixel, taps)
        index = (batch, *source, channel)
        if self.kind == "max":
            require_alike(x, out)
            value = reduce("max", taps, x.tensor.get(*index, outside=-math.inf if x.element.real else x.element.lo))
        elif self.kind == "sum":
            require(x.quant is None, "quantised values can be averaged over a window, but not summed")
            value = reduce("sum", taps, x.tensor.get(*index, outside=0.0 if x.element.real else 0))
            value = value if value.real else wrap(out.element.stored, value)
        else:
            value = self._average(out, x, index, taps, self._count(x, source, taps))
        axes = (batch, *pixel, channel)
        return [assign(axes, out.tensor, axes, value)]

    def _count(self, x: Operand, source: Sequence[Expr], taps: Sequence[Expr]) -> Expr:
        count = ONE
        counted = self.counted or ((0, 0),) * len(taps)
        for position, tap, size, (before, after) in zip(source, taps, x.shape[1:-1], counted):
            inside = (position >= -before) & (position < size + after)
            count = count * (tap.extent if inside is ONE else reduce("sum", [tap], inside))
        return maximum(count, 1)

    def _average(self, out: Operand, x: Operand, index: Sequence[Expr], taps: Sequence[Expr], count: Expr) -> Expr:
        if x.element.real:
            return reduce("sum", taps, x.tensor.get(*index, outside=0.0)) / to_float(count)
        require(x.quant is not None, "an average of integers needs their scale")
        if (x.quant, x.element) == (out.quant, out.element) and not any(map(any, self.counted)):
            # TFLite averages the stored values, so its ties depend on the zero point.
            mean = divide(reduce("sum", taps, x.tensor.get(*index, outside=0)), count, "half_away")
            return within(mean, (x.element.lo, x.element.hi))
        summed = reduce("sum", taps, x.tensor.get(*index, outside=x.zero_point) - x.zero_point)
        ratio = x.scale / out.scale
        bits = max(math.frexp(ratio)[1] + 2, _LEAST_FRACTION_BITS)  # the mean is kept to a quarter of a result's step
        require(bits <= _MOST_FRACTION_BITS, "its result's scale is too small for its input's")
        return out.stored(fixedpoint.rescale(divide(summed << bits, count, "half_away"), ratio / (1 << bits)))
