from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli.jobs import Asked, compiling
from edgewright.cli.terminal import tell
from edgewright.files import require_not_read, require_writable
from edgewright.progress import progress


@compiling
def opt(
    asked: Asked,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE.mlir", help="Default: print it, without weights.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="PASS", help="The last pass to run, or import. Default: analyse.")
    ] = None,
    measure: Annotated[bool, typer.Option("--measure", help="Run it, and write each cost on its operation.")] = False,
) -> None:
    """Stop the pipeline, and save the IR. The other verbs take that file as their MODEL."""
    from edgewright.ir.forms import passes_done
    from edgewright.ir.graph import module_fact
    from edgewright.stopping import stopped

    job = asked.job()
    if output:
        require_not_read(output, asked.files_read(job))
        require_writable(output)
    with progress() as step:
        made = stopped(job, until, measure, tell, lambda stage: step(f"compiling: {stage}"))
    for note in module_fact(made.module, "notes", ()):
        tell(note)
    if output is None:
        print(made)
        return
    made.save(output)
    suits = job.chip.name if module_fact(made.module, "made_for", None) else "any target"
    print(f"Wrote {output}: the IR after {('import', *passes_done(made.module))[-1]}, for {suits}")
