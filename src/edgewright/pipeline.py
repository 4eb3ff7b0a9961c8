"""The way that a model takes, from top to bottom. Each stage is an xDSL pass from IR to IR."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp
from xdsl.dialects.func import Func
from xdsl.passes import ModulePass

from edgewright.analysis.instructions import unusable_instructions
from edgewright.artifact import Artifact
from edgewright.building import build
from edgewright.codegen.library import print_library
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.goals import DEFAULT, Goals
from edgewright.ir.control import FLOW
from edgewright.ir.graph import module_fact, record
from edgewright.ir.layers import KERNEL
from edgewright.ir.nn import NN
from edgewright.mapping.choose import MapToInstructions
from edgewright.mapping.depth_first import DepthFirst
from edgewright.rewrites.channels import Thin
from edgewright.rewrites.cut import cut_out
from edgewright.rewrites.define import Define
from edgewright.rewrites.fuse import Fuse
from edgewright.rewrites.graph import Rewrite
from edgewright.rewrites.transform import Transform
from edgewright.schedule.allocate import Allocate
from edgewright.schedule.lower import Lower
from edgewright.schedule.order import Order
from edgewright.schedule.plan import Plan
from edgewright.schedule.prices import SetPrices
from edgewright.schedule.settle import Settle
from edgewright.selftest.build import note_float_sums, with_selftest
from edgewright.system.distribute import Distribute
from edgewright.system.hardware import Hardware
from edgewright.system.signs import ChooseSigns
from edgewright.tuning import Variant, searched, within_budget


def _to_kernels(chip: Chip) -> list[ModulePass]:
    return [
        Rewrite(),  # nn: constants, batch norm, pads and transposes folded; QDQ made integer
        Thin(max(chip.core.lanes, 8) if chip.core.vectors else 4),  # dead channels left out
        Define(),  # kernels: operators' names end here
        Fuse(),  # elementwise layers join their producers
        Order(),  # independent layers, for the least peak of live bytes
        Settle(),  # one buffer for what a branch gives, a loop carries or a state keeps
    ]


def _from_kernels(hardware: Hardware, goals: Goals) -> list[ModulePass]:
    chip, repertoire = hardware.chip, hardware.repertoire
    budgeted = goals.ram is not None
    if chip.is_system:
        return [
            ChooseSigns(hardware),  # tensors get the signedness that the units take
            Distribute(hardware, goals),  # units, tiles and transfers; the cores' parts take the four stages below
            Allocate(max(8, hardware.buffer_alignment(chip.data_memory.name))),
        ]
    return [
        Transform(repertoire),  # tables, and rescaling in 32 bits
        SetPrices(chip, repertoire, goals),  # what flash and RAM are worth
        *[DepthFirst(repertoire)] * budgeted,  # runs of layers, with line buffers between them
        MapToInstructions(repertoire, budgeted),  # an algorithm, instruction and staging for each sum
        Plan(repertoire),  # loop order, vectors, register blocks, threads
        Lower(repertoire),  # loops, with constants packed
        Allocate(chip.core.vectors.bits // 8 if chip.core.vectors else 8),  # offsets in the arena
    ]


def stages(chip: Chip, goals: Goals = DEFAULT) -> list[ModulePass]:
    return [*_to_kernels(chip), *_from_kernels(Hardware.under(chip, goals.rounding), goals)]


def context() -> Context:
    """Knows the dialects of every stage, so that printed IR can be parsed."""
    known = Context()
    for dialect in Builtin, Func, NN, KERNEL, FLOW:
        known.load_dialect(dialect)
    return known


def compile_module(
    module: ModuleOp, chip: Chip, name: str, goals: Goals = DEFAULT, progress: Callable[[str], object] = lambda _: None
) -> Artifact:
    """Take an imported module through every stage, print it as C, and build that. The module is changed."""
    if goals.threads > 1 and chip.core.isa != "native":
        raise InputError(f"threads are only for the target host: leave them out for {chip.name}")
    if module_fact(module, "unit_knobs", ()) and (tuned_for := module_fact(module, "tuned_for", "")) != chip.name:
        raise InputError(f"this point uses knobs of {tuned_for}: compile it for that, or tune the file for {chip.name}")
    known, hardware = context(), Hardware.under(chip, goals.rounding)
    for stage in _to_kernels(chip):
        progress(stage.name)
        stage.apply(known, module)
    goals = cut_out(module, goals)
    if goals.selftest:
        note_float_sums(module)
    once = goals.ram is None and not goals.effort

    def finished(arena_limit: int | None, variants: Sequence[Variant] = ()) -> Artifact:
        own = module if once else module.clone()
        record(own, arena_limit=arena_limit, variants=variants)
        for stage in _from_kernels(hardware, replace(goals, ram=None) if arena_limit is None else goals):
            progress(stage.name)
            stage.apply(known, own)
        progress("emit")
        library = print_library(own, chip, name)
        progress("build")
        notes = [*module_fact(own, "notes", ()), *chip._notes, *unusable_instructions(chip), *hardware.notes]
        artifact = replace(
            build(own, library, chip, goals), notes=notes, least_arena=module_fact(own, "least_arena", 0)
        )
        if goals.selftest:
            progress("self-test")
            return with_selftest(artifact, own, library, chip, goals)
        return artifact

    if goals.ram is None:
        limit, artifact = None, finished(None)
    else:
        limit, artifact = within_budget(finished, goals.ram, chip, goals)
    return searched(finished, limit, artifact, chip, goals) if goals.effort else artifact
