"""Converters for the operators that work on shapes, or make a tensor from one."""

import math

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of
from edgewright.frontends.algebra.core import require_size
from edgewright.frontends.algebra.movement import expanded, joined, tiled
from edgewright.frontends.tflite.node import ANY, FLOAT, INDICES, MOVED, Converter, Node
from edgewright.frontends.varying import Count
from edgewright.ir.graph import MAX_ELEMENTS
from edgewright.ir.operators.base import broadcast_shape, require


def _shape(node: Node) -> Tensor:
    g, element, shape = node.algebra, node.result.element, node.shape(0)
    require(element.name in ("i32", "i64"), f"its result must be i32 or i64, not {element}")
    sizes: list[Tensor] = [np.array([extent], element.dtype) for extent in shape]
    if count := g.count_of(node.weights(0)):
        sizes[count.axis] = g.reshape(g.cast(count.value, element.dtype), [1])
    return joined(g, sizes, 0) if sizes else np.empty(0, element.dtype)


def sizes_of(node: Node, position: int, what: str) -> tuple[list[int], Count | None]:
    """One size may follow from the count of another tensor. That gives its bound, and the count."""
    if node.known(position) is not None or node.weights(position) not in node.builder.extremes:
        return node.integers(position, what), None
    sizes, count = node.algebra.sizes(node.value(position), f"its {what}")
    return list(sizes), count


def _spread(node: Node, x: Tensor, position: int) -> Tensor:
    g, (shape, count) = node.algebra, sizes_of(node, position, "shape")
    require_size(shape)
    whole = expanded(g, x, shape)
    require(shape_of(whole) == tuple(shape), f"{list(shape_of(x))} cannot be broadcast to {shape}")
    return g.counted(g.room_of(whole), *count) if count else whole


def _fill(node: Node) -> Tensor:
    return _spread(node, node.algebra.reshape(node.plain(1), ()), 0)


def _zeros_like(node: Node) -> Tensor:
    """Stored zeros, whatever the zero point."""
    zeros, count = np.zeros(node.shape(0), node.result.element.dtype), node.algebra.count_of(node.weights(0))
    return node.algebra.counted(zeros, *count) if count else zeros


def _broadcast_arguments(node: Node) -> Tensor:
    shapes = [tuple(node.integers(position, "shape")) for position in range(2)]
    for shape in shapes:
        require_size(shape)
    return np.array(broadcast_shape(*shapes), node.tensor(0).type)


def _range(node: Node) -> Tensor:
    """The runtimes add the step again and again, and so do we."""
    dtype, (start, step) = (
        np.dtype(node.tensor(0).type),
        (_number(node, n, what) for n, what in ((0, "start"), (2, "step"))),
    )
    count = None
    if dtype.kind == "i" and (start, step) == (0, 1):
        limits, count = sizes_of(node, 1, "limit")
        require(len(limits) == 1, "its limit must be one number")
        steps: float = limits[0]
    else:
        require(step != 0, "its step is zero")
        span = _number(node, 1, "limit") - start
        steps = -(-span // step) if dtype.kind == "i" else float(np.float32(span) / np.float32(step))
    require(0 <= steps <= MAX_ELEMENTS, f"it cannot take {steps:,} steps")
    increments = np.full(math.ceil(steps), step).astype(dtype)
    increments[:1] = start
    values = np.cumsum(increments, dtype=dtype)
    return node.algebra.counted(values, 0, count.value) if count else values


def _number(node: Node, position: int, what: str) -> float:
    values = node.constant(position, what)
    require(values.size == 1 and values.dtype == node.tensor(0).type, f"its {what} must be one {node.tensor(0).type}")
    return values.item()  # type: ignore[no-any-return]


CONVERTERS = {
    "BROADCAST_ARGS": Converter(_broadcast_arguments, INDICES, 2),
    "BROADCAST_TO": Converter(lambda node: _spread(node, node.plain(0), 1), MOVED, 2),
    "FILL": Converter(_fill, ANY, 2, data=1),
    "RANGE": Converter(_range, FLOAT + INDICES, 3),
    "RANK": Converter(lambda node: np.array(len(node.shape(0)), np.int32), MOVED),
    "SHAPE": Converter(_shape, MOVED),
    "TILE": Converter(lambda node: tiled(node.algebra, node.plain(0), node.integers(1, "repeats")), MOVED, 2),
    "ZEROS_LIKE": Converter(_zeros_like, ANY),
}
