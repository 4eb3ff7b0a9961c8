"""Constants that are stored sparse: a tree of dense and compressed dimensions, perhaps cut into blocks."""

import numpy as np

from edgewright.frontends.tflite.flatbuffer import Damaged, Table
from edgewright.ir.elements import Array

_INDEX_CODES = {1: "i", 2: "H", 3: "B"}


def _require(condition: object) -> None:
    if not condition:
        raise Damaged("a sparse tensor's indices do not suit its shape")


def _indices(level: Table, slot: int) -> Array:
    code, vector = _INDEX_CODES.get(level.number(slot, "B")), level.table(slot + 1)
    return np.array(vector.numbers(0, code) if vector and code else (), np.int64)


def positions_of(sparsity: Table, shape: tuple[int, ...], most: int) -> Array:
    """Where each of the stored values, of which there are at `most` so many, lies in the flat dense tensor."""
    order, blocked, levels, rank = sparsity.numbers(0, "i"), sparsity.numbers(1, "i"), sparsity.tables(2), len(shape)
    _require(sorted(order) == list(range(rank + len(blocked))) and len(levels) == len(order))
    _require(len(set(blocked)) == len(blocked) and set(blocked) <= set(range(rank)))
    extents, strides = list(shape), [int(np.prod(shape[axis + 1 :])) for axis in range(rank)]
    for number, axis in enumerate(blocked):
        block = levels[order.index(rank + number)].number(1, "i")
        _require(block >= 1 and shape[axis] % block == 0)
        extents.append(block)
        strides.append(strides[axis])
        extents[axis], strides[axis] = shape[axis] // block, strides[axis] * block
    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels):
        if level.number(0, "b"):
            segments, found = _indices(level, 2), _indices(level, 4)
            _require(len(segments) == len(positions) + 1 and (segments[0], segments[-1]) == (0, len(found)))
            _require((np.diff(segments) >= 0).all() and ((found >= 0) & (found < extents[axis])).all())
            positions = positions.repeat(np.diff(segments)) + found * strides[axis]
        else:
            _require(level.number(1, "i") == extents[axis] and len(positions) * extents[axis] <= max(most, 1 << 24))
            positions = (positions[:, None] + np.arange(extents[axis]) * strides[axis]).ravel()
    return positions
