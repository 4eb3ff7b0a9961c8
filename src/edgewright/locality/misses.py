"""The misses of a nest: every line's first touch, and at each level of loops the reuse that comes too late."""

import math

import numpy as np

from edgewright.describe.core import Cache
from edgewright.ir.elements import Array
from edgewright.locality.footprints import Footprint, Streams, joined, lines, merged, swept, visited
from edgewright.locality.nests import Access, Buffer, Loop, Nest
from edgewright.locality.reuse import Body, Level, Touches, uses
from edgewright.locality.sampling import lost_reuse

_FLUSH = 1.5  # times the cache's lines: after that many, nothing older is left in any set that they use
_MOST_POINTS, _FEWEST_SETS = 1 << 16, 64


def misses(nest: Nest, cache: Cache, closely: bool = True) -> dict[Buffer, float]:
    """From an empty cache. Unless `closely`, each level is looked at in only a few places."""
    if not nest:
        return {}
    model = _Model(nest, cache)
    totals: dict[Buffer, float] = {}
    for buffer, count in zip(model.streams.buffers, model.misses(nest, closely).tolist()):
        totals[buffer] = totals.get(buffer, 0) + count
    return totals


class _Model:
    def __init__(self, nest: Nest, cache: Cache) -> None:
        self.cache, self.streams = cache, Streams(nest, cache.line)
        self.levels: list[Level] = []
        self.certain = np.zeros(len(self.streams))

    def misses(self, nest: Nest, closely: bool) -> Array:
        body, weight = self._in_some_sets(self._body(nest, ()))
        found = uses(Touches.of(body, None, self.streams), np.zeros((1, 0)), np.zeros(1), self.streams, self.cache)
        first = self.certain + weight * np.bincount(found.stream[found.missed], minlength=len(self.streams))
        return first + lost_reuse(self.levels, float(first.sum()), self.streams, self.cache, closely)

    def _in_some_sets(self, body: Body) -> tuple[Body, float]:
        """Sets are independent, so of a large cache some stand for all. An odd step avoids the strides' own rhythm."""
        sets = self.cache.sets
        step = min(body.footprint.size // _MOST_POINTS, sets // _FEWEST_SETS) | 1
        if step == 1:
            return body, 1
        kept = ((body.footprint.address / self.cache.line).astype(np.int64) % sets % step == 0).nonzero()[0]
        footprint = Footprint(*(column[kept] for column in body.footprint))
        return Body(footprint, body.part[kept], body.duration), sets / len(range(0, sets, step))

    def _body(self, nest: Nest, trips: tuple[int, ...]) -> Body:
        pieces, parts, points, time = list[Footprint](), list[Array](), list[tuple[int, float, int]](), 0
        for node in nest:
            if isinstance(node, Access):
                points += [(stream, address, time) for stream, address in self._points(node)]
                time += 1
                continue
            for piece in self._loop(node, trips):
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

    def _loop(self, loop: Loop, around: tuple[int, ...]) -> list[Footprint]:
        """Notes the loop's own level, and gives what the level above sees of it."""
        streams, trips = self.streams, loop.trips
        body = self._body(loop.body, (*around, trips))
        turn = merged(body.footprint, streams)
        own, seam = lines(turn, streams), 0
        if cut := self._ends(turn, own, trips, body.duration):
            pieces = [cut[0]]
            self.certain += math.prod(around) * streams.share * np.maximum(cut[1] - lines(cut[0], streams), 0)
        else:
            seam = trips // 2 * self._comes_back(turn, trips)
            spans = [(0, seam), (seam, trips - seam)] if seam else [(0, trips)]
            pieces = [swept(turn.turned(at, streams), count, body.duration, streams) for at, count in spans]
        if (trips > 1 or len(loop.body) > 1) and self._may_overflow(turn):
            added = cut[1] - own if cut else np.sum([lines(piece, streams) - own for piece in pieces], 0)
            self.levels.append(Level(Touches.of(body, turn, streams), (*around, trips), seam, added))
        return [piece.from_outside(streams) for piece in pieces]

    def _ends(self, turn: Footprint, own: Array, trips: int, duration: int) -> tuple[Footprint, Array] | None:
        """Of a loop that flushes the cache: its two ends, which alone matter outside it, and each stream's lines."""
        streams, flush = self.streams, _FLUSH * self.cache.size / self.cache.line
        speeds = np.minimum(np.abs(streams.stride[turn.stream]) / streams.line, 1)
        if trips < 3 or turn.size + speeds.sum() * trips <= 2 * flush:
            return None
        everything = visited(turn, own, trips, streams)
        kept = max(math.ceil((flush - own.sum()) * (trips - 1) / max((everything - own).sum(), 1e-9)), 0) + 1
        if 2 * kept >= trips:
            return None
        head = swept(turn, kept, duration, streams)
        return joined([head, head.turned(trips - kept, streams).later(kept * duration)]), everything

    def _comes_back(self, turn: Footprint, trips: int) -> bool:
        """A loop along short rows ends in lines that it left at its start, where the next rows begin."""
        line, moves = self.streams.line, np.abs(self.streams.stride[turn.stream]) * trips
        gaps = np.diff(turn.address)
        rows = (turn.stream[1:] == turn.stream[:-1]) & (gaps > line) & (gaps < moves[1:] + line) & (gaps >= moves[1:])
        return trips > 2 and bool(gaps[rows].sum() > self.cache.size // self.cache.ways)

    def _may_overflow(self, turn: Footprint) -> bool:
        """Whether two turns could bring more lines to one set than it has ways."""
        streams, way = self.streams, self.cache.size // self.cache.ways
        present, position = np.unique(turn.stream, return_inverse=True)
        low, high = np.full(len(present), np.inf), np.full(len(present), -np.inf)
        np.minimum.at(low, position, turn.address)
        np.maximum.at(high, position, turn.address)
        spans = high - low + np.abs(streams.stride[present]) + streams.line
        return bool(np.ceil(spans / way).sum() > self.cache.ways)
