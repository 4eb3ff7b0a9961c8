"""From the options that the verbs share to a job for the compiler."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgewright.cli import options
from edgewright.cli.terminal import tell

if TYPE_CHECKING:
    from edgewright.artifact import Artifact
    from edgewright.compiler import Job
    from edgewright.describe.chip import Chip


def chip_of(target: str, settings: list[str] | None) -> Chip:
    from edgewright import catalogue

    texts = options.pairs("--set", settings, "ram=65536")
    chip = catalogue.target(target, **{name: options.value_of(text) for name, text in texts.items()})
    options.require_units(texts, chip)
    return chip


def job_of(
    model: options.Model,
    target: options.Target = "host",
    settings: options.Settings = None,
    shapes: options.ShapeList = None,
    constants: options.Constants = None,
    state: options.State = None,
    stream: options.Stream = None,
    levels: options.Levels = None,
    rounding: options.Rounding = "exact",
    objective: options.Objective = "cycles",
    calibration: options.Calibration = None,
    ram: options.Ram = None,
    threads: options.Threads = 1,
    effort: options.Effort = 0,
    cc: options.Compiler = None,
    schedule: options.Schedule = None,
    pins: options.Pins = None,
    rules: options.Rules = None,
    passes: options.Passes = None,
    dt: options.TimeStep = None,
    steps: options.Steps = None,
    mapper: options.Mapper = None,
) -> Job:
    from edgewright.compiler import calibrated, job_for

    sizes = options.pairs("--shape", shapes, "x=1x3x48x192")
    fixed = options.pairs("--constant", constants, "sr=16000")
    job, _ = job_for(
        model,
        shapes={name: options.shape_of(name, text) for name, text in sizes.items()},
        target=chip_of(target, settings),
        constants={name: options.constant_of(name, text) for name, text in fixed.items()},
        state=options.pairs("--state", state, "h_out=h_in"),
        stream=stream,
        levels=options.levels_of(levels),
        schedule=schedule,
        rules=rules or None,
        passes=None if passes is None else passes.replace(",", " ").split(),
        rounding=rounding,
        objective=objective,
        ram=options.byte_count("--ram", ram),
        threads=threads,
        effort=effort,
        mapper=mapper,
        cc=cc,
        dt=dt,
        steps=steps,
    )
    if pins:
        from edgewright.steering.schedules import as_schedule

        pinned = (entry for text in pins for entry in as_schedule(options.pin_of(text)))
        job = replace(job, goals=replace(job.goals, schedule=(*job.goals.schedule, *pinned)))
    if not calibration:
        return job
    from edgewright.samples import read_samples

    goals = calibrated(job.goals, job.source, job.shapes, lambda infos: read_samples(calibration, infos, tell))
    return replace(job, goals=goals)


class Asked:
    """The shared options as they were typed. Nothing is read until `job` is called."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given

    def job(self, **changes: Any) -> Job:
        return job_of(**self.given | changes)

    def changed(self) -> set[str]:
        """The options that were given."""
        defaults = {name: parameter.default for name, parameter in inspect.signature(job_of).parameters.items()}
        return {name for name, value in self.given.items() if name != "model" and value not in (defaults[name], [])}

    def files_read(self, job: Job) -> list[Path]:
        named = [self.given["model"], self.given["target"], self.given["schedule"], *(self.given["rules"] or ())]
        return [*(Path(name) for name in named if name), *(self.given["calibration"] or ()), *job.source.weight_files]


def compiling(verb: Callable[..., None]) -> Callable[..., None]:
    """Gives a verb the options of `job_of`, which reach it as its first argument, an `Asked`."""
    first, *shared = inspect.signature(job_of, eval_str=True, locals={"Job": None}).parameters.values()
    _, *own = inspect.signature(verb, eval_str=True).parameters.values()

    @functools.wraps(verb)
    def command(**given: Any) -> None:
        verb(Asked({parameter.name: given.pop(parameter.name) for parameter in (first, *shared)}), **given)

    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (first, shared[0], *own, *shared[1:])]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    del command.__wrapped__
    return command


def for_board(job: Job, layers: str | None, selftest: bool) -> Job:
    ends = None if layers is None else options.ends_of(layers)
    return replace(job, goals=replace(job.goals, layers=ends, selftest=selftest))


def build(job: Job, progress: Callable[[str], object]) -> Artifact:
    built = job.build(lambda stage: progress(f"compiling: {stage}"))
    for note in built.notes:
        tell(note)
    return built
