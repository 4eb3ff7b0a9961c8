"""One run of a program, with all that the page says of each layer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from edgewright.analysis.instructions import Repertoire
from edgewright.artifact import Artifact, LayerInfo
from edgewright.describe.chip import Chip
from edgewright.describe.units import CORES
from edgewright.errors import EdgewrightError
from edgewright.ir.elements import Array
from edgewright.profile import LayerProfile, Profile
from edgewright.program import Program
from edgewright.report.tracks import tracks_of
from edgewright.runners.outcomes import Stretch


@dataclass
class Row:
    """A layer, over all its passes."""

    number: int
    info: LayerInfo
    cost: LayerProfile
    time: float  # cycles; on a native target, microseconds
    share: float
    stretches: list[Stretch] = field(default_factory=list)

    def detail(self, name: str, default: Any = None) -> Any:
        return self.info.details.get(name, default)

    @property
    def in_floats(self) -> bool:
        return any(text.startswith("f") for text in self.detail("inputs", ()))

    @cached_property
    def traffic(self) -> Counter[str]:
        return sum((Counter(s.observed.traffic) for s in self.stretches if s.observed), Counter())

    @property
    def instructions(self) -> int:
        return sum(stretch.cost.instructions for stretch in self.stretches)

    @property
    def misses(self) -> int:
        return sum(stretch.observed.misses.size for stretch in self.stretches if stretch.observed)

    @property
    def predicted_misses(self) -> int:
        return sum(count for _, count in self.detail("misses", ()))


class Study:
    def __init__(self, program: Program, inputs: Sequence[Array] | None, bounded: bool = True) -> None:
        self.artifact: Artifact = program._artifact
        self.chip: Chip = program._chip
        self.on_random_input = inputs is None
        self.profile: Profile
        self.profile, measured = program._observed(inputs)
        self.stretches = measured.stretches
        self.counts_cycles, self.is_observed = self.profile.cycles is not None, self.chip.core.is_riscv
        times = [cost.latency_us if cost.cycles is None else cost.cycles for cost in self.profile.layers]
        self.time, self.longest = sum(times) or 1, max(times, default=0) or 1
        self.rows = [
            Row(number, info, cost, time, time / self.time)
            for number, (info, cost, time) in enumerate(zip(self.artifact.layers, self.profile.layers, times))
        ]
        for stretch in (stretch for stretch in self.stretches if stretch.layer is not None):
            self.rows[stretch.layer or 0].stretches.append(stretch)
        self.predicts_misses = any("misses" in row.info.details for row in self.rows)
        self.tracks = tracks_of(self.chip, self.stretches)
        self.lanes = [track for track in self.tracks if track.unit != CORES]
        self.units = list(dict.fromkeys([CORES, *(row.info.unit for row in self.rows), *(t.unit for t in self.lanes)]))
        self.worst_case: int | str
        try:
            self.worst_case = program.worst_case() if bounded else ""
        except EdgewrightError as refusal:
            self.worst_case = str(refusal)

    @property
    def time_unit(self) -> str:
        return "cycles" if self.counts_cycles else "µs"

    def timed(self, time: float) -> str:
        return f"{time:,.0f}" if self.counts_cycles else f"{time:,.1f}"

    def colour(self, unit: str) -> str:
        """A class of the style sheet."""
        return f"unit{min(self.units.index(unit), 7)}"

    @cached_property
    def used_memories(self) -> list[str]:
        return [memory.name for memory in self.chip.memories if any(row.traffic[memory.name] for row in self.rows)]

    def busy(self, row: Row) -> dict[str, float]:
        """The share of a layer's time in which the cores finished an instruction, and in which each lane worked."""
        if not self.is_observed:
            return {}
        time = row.time or 1
        lanes = {lane.name: lane.worked_in(row.stretches) / time for lane in self.lanes}
        return {
            "cores" if len(self.chip.cores) > 1 else CORES: row.instructions / time / len(self.chip.cores),
            **lanes,
        }

    def unit_cycles(self, row: Row) -> int:
        """Those of the busiest lane of the layer's own unit."""
        return max((lane.worked_in(row.stretches) for lane in self.lanes if lane.unit == row.info.unit), default=0)

    @cached_property
    def core_peak(self) -> float:
        """Products of bytes in a cycle, on all the cores, as the description has them."""
        core = self.chip.core
        dots = (dot.width * dot.lanes / dot.command.cycles for dot in Repertoire(core).dots.values())
        plain = core.cycles.vector_bits / 32 if core.vectors else 1 / max(core.cycles.mul, 1)
        return max([plain, *dots]) * len(self.chip.cores)

    @cached_property
    def peaks(self) -> dict[str, float]:
        """MACs a cycle. A unit's depends on the layer's shape, so it is the most that it reached while it worked."""
        found = {CORES: self.core_peak} if self.counts_cycles else {}
        for row in (row for row in self.rows if row.info.unit != CORES and self.unit_cycles(row)):
            found[row.info.unit] = max(found.get(row.info.unit, 0), row.cost.macs / self.unit_cycles(row))
        return found

    def utilisation(self, row: Row) -> float | None:
        peak = self.peaks.get(row.info.unit)
        return row.cost.macs / row.time / peak if peak and row.time and row.cost.macs else None
