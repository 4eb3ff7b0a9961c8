"""When each core was awake, and when each lane of a unit worked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.ir.elements import Array
from edgewright.runners.outcomes import Stretch
from edgewright.simulator.faults import lane_names
from edgewright.simulator.observing import LANE_TRACKS, SPAN


@dataclass(frozen=True)
class Track:
    """Its spans are in order, in the machine's cycles. A lane's have the numbers of their jobs."""

    name: str
    unit: str
    starts: Array
    ends: Array
    jobs: Array | None = None

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        done = np.cumsum(lengths := self.ends - self.starts)
        return np.r_[0, np.c_[self.starts, self.ends].ravel()], np.r_[0, np.c_[done - lengths, done].ravel()]

    def worked(self, edges: Sequence[float] | Array) -> Array:
        """The cycles of work between each two of these."""
        return np.diff(np.interp(edges, *self._curve))

    def worked_in(self, stretches: Sequence[Stretch]) -> int:
        if not stretches:
            return 0
        return int(self.worked([end for s in stretches for end in (s.start, s.start + s.cost.cycles)])[::2].sum())


def tracks_of(chip: Chip, stretches: Sequence[Stretch]) -> list[Track]:
    """The cores, and then the lanes that did anything."""
    if not any(stretch.observed for stretch in stretches):
        return []
    spans = np.concatenate([np.zeros(0, SPAN), *(stretch.observed.spans for stretch in stretches if stretch.observed)])
    first, last, found = stretches[0].start, stretches[-1].start + stretches[-1].cost.cycles, []

    def ends_on(track: int) -> tuple[Array, Array]:
        starts, ends = (
            np.clip(spans[end][spans["track"] == track].astype(np.int64), first, last) for end in ("start", "end")
        )
        return starts, ends

    for core in range(len(chip.cores)):
        fell_asleep, woke = ends_on(core)
        # A sleep is recorded when it ends. The other cores' last one, at the barrier, never does.
        starts, ends = np.r_[first, woke], np.r_[fell_asleep, last if core == 0 else first]
        found.append(Track(f"core {core}", CORES, starts[ends > starts], ends[ends > starts]))
    units = (unit.name for unit in chip.units for _ in unit.lanes)
    for track, (name, unit) in enumerate(zip(lane_names(chip), units), LANE_TRACKS):
        if (jobs := spans["job"][spans["track"] == track]).size:
            found.append(Track(name, unit, *ends_on(track), jobs))
    return found
