"""Sums of products with weights: convolutions and matrix products, in floats or quantised."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.ir import fixedpoint
from edgewright.ir.elements import i32
from edgewright.ir.kernel import Statement, assign, grid
from edgewright.ir.operators.base import Operand, Operator, Shape, broadcast_shape, require
from edgewright.ir.operators.windows import Sliding, space_axes
from edgewright.ir.scalar import Expr, Value, axis, lift, reduce, wrap

_MAX_PHASES = 4096  # a transposed convolution is one kernel for each phase of its strides


def _require_operands(x: Operand, w: Operand, bias: Sequence[Operand], channel_axis: int) -> None:
    require(x.element.real == w.element.real, f"{x} cannot be multiplied by {w}")
    require(w.quant is None or w.quant.axis in (None, channel_axis), "weights must be quantised by output channel")
    for b in bias:
        require(b.shape == (w.shape[channel_axis],), f"the bias is {b}, for {w.shape[channel_axis]} channels")
        require(b.element.real == x.element.real, f"the bias is {b}, for an input of {x}")


def _finish(out: Operand, inputs: Sequence[Operand], summed: Expr, channel: Value) -> Expr:
    """Add the bias, which is at the scale of the products, and bring the sum to the result's scale."""
    x, w, *bias = inputs
    require(out.element.real == summed.real, f"{x} times {w} cannot give {out}")
    for b in bias:
        summed = summed + b[channel]
    if out.element.real:
        return summed
    if out.quant is None:
        return wrap(out.element.stored, summed)
    require(w.quant is not None, "the weights have no scale")
    assert w.quant is not None
    factor = x.scale * np.array(w.quant.scales) / out.scale
    if x.element.bits == 16 and not any(b.element == i32 for b in bias):  # TFLite sums in the bias's type
        return out.stored(fixedpoint.rescale_wide(summed, factor, channel))
    return out.stored(fixedpoint.rescale(wrap(i32, summed), factor, channel))


@dataclass(frozen=True)
class _Convolution(Sliding):
    """Operands: x [batch, space…, in], weights [out, window…, in / groups], and optionally a bias [out]."""

    groups: int = 1

    def channels(self, x: Operand, w: Operand, *bias: Operand) -> int:
        require(x.rank == w.rank >= 3, f"weights of {w} do not suit an input of {x}")
        fits = self.groups >= 1 and x.shape[-1] == w.shape[-1] * self.groups and w.shape[0] % self.groups == 0
        require(fits, f"weights of {w} in {self.groups} group(s) do not suit an input of {x}")
        _require_operands(x, w, bias, 0)
        return w.shape[0]

    def kernel(
        self,
        out: Operand,
        inputs: Sequence[Operand],
        pixel: Sequence[Expr],
        taps: Sequence[Expr],
        places: tuple[Sequence[Expr], Sequence[Expr], Sequence[Expr]],
    ) -> Statement:
        """`places` holds the spatial index of the result, the input and the weights."""
        x, w, *_ = inputs
        batch, group = axis("n", out.shape[0]), axis("g", self.groups)
        member, depth = axis("k", w.shape[0] // self.groups), axis("c", w.shape[-1])
        channel = group * member.extent + member
        written, source, window = places
        summed = lift(0, x.element.real)
        if all(tap.extent for tap in taps):
            pixel_value = x.tensor.get(batch, *source, group * depth.extent + depth, outside=x.zero_point)
            summed = reduce("sum", (*taps, depth), (pixel_value - x.zero_point) * w.centred(channel, *window, depth))
        value = _finish(out, inputs, summed, channel)
        return assign((batch, *pixel, group, member), out.tensor, (batch, *written, channel), value)


@dataclass(frozen=True)
class Conv(_Convolution):
    name = "conv"

    def shape(self, *inputs: Operand) -> Shape:
        channels = self.channels(*inputs)
        return (inputs[0].shape[0], *self.space(inputs[0], inputs[1].shape[1:-1]), channels)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        pixel, taps = space_axes(out.shape[1:-1]), space_axes(inputs[1].shape[1:-1], "k")
        return [self.kernel(out, inputs, pixel, taps, (pixel, self.source(pixel, taps), taps))]

    def macs(self, out: Operand, *inputs: Operand) -> int:
        return out.size * math.prod(inputs[1].shape[1:])


@dataclass(frozen=True)
class ConvTranspose(_Convolution):
    """Input position p adds to result position p * stride + tap * dilation - before. Negative pads extend it."""

    name = "conv_transpose"

    def shape(self, *inputs: Operand) -> Shape:
        (x, w, *_), channels = inputs, self.channels(*inputs)
        self.require_geometry(x, w.shape[1:-1])
        require(math.prod(self.strides) <= _MAX_PHASES, f"the product of its strides must be at most {_MAX_PHASES:,}")
        geometry = zip(x.shape[1:-1], w.shape[1:-1], self.strides, self.dilations, self.pads)
        space = [(size - 1) * s + (k - 1) * d + 1 - sum(pad) for size, k, s, d, pad in geometry]
        require(min(space) >= 1, "the padding leaves no result")
        return (x.shape[0], *space, channels)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        """One ordinary convolution for each phase of the stride, so that no product is wasted on a gap."""
        space, window = out.shape[1:-1], inputs[1].shape[1:-1]
        body = []
        for phase in itertools.product(*(range(min(s, size)) for s, size in zip(self.strides, space))):
            geometry = list(zip(phase, self.strides, self.dilations, (before for before, _ in self.pads)))
            reaching = [
                [tap for tap in reversed(range(k)) if (first + before - tap * d) % s == 0]
                for k, (first, s, d, before) in zip(window, geometry)
            ]
            pixel = space_axes([len(range(first, size, s)) for first, size, s in zip(phase, space, self.strides)])
            taps = space_axes([len(found) for found in reaching], "k")
            written, source, weight = [], [], []
            for position, tap, found, (first, s, d, before) in zip(pixel, taps, reaching, geometry):
                last, common = max(found, default=0), math.gcd(s, d)
                written.append(position * s + first)
                source.append(position + tap * (d // common) + (first + before - last * d) // s)
                weight.append(last - tap * (s // common))
            body.append(self.kernel(out, inputs, pixel, taps, (written, source, weight)))
        return body

    def macs(self, out: Operand, *inputs: Operand) -> int:
        return math.prod(inputs[0].shape[:-1]) * inputs[1].size


@dataclass(frozen=True)
class MatMul(Operator):
    """a […, m, k] times b […, k, n], with the leading dimensions broadcast, and optionally a bias [n]."""

    name = "matmul"

    def shape(self, *inputs: Operand) -> Shape:
        a, b, *bias = inputs
        require(min(a.rank, b.rank) >= 2 and a.shape[-1] == b.shape[-2], f"{a} cannot be multiplied by {b}")
        _require_operands(a, b, bias, b.rank - 1)
        return (*broadcast_shape(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        a, b, *_ = inputs
        batch = grid(out.shape[:-2], "b")
        row, column, depth = axis("m", out.shape[-2]), axis("k", out.shape[-1]), axis("c", a.shape[-1])

        def leading(x: Operand) -> list[Value]:
            return [0 if extent == 1 else index for index, extent in zip(batch[out.rank - x.rank :], x.shape)]

        product = (a[*leading(a), row, depth] - a.zero_point) * b.centred(*leading(b), depth, column)
        value = _finish(out, inputs, reduce("sum", [depth], product), column)
        axes = (*batch, row, column)
        return [assign(axes, out.tensor, axes, value)]

    def macs(self, out: Operand, *inputs: Operand) -> int:
        return out.size * inputs[0].shape[-1]
