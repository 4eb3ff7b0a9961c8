"""Convolutions and pools on tensors with channels first. `nn` puts them last, so each is wrapped in transposes."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from edgewright.frontends.algebra.core import Algebra, Tensor, rank_of, require_size, shape_of, type_of
from edgewright.frontends.algebra.indexing import taken
from edgewright.frontends.algebra.movement import moved, padded
from edgewright.frontends.algebra.reductions import arg_extreme, neutral
from edgewright.ir.elements import Array, f32
from edgewright.ir.operators import Conv, ConvTranspose, Operand, Pool
from edgewright.ir.operators.base import Shape, require_shape
from edgewright.ir.operators.windows import Pads, Sliding


def channels_last(g: Algebra, x: Tensor) -> Tensor:
    return moved(g, x, 1, -1)


def channels_first(g: Algebra, x: Tensor) -> Tensor:
    return moved(g, x, -1, 1)


def convolved(g: Algebra, operator: Conv, x: Tensor, w: Tensor, *bias: Tensor, like: Operand | None = None) -> Tensor:
    """The weights are [out, in / groups, window…]. Scales are kept."""
    order = (0, *range(2, rank_of(w)), 1)
    require_shape(rank_of(w) >= 3, f"weights of {shape_of(w)} have no window")
    weights = w.transpose(order) if isinstance(w, np.ndarray) else g.builder.transpose(w, order)
    return channels_first(g, g.scaled(operator, channels_last(g, x), weights, *bias, like=like))


def convolved_transposed(g: Algebra, operator: ConvTranspose, x: Tensor, w: Tensor, *bias: Tensor) -> Tensor:
    """The weights are [in, out / groups, window…]."""
    (depth, members, *window), groups = shape_of(w), operator.groups
    require_shape(groups >= 1 and depth % groups == 0, f"weights of {shape_of(w)} cannot form {groups} group(s)")
    if groups == 1:
        weights = moved(g, w, 0, -1)
    else:
        grouped = moved(g, g.reshape(w, (groups, depth // groups, members, *window)), 1, -1)
        weights = g.reshape(grouped, (groups * members, *window, depth // groups))
    return channels_first(g, g.apply(operator, channels_last(g, x), weights, *bias))


def pooled(g: Algebra, operator: Pool, x: Tensor) -> Tensor:
    return channels_first(g, (g.move if operator.kind == "max" else g.apply)(operator, channels_last(g, x)))


def ceiling_pads(space: Shape, spans: Shape, strides: Sequence[int], pads: Pads) -> Pads:
    """Enough for a last, partial window, unless it would start in the padding."""
    found = []
    for size, span, stride, (before, after) in zip(space, spans, strides, pads):
        last_start = -((span - size - before - after) // stride) * stride
        if last_start >= before + size:
            last_start -= stride
        found.append((before, max(last_start + span - before - size, 0)))
    return tuple(found)


def tap_positions(geometry: Sliding, space: Shape, window: Shape) -> list[Array]:
    """For each spatial axis, where each tap of each window lies, as [window positions…, taps…] to be broadcast."""
    results = geometry.space(Operand((1, *space, 1), f32), window)
    require_size((math.prod(results), math.prod(window)))
    places = np.indices((*results, *window), sparse=True)
    moves = zip(places, places[len(space) :], geometry.strides, geometry.dilations, geometry.pads)
    return [np.asarray(at * stride + tap * dilation - before) for at, tap, stride, dilation, (before, _) in moves]


def unfolded(g: Algebra, x: Tensor, geometry: Sliding, window: Shape, fill: float = 0) -> Tensor:
    """Every window, as [batch, channels, window positions…, taps…]."""
    places = tap_positions(geometry, shape_of(x)[2:], window)
    starts = {2 + axis: place + before for axis, (place, (before, _)) in enumerate(zip(places, geometry.pads))}
    sizes = (*shape_of(x)[:2], *np.broadcast_shapes(*(place.shape for place in places)))
    whole = padded(g, x, ((0, 0), (0, 0), *geometry.pads), fill)
    return taken(g, whole, sizes, [0, 1, *[None] * len(places)], starts, False)


def winners(g: Algebra, operator: Pool, x: Tensor, order: Literal["C", "F"] = "C") -> Tensor:
    """Where a max pool finds each result, as the position in its channel's flattened space."""
    (batch, channels, *space), taps = shape_of(x), math.prod(operator.window)
    windows = unfolded(g, x, operator, operator.window, neutral("max", type_of(x)))
    results = shape_of(windows)[2 : 2 + len(space)]
    tap = arg_extreme(g, "max", g.reshape(windows, (batch * channels, -1, taps)), 2, keep=False)
    places = np.ravel_multi_index(tap_positions(operator, tuple(space), operator.window), space, "clip", order)
    found = taken(g, places.reshape(-1, taps).astype(np.int64), shape_of(tap), [1, None], {1: tap}, False)
    return g.reshape(found, (batch, channels, *results))
