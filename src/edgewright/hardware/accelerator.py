"""An accelerator that was made for a model, with all that is known of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from edgewright.compiler import Job
from edgewright.errors import TargetError
from edgewright.extras import imported
from edgewright.hardware.area import Area, area_of, kge_of, parts_of
from edgewright.hardware.choosing import Choice
from edgewright.hardware.cosimulation import Check, checked
from edgewright.hardware.exploring.designs import Design
from edgewright.hardware.launches import launches_of
from edgewright.hardware.plans.units import Plan, plan_of
from edgewright.hardware.testbench import bench_files
from edgewright.inputs import random_inputs
from edgewright.profile import Profile
from edgewright.program import Program
from edgewright.toolchain.yosys import Synthesis, synthesised


def require_amaranth() -> None:
    imported("amaranth", "making RTL", "hardware")


@dataclass(frozen=True)
class Accelerator:
    model: str
    design: Design
    choice: Choice | None
    plan: Plan
    pins: Mapping[str, int]
    profile: Profile
    area: Area  # of the whole chip
    files: Mapping[str, bytes]
    check: Check | None = None
    synthesis: Synthesis | None = None

    @property
    def kge(self) -> float:
        """Of the RTL, by the area model."""
        return kge_of(parts_of(self.plan))

    def to_dict(self) -> dict[str, Any]:
        lanes = [
            {"unit": unit.unit.name, "lane": lane.name, "ports": lane.ports, "multipliers": lane.multipliers(True)}
            | {"scaling_multipliers": lane.multipliers(False)}
            for unit in self.plan.units
            for lane in unit.lanes
        ]
        return {
            "description": self.design.description.name,
            "parameters": dict(self.design.parameters),
            "units": list(self.plan.names),
            "lanes": lanes,
            "cycles": self.profile.cycles,
            "energy_uj": self.profile.energy_uj,
            "offloaded": self.profile.offloaded,
            "rtl_kge": self.kge,
            "chip_kge": self.area.kge,
            "check": self.check and self.check.to_dict(),
            "synthesis": self.synthesis and vars(self.synthesis),
        }


def generate(
    job: Job, design: Design, choice: Choice | None, units: list[str], *, check: bool, synthesise: bool,
    progress: Callable[[str], object],
) -> Accelerator:  # fmt: skip
    from edgewright.hardware.circuits.top import TOP, pins_of, verilog_of

    chip = (job := replace(job, chip=design.chip())).chip
    plan_of(chip, units)  # a command that cannot become RTL is refused before anything slow
    artifact = job.build(lambda stage: progress(f"compiling: {stage}"))
    plan = plan_of(chip, units, launches := launches_of(job, artifact))
    for unit in (unit for unit in plan.units if not any(lane.ports for lane in unit.lanes)):
        raise TargetError(
            f"{job.source.name} gives {unit.unit.name} nothing to do: `edgewright run --why` has the reason"
        )
    progress("making the RTL")
    verilog, pins = verilog_of(plan), pins_of(plan)
    progress("recording the test bench's vectors")
    files = {"chip.py": design.source(), "accelerator.v": verilog.encode(), **bench_files(plan, pins, artifact)}
    profile, area = Program(artifact, chip).profile(), area_of(chip, launches)
    made = Accelerator(job.source.name, design, choice, plan, pins, profile, area, files)
    if check:
        progress("running the program on the RTL, under Verilator")
        made = replace(made, check=checked(plan, verilog, artifact, random_inputs(artifact.inputs)))
    if synthesise:
        progress("synthesising with Yosys, which takes a minute or so for each 100 kGE")
        made = replace(made, synthesis=synthesised(verilog, TOP))
    return made
