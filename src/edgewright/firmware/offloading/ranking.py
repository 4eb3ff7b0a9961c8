"""Every function of some files as an accelerator, the best first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from edgewright.errors import InputError, SimulationError
from edgewright.firmware.building import Build
from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.offloading.calls import uses
from edgewright.firmware.offloading.choosing import best_set
from edgewright.firmware.offloading.designs import Call, Design, NoCircuit
from edgewright.firmware.offloading.features import features
from edgewright.firmware.offloading.frequencies import PATIENT
from edgewright.firmware.offloading.predicting import Predictor
from edgewright.firmware.offloading.reading import as_written, optimised, rotated
from edgewright.firmware.offloading.simulating import simulated
from edgewright.text import table


@dataclass(frozen=True)
class Candidate:
    function: str
    speed_up: float  # predicted, or simulated
    predicted: float
    simulated: bool
    cycles: int  # of one call on the core
    calls: float
    gates: int
    copied_bytes: int | None  # None, if it works in the core's memory
    arguments: Mapping[str, int]
    features: Mapping[str, float]
    chosen: bool = False

    @property
    def saved(self) -> float:
        return self.calls * self.cycles * (1 - 1 / self.speed_up)

    @property
    def row(self) -> list[str]:
        return [
            f"{'* ' * self.chosen}{self.function}",
            f"{self.predicted:.1f}",
            f"{self.speed_up:.1f}" if self.simulated else "",
            f"{self.cycles:,}",
            f"{self.calls:,.0f}" if self.calls >= 10 else f"{self.calls:.2g}",
            f"{self.saved:,.0f}",
            f"{self.gates:,}",
            "in place" if self.copied_bytes is None else f"{self.copied_bytes:,}",
            " ".join(f"{name}={value}" for name, value in self.arguments.items()),
        ]


@dataclass(frozen=True)
class Ranking:
    core: str
    candidates: Sequence[Candidate]
    left_out: Mapping[str, str]
    notes: Sequence[str]
    area: int | None

    def to_dict(self) -> dict[str, Any]:
        rows = [asdict(own) | {"cycles_saved": round(own.saved)} for own in self.candidates]
        return {
            "core": self.core,
            "labels": "simulated",
            "area": self.area,
            "functions": rows,
            "left_out": self.left_out,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        rows = [own.row for own in self.candidates]
        head = ["function", "speed-up", "simulated", "cycles", "calls", "cycles saved", "gates", "bytes copied", "with"]
        lines = [table(list(zip(*(column for column in zip(head, *rows) if any(column[1:])))))] if rows else []
        if self.area is not None:
            chosen = [own for own in self.candidates if own.chosen]
            saved, gates = sum(own.saved for own in chosen), sum(own.gates for own in chosen)
            best = f"* The best set saves {saved:,.0f} cycles, in {gates:,} of {self.area:,} gates."
            lines.append(best if chosen else f"No function that gains anything fits in {self.area:,} gates.")
        lines += [f"left out: {name}: {reason}" for name, reason in self.left_out.items()]
        origin = (
            f"Speed-ups over {self.core} are predicted by a model whose labels were simulated. The rest is estimated"
        )
        return "\n".join(
            [
                *lines,
                *self.notes,
                f"{origin}{', but for simulated cycles' * any(own.simulated for own in self.candidates)}.",
            ]
        )


def ranking(
    build: Build, paths: Sequence[Path], given: Call, calls: Mapping[str, float], area: int | None, simulate: bool,
    step: Callable[[str], object] = lambda _: None,
) -> Ranking:  # fmt: skip
    step("compiling")
    written = as_written(build, paths)
    names = [name for name, text in written.definitions.items() if not text.startswith("define available_externally")]
    _require_names(written, names, given, calls)
    used, module = uses(rotated(written), given, calls), optimised(written, names)
    found, left_out, notes = [], {}, []
    for name in names:
        step(f"scheduling {name[1:]}")
        try:
            design = Design(module, name, used[name].commonest[1])
        except NoCircuit as reason:
            left_out[name[1:]] = str(reason)
            continue
        found.append(_predicted(design, used[name].calls))
        if simulate:
            try:
                run = simulated(build, design)
                found[-1] = replace(
                    found[-1], speed_up=run.cycles / design.cycles(run.blocks), simulated=True, cycles=run.cycles
                )
            except SimulationError as problem:
                notes.append(f"{name[1:]} does not run on random data: {problem}")
    found.sort(key=lambda own: -own.saved)
    if area is not None:
        inside = [
            (a, b)
            for a, outer in enumerate(found)
            for b, inner in enumerate(found)
            if f"@{inner.function}" in used[f"@{outer.function}"].callees
        ]
        for number in best_set([own.saved for own in found], [own.gates for own in found], area, inside):
            found[number] = replace(found[number], chosen=True)
    return Ranking(build.chip.name, found, left_out, notes, area)


def _predicted(design: Design, calls: float) -> Candidate:
    known, function = features(design), design.module.function(design.name)
    speed_up = Predictor.shipped().speed_up(known)
    copied = None if design.in_place else sum(design.extents[root] for root in (*design.read, *design.written))
    arguments = {
        name[1:]: int(span.low)
        for (kind, name), span in zip(function.parameters, design.call.arguments(function))
        if kind[0] == "i"
    }
    cycles = round(design.core_cycles(design.estimated_runs(PATIENT)))
    return Candidate(design.name[1:], speed_up, speed_up, False, cycles, calls, design.gates, copied, arguments, known)


def _require_names(module: Module, names: Sequence[str], given: Call, calls: Mapping[str, float]) -> None:
    if not names:
        raise InputError("the files define no function: a static one counts only if something calls it")
    parameters = [own for name in names for own in module.function(name).parameters]
    for option, wanted, sort, known in (
        ("--calls", calls, "function", {name[1:] for name in names}),
        ("--value", given.values, "integer parameter", {name[1:] for kind, name in parameters if kind[0] == "i"}),
        ("--size", given.sizes, "pointer parameter", {name[1:] for kind, name in parameters if kind == "ptr"}),
    ):
        for name in sorted(wanted.keys() - known):
            listed = ", ".join(sorted(known)[:20]) or "none"
            raise InputError(f"{option} {name}: the files have no {sort} of that name; they have {listed}")
