"""For one kernel: every way to run it, each in its best tiles, and the choice among them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from edgewright.describe.units import CORES
from edgewright.goals import Goals
from edgewright.ir.kernel import Kernel
from edgewright.ir.pins import PinRefused, Pins
from edgewright.ir.scalar import Expr
from edgewright.ir.traverse import stored_constants
from edgewright.matching.refusal import Refused
from edgewright.rewrites.transform import cheaper
from edgewright.schedule.pinning import in_order
from edgewright.system.arrays import OnFabric, on_fabrics
from edgewright.system.cores import rereads
from edgewright.system.nests import Nest
from edgewright.system.offers import Offers, Sums
from edgewright.system.offloading import OnUnit, ways_for
from edgewright.system.reasons import Reasons
from edgewright.system.sketches import Choice, NoRoom, Sketch, tile_sizes
from edgewright.system.stages import femtojoules, total_cycles
from edgewright.system.takeovers import Takeover
from edgewright.system.tiling import Tiling
from edgewright.system.ways import OnCores, Surroundings

Way = OnCores | OnUnit | OnFabric
_CLOSE = 1.4  # ways whose rough cycles are within this of the best are built, and compared in earnest
_MAX_ATTEMPTS = 8


@dataclass(frozen=True)
class Plan:
    way: Way | Takeover
    nest: Nest

    @property
    def cycles(self) -> float:
        return total_cycles(self.nest.stages, self.nest.tiling.count, self.nest.serial)

    @property
    def picojoules(self) -> float:
        chip = self.nest.hardware.chip
        return femtojoules(self.nest.stages, self.nest.tiling.count) / 1000 + self.cycles / chip.mhz * chip.leakage_uw

    @property
    def title(self) -> str:
        tiling = self.nest.tiling
        return self.way.title + f"; {tiling.count} tiles of {tiling.title}" * (tiling.count > 1)


@dataclass
class Planner:
    """`room` is the free bytes of each memory that the cores see."""

    around: Surroundings
    goals: Goals
    room: Mapping[str, float]
    head_start: tuple[float, float] = (0, 0)
    reasons: Reasons = field(default_factory=Reasons)

    def plan(self, kernel: Kernel, sums: Sums | None) -> Plan:
        on_cores, pins = OnCores(cheaper(kernel, self.around.hardware.repertoire), self.around), Pins.of(kernel.pins)
        unit = pins.unit or (CORES if pins.method or pins.block else None)
        ways: list[Way] = [on_cores, *(() if unit == CORES else self._on_units(kernel, on_cores.kernel, sums))]
        ranked, passed_over = self._ranked([way for way in ways if unit in (None, way.unit)])
        plans: list[Plan] = []
        for way, choices in sorted(ranked, key=lambda entry: entry[1][0].cycles):
            if self._promising(way, choices[0].cycles, plans):
                plans += self._built(way, choices)
            else:
                self.reasons.lost.setdefault(way.unit, f"about {choices[0].cycles:,.0f} cycles")
        for way, least in passed_over:  # the way that it lost to may have turned out slower than its sketch
            if all(plan.way.unit != way.unit and least < plan.cycles for plan in plans):
                plans += self._built(way, [])
        main = self.around.hardware.chip.data_memory.name
        for near in dict.fromkeys([self.around.near, main]) if unit in (None, CORES) and not pins.tiles else ():
            plans = plans or self._built(replace(on_cores, around=replace(self.around, near=near)), [])
        if not plans and kernel.pins:
            raise PinRefused(self._against(pins, unit))
        if not plans:
            raise Refused(self.reasons.lost[CORES])
        by_energy = self.goals.objective == "energy"
        best, *others = sorted(plans, key=lambda plan: plan.picojoules if by_energy else plan.cycles)
        for plan in reversed(others):
            cost = f"{plan.picojoules / 1e6:,.3f} uJ" if by_energy else f"{plan.cycles:,.0f} cycles"
            self.reasons.lost[plan.way.unit] = f"about {cost}"
        self.reasons.lost.pop(best.way.unit, None)
        return best

    def _against(self, pins: Pins, unit: str | None) -> str:
        if unit in self.reasons.lost or unit is None:
            told = (f"on {name}, {reason}" for name, reason in self.reasons.lost.items() if unit in (None, name))
            return "; ".join(told)
        if any(job.actual for job in self.around.hardware.chip.unit(unit).jobs) and self.goals.rounding == "exact":
            return f"{unit} approximates, which would change the results: allow that with the rounding 'hardware'"
        reasons = self.reasons.general or "; ".join(self.reasons) or "it has no command that sums products"
        return f"{unit} cannot run it{f' with its input {pins.layout}' * bool(pins.layout)}: {reasons}"

    def _promising(self, way: Way, cycles: float, built: Sequence[Plan]) -> bool:
        """Energy is known only of a built plan, so for that objective each unit's best is built."""
        own = [plan.cycles for plan in built if plan.way.unit == way.unit]
        others = [plan.cycles * _CLOSE for plan in built if self.goals.objective == "cycles"]
        return len(own) < 2 and cycles < min([*(0.8 * earlier for earlier in own), *others], default=math.inf)

    def _on_units(self, kernel: Kernel, cheap: Kernel, sums: Sums | None) -> Iterator[Way]:
        hardware = self.around.hardware
        yield from on_fabrics(cheap, self.around, self.reasons)
        if hardware.of_kind("contraction"):
            try:
                offers = list(Offers(kernel, cheap.value, hardware, self.goals.rounding == "exact", sums, self.reasons))
            except Refused as refusal:
                self.reasons.general = str(refusal)
                return
            yield from ways_for(offers, self.around, self.reasons)

    def _sketch(self, way: Way) -> Sketch:
        way.sketch(sketch := Sketch(way.around.hardware, self.head_start))
        return sketch

    def _choices(self, way: Way, sketch: Sketch, room: Mapping[str, float]) -> list[Choice]:
        """If tiles in the way's own steps do not fit twice over, they are made smaller, or are not overlapped."""
        axes = way.kernel.axes
        weights = frozenset[Expr]().union(*(constant.free for constant in stored_constants(way.kernel.value)))
        orders = list(dict.fromkeys([axes, tuple(sorted(axes, key=lambda index: index not in weights))]))
        usual, least = (
            {a: tile_sizes(a.extent, steps.get(a, 1)) for a in axes} for steps in (way.steps, way.least_steps)
        )
        if (pins := Pins.of(way.kernel.pins)).order:
            orders = [in_order(way.kernel)]
        for index in (index for index in axes if index.name in dict(pins.tiles)):
            usual[index] = least[index] = [min(dict(pins.tiles)[index.name], index.extent)]
            if rereads(way.kernel) and index.extent % usual[index][0]:
                raise Refused(f"it reads its own result, so tiles that overlap along {index.name} would change that")
        choices = sketch.ranked(usual, orders, room) or sorted(
            [*sketch.ranked(usual, orders, room, serial=True), *sketch.ranked(least, orders, room)],
            key=lambda choice: choice.cycles,
        )
        if choices := choices or sketch.ranked(least, orders, room, serial=True):
            return choices
        raise sketch.shortage(least, True, room)

    def _ranked(self, ways: Sequence[Way]) -> tuple[list[tuple[Way, list[Choice]]], list[tuple[Way, float]]]:
        """Each way's tilings; and the least cycles of those that could not catch up, and so are not worth tiling."""
        passed_over: list[tuple[Way, float]] = []
        sketches: list[tuple[Way, Sketch]] = []
        ranked: list[tuple[Way, list[Choice]]] = []
        for way in ways:
            with self._noting(way):
                sketches.append((way, self._sketch(way)))
        for way, sketch in sorted(sketches, key=lambda entry: entry[1].least_cycles):
            own = [choices[0].cycles for other, choices in ranked if other.unit == way.unit]
            others = [choices[0].cycles * _CLOSE for _, choices in ranked if self.goals.objective == "cycles"]
            if sketch.least_cycles > min([*(0.9 * cycles for cycles in own), *others], default=math.inf):
                self.reasons.lost.setdefault(way.unit, f"about {sketch.least_cycles:,.0f} cycles, before any copies")
                passed_over.append((way, sketch.least_cycles))
                continue
            with self._noting(way):
                ranked.append((way, self._choices(way, sketch, self.room)))
        return ranked, passed_over

    @contextmanager
    def _noting(self, way: Way) -> Iterator[None]:
        try:
            yield
        except (Refused, PinRefused) as refusal:
            self.reasons.lost[way.unit] = str(refusal)

    def _built(self, way: Way, choices: list[Choice]) -> list[Plan]:
        """The sketch may misjudge sizes, or miss a rule. Then tiles shrink, or the next best are tried."""
        room, around = dict(self.room), way.around
        for _ in range(_MAX_ATTEMPTS):
            with self._noting(way):
                choices = choices or self._choices(way, self._sketch(way), room)
                choice = choices.pop(0)
                nest = Nest(
                    around.hardware, around.places.copy(), Tiling(choice.sizes, "tile"), choice.serial, around.store
                )
                way.build(nest)
                nest.close()
                for memory, needed in nest.needs.items():
                    if needed > self.room[memory]:
                        sketched = choice.used.get(memory, room[memory])
                        room[memory], choices = min(room[memory], sketched * self.room[memory] / needed) * 0.97, []
                        raise NoRoom(memory, needed, self.room[memory])
                return [Plan(way, nest)]
        return []
