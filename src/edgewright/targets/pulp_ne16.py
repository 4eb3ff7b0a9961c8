"""The PULP cluster with an NE16-class convolution engine on its scratchpad.

The array's shape, the weights' bit planes, the requantisation and the cycles are NE16's published ones. The layout of
the job registers is our own, and energies are assumed. A linear layer is the 1×1 mode on one pixel.
"""

from functools import wraps

from typing import Any

from edgewright.describe import (
    Chip, Hwpe, Memory, OneOf, Sum, Unit, axis, ceildiv, cost, i8, i16, i32, require, sat, u, u8, u16, wrap,
)  # fmt: skip
from edgewright.targets.pulp import chip as plain_cluster

SIDE, IN_LANES, OUT_LANES, FIFO = 3, 16, 32, 6  # 3×3 pixels, 16 input and 32 output channels at a time


def engine(l1: Memory) -> Unit:
    ne16 = Unit("ne16", Hwpe(0x1020_1000), costs="published")
    pointer, pad = l1.addr(), u(2)

    @ne16.command()
    def convolve(
        w: pointer, x: pointer, y: pointer, scale: pointer, shift: pointer, bias: l1.addr(align=4),
        x_pixel: u16, x_row: u(24), y_pixel: u16, y_row: u(24), oh: u16, ow: u16, ic: u16, oc: u16,
        top: pad, left: pad, bottom: pad, right: pad, fill: u8, offset: i16, bits: u(4),
        mode: OneOf("3x3", "depthwise", "1x1"), result: OneOf(i32, i8, u8),
    ) -> None:  # fmt: skip
        require((bits >= 2) & (bits <= 8), "weights have 2 to 8 bits")
        f, depthwise = 1 if mode == "1x1" else 3, mode == "depthwise"
        lanes = IN_LANES if depthwise else OUT_LANES
        k, r, c = axis(oc, lanes=lanes), axis(oh, lanes=SIDE), axis(ow, lanes=SIDE)
        d = k if depthwise else axis(ic, lanes=IN_LANES)
        i, j, b = axis(f, lanes=f), axis(f, lanes=f), axis(bits)
        channels = oc if depthwise else ic
        groups = ceildiv(channels, IN_LANES)

        # A weight is unsigned, in bit planes of 16 input channels, plus one offset for the whole layer.
        planes = l1.view(u(1), w, (1 if depthwise else oc, groups, bits, f, f, IN_LANES))
        weight = Sum(b, planes[0 if depthwise else k, d // IN_LANES, b, i, j, d % IN_LANES] << (b & 7)) + offset
        rows, columns = oh + f - 1 - top - bottom, ow + f - 1 - left - right
        X = l1.view(u8, x, (rows, columns, channels), (x_row, x_pixel, 1))
        pixel = X.get(r + i - top, c + j - left, d, outside=fill)
        value = wrap(i32, Sum((i, j) if depthwise else (i, j, d), pixel * weight))
        if result is not i32:
            scaled = wrap(i32, value * l1.view(u8, scale, (oc,))[k])
            biased = sat(i32, scaled + l1.view(i32, bias, (oc,))[k])
            value = sat(result, biased >> (l1.view(u8, shift, (oc,))[k] & 31))
        l1.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1))[r, c, k] = value

        # For each block of pixels and of output channels: load, add the offset, multiply; then scale and store.
        blocks, passes = ceildiv(oc, lanes), 1 if depthwise else groups
        load = 10 + SIDE * SIDE if f == 1 else FIFO + (SIDE + 2) ** 2
        multiply = blocks * (load + 2 * FIFO + 2) + oc * ((1 if f == 1 else bits) + depthwise)
        quantise = 0 if result is i32 else blocks * (OUT_LANES // 4 + 9 + 8) + ceildiv(oc, 4) + ceildiv(oc, 8)
        store = blocks * (4 + SIDE * SIDE * ceildiv(lanes * result.bits, 256))
        tiles = ceildiv(oh, SIDE) * ceildiv(ow, SIDE)
        cost(setup=30, cycles=tiles * (passes * multiply + quantise + store), pj=0.04)

    return ne16


@wraps(plain_cluster)  # it has the same parameters
def chip(**parameters: Any) -> Chip:
    cluster = plain_cluster(**parameters)
    return cluster.with_units(engine(cluster.memory("l1")))
