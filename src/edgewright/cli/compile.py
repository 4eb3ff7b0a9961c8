import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli.jobs import Asked, build, compiling, for_board
from edgewright.cli.options import (
    Json,
    Layers,
)
from edgewright.cli.terminal import tell
from edgewright.progress import progress


@compiling
def compile(
    asked: Asked,
    folder: Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="Where the C library goes.")],
    name: Annotated[str, typer.Option(metavar="PREFIX", help="The prefix of the files and functions.")] = "model",
    layers: Layers = None,
    selftest: Annotated[bool, typer.Option("--selftest", help="Add a program that checks a real board.")] = False,
    as_json: Json = False,
) -> None:
    """Write a model as a C library, and say how much RAM and flash it takes."""
    from edgewright.saving import save_library

    job = replace(for_board(asked.job(), layers, selftest), name=name)
    with progress() as step:
        built = build(job, step)
    files, notes = save_library(folder, built)
    for note in notes:
        tell(note)
    buffers, stack = built.static_bytes - built.arena_bytes - built.state_bytes, built.stack_bytes
    if as_json:
        sizes = {"ram_bytes": built.ram_bytes, "arena_bytes": built.arena_bytes, "stack_bytes": stack}
        sizes["state_bytes"] = built.state_bytes
        rest = {"flash_bytes": built.flash_bytes, "instructions_used": built.instructions, "files": files}
        print(json.dumps({"target": job.chip.name, **sizes, **rest}, indent=2))
        return
    print(f"Wrote {folder} for {job.chip.name}: {', '.join(files)}")
    parts = f"arena {built.arena_bytes:,}, inputs, outputs and statics {buffers:,}, stack at most {stack:,}"
    parts = f"state {built.state_bytes:,}, " * bool(built.state_bytes) + parts
    print(f"RAM    {built.ram_bytes:>11,} bytes: {parts}")
    if built.flash_bytes is not None:
        where = "" if job.chip.core.simulated else ", as built for this machine"
        print(f"Flash  {built.flash_bytes:>11,} bytes of code and constants{where}")
    if job.chip.core.commands:
        print(f"Described instructions in use: {', '.join(built.instructions) or 'none'}")
