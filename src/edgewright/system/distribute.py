"""The `distribute` stage: each layer becomes a driver, which moves tiles and starts units and cores."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.graph import add_notes, main_function, module_fact
from edgewright.ir.kernel import kernels
from edgewright.ir.layers import LayerOp, callers_of, layers
from edgewright.ir.naming import first_source
from edgewright.ir.pins import Pins, pinned_on
from edgewright.matching.residents import Residents
from edgewright.system.calibration import Calibration, random_samples
from edgewright.system.commands import commanded
from edgewright.system.drafts import Draft
from edgewright.system.gains import MOST_ERROR
from edgewright.system.hardware import Hardware
from edgewright.system.homes import choose_homes
from edgewright.system.pipelines.allotting import allot
from edgewright.toolchain.stacks import reserved_bytes


@dataclass(frozen=True)
class Distribute(ModulePass):
    """Choose each kernel's unit and tiles, and lower it. Each layer records its choices, and the refused ones."""

    name = "distribute"
    hardware: Hardware
    goals: Goals

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        chip = self.hardware.chip
        sizes = {m.name: m.size - reserved_bytes(chip, m) for m in chip.memories}
        allotted = allot(op, self.hardware, self.goals)
        takeovers, held = (
            allotted.takeovers | {layer: own for layer in layers(op) if (own := commanded(layer, chip))},
            0,
        )
        homes = choose_homes(
            op, self.hardware, sizes[chip.near_memory.name], sum(t.held[1] for t in takeovers.values())
        )
        sizes[chip.data_memory.name] = homes.for_tiles
        samples = _Samples(op, self.goals)
        callers = callers_of(op)
        drafts: list[Draft] = []
        left, settings = homes.for_constants, dict(module_fact(op, "unit_knobs", ()))
        tuned: dict[Any, tuple[Hardware, Goals]] = {None: (self.hardware.with_roles(allotted.shared), self.goals)}
        for time, layer in enumerate(layers(op)):
            reached = (
                samples.reaching(layer) if self.goals.calibration and self.hardware.of_kind("contraction") else None
            )
            before = drafts[-1] if drafts and drafts[-1].layer.parent is layer.parent else None
            before = None if before is None or _branches_between(before.layer, layer) else before
            setting = next((settings[name] for name in nn.sources_of(layer) if name in settings), None)
            if setting is not None and setting not in tuned:
                tuned[setting] = Hardware(chip, dict([setting])), replace(self.goals, rounding="hardware")
            for way in tuned[setting], None:
                hardware, goals = way or (Hardware(chip), replace(self.goals, rounding="exact"))
                draft = Draft(layer, time, hardware, goals, homes, sizes, reached, before, takeovers.get(layer))
                draft.locate(callers, drafts[-1].places.residents if drafts else Residents())
                held += draft.hold(held)
                with pinned_on(first_source(layer)):
                    draft.plan(left)
                error = draft.calibrate(partial(samples.reaching, layer))
                chosen = setting is not None or any(Pins.of(kernel.pins).unit for kernel in kernels(layer.body))
                if error <= MOST_ERROR or chosen or not self.goals.calibration:
                    break
                add_notes(
                    op, f"{first_source(layer)} is computed exactly: its unit would err by {error:.0%} of the signal"
                )
            left -= draft.constant_bytes * (draft.store == chip.code_memory.name)
            draft.fetch_early()
            drafts.append(draft)
        for draft in drafts:
            draft.write()
        used = {
            memory: max(draft.top(memory) for draft in drafts) for memory in sizes if memory != chip.data_memory.name
        }
        used |= drafts[-1].places.residents.taken
        main_function(op).attributes["memory_bytes"] = Plain.of(list(used.items()))
        alignments = [(name, max(hardware.alignments[name] for hardware, _ in tuned.values())) for name in sizes]
        main_function(op).attributes["alignments"] = Plain.of(alignments)


class _Samples:
    """The user's; or, once a knob needs some, random ones."""

    def __init__(self, module: ModuleOp, goals: Goals) -> None:
        self._module, self._given = module, goals.calibration

    @cached_property
    def _calibration(self) -> Calibration:
        if not self._given:
            add_notes(self._module, "a unit's gains were set on random input: give calibration samples")
        return Calibration(self._module, self._given or random_samples(self._module))

    def reaching(self, layer: LayerOp) -> Calibration | None:
        return self._calibration if self._calibration.visit(layer) else None


def _branches_between(first: LayerOp, second: LayerOp) -> bool:
    op = first.next_op
    while op is not None and op is not second and not op.regions:
        op = op.next_op
    return op is not second
