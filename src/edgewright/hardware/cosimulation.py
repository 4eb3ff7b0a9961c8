"""The compiled program on the simulator's cores, with the generated RTL under Verilator in place of its units."""

import tempfile
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgewright.artifact import Artifact
from edgewright.benches.backing import declarations, harness_around
from edgewright.describe.chip import Chip
from edgewright.errors import SimulationError
from edgewright.hardware.plans.units import Plan
from edgewright.ir.elements import Array
from edgewright.runners.outcomes import Measurement
from edgewright.runners.simulated import SimulatedRunner
from edgewright.simulator.faults import Stop
from edgewright.simulator.jobs import lanes_of
from edgewright.simulator.loading import AnyMachine
from edgewright.simulator.machine import Machine
from edgewright.simulator.observing import LANE_TRACKS
from edgewright.toolchain.cache import cached
from edgewright.toolchain.native import load_library
from edgewright.toolchain.verilator import verilated

_FAULTS = (
    "",
    "never answers",
    "raises error_o: it lacks a command, or a command strays from its ring",
    "reaches outside every memory",
    "changes a request before it is granted",
    "breaks a rule of CV-X-IF",
)
_LONG_RUN = 1_000_000  # cycles, from which on it pays to optimise the C++


def _own(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


class Rtl:
    """Built and loaded. It serves one machine at a time."""

    def __init__(self, plan: Plan, verilog: str, cycles: int) -> None:
        self.plan, exported = plan, _own("standing_in.h")
        harness = harness_around(_own("standing_in.cpp"), exported)
        defines = f"-DON_BUS={int(bool(plan.units))} -DINSTRUCTIONS={int(bool(plan.instructions))}"
        level = "-O1" if cycles * len(verilog) > _LONG_RUN * 50_000 else "-O0"
        options = ["-CFLAGS", defines, "-MAKEFLAGS", f"OPT_FAST={level} OPT_GLOBAL=-O0", "--output-split", "0"]

        def build() -> dict[str, bytes]:
            with tempfile.TemporaryDirectory(prefix="edgewright-") as folder:
                (source := Path(folder) / "accelerator.v").write_text(verilog, "utf-8")
                return {"library": verilated([source], harness, options)}

        library = cached((verilog, harness, options), build)["library"]
        self._ffi, self.model = load_library(library, declarations() + exported)

    def attach(self, machine: Machine, stalls: bool) -> None:
        for window, memory in zip(self.model.bench_memories, machine.chip.memories):
            content = machine.content(memory.name)
            window.bytes, window.size = self._ffi.from_buffer(content), content.size
            window.address, window.latency = machine.chip.addresses[memory.name], memory.latency
            window.width, window.banks = memory.width * memory.copies, memory.banks or 0
        self.model.rtl_reset(stalls)
        functions = (self._ffi.addressof(self.model, name) for name in ("rtl_access", "rtl_execute"))
        machine.stand_in(*(int(self._ffi.cast("uintptr_t", function)) for function in functions))


class _Watched(SimulatedRunner):
    """Notes a digest of every memory wherever a layer ends."""

    def __init__(self, artifact: Artifact, chip: Chip, rtl: Rtl | None = None, stalls: bool = False) -> None:
        super().__init__(artifact, chip, observed=rtl is None)
        self._rtl, self._stalls = rtl, stalls
        self.digests: list[tuple[str, int]] = []
        self.busy, self.executed = Counter[str](), Counter[str]()  # the RTL's cycles and instructions, by place

    def _loaded(self) -> AnyMachine:
        machine = Machine(self._chip, self._image, self._observed, self._rtl.plan.names if self._rtl else ())
        if self._rtl:
            self._rtl.attach(machine, self._stalls)
        return machine

    def _through_layer(self, machine: AnyMachine, allowed_cycles: int, place: str) -> Stop:
        assert isinstance(machine, Machine)
        digest = 0
        try:
            stop = machine.run(allowed_cycles, place)
        except SimulationError:
            if self._rtl and self._rtl.model.rtl_fault:
                raise SimulationError(f"in {place}, the RTL {_FAULTS[self._rtl.model.rtl_fault]}") from None
            raise
        for memory in (memory for memory in self._chip.memories if not memory.readonly):
            digest = zlib.crc32(machine.content(memory.name).data, digest)
        self.digests.append((place, digest))
        if model := self._rtl and self._rtl.model:
            self.busy[place], model.rtl_busy_cycles = self.busy[place] + model.rtl_busy_cycles, 0
            self.executed[place], model.rtl_instructions = self.executed[place] + model.rtl_instructions, 0
        return stop


@dataclass(frozen=True)
class LayerCheck:
    name: str
    unit: str
    uses_rtl: bool
    simulated_cycles: int
    rtl_cycles: int
    simulated_busy: int  # the cycles in which any of the units had a command
    rtl_busy: int
    exact: bool  # every byte of every memory, with and without stalls

    @property
    def ratio(self) -> float:
        return self.rtl_cycles / max(self.simulated_cycles, 1)


@dataclass(frozen=True)
class Check:
    layers: tuple[LayerCheck, ...]
    boots: bool  # to the same bytes
    outputs: Sequence[Array]  # with the RTL

    @property
    def exact(self) -> bool:
        return self.boots and all(layer.exact for layer in self.layers)

    @property
    def uses_rtl(self) -> bool:
        return any(layer.uses_rtl for layer in self.layers)

    @property
    def cycles(self) -> tuple[int, int]:
        """On the simulator, and with the RTL."""
        return sum(own.simulated_cycles for own in self.layers), sum(own.rtl_cycles for own in self.layers)

    def to_dict(self) -> dict[str, Any]:
        totals = dict(zip(("simulated_cycles", "rtl_cycles"), self.cycles))
        return {
            "exact": self.exact if self.uses_rtl else None,
            **totals,
            "layers": [vars(layer) for layer in self.layers],
        }


def _busy_cycles(measured: Measurement, plan: Plan) -> Counter[int | None]:
    """By layer."""
    tracks = [LANE_TRACKS + n for n, (unit, _) in enumerate(lanes_of(plan.chip)) if unit.name in plan.names]
    found = Counter[int | None]()
    for stretch in (stretch for stretch in measured.stretches if stretch.observed):
        assert stretch.observed is not None
        spans = np.sort(stretch.observed.spans[np.isin(stretch.observed.spans["track"], tracks)], order="start")
        starts, ends = spans["start"].astype(np.int64), np.maximum.accumulate(spans["end"].astype(np.int64))
        found[stretch.layer] += int((ends - np.maximum(starts, np.r_[0, ends][:-1])).sum())
    return found


def checked(plan: Plan, verilog: str, artifact: Artifact, inputs: Sequence[Array]) -> Check:
    """One inference on the simulator alone, one with the RTL, and one in which its memories and its core stall."""
    simulated = (alone := _Watched(artifact, plan.chip)).measure(inputs)
    busy, layers = _busy_cycles(simulated, plan), []
    rtl = Rtl(plan, verilog, busy.total() or sum(cost.cycles for cost in simulated.layers))
    measured = (steady := _Watched(artifact, plan.chip, rtl)).measure(inputs)
    outputs = (stalled := _Watched(artifact, plan.chip, rtl, stalls=True)).run(inputs)
    wrong = {own[0] for own, *others in zip(alone.digests, steady.digests, stalled.digests) if others != [own, own]}
    for number, layer in enumerate(artifact.layers):
        place = f"layer {layer.name!r}"
        cycles = simulated.layers[number].cycles, measured.layers[number].cycles
        used = bool(steady.busy[place] or steady.executed[place])
        layers.append(
            LayerCheck(layer.name, layer.unit, used, *cycles, busy[number], steady.busy[place], place not in wrong)
        )
    return Check(tuple(layers), "model_init" not in wrong, outputs)
