from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli.options import (
    Calibration,
    Inputs,
    Job,
    Json,
    Model,
    Objective,
    Rounding,
    Settings,
    ShapeList,
    Target,
)
from edgewright.cli.terminal import progress, tell, wrapped

if TYPE_CHECKING:
    from edgewright.artifact import TensorInfo
    from edgewright.ir.elements import Array

_VALUES_SHOWN = 16


def run(
    model: Model,
    target: Target = "host",
    files: Inputs = None,
    saved: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.npz", help="Save the outputs, by name.")
    ] = None,
    settings: Settings = None,
    shapes: ShapeList = None,
    rounding: Rounding = "exact",
    objective: Objective = "cycles",
    calibration: Calibration = None,
    why: Annotated[bool, typer.Option("--why", help="Say how each layer runs, and why not otherwise.")] = False,
    as_json: Json = False,
) -> None:
    """Run a model, and print what each layer costs."""
    import numpy as np
    from rich.console import Console

    from edgewright.cli.data import require_npz, samples_for, save_outputs
    from edgewright.files import require_not_read
    from edgewright.program import Program

    require_npz(saved)
    job = Job.of(model, target, settings, shapes).aiming(rounding, objective, calibration)
    require_not_read(saved, [model, *job.source.weight_files, *(files or ())])
    with progress() as step:
        program = Program(job.build(step), job.chip)
        samples = samples_for(program.inputs, files)
        results = [np.empty((len(samples), *info.shape), info.dtype) for info in program.outputs]
        for number, sample in enumerate(samples):
            step(f"running sample {number + 1:,} of {len(samples):,}")
            for stacked, output in zip(results, program.run(*sample)):
                stacked[number] = output
        profile = program.profile(*samples[0])
    if len(samples) > 1:
        hint = "" if saved else ", and -o OUT.npz saves all the outputs"
        tell(f"ran {len(samples):,} samples; the profile is of the first{hint}")
    if saved:
        save_outputs(saved, program.outputs, [stacked if len(samples) > 1 else stacked[0] for stacked in results])
    if as_json:
        print(json.dumps(profile.to_dict(), indent=2))
        return
    console = Console(highlight=False)
    console.print(profile) if console.is_terminal else print(profile)
    if why:
        print(f"\n{profile.why()}\n")
    for info, stacked in zip(program.outputs, results):
        print(_shown(info, stacked[0], "" if files else " on random input"))


def _shown(info: TensorInfo, values: Array, origin: str) -> str:
    flat = values.reshape(-1)
    listed = " ".join(f"{value:.4g}" if info.dtype.kind == "f" else str(value) for value in flat[:_VALUES_SHOWN])
    greatest = f", greatest at {flat.argmax()}" * (flat.size > 1)
    lines = f"Output {info}{origin}{greatest}:", f"  {listed}{' ...' * (flat.size > _VALUES_SHOWN)}"
    return "\n".join(wrapped(line, 2) for line in lines)
