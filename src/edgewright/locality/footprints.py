"""Footprints: the lines that a piece of a nest touches, each with the times of its first and its last touch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgewright.ir.elements import Array
from edgewright.locality.nests import Buffer, Nest, accesses

_MOST_POINTS = 1 << 16  # made at once, before those that share a line are merged


class Streams:
    """Bytes of one buffer that the loops around them move together. Each array has an entry for each stream.

    Seen from outside its innermost loop, a stream is part of its `outer` one.
    """

    def __init__(self, nest: Nest, line: int) -> None:
        shares: dict[tuple[Buffer, tuple[float, ...]], float] = {}
        for buffer, strides, share in dict.fromkeys((a.buffer, a.strides, share) for a, share in accesses(nest)):
            for key in ((buffer, strides[:depth]) for depth in range(len(strides) + 1)):
                shares[key] = max(shares.get(key, 0), share)
        keys, deepest = list(shares), max(len(strides) for _, strides in shares)
        self.line, self.numbers = line, {key: number for number, key in enumerate(keys)}
        self.share = np.array(list(shares.values()))
        self.buffers = [buffer for buffer, _ in keys]
        self.outer = np.array([self.numbers[buffer, strides[:-1]] for buffer, strides in keys])
        # A result that is written over an input moves through the same lines, which count once.
        firsts: dict[tuple[object, ...], int] = {}
        self.alias = np.array(
            [firsts.setdefault((b.layer, b.address, strides), n) for n, (b, strides) in enumerate(keys)]
        )
        self.strides = np.array([strides + (0,) * (deepest - len(strides)) for _, strides in keys], float)
        self.stride = np.array([strides[-1] if strides else 0 for _, strides in keys], float)
        self.low, self.high, self.floats = np.array(
            [(b.address, b.address + b.size, b.floats) for b in self.buffers], float
        ).T
        # What lies outside a buffer is masked. Inside a window its share accounts for that.
        windowed = (self.share < 1) & (self.outer != np.arange(len(keys)))
        self.low[windowed], self.high[windowed] = -np.inf, np.inf
        # Every move of a stream is a multiple of its grain, so it meets the borders of lines only that far apart.
        self.grains = [math.gcd(line, b.floats, *(1 if s % 1 else int(s) for s in strides)) for b, strides in keys]
        self.straddles = np.array(self.grains) < line

    def __len__(self) -> int:
        return len(self.buffers)


class Footprint(NamedTuple):
    """Points, with the loops around them at their first turns. No line is touched that does not hold one."""

    stream: Array
    address: Array
    first: Array
    last: Array

    @property
    def size(self) -> int:
        return len(self.stream)

    def later(self, time: int) -> Footprint:
        return Footprint(self.stream, self.address, self.first + time, self.last + time)

    def turned(self, turns: int, streams: Streams) -> Footprint:
        """The same work, that many turns on in the innermost loop."""
        return self._replace(address=self.address + streams.stride[self.stream] * turns)

    def from_outside(self, streams: Streams) -> Footprint:
        return merged(self._replace(stream=streams.outer[self.stream]), streams)


def joined(parts: Sequence[Footprint]) -> Footprint:
    return parts[0] if len(parts) == 1 else Footprint(*map(np.concatenate, zip(*parts)))


def _by_line(footprint: Footprint, line: int) -> tuple[Array, Array]:
    """An order of the points in which those of one stream and one line are together, and where each group starts."""
    keys = (footprint.stream << 44) + np.floor(footprint.address / line).astype(np.int64)
    order = keys.argsort(kind="stable")
    keys, starts = keys[order], np.ones(len(keys), bool)
    starts[1:] = keys[1:] != keys[:-1]
    return order, starts.nonzero()[0]


def merged(footprint: Footprint, streams: Streams) -> Footprint:
    """One point for each line; or its lowest and its highest, if a move could put a border between them."""
    order, starts = _by_line(footprint, streams.line)
    stream, address = footprint.stream[order[starts]], footprint.address[order]
    low, high = np.minimum.reduceat(address, starts), np.maximum.reduceat(address, starts)
    first = np.minimum.reduceat(footprint.first[order], starts)
    last = np.maximum.reduceat(footprint.last[order], starts)
    needed = streams.straddles[stream] & (high > low)
    # The next line's lowest point may be near enough to stand in.
    needed[:-1] &= (stream[1:] != stream[:-1]) | (low[1:] - low[:-1] > streams.line)
    lows = Footprint(stream, low, first, last)
    twice = needed.nonzero()[0]
    return joined([lows, Footprint(stream[twice], high[twice], first[twice], last[twice])]) if len(twice) else lows


def lines(footprint: Footprint, streams: Streams) -> Array:
    """How many each stream has."""
    footprint = footprint._replace(stream=streams.alias[footprint.stream])
    order, starts = _by_line(footprint, streams.line)
    return np.bincount(footprint.stream[order[starts]], minlength=len(streams))


def swept(turn: Footprint, trips: Array | int, duration: int, streams: Streams) -> Footprint:
    """A loop's footprint, from that of one turn. A stream that moves slowly is looked at only once a line."""
    stride = streams.stride[turn.stream]
    skip = np.maximum(streams.line // np.maximum(np.abs(stride), 1e-9), 1).astype(np.int64)
    end = np.zeros_like(skip) + (trips - 1)
    counts = np.where(stride == 0, 1, -(-end // skip) + 1)
    if isinstance(trips, int) and trips > 3 and counts.sum() > _MOST_POINTS:
        half = merged(swept(turn, trips - trips // 2, duration, streams), streams)
        return joined([half, half.turned(trips // 2, streams).later(trips // 2 * duration)])
    point = np.repeat(np.arange(turn.size), counts)
    skip, end = skip[point], end[point]
    turns = np.minimum((np.arange(len(point)) - (counts.cumsum() - counts)[point]) * skip, end)
    until = np.minimum(turns + skip - 1, end)
    address = turn.address[point] + stride[point] * turns
    return Footprint(
        turn.stream[point], address, turn.first[point] + turns * duration, turn.last[point] + until * duration
    )


def visited(turn: Footprint, own: Array, trips: int, streams: Streams) -> Array:
    """For each stream, the lines that a loop's turns touch, counted again where it comes back to them much later."""
    stride, stream = np.abs(streams.stride), streams.alias[turn.stream]
    # After a period a stream is back at the same place in a line. A fast stream of many lines has met every place.
    period = streams.line // np.gcd(np.maximum(stride, 1).astype(np.int64), streams.line)
    period = np.where(stride % 1, streams.line / np.maximum(stride, 1e-9), period)
    period = np.where(stride < streams.line, period, np.minimum(period, 16 * streams.line // np.maximum(own, 1)))
    period = np.clip(period, 1, trips - 1).astype(np.int64)
    whole, rest = np.divmod(trips - 1, period)
    in_period, in_rest = (lines(swept(turn, n[stream] + 1, 0, streams), streams) for n in (period, rest))
    size, count = streams.high - streams.low, in_rest + whole * (in_period - own)
    # A stream that runs further than its buffer is masked for the rest of the way.
    return np.asarray(count * np.minimum(size / np.maximum(stride * (trips - 1), 1), 1))
