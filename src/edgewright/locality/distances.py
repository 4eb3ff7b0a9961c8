"""Reuse distances: whether a line is still in its set when it is touched again."""

import numpy as np

from edgewright.ir.elements import Array


def in_order(keys: Array, limit: int) -> Array:
    """A stable order of keys below `limit`. Short ones are sorted by their digits, several times as fast."""
    return keys.astype(np.uint16 if limit <= 1 << 16 else np.int64).argsort(kind="stable")


def previous(lines: Array) -> Array:
    """For each touch, the position of the last one before it on the same line, or -1."""
    order = lines.argsort(kind="stable")
    same = lines[order[1:]] == lines[order[:-1]]
    before = np.full(len(lines), -1)
    before[order[1:]] = np.where(same, order[:-1], -1)
    return before


def evicted(before: Array, ways: int) -> Array:
    """Whether each touch finds its line gone, or never there. A set's touches are together, and in order of time.

    `oldest` is where the line at each depth of the set's stack was last touched. A touch of a line from further
    down, or of a new one, pushes the line from the depth above into that depth.
    """
    oldest = np.arange(-1, len(before) - 1)
    for _ in range(ways - 1):
        pushed = np.where(before < oldest, oldest, -1)
        oldest[1:] = np.maximum.accumulate(pushed[:-1])
    return np.asarray((before < oldest) | (before < 0))
