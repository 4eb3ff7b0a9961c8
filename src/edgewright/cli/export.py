from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli.jobs import job_of
from edgewright.cli.options import Constants, Model, Rules, ShapeList, State, Stream
from edgewright.errors import InputError
from edgewright.files import require_not_read, require_writable, write_files
from edgewright.progress import progress


def export(
    model: Model,
    form: Annotated[str, typer.Option("--format", metavar="linalg", help="Standard MLIR, which mlir-opt takes.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="PATH", help="Where it goes.")],
    shapes: ShapeList = None,
    constants: Constants = None,
    state: State = None,
    stream: Stream = None,
    rules: Rules = None,
) -> None:
    """Write a model in another tool's format."""
    if form != "linalg":
        raise InputError(f"--format is linalg, not {form!r}")
    from edgewright.exporting import linalg

    job = job_of(model, "c", None, shapes, constants, state, stream, rules=rules)
    require_not_read(output, [model, *map(Path, rules or ()), *job.source.weight_files])
    require_writable(output)
    with progress() as step:
        step("exporting")
        write_files(output, {"": linalg.export(job.source, job.shapes)})
    print(f"Wrote {output}")
