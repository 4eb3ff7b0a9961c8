"""Stopping the pipeline: the IR as an object, which can be looked at, changed, saved and compiled on."""

import inspect
import os
import warnings
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from edgewright import catalogue
from edgewright.compiler import Job, compile, job_for
from edgewright.errors import InputError
from edgewright.files import write_files
from edgewright.frontends.saved import SavedSource, layout
from edgewright.frontends.source import Holder, Source
from edgewright.goals import DEFAULT
from edgewright.ir import nn
from edgewright.ir.attributes import Plain
from edgewright.ir.graph import main_function, module_fact, operations, record
from edgewright.ir.layers import LayerOp, macs_of
from edgewright.pipeline import stages, stop_early
from edgewright.profile import LayerProfile, Profile
from edgewright.program import Program
from edgewright.steering.sequence import PORTABLE
from edgewright.worst_case import Bound, NoBound, bound

Tell = Callable[[str], object]
_FOR_LATER = ("rounding", "objective", "ram", "threads", "effort", "mapper", "cc")


class IR(Holder):
    """Made by `edgewright.opt`. `module` is an xDSL module, and changes to it count."""

    module: ModuleOp

    def __init__(self, module: ModuleOp) -> None:
        self.module, self._as_made = module, layout.module_text(module)

    def _content(self) -> bytes:
        return layout.to_bytes(self.module, edited=str(self) != self._as_made)

    @property
    def _source(self) -> Source:
        return SavedSource.of("the IR", self._content())

    def save(self, path: str | os.PathLike[str]) -> None:
        """With its weights, as one MLIR file."""
        write_files(path, {"": self._content()})

    def __str__(self) -> str:
        return layout.module_text(self.module)

    __repr__ = __str__


def passes(target: catalogue.Target = "host") -> list[object]:
    """The names of a target's passes, in order: a list to change, and to give to `compile` or `opt`."""
    return [stage.name for stage in stages(catalogue.target(target))]


def opt(
    model: object, target: catalogue.Target = "host", *, until: str | None = None, measure: bool = False, **options: Any
) -> IR:
    """Run the passes as far as `until`; by default, those whose result suits any target. `options` are `compile`'s.

    With `measure`, the model is also built and run, and what each layer cost is written on its operation.
    """
    for name in options.keys() - inspect.signature(compile).parameters.keys():
        raise TypeError(f"opt() got an unexpected keyword argument {name!r}")
    job, notes = job_for(model, target, **options)
    made = stopped(job, until, measure, notes.append)
    for note in (*notes, *module_fact(made.module, "notes", ())):
        warnings.warn(note, stacklevel=2)
    return made


def stopped(job: Job, until: str | None, measure: bool, warn: Tell, progress: Tell = lambda _: None) -> IR:
    if not isinstance(until, str | None):
        raise InputError(f"until is the name of a pass, or 'import'; not {until!r}")
    pinned = any(name != "fuse" for _, entries in job.goals.schedule for name, _ in entries)
    searches = until is not None and job.goals.searches
    built = job.build(progress) if measure or searches else None
    progress("import")
    module = job.source.graph(job.shapes)
    stop_early(module, job.chip, job.goals, until or ("pin" if pinned else PORTABLE), built, progress)
    given = [name for name in _FOR_LATER if getattr(job.goals, name) != getattr(DEFAULT, name)]
    if given and not built and not module_fact(module, "made_for", None):
        warn(f"the IR does not keep {' and '.join(given)} for the stages that are left: repeat that when compiling")
    if built and measure:
        progress("measuring")
        _write_back(module, Program(built, job.chip))
    return IR(module)


def _write_back(module: ModuleOp, program: Program) -> None:
    """A layer's cost goes to the operation, among those that it stands for, that has the most work."""
    profile = program.profile()
    try:
        limit: Bound | None = bound(program._artifact, program._chip)
    except NoBound:
        limit = None
    holders: dict[str, list[nn.OperatorOp | LayerOp]] = {}
    for op in operations(module):
        op.attributes.pop("measured", None)
        for source in nn.sources_of(op) if isinstance(op, nn.OperatorOp | LayerOp) else ():
            holders.setdefault(source, []).append(op)  # type: ignore[arg-type]
    costs: dict[nn.OperatorOp | LayerOp, dict[str, float]] = {}
    layered = [op for op in operations(module) if isinstance(op, LayerOp)]
    alike = [list(nn.sources_of(op)) for op in layered] == [row.sources for row in profile.layers]
    for number, row in enumerate(profile.layers):
        found = [layered[number]] if alike else [op for source in row.sources for op in holders.get(source, ())]
        own = costs.setdefault(max(found, key=macs_of), {}) if found else {}
        for name, value in _figures(row, limit.layers[number] if limit else None).items():
            own[name] = own.get(name, 0) + value
    for op, own in (*costs.items(), (main_function(module), _figures(profile, limit.cycles if limit else None))):
        op.attributes["measured"] = Plain.of([(name, round(value, 6)) for name, value in own.items()])
    record(module, measured_on=profile.target)


def _figures(cost: Profile | LayerProfile, at_most: int | None) -> dict[str, float]:
    found = {name: getattr(cost, name) for name in ("cycles", "energy_uj", "latency_us")} | {"cycles_at_most": at_most}
    return {name: value for name, value in found.items() if value is not None}
