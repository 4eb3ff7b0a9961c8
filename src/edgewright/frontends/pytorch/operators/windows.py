"""Convolutions and pools."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of
from edgewright.frontends.algebra.indexing import gathered, taken
from edgewright.frontends.algebra.movement import unsqueezed
from edgewright.frontends.algebra.reductions import arg_extreme, reduced
from edgewright.frontends.algebra.resizing import resampled
from edgewright.frontends.algebra.windows import ceiling_pads, convolved, convolved_transposed, pooled, winners
from edgewright.frontends.pytorch.call import Call, converts
from edgewright.ir.elements import Array
from edgewright.ir.operators import Conv, ConvTranspose, Pool
from edgewright.ir.operators.base import Shape, require

Amounts = int | Sequence[int]


def _each(amounts: Amounts, rank: int) -> tuple[int, ...]:
    """One number stands for all the axes."""
    listed = (amounts,) if isinstance(amounts, int) else tuple(amounts)
    return listed * rank if len(listed) == 1 else listed


def _batched(g: Call, x: Tensor, rank: int) -> Tensor:
    return x if rank_of(x) == rank + 2 else unsqueezed(g, x, 0)


@converts("convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d")
def convolution(
    g: Call, x: Tensor, weight: Tensor, bias: Tensor | None, stride: Amounts, padding: Amounts | str, dilation: Amounts,
    groups: int, transposed: bool = False, output_padding: Amounts = 0,
) -> Tensor:  # fmt: skip
    rank, biases = rank_of(weight) - 2, [] if bias is None else [bias]
    x, strides, dilations = _batched(g, x, rank), _each(stride, rank), _each(dilation, rank)
    if isinstance(padding, str):
        totals = [(taps - 1) * gap * (padding == "same") for taps, gap in zip(shape_of(weight)[2:], dilations)]
        pads = tuple((total // 2, total - total // 2) for total in totals)
    else:
        pads = tuple((pad, pad) for pad in _each(padding, rank))
    if not transposed and "transpose" not in g.name:
        return g.reshape(convolved(g, Conv(strides, dilations, pads, groups), x, weight, *biases), g.shape)
    pads = tuple((before, after - extra) for (before, after), extra in zip(pads, _each(output_padding, rank)))
    return g.reshape(
        convolved_transposed(g, ConvTranspose(strides, dilations, pads, groups), x, weight, *biases), g.shape
    )


def _rank(g: Call) -> int:
    return int(g.name.partition("pool")[2][0])


def _pool(
    g: Call, x: Tensor, kind: Literal["max", "average"], kernel_size: Amounts, stride: Amounts, padding: Amounts,
    dilation: Amounts, ceil_mode: bool, counts_pads: bool = False,
) -> Pool:  # fmt: skip
    window, strides, dilations = (
        _each(amounts, _rank(g)) for amounts in (kernel_size, stride or kernel_size, dilation)
    )
    stated = tuple((pad, pad) for pad in _each(padding, _rank(g)))
    spans = tuple((taps - 1) * gap + 1 for taps, gap in zip(window, dilations))
    pads = ceiling_pads(shape_of(x)[2:], spans, strides, stated) if ceil_mode else stated
    return Pool(strides, dilations, pads, kind, window, stated if counts_pads and any(map(any, stated)) else ())


@converts(*(f"max_pool{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_with_indices")))
def max_pool(
    g: Call, x: Tensor, kernel_size: Amounts, stride: Amounts, padding: Amounts, dilation: Amounts, ceil_mode: bool
) -> list[Tensor]:
    x = _batched(g, x, _rank(g))
    operator = _pool(g, x, "max", kernel_size, stride, padding, dilation, ceil_mode)
    return [g.reshape(find(g, operator, x), g.shape) for find in (pooled, winners)[: len(g.shapes)]]


@converts("avg_pool1d avg_pool2d avg_pool3d")
def average_pool(
    g: Call, x: Tensor, kernel_size: Amounts, stride: Amounts, padding: Amounts, ceil_mode: bool,
    count_include_pad: bool, divisor_override: int | None = None,
) -> Tensor:  # fmt: skip
    x = _batched(g, x, _rank(g))
    operator = _pool(g, x, "average", kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    if divisor_override is None:
        return g.reshape(pooled(g, operator, x), g.shape)
    means = pooled(g, replace(operator, counted=operator.pads), x)
    return g.reshape(g.map("mul", means, math.prod(operator.window) / divisor_override), g.shape)


def _bins(size: int, count: int) -> tuple[Array, Array]:
    """The positions in each bin, of which a short one repeats its last, and whether each is a new one."""
    starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
    positions = starts[:, None] + np.arange((ends - starts).max())
    return np.minimum(positions, ends[:, None] - 1), positions < ends[:, None]


@converts(
    *(f"adaptive_{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)),
    "_adaptive_avg_pool2d _adaptive_avg_pool3d",
)
def adaptive_pool(g: Call, x: Tensor, output_size: Amounts) -> list[Tensor]:
    rank, averages = _rank(g), "avg" in g.name
    x, counts = _batched(g, x, rank), g.shape[-rank:]
    space = shape_of(x)[2:]
    require(not (count := g.count_of(x)) or count.axis < 2, "the size of an axis that it pools depends on data")
    if set(counts) == {1}:
        result = reduced(g, "mean" if averages else "max", x, range(2, 2 + rank))
    elif all(size % count == 0 for size, count in zip(space, counts)):
        window = tuple(size // count for size, count in zip(space, counts))
        result = pooled(g, Pool(window, (1,) * rank, ((0, 0),) * rank, "average" if averages else "max", window), x)
    else:
        result = x
        for axis, (positions, fresh) in enumerate(map(_bins, space, counts), 2):
            if averages:
                result = resampled(g, result, axis, positions, fresh / fresh.sum(1, keepdims=True))
            else:
                result = reduced(g, "max", gathered(g, result, positions, axis), [axis + 1], keep=False)
    return [g.reshape(part, g.shape) for part in ([result] if averages else [result, _adaptive_winners(g, x, counts)])]


def _adaptive_winners(g: Call, x: Tensor, counts: Shape) -> Tensor:
    (batch, channels, *space), rank = shape_of(x), len(counts)
    places = [
        np.expand_dims(_bins(size, count)[0], [other for other in range(2 * rank) if other % rank != axis])
        for axis, (size, count) in enumerate(zip(space, counts))
    ]
    flat = np.ravel_multi_index(places, space).reshape(math.prod(counts), -1)
    tap = arg_extreme(g, "max", gathered(g, g.reshape(x, (batch, channels, -1)), flat, 2), 3, keep=False)
    return taken(g, flat.astype(np.int64), shape_of(tap), [2, None], {1: tap}, False)
