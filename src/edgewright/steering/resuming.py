"""Going on from saved IR: what it was made for, and which options can still have their effect."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp

from edgewright.describe.chip import Chip
from edgewright.errors import InputError
from edgewright.goals import DEFAULT, Goals
from edgewright.ir.graph import add_notes, module_fact, record
from edgewright.ir.text import to_lines

_BINDING = ("rounding", "objective", "threads")


def _outline(chip: Chip) -> str:
    """What lowered code relies on. Unlike a fingerprint, it outlasts a change of comments or of costs."""
    core = chip.core
    parts = [f"{len(chip.cores)} {core.isa}", *(f"{memory.name}={memory.size}" for memory in chip.memories)]
    parts += [f"vectors={core.vectors.bits}", *core.vectors.extensions] if core.vectors else []
    parts += [feature.name.lower() for feature in core.features]
    parts += [unit.name for unit in (*core.units, *chip.units)]
    return " ".join([*parts, hashlib.sha256("\n".join(_meanings(chip)).encode()).hexdigest()[:8]])


def _meanings(chip: Chip) -> Iterator[str]:
    for command in chip.core.commands:
        yield from (command.name, *to_lines([command.meaning]))
        yield from (f"{name} {register.element} {register.shape}" for name, register in command.registers.items())
    for job in chip.jobs:
        views = [(v.memory, v.element, v.offset, v.shape, v.strides, v.bounds) for v in job.views.values()]
        yield from (job.name, *job.fields, *to_lines([*job.kernels, *job.extents.values(), *views]))


def bind_to(module: ModuleOp, chip: Chip, goals: Goals) -> None:
    record(module, made_for=(chip.name, _outline(chip), *(getattr(goals, name) for name in _BINDING)))


def resumed(module: ModuleOp, chip: Chip, goals: Goals) -> Goals:
    """IR that was lowered for a target keeps the options with which that was done."""
    if (other := module_fact(module, "searched_for", chip.name)) != chip.name:
        add_notes(
            module,
            f"this IR's graph was chosen among equal ones for {other}, and may be slow on {chip.name}: "
            "save it with `opt --until rewrite` to let each target choose",
        )
    if (made_for := module_fact(module, "made_for", None)) is None:
        return goals
    name, outline, *values = made_for
    portable = "or save it with `opt --until analyse`, which leaves it fit for any"
    if outline != _outline(chip):
        differs = f"{name} as it was described then ({outline})" if name == chip.name else name
        raise InputError(f"this IR was lowered for {differs}, not for {chip.name}: give that target, {portable}")
    kept = dict(zip(_BINDING, values))
    for option, value in kept.items():
        if getattr(goals, option) not in (value, getattr(DEFAULT, option)):
            raise InputError(f"this IR was lowered with {option} {value!r}: leave that option out, {portable}")
    if kept["rounding"] != goals.rounding:
        add_notes(module, f"this IR was lowered with the rounding {kept['rounding']!r}, and keeps it")
    return replace(goals, **kept)


def require_effect(goals: Goals, ahead: Sequence[str], done: Sequence[str]) -> None:
    """A rule or a pin must never be dropped in silence."""
    pins = {name for _, entries in goals.schedule for name, _ in entries}
    needs = {"saturate": "rules" * bool(goals.rules), "fuse": "a pin of fusion" * ("fuse" in pins)}
    needs["spike"] = "steps" * bool(goals.steps)
    needs["pin"] = "a schedule" if pins - {"fuse"} else "a mapper" * bool(goals.mapper)
    needs["map"] = "a pin of method or layout" * (bool(pins & {"method", "layout"}) and "plan" in ahead)
    if goals.effort and {"plan", "distribute"} & set(done):
        raise InputError("effort tries other schedules, and this IR has its own: save it at an earlier stage")
    for name, option in needs.items():
        if option and name not in ahead:
            remedy = "this IR is past it: save it at an earlier stage" if name in done else "it does not run: add it"
            raise InputError(f"{option} would take effect in the pass {name}, and {remedy}")
