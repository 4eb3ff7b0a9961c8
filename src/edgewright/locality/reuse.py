"""The reuse that one level of a nest carries, and how much of it the cache's sets let down."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgewright.describe.core import Cache
from edgewright.ir.elements import Array
from edgewright.locality.distances import evicted, in_order, previous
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


class Uses(NamedTuple):
    """Touches with which a part starts to use a line."""

    sample: Array
    stream: Array
    missed: Array
    fresh: Array  # whether nothing here had touched the line
    carried: Array  # whether the turn before had, and nothing since


def uses(touches: Touches, turns: Array, origins: Array, streams: Streams, cache: Cache) -> Uses:
    """For each sample, a row of `turns` has the turn of each loop, and `origins` how far floating buffers moved."""
    stream, samples = touches.stream, len(turns)
    address = touches.address + turns @ streams.strides[:, : turns.shape[1]][stream].T
    inside = ((address >= streams.low[stream]) & (address < streams.high[stream])).ravel().nonzero()[0]
    address += origins[:, None] * streams.floats[stream]
    row, group = np.divmod((address / cache.line).astype(np.int64), cache.sets)
    group = (group + np.arange(samples)[:, None] * cache.sets).ravel()
    kept = inside[in_order(group[inside], samples * cache.sets)]
    before = previous(row.ravel()[kept] + group[kept] * (np.ptp(row) + 1))
    sample, touch = np.divmod(kept, len(stream))
    part, fresh = touches.part[touch], before < 0
    starts = ((fresh | (part[before] != part)) & (part >= 0)).nonzero()[0]
    carried = ~fresh[starts] & (part[before[starts]] < 0)
    return Uses(sample[starts], stream[touch[starts]], evicted(before, cache.ways)[starts], fresh[starts], carried)


class Estimate(NamedTuple):
    misses: Array  # of each stream
    variance: float  # of one sample's estimate of their sum


@dataclass(frozen=True)
class Level:
    """A loop whose turns are compared with the turns before them, at a sample of places in the nest."""

    touches: Touches
    trips: tuple[int, ...]  # of the loops around it, and then its own
    seam: int  # a turn that the level above compares with the one before it, or 0
    added: Array  # for each stream, the lines in one run that turns find new, which are counted elsewhere

    @property
    def pairs(self) -> int:
        return self.trips[-1] - 1 - bool(self.seam)

    @property
    def runs(self) -> int:
        return math.prod(self.trips[:-1])

    @property
    def places(self) -> int:
        return self.runs * max(self.pairs, 1)

    def _turns(self, samples: int, random: np.random.Generator) -> Array:
        """One place from each of that many equal stretches of the run."""
        when, columns = (np.arange(samples) + random.random(samples)) / samples, []
        if samples >= self.places:
            when = (np.arange(samples) % self.places + 0.5) / self.places
        for count in (*self.trips[:-1], max(self.pairs, 1)):
            turn, when = np.divmod(when * count, 1)
            columns.append(turn)
        own = columns[-1] + (self.trips[-1] > 1)
        return np.stack([*columns[:-1], own + (own >= self.seam) * bool(self.seam)], 1)

    def estimate(self, samples: int, streams: Streams, cache: Cache) -> Estimate:
        """Of the misses on lines that the same turn, or the one before it, has touched."""
        random = np.random.default_rng(samples)  # seeded, so that a build can be repeated
        origins = (random.permutation(samples) + random.random(samples)) / samples * (cache.size // cache.ways)
        found = uses(
            self.touches, self._turns(samples, random), origins // streams.floats.max(initial=1), streams, cache
        )

        def each(chosen: Array) -> Array:
            return np.bincount(found.stream[chosen], minlength=len(streams)) / samples

        # Few samples would misjudge how often a slow stream enters new lines, which is known.
        carried, within = each(found.carried), found.missed & ~found.fresh & ~found.carried
        reused = np.maximum((carried + each(found.fresh)) * self.pairs - self.added, 0)
        lost = each(found.carried & found.missed) / np.maximum(carried, 1e-9) * reused + each(within) * self.trips[-1]
        by_sample = np.bincount(found.sample[found.missed & ~found.fresh], minlength=samples)
        return Estimate(lost * self.runs * streams.share, float(by_sample.var()) * (self.runs * self.trips[-1]) ** 2)
