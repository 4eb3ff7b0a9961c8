"""The way that a model takes, from top to bottom. Each stage is an xDSL pass from IR to IR."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from edgewright.analysis.facts import Analyse
from edgewright.analysis.instructions import unusable_instructions
from edgewright.artifact import Artifact
from edgewright.building import build
from edgewright.claims.stage import ClaimRegions, Spike
from edgewright.codegen.library import print_library
from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.experts import require_waits
from edgewright.goals import DEFAULT, Goals
from edgewright.ir.forms import Form, form_of, passes_done
from edgewright.ir.graph import module_fact, record
from edgewright.ir.layers import layers
from edgewright.ir.parsing import context
from edgewright.ir.pins import Schedule
from edgewright.locality.stage import PredictMisses
from edgewright.mapping.choose import MapToInstructions
from edgewright.mapping.depth_first import DepthFirst
from edgewright.races.checking import CheckRaces
from edgewright.rewrites.channels import Thin
from edgewright.rewrites.cut import cut_out
from edgewright.rewrites.define import Define
from edgewright.rewrites.fuse import Fuse
from edgewright.rewrites.graph import Rewrite
from edgewright.rewrites.narrowing import UseRanges
from edgewright.rewrites.transform import Transform
from edgewright.saturation.saturate import Saturate
from edgewright.schedule.allocate import Allocate
from edgewright.schedule.lower import Lower
from edgewright.schedule.order import Order
from edgewright.schedule.pinning import Pin
from edgewright.schedule.plan import Plan
from edgewright.schedule.prices import SetPrices
from edgewright.schedule.settle import Settle
from edgewright.selftest.build import note_float_sums, with_selftest
from edgewright.steering.resuming import bind_to, require_effect, resumed
from edgewright.steering.sequence import OwnPass, Stage, Step, doubting, reanalyse, remaining, run_step, stage_named
from edgewright.suggestions import with_suggestions
from edgewright.system.distribute import Distribute
from edgewright.system.hardware import Hardware
from edgewright.system.signs import ChooseSigns
from edgewright.tuning import Variant, searched, within_budget
from edgewright.zigzag.suggesting import ZigZag

Progress = Callable[[str], object]
_OPERATORS: tuple[Form, ...] = ("operators",)
_KERNELS: tuple[Form, ...] = ("kernels",)
_SETTLED: tuple[Form, ...] = ("settled",)


def table(hardware: Hardware, goals: Goals) -> list[Stage]:
    chip, repertoire, budgeted = hardware.chip, hardware.repertoire, goals.ram is not None
    lanes = max(chip.core.lanes, 8) if chip.core.vectors else 4
    claims = any(job.is_real for job in chip.jobs)
    # fmt: off
    portable = [
        Stage(Rewrite(), "folds constants, batch norm, pads and transposes; makes QDQ integer", _OPERATORS),
        Stage(Saturate(hardware, goals), "searches equal graphs, by rules, for the cheapest", _OPERATORS),
        Stage(Thin(lanes), "leaves dead channels out", _OPERATORS),
        Stage(Spike(chip, goals), "turns ReLU layers into neurons", _OPERATORS, usual=claims or bool(goals.steps)),
        *[Stage(ClaimRegions(chip, goals), "gives float regions to units", _OPERATORS)] * claims,
        Stage(Define(), "replaces operators by kernels", _OPERATORS, "kernels"),
        Stage(Fuse(goals.schedule), "joins elementwise layers to their producers", _KERNELS),
        Stage(Order(), "reorders independent layers, for the least memory", _KERNELS),
        Stage(Settle(), "gives each branch's result, loop's value and state one buffer", _KERNELS, "settled"),
        Stage(Analyse(), "records dependences, lifetimes and ranges", _SETTLED, analysis=True),
    ]
    either = [
        Stage(UseRanges(), "drops clamps that the ranges make idle", _SETTLED),
        Stage(Pin(chip, goals.schedule), "puts the schedule on the layers", _SETTLED),
    ]
    if chip.is_system:
        own = [
            Stage(ChooseSigns(hardware), "gives tensors the signedness that the units take", _SETTLED),
            Stage(Distribute(hardware, goals), "chooses units, tiles and transfers; lowers them", _SETTLED, "loops"),
        ]
        alignment = max(8, hardware.buffer_alignment(chip.data_memory.name))
    else:
        own = [
            Stage(Transform(repertoire), "makes tables, and rescales in 32 bits", _SETTLED),
            Stage(SetPrices(chip, repertoire, goals), "sets what flash and RAM are worth", _SETTLED, "priced"),
            Stage(DepthFirst(repertoire, budgeted), "under a budget, runs layers row by row together", ("priced",)),
            Stage(MapToInstructions(repertoire, budgeted), "chooses each sum's method", ("priced",), "mapped"),
            Stage(Plan(repertoire), "chooses loop orders and register blocks", ("priced", "mapped"), "planned"),
            Stage(Lower(repertoire), "spells the loops out, and packs constants", ("planned",), "loops"),
        ]
        alignment = chip.core.vectors.bits // 8 if chip.core.vectors else 8
    last = [
        Stage(Allocate(alignment), "gives each buffer its offset", ("loops",), "allocated"),
        Stage(CheckRaces(chip), "records what cores share, and refuses a race", ("allocated",), analysis=True),
    ]
    if chip.core.cache:
        misses = Stage(PredictMisses(chip), "predicts each layer's cache misses", ("allocated",), analysis=True)
        last.append(misses._replace(usual=chip.core.simulated))
    # fmt: on
    return [*(stage._replace(portable=True) for stage in portable), *either, *own, *last]


def stages(chip: Chip, goals: Goals = DEFAULT) -> list[ModulePass]:
    return [stage.work for stage in table(Hardware.under(chip, goals.rounding), goals) if stage.usual]


class _Passage:
    """One module's way. `ahead` has the steps that depend on the target, which a search takes more than once."""

    def __init__(self, module: ModuleOp, chip: Chip, goals: Goals, progress: Progress, until: str | None) -> None:
        if goals.threads > 1 and chip.core.isa != "native":
            raise InputError(f"threads are only for the target host: leave them out for {chip.name}")
        if module_fact(module, "unit_knobs", ()) and (tuned := module_fact(module, "tuned_for", "")) != chip.name:
            raise InputError(f"this point uses knobs of {tuned}: compile it for that, or tune the file for {chip.name}")
        self.goals, self.progress, self.context = resumed(module, chip, goals), progress, context()
        self.hardware = Hardware.under(chip, self.goals.rounding)
        known = table(self.hardware, self.goals)
        steps = remaining(module, known, goals.passes, until)
        require_effect(goals, [step.name for step in steps], passes_done(module))
        if module_fact(module, "stale", False):
            reanalyse(module, known, self.context)
            record(module, stale=False)
        shared = list(itertools.takewhile(lambda step: isinstance(step, OwnPass) or step.portable, steps))
        self.ahead = steps[len(shared) :]
        self.bodies: list[tuple[object, ...]] = []  # each layer's kernels, as they last were
        self._take(shared, module, self.goals)
        if goals.layers is not None or goals.selftest:
            if form_of(module) != "settled" or module_fact(module, "made_for", None):
                raise InputError("--layers and --selftest need IR that was saved no later than `opt --until analyse`")
            self.goals = cut_out(module, self.goals)
            reanalyse(module, known, self.context)

    def _take(self, steps: Sequence[Step], module: ModuleOp, goals: Goals) -> None:
        known = table(self.hardware, goals)
        for step in steps:
            self.progress(step.name)
            if isinstance(step, Stage) and step.gives == "loops":
                self.bodies = [layer.body for layer in layers(module)]
            run_step(stage_named(step.name, known) if isinstance(step, Stage) else step, module, known, self.context)

    def as_pinned(self, module: ModuleOp) -> ModuleOp:
        """A copy with the layers that a schedule's numbers count."""
        own = module.clone()
        self._take(self.ahead[: [step.name for step in self.ahead].index("pin") + 1], own, self.goals)
        return own

    def finish(
        self, module: ModuleOp, arena_limit: int | None = None, variants: Sequence[Variant] = (), pins: Schedule = ()
    ) -> None:
        if "price" not in passes_done(module) and self.ahead:
            record(module, arena_limit=arena_limit)
        if self.ahead:
            record(module, variants=variants)
            bind_to(module, self.hardware.chip, self.goals)
        goals = replace(self.goals, schedule=(*self.goals.schedule, *pins))
        self._take(self.ahead, module, replace(goals, ram=None) if arena_limit is None else goals)


def stop_early(
    module: ModuleOp, chip: Chip, goals: Goals, until: str, like: Artifact | None, progress: Progress = lambda _: None
) -> None:
    """Take a module through the stages as far as `until`, with the choices by which a search came to `like`."""
    _Passage(module, chip, goals, progress, until).finish(module, *(like.recipe if like else ()))


def lower_unchecked(
    module: ModuleOp, chip: Chip, goals: Goals, like: Artifact | None, settled: Callable[[], object]
) -> Goals:
    """Take a module to its last form, but refuse no race. `settled` is called where the target's own stages begin."""
    passage = _Passage(module, chip, goals, lambda _: None, None)
    if form_of(module) != "settled" or module_fact(module, "made_for", None):
        raise InputError("a proof needs the layers' meaning: save the IR no later than `opt --until analyse`")
    settled()
    passage.ahead = [step for step in passage.ahead if isinstance(step, OwnPass) or not step.analysis]
    passage.finish(module, *(like.recipe if like else ()))
    return passage.goals


def compile_module(
    module: ModuleOp, chip: Chip, name: str, goals: Goals = DEFAULT, progress: Progress = lambda _: None
) -> Artifact:
    """Take a module through every stage that it has not had, print it as C, and build that. The module is changed."""
    passage = _Passage(module, chip, goals, progress, None)
    goals = passage.goals
    if goals.selftest:
        note_float_sums(module)
    mapper = ZigZag(chip, frugal=goals.objective == "energy") if goals.mapper else None

    def finished(arena_limit: int | None, variants: Sequence[Variant] = (), pins: Schedule = ()) -> Artifact:
        own = module.clone() if goals.searches else module
        passage.finish(own, arena_limit, variants, pins)
        with doubting(own, "the C printer"):
            progress("emit")
            library = print_library(own, chip, name)
            progress("build")
            artifact = build(own, library, chip, goals, passage.bodies)
        notes = [*module_fact(own, "notes", ()), *chip._notes, *unusable_instructions(chip), *passage.hardware.notes]
        if chip.units and module_fact(own, "changed_by", ""):
            require_waits(artifact, chip)
        least = module_fact(own, "least_arena", 0)
        artifact = replace(artifact, notes=notes, least_arena=least, recipe=(arena_limit, variants, pins))
        if goals.selftest:
            progress("self-test")
            return with_selftest(artifact, own, library, chip, goals)
        return artifact

    if goals.ram is None:
        limit, artifact = None, finished(None)
    else:
        limit, artifact = within_budget(finished, goals.ram, chip, goals)
    if goals.effort:
        artifact = searched(finished, limit, artifact, chip, goals)
    if mapper:
        artifact = with_suggestions(finished, artifact, passage.as_pinned(module), mapper, chip, goals, progress)
    return artifact
