"""Reshaping, slicing, joining and padding."""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, axes_in, fourier, rank_of, shape_of
from edgewright.frontends.algebra.core import Number, positions_along
from edgewright.frontends.algebra.indexing import gathered, patched, put_along, window_at
from edgewright.frontends.algebra.movement import (
    PadMode,
    expanded,
    joined,
    moved,
    padded,
    selected,
    sliced,
    squeezed,
    stacked,
    tiled,
    triangle,
    unsqueezed,
)
from edgewright.frontends.pytorch.call import Call, axes_of, axis_of, converts
from edgewright.frontends.pytorch.numbers import Scalar, as_array, calculated, limits_of
from edgewright.frontends.pytorch.operators.creation import sized
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import Shape, require

_PAD_MODES: dict[str, PadMode] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap", "constant": "constant"}


@converts("view _unsafe_view", live=("size",), moves=True)
def view(g: Call, x: Tensor, size: Sequence[Scalar] | None = None) -> Tensor:
    """Without a size, it is given a type."""
    return g.reinterpret(x, g.declared) if size is None else reshape(g, x, size)


@converts("reshape _reshape_alias", live=("shape", "size"), moves=True)
def reshape(
    g: Call, x: Tensor, shape: Sequence[Scalar] = (), size: Sequence[Scalar] = (), stride: object = None
) -> Tensor:
    """A size that depends on data must end up where the model has it, or has -1."""
    free = (axis for axis, extent in enumerate(shape or size) if isinstance(extent, SSAValue) or extent == -1)
    return g.reshape(x, g.shape, next(free, None))


@converts("squeeze", moves=True)
def squeeze(g: Call, x: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    return x if shape_of(x) == g.shape else squeezed(g, x, [a for a in axes_of(x, dim) if shape_of(x)[a] == 1])


@converts("unsqueeze", moves=True)
def unsqueeze(g: Call, x: Tensor, dim: int) -> Tensor:
    return unsqueezed(g, x, dim)


@converts("permute", moves=True)
def permute(g: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return g.transpose(x, axes_in(dims, rank_of(x)))


@converts("transpose t", moves=True)
def transpose(g: Call, x: Tensor, dim0: int = 0, dim1: int = -1) -> Tensor:
    swap = {axis_of(x, dim0): axis_of(x, dim1), axis_of(x, dim1): axis_of(x, dim0)}
    return g.transpose(x, [swap.get(axis, axis) for axis in range(rank_of(x))])


@converts("expand", live=("size",), moves=True)
def expand(g: Call, x: Tensor, size: Sequence[Scalar]) -> Tensor:
    return sized(g, expanded(g, x, g.shape), size)


@converts("prims.broadcast_in_dim", moves=True)
def broadcast(g: Call, x: Tensor, shape: Shape, broadcast_dimensions: Sequence[int]) -> Tensor:
    sizes = dict(zip(broadcast_dimensions, shape_of(x)))
    return expanded(g, g.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), shape)


@converts("repeat", moves=True)
def repeat(g: Call, x: Tensor, repeats: Sequence[int]) -> Tensor:
    return tiled(g, g.reshape(x, (1,) * (len(repeats) - rank_of(x)) + shape_of(x)), repeats)


def _length(g: Call, x: Tensor, axis: int) -> Scalar:
    count = g.count_of(x)
    return count.value if count and count.axis == axis else shape_of(x)[axis]


def _from_start(g: Call, position: Scalar, length: Scalar) -> Scalar:
    """A position that may count from the end."""
    negative = calculated(g, "lt", position, 0)
    if negative is False:
        return position
    return calculated(g, "sym_ite", negative, calculated(g, "add", position, length), position)


@converts("select", live=("index",), moves=True)
def select(g: Call, x: Tensor, dim: int, index: Scalar) -> Tensor:
    axis = axis_of(x, dim)
    position = _from_start(g, index, _length(g, x, axis))
    return gathered(g, x, position, axis) if isinstance(position, SSAValue) else selected(g, x, axis, int(position))


@converts("slice", live=("start", "end"), moves=True)
def slice_(g: Call, x: Tensor, dim: int, start: Scalar | None, end: Scalar | None, step: int) -> Tensor:
    axis = axis_of(x, dim)
    size, length = shape_of(x)[axis], _length(g, x, axis)
    if not any(isinstance(number, SSAValue) for number in (start, end, length)):
        return sliced(g, x, {axis: range(size)[start:end:step]})  # type: ignore[index]
    to_the_end = end is None or (isinstance(end, int) and end >= size)
    if isinstance(start, int | None) and not start and to_the_end and step == 1:
        return x
    first, last = (
        calculated(g, "min", calculated(g, "max", _from_start(g, position, length), 0), length if is_end else size)
        for position, is_end in ((0 if start is None else start, False), (size if end is None else end, True))
    )
    span = calculated(g, "sub", last, first)
    count = span if step == 1 else calculated(g, "floordiv", calculated(g, "add", span, step - 1), step)
    most = int((limits_of(g, last) or (0, size))[1])
    if isinstance(first, SSAValue):
        room = gathered(
            g, g.room_of(x) if isinstance(length, SSAValue) else x, g.map("add", first, np.arange(0, most, step)), axis
        )
    else:
        room = sliced(g, g.room_of(x) if isinstance(length, SSAValue) else x, {axis: range(int(first), most, step)})
    require(not g.count_of(room), "two of its result's sizes would depend on data")
    return g.counted(room, axis, as_array(count))


@converts("narrow", live=("start",), moves=True)
def narrow(g: Call, x: Tensor, dim: int, start: Scalar | Array, length: int) -> Tensor:
    axis = axis_of(x, dim)
    first = _from_start(g, start.item() if isinstance(start, np.ndarray) else start, _length(g, x, axis))
    if isinstance(first, SSAValue):
        return window_at(g, x, {axis: first}, g.shape)
    return sliced(g, x, {axis: range(int(first), int(first) + length)})


@converts("split split_with_sizes unsafe_split unsafe_split_with_sizes", moves=True)
def split(g: Call, x: Tensor, dim: int, split_size: object = None, split_sizes: object = None) -> list[Tensor]:
    axis = axis_of(x, dim)
    g.require_fixed(x, axis)
    ends = np.cumsum([shape[axis] for shape in g.shapes]).tolist()
    return [sliced(g, x, {axis: range(start, end)}) for start, end in zip([0, *ends], ends)]


@converts("unbind", moves=True)
def unbind(g: Call, x: Tensor, dim: int) -> list[Tensor]:
    g.require_fixed(x, axis_of(x, dim))
    return [selected(g, x, dim, position) for position in range(len(g.shapes))]


@converts("cat", moves=True)
def cat(g: Call, tensors: Sequence[Tensor], dim: int) -> Tensor:
    return joined(g, [g.typed(x) for x in tensors if shape_of(x) != (0,) or len(g.shape) == 1], dim)


@converts("stack", moves=True)
def stack(g: Call, tensors: Sequence[Tensor], dim: int) -> Tensor:
    return stacked(g, [g.typed(x) for x in tensors], dim)


@converts("flip", moves=True)
def flip(g: Call, x: Tensor, dims: Sequence[int]) -> Tensor:
    return sliced(g, x, {axis: range(shape_of(x)[axis])[::-1] for axis in axes_of(x, dims) if dims})


@converts("roll", moves=True)
def roll(g: Call, x: Tensor, shifts: Sequence[int], dims: Sequence[int]) -> Tensor:
    x = x if dims else g.reshape(x, [math.prod(g.shape)])
    for shift, dim in zip(shifts, dims or [0]):
        positions = range(shape_of(x)[axis := axis_of(x, dim)])
        cut = -shift % max(len(positions), 1)
        x = joined(g, [sliced(g, x, {axis: positions[cut:]}), sliced(g, x, {axis: positions[:cut]})], axis)
    return g.reshape(x, g.shape)


def _pads(x: Tensor, amounts: Sequence[int]) -> tuple[tuple[int, int], ...]:
    """Torch lists them from the last axis."""
    return ((0, 0),) * (rank_of(x) - len(amounts) // 2) + tuple(zip(amounts[::2], amounts[1::2]))[::-1]


@converts("pad constant_pad_nd")
def pad(g: Call, x: Tensor, pad: Sequence[int], mode: str = "constant", value: Number | None = None) -> Tensor:
    return padded(g, x, _pads(x, pad), g.typed(value or 0), _PAD_MODES[mode])


@converts(*(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3)), moves=True)
def pad_from_inside(g: Call, x: Tensor, padding: Sequence[int]) -> Tensor:
    return padded(g, x, _pads(x, padding), 0, "reflect" if g.name.startswith("reflection") else "edge")


@converts("unfold", moves=True)
def unfold(g: Call, x: Tensor, dimension: int, size: int, step: int) -> Tensor:
    axis = axis_of(x, dimension)
    return moved(g, fourier.frames(g, moved(g, x, axis, -1), size, step), -2, axis)


@converts("tril triu", moves=True)
def triangular(g: Call, x: Tensor, diagonal: int) -> Tensor:
    return triangle(g, x, g.name == "triu", np.array(diagonal))


@converts("slice_scatter")
def slice_scatter(g: Call, x: Tensor, src: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    kept = range(shape_of(x)[axis := axis_of(x, dim)])[start:end:step]
    if len(kept) == shape_of(x)[axis]:
        return src
    g.require_fixed(x, axis)
    patch = g.typed(g.room_of(src))
    return put_along(
        g,
        x,
        np.broadcast_to(positions_along(shape_of(src), axis) * step + kept.start, shape_of(src)),
        patch,
        axis,
        "replace",
    )


@converts("select_scatter")
def select_scatter(g: Call, x: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    axis = axis_of(x, dim)
    position = as_array(_from_start(g, index, _length(g, x, axis)))
    return patched(g, x, unsqueezed(g, g.typed(g.room_of(src)), axis), {axis: position})
