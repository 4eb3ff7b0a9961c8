"""The `spike` and `claim` stages."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from edgewright.claims import rates
from edgewright.claims.building import Builder, in_order
from edgewright.claims.comparing import choices
from edgewright.claims.cones import is_weighted
from edgewright.claims.elements import Elements
from edgewright.claims.finding import Finder
from edgewright.claims.sizing import Claim
from edgewright.claims.templates import Cell, Whole, templates_of
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.frontends.building import drop_unused
from edgewright.goals import Goals
from edgewright.ir import nn
from edgewright.ir.control import KeepOp, StateOp
from edgewright.ir.elements import Array, f32
from edgewright.ir.graph import add_notes, main_function, operations
from edgewright.ir.naming import names_matching
from edgewright.ir.operators import Fire
from edgewright.ir.pins import Pins
from edgewright.ir.scalar import Kind, axis, var
from edgewright.ir.tensors import Tensor
from edgewright.matching.refusal import Refused
from edgewright.system.calibration import random_samples, sample_values
from edgewright.system.gains import MOST_ERROR

USUAL_STEPS = 64
_SYNAPSE_BYTES = 4  # about


def _templates(chip: Chip) -> tuple[list[Cell], list[Whole], list[str]]:
    cells, wholes, notes = list[Cell](), list[Whole](), list[str]()
    for job in (job for job in chip.jobs if job.is_real):
        try:
            cell, whole = templates_of(job)
            cells += filter(None, [cell])
            wholes += filter(None, [whole])
        except Refused as refusal:
            notes.append(f"the compiler cannot use {job.command[1]} ({job.origin}): {refusal}")
    return cells, wholes, list(dict.fromkeys(notes))


class _Samples:
    def __init__(self, module: ModuleOp, goals: Goals, what: str) -> None:
        self._module, self._goals, self._what = module, goals, what

    @cached_property
    def runs(self) -> list[dict[SSAValue, Array]]:
        if not self._goals.calibration:
            add_notes(self._module, f"{self._what} were set on random input: give calibration samples")
        return sample_values(self._module, self._goals.calibration or random_samples(self._module))

    def of(self, value: SSAValue) -> Array:
        return np.concatenate([run[value].ravel() for run in self.runs])

    def of_elements(self, elements: Elements, numbers: Array) -> list[Array]:
        parts, found = list(elements.parts(numbers)), []
        for run in self.runs:
            found.append(values := np.zeros(len(numbers), np.float32))
            for value, which, at in parts:
                operand = nn.operand_of(value)
                values[which] = (
                    run.get(value, np.zeros(operand.size)) if operand.data is None else operand.values
                ).ravel()[at]
        return found


def _neuron_room(chip: Chip) -> int:
    """The bytes for synapses, of a unit whose neurons do what a rate needs."""
    gate, potential = var("gate", Kind(real=True)), Tensor("potential", (), f32)[()]
    able = (
        cell
        for cell in _templates(chip)[0]
        if choices(cell, Fire().step(potential, gate)[::-1], [gate], [potential], axis("unit", 1))
    )
    weights = (cell.job.views[own.weight.attr.name] for cell in able for own in cell.inputs.values())
    return max((chip.memory(view.memory).size for view in weights), default=0)


@dataclass(frozen=True)
class Spike(ModulePass):
    """Chains of ReLU layers become neurons: if `steps` asks for that, or the chip has neurons and may approximate."""

    name = "spike"
    chip: Chip
    goals: Goals

    @property
    def is_wanted(self) -> bool:
        may = self.goals.rounding == "hardware" and any(job.is_real for job in self.chip.jobs)
        return self.goals.steps is not None or (may and _neuron_room(self.chip) > 0)

    def chains(self, module: ModuleOp) -> Iterator[list[rates.Link]]:
        """Those that are to be converted."""
        room = _neuron_room(self.chip) if self.goals.steps is None else math.inf
        for chain in rates.chains_in(module):
            if (needed := sum(link.synapses for link in chain) * _SYNAPSE_BYTES) > room:
                reason = f"as spikes: its chain needs about {needed:,} bytes of synapses, and {room:,} are free"
                nn.tell(nn.maker_of(chain[0].weighted), "refused", [reason])
            else:
                room -= needed
                yield chain

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        steps, chains = self.goals.steps or USUAL_STEPS, list(self.chains(op)) if self.is_wanted else []
        if self.goals.steps and not chains:
            raise InputError(
                "steps turns the ReLUs between float products on a batch of one into spikes, and this model has none"
            )
        samples, converted = _Samples(op, self.goals, "the neurons' thresholds"), []
        for chain in chains:
            tops = [rates.highest(samples.of(link.source)) for link in chain[1:]]
            converted.append((chain, [*tops, rates.highest(np.abs(samples.of(chain[-1].weighted)))]))
        for chain, tops in reversed(converted):
            rates.convert(chain, steps, tops)
        if count := sum(len(chain) - 1 for chain, _ in converted):
            add_notes(op, f"{count} ReLU layer(s) run as rates of spikes over {steps} steps: `steps` changes that")
        drop_unused(op)


@dataclass(frozen=True)
class ClaimRegions(ModulePass):
    """Give float regions to the commands that compute the same, in formats of their own."""

    name = "claim"
    chip: Chip
    goals: Goals

    def _admit(self, claim: Claim, used: Counter[str]) -> None:
        for selector, entries in self.goals.schedule:
            unit = Pins.of(entries).unit
            if unit not in (None, claim.job.unit) and names_matching(str(selector), claim.sources):
                raise Refused(f"the schedule puts it on {unit}")
        for view in (claim.job.views[name] for name in claim.inputs):
            if self.chip.memory(view.memory).resident:
                raise Refused(f"an operand is computed at run time, and {view.memory} is filled only at boot")
        needs = Counter[str]()
        for name, view in claim.job.views.items():
            needs[view.memory] += -(-claim.sized.nbytes(name) // 8) * 8
        for memory in map(self.chip.memory, needs):
            if needs[memory.name] > (room := memory.size - used[memory.name]):
                raise Refused(f"it needs {needs[memory.name]:,} bytes of {memory.name}, which has {room:,} free")
        used.update({name: size for name, size in needs.items() if self.chip.memory(name).resident})

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        (cells, wholes, notes), used = _templates(self.chip), Counter[str]()
        add_notes(op, *notes)
        products = [
            node
            for node in operations(op)
            if isinstance(node, nn.OperatorOp)
            and node.operator.macs(nn.operand_of(node.result), *map(nn.operand_of, node.inputs))
        ]
        units = " and ".join(dict.fromkeys(job.unit for job in self.chip.jobs if job.is_real))
        if self.goals.rounding == "exact":
            if any(nn.operand_of(node.result).element.real for node in products):
                add_notes(
                    op, f"the unit {units} computes in formats of its own: give the rounding 'hardware' to use it"
                )
            for node in products:
                nn.tell(
                    node,
                    "refused",
                    [f"{units}: it computes in formats of its own, which the rounding 'hardware' allows"],
                )
            return
        finder = Finder(op, cells, wholes, lambda claim: self._admit(claim, used))
        finder.search()
        for node in products:
            reasons = [f"{unit} {name}: {why}" for (unit, name), why in finder.refusals.get(node.result, {}).items()]
            kind = "it takes floats" if not nn.operand_of(node.result).element.real else "no command computes the same"
            nn.tell(node, "refused", reasons or [f"{units}: {kind}"] * (not is_weighted(node.result) or not reasons))
        samples = _Samples(op, self.goals, "the ranges of the units' formats")
        if finder.claims:
            samples.runs  # noqa: B018  # before the graph changes
        builder = Builder(
            finder,
            lambda numbers: samples.of_elements(finder.elements, numbers),
            [k for k in operations(op) if isinstance(k, KeepOp)],
            bool(self.goals.calibration),
        )
        for claim in finder.claims:
            builder.build(claim)
        for claim, error in builder.errors.items():
            if error > MOST_ERROR:
                add_notes(
                    op,
                    f"the formats of {claim.job.unit} lose {error:.0%} of the signal in {claim.sources[0]!r}: "
                    "rescale that part of the model, or pin it to the cores",
                )
        for old, new in builder.decoded.items():
            old.replace_all_uses_with(new)
        drop_unused(op)
        for block in dict.fromkeys([main_function(op).body.block, *(claim.block for claim in finder.claims)]):
            in_order(block)
        drop_unused(op)
        for state in [node for node in operations(op) if isinstance(node, StateOp) and not node.result.uses]:
            Rewriter.erase_op(state)
