from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli.jobs import Asked, build, compiling
from edgewright.cli.options import (
    Inputs,
    Json,
)
from edgewright.cli.terminal import tell, wrapped
from edgewright.errors import RunFault
from edgewright.progress import progress

if TYPE_CHECKING:
    from edgewright.artifact import TensorInfo
    from edgewright.ir.elements import Array

_VALUES_SHOWN = 16


@compiling
def run(
    asked: Asked,
    files: Inputs = None,
    saved: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.npz", help="Save the outputs, by name.")
    ] = None,
    why: Annotated[bool, typer.Option("--why", help="Say how each layer runs, and why not otherwise.")] = False,
    worst_case: Annotated[bool, typer.Option("--worst-case", help="Also bound the cycles over all inputs.")] = False,
    as_json: Json = False,
) -> None:
    """Run a model, and print what each layer costs."""
    from rich.console import Console

    from edgewright.cli.data import Outputs, require_npz, samples_for
    from edgewright.files import require_not_read, require_writable
    from edgewright.program import Program

    require_npz(saved)
    job = asked.job()
    require_not_read(saved, [*asked.files_read(job), *(files or ())])
    if saved:
        require_writable(saved)
    with progress() as step:
        program = Program(build(job, step), job.chip)
        samples = samples_for(program.inputs, files)
        results = Outputs(program.outputs, len(samples))
        for number, sample in enumerate(samples):
            step(f"running sample {number + 1:,} of {len(samples):,}")
            try:
                results.add(program.run(*sample))
            except RunFault as fault:
                where = f"sample {number + 1:,}" if files else "random input (give your own with -i, or --constant)"
                raise RunFault(f"on {where}, {fault}") from None
        program.reset()
        profile = program.profile(*samples[0])
        bounds = {"cycles_at_most": program.worst_case()} if worst_case else {}
    if len(samples) > 1:
        hint = "" if saved else ", and -o OUT.npz saves all the outputs"
        tell(f"ran {len(samples):,} samples; the profile is of the first{hint}")
    if saved:
        results.save(saved)
    if as_json:
        print(json.dumps(profile.to_dict() | bounds, indent=2))
        return
    console = Console(highlight=False)
    console.print(profile) if console.is_terminal else print(profile)
    for cycles in bounds.values():
        print(f"At most {cycles:,} cycles, {cycles / job.chip.mhz:,.1f} us, on any input, state and branch")
        print(
            f"That holds for the code of {job.goals.cc}."
            if job.goals.cc
            else "That is for our compiler: name yours with --cc."
        )
    if why:
        print(f"\n{profile.why()}\n")
    for info, values in zip(program.outputs, results.first):
        print(_shown(info, values, "" if files else " on random input"))


def _shown(info: TensorInfo, values: Array, origin: str) -> str:
    flat = values.reshape(-1)
    listed = " ".join(f"{value:.4g}" if info.dtype.kind == "f" else str(value) for value in flat[:_VALUES_SHOWN])
    greatest = f", greatest at {flat.argmax()}" if flat.size > 1 else ""
    origin += f", of shape {values.shape}" * (info.varying_axis is not None)
    lines = f"Output {info}{origin}{greatest}:", f"  {listed}{' ...' * (flat.size > _VALUES_SHOWN)}"
    return "\n".join(wrapped(line, 2) for line in lines)
