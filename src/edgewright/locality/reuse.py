"""The reuse that one level of a nest carries, and how much of it the cache's sets let down."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgewright.describe.core import Cache
from edgewright.ir.elements import Array
from edgewright.locality.distances import evicted, previous
from edgewright.locality.footprints import Footprint, Streams


class Body(NamedTuple):
    """One turn of a loop, in parts: single accesses, and inner loops. Reuse inside a part is an inner level's."""

    footprint: Footprint
    part: Array  # of each point
    duration: int


class Touches(NamedTuple):
    """In order of time. Those of the turn before have the part -1."""

    stream: Array
    address: Array
    part: Array

    @staticmethod
    def of(body: Body, before: Footprint | None, streams: Streams) -> "Touches":
        now, again = body.footprint, (body.footprint.last > body.footprint.first).nonzero()[0]
        pieces = [
            (now.stream, now.address, body.part, now.first),
            (now.stream[again], now.address[again], body.part[again], now.last[again]),
        ]
        if before is not None:
            before = before.turned(-1, streams)
            pieces.append((before.stream, before.address, np.full(before.size, -1), before.last - body.duration))
        stream, address, part, time = map(np.concatenate, zip(*pieces))
        order = time.argsort(kind="stable")
        return Touches(stream[order], address[order], part[order])


class Missed(NamedTuple):
    """Touches that start a part's use of a line, and do not find it."""

    sample: Array
    stream: Array
    fresh: Array  # whether nothing here had touched the line
    carried: Array  # whether the turn before had


def missed(touches: Touches, turns: Array, origins: Array, streams: Streams, cache: Cache) -> Missed:
    """For each sample, a row of `turns` has the turn of each loop, and `origins` how far floating buffers moved."""
    stream, samples = touches.stream, len(turns)
    moves = turns @ streams.strides[stream, : turns.shape[1]].T
    address = (touches.address + moves).ravel()
    inside = (address.reshape(moves.shape) >= streams.low[stream]) & (address.reshape(moves.shape) < streams.high[stream])
    sample, touch = inside.nonzero()
    floats = streams.floats[stream[touch]]
    line = ((address[inside.ravel()] + origins[sample] * floats) / cache.line).astype(np.int64)
    group = sample * cache.sets + line % cache.sets
    # Short keys are sorted by their digits, which is several times as fast.
    order = group.astype(np.uint16 if samples * cache.sets <= 1 << 16 else np.int64).argsort(kind="stable")
    sample, touch = sample[order], touch[order]
    before = previous(line[order] // cache.sets + (group[order] << 32))
    lost = evicted(before, cache.ways).nonzero()[0]
    fresh, earlier = before[lost] < 0, touches.part[touch[before[lost]]]
    starts = fresh | (earlier != touches.part[touch[lost]])
    lost = lost[starts]
    return Missed(sample[lost], stream[touch[lost]], fresh[starts], earlier[starts] < 0)


@dataclass(frozen=True)
class Level:
    """A loop whose turns are compared with the turns before them, at a sample of places in the nest."""

    touches: Touches
    trips: tuple[int, ...]  # of the loops around it, and then its own
    runs: float  # of the whole loop
    seam: int  # a turn that the level above compares with the one before it, or 0

    @property
    def _pairs(self) -> int:
        return self.trips[-1] - 1 - bool(self.seam)

    @property
    def turns(self) -> float:
        return self.runs * self.trips[-1]

    def sampled(self, samples: int, streams: Streams, cache: Cache) -> tuple[Array, Array]:
        """The misses of each stream on lines that were touched before, and each sample's estimate of their sum."""
        random = np.random.default_rng(samples)
        counts = np.array([*self.trips[:-1], max(self._pairs, 1), cache.size // cache.ways])
        # Each loop's turns are covered evenly, and paired with the other loops' at random.
        ranks = random.random((samples, len(counts))).argsort(0)
        places = ((ranks + random.random(ranks.shape)) / samples * counts).astype(np.int64)
        turns, origins = places[:, :-1], places[:, -1]
        turns[:, -1] += 1 + (0 < self.seam < self.trips[-1] - 1) * (turns[:, -1] + 1 >= self.seam)
        found = missed(self.touches, np.minimum(turns, np.array(self.trips) - 1), origins, streams, cache)
        weights = np.where(found.carried, self._pairs, self.trips[-1]) * ~found.fresh * self.runs
        by_stream = np.bincount(found.stream, weights, len(streams)) / samples
        return by_stream, np.bincount(found.sample, weights, samples)
