"""The misses of a nest: every line's first touch, and at each level of loops the reuse that comes too late."""

import math

import numpy as np

from edgewright.describe.core import Cache
from edgewright.ir.elements import Array
from edgewright.locality.footprints import Footprint, Streams, growth, joined, lines, merged, swept
from edgewright.locality.nests import Access, Buffer, Loop, Nest
from edgewright.locality.reuse import Body, Level, Touches, missed

_FLUSH = 1.5  # times the cache's lines: after that many, nothing older is left in any set that they use
_FIRST_LOOK, _CLOSER_LOOK = 1 << 10, 1 << 15  # touches that are examined for one level
_TOLERANCE = 0.004  # of all misses: the standard error at which a level gets a closer look


def misses(nest: Nest, cache: Cache) -> dict[Buffer, float]:
    """From an empty cache."""
    if not nest:
        return {}
    model = _Model(nest, cache)
    totals: dict[Buffer, float] = {}
    for buffer, count in zip(model.streams.buffers, model.misses(nest).tolist()):
        totals[buffer] = totals.get(buffer, 0) + count
    return totals


class _Model:
    def __init__(self, nest: Nest, cache: Cache) -> None:
        self.cache, self.streams = cache, Streams(nest, cache.line)
        self.levels: list[Level] = []
        self.certain = np.zeros(len(self.streams))

    def misses(self, nest: Nest) -> Array:
        streams, cache = self.streams, self.cache
        touches = Touches.of(self._body(nest, (), 1), None, streams)
        found = missed(touches, np.zeros((1, 0)), np.zeros(1), streams, cache)
        counts = self.certain + np.bincount(found.stream, minlength=len(streams))
        looks = [level.sampled(max(_FIRST_LOOK // len(level.touches.part), 2), streams, cache) for level in self.levels]
        allowed = _TOLERANCE * (counts.sum() + sum(by_stream.sum() for by_stream, _ in looks))
        for level, (by_stream, estimates) in zip(self.levels, looks):
            # Even where no sample missed, the next one might.
            wanted = max(estimates.var(ddof=1) / allowed**2, level.turns / allowed / 2)
            samples = int(min(wanted, _CLOSER_LOOK // len(level.touches.part)))
            counts += level.sampled(samples, streams, cache)[0] if samples > 1.5 * len(estimates) else by_stream
        return counts

    def _body(self, nest: Nest, trips: tuple[int, ...], runs: float) -> Body:
        pieces, parts, points, time = list[Footprint](), list[Array](), list[tuple[int, float, int]](), 0
        for node in nest:
            if isinstance(node, Access):
                points += [(stream, address, time) for stream, address in self._points(node)]
                time += 1
                continue
            for piece in self._loop(node, trips, runs):
                pieces.append(piece.later(time))
                parts.append(np.full(piece.size, time))
                time += int(piece.last.max()) + 1
        if points:
            stream, address, times = map(np.array, zip(*points))
            pieces.append(Footprint(stream, address.astype(float), times, times))
            parts.append(times)
        return Body(joined(pieces), np.concatenate(parts), time)

    def _points(self, access: Access) -> list[tuple[int, float]]:
        stream, start = self.streams.numbers[access.buffer, access.strides], access.buffer.address + access.offset
        grain, end = self.streams.grains[stream], access.width - 1
        if start % grain + end < grain:
            return [(stream, start)]
        return [(stream, start + offset) for offset in (*range(0, end, self.cache.line), end)]

    def _loop(self, loop: Loop, around: tuple[int, ...], runs: float) -> list[Footprint]:
        """Notes the loop's own level, and gives what the level above sees of it."""
        streams, trips, runs = self.streams, loop.trips, runs * loop.share
        body = self._body(loop.body, (*around, trips), runs * trips)
        turn = merged(body.footprint, streams)
        ends = self._ends(turn, trips, body.duration, runs)
        seam = trips // 2 if ends is None and self._comes_back(turn, trips) else 0
        if self._may_overflow(turn):
            self.levels.append(Level(Touches.of(body, turn, streams), (*around, trips), runs, seam))
        if ends is not None:
            return [ends.from_outside(streams)]
        spans = [(0, seam), (seam, trips - seam)] if seam else [(0, trips)]
        return [swept(turn.turned(at, streams), n, body.duration, streams).from_outside(streams) for at, n in spans]

    def _ends(self, turn: Footprint, trips: int, duration: int, runs: float) -> Footprint | None:
        """Of a loop that flushes the cache, only the two ends matter outside it. The lines in between all miss."""
        streams, flush = self.streams, _FLUSH * self.cache.size / self.cache.line
        speeds = np.minimum(np.abs(streams.stride[turn.stream]) / streams.line, 1)
        if trips < 3 or turn.size + speeds.sum() * trips <= 2 * flush:
            return None
        own, added = growth(turn, trips, streams)
        kept = max(math.ceil((flush - own.sum()) / max(added.sum(), 1e-9)), 0) + 1
        if 2 * kept >= trips:
            return None
        head = swept(turn, kept, duration, streams)
        ends = joined([head, head.turned(trips - kept, streams).later(kept * duration)])
        self.certain += runs * np.maximum(own + added * (trips - 1) - lines(ends, streams), 0)
        return ends

    def _comes_back(self, turn: Footprint, trips: int) -> bool:
        """A loop along short rows ends in lines that it left at its start, where the next rows begin."""
        line, moves = self.streams.line, np.abs(self.streams.stride[turn.stream]) * trips
        gaps = np.diff(turn.address)
        rows = (turn.stream[1:] == turn.stream[:-1]) & (gaps > line) & (gaps < moves[1:] + line) & (gaps >= moves[1:])
        return trips > 2 and int(rows.sum()) > self.cache.ways

    def _may_overflow(self, turn: Footprint) -> bool:
        """Whether two turns could bring more lines to one set than it has ways."""
        streams, way = self.streams, self.cache.size // self.cache.ways
        present, position = np.unique(turn.stream, return_inverse=True)
        low, high = np.full(len(present), np.inf), np.full(len(present), -np.inf)
        np.minimum.at(low, position, turn.address)
        np.maximum.at(high, position, turn.address)
        spans = high - low + np.abs(streams.stride[present]) + streams.line
        return bool(np.ceil(spans / way).sum() > self.cache.ways)
