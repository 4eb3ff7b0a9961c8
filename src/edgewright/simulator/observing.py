"""What a machine records on request: where its cycles went, what it moved, and when each part was busy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from edgewright.ir.elements import Array

LANE_TRACKS = 16  # as in machine.h: a core's track is its number, and a lane's is its number plus this
SPAN = np.dtype([("track", "u4"), ("job", "u4"), ("start", "u8"), ("end", "u8")])
_SPAN_ROOM, _MISS_ROOM = 1 << 21, 1 << 25  # only the pages that are written are ever mapped


@dataclass(frozen=True)
class Observed:
    """One stretch of a run."""

    addresses: Array  # of the instructions that ran
    runs: Array  # of each, on all cores
    cycles: Array  # likewise, stalls and waits for units included
    traffic: dict[str, int]  # bytes to and from each memory; behind a cache, those of the lines that it fetched
    spans: Array  # in which a lane worked, or a core slept
    misses: Array  # the address of each access that missed the cache
    whole: bool  # whether there was room for every span and miss


class Observer:
    def __init__(self, ffi: Any, seen: Any, code_start: int, halfwords: int, memories: list[str]) -> None:
        self._seen, self._code_start, self._memories = seen, code_start, memories
        self._heat = np.zeros((halfwords, 2), np.uint64)
        self._spans, self._misses = np.zeros(_SPAN_ROOM, SPAN), np.zeros(_MISS_ROOM, np.uint32)
        seen.heat = ffi.cast("Heat *", self._heat.ctypes.data)
        seen.spans, seen.span_room = ffi.cast("Span *", self._spans.ctypes.data), _SPAN_ROOM
        seen.misses, seen.miss_room = ffi.cast("uint32_t *", self._misses.ctypes.data), _MISS_ROOM

    def take(self) -> Observed:
        """All since the last call."""
        seen, ran = self._seen, np.flatnonzero(self._heat[:, 0])
        runs, cycles = self._heat[ran].astype(np.int64).T
        observed = Observed(
            self._code_start + 2 * ran,
            runs,
            cycles,
            dict(zip(self._memories, seen.bytes)),
            self._spans[: seen.span_count].copy(),
            self._misses[: seen.miss_count].copy(),
            seen.span_count <= _SPAN_ROOM and seen.miss_count <= _MISS_ROOM,
        )
        self._heat[ran], seen.bytes, seen.span_count, seen.miss_count = 0, [0] * len(seen.bytes), 0, 0
        return observed
