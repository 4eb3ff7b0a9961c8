from pathlib import Path
from typing import Annotated

import typer

from edgewright.cli.jobs import Asked, build, compiling
from edgewright.cli.options import Inputs
from edgewright.errors import InputError, RunFault
from edgewright.files import require_not_read, require_writable
from edgewright.progress import progress


@compiling
def report(
    asked: Asked,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.html", help="Where the page goes.")],
    files: Inputs = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="TARGET", help="Compare with this target, without the options that suit only one."),
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Also save the timeline, for Perfetto.")
    ] = None,
) -> None:
    """Write a page on what each layer costs, and why it runs as it does."""
    from edgewright.cli.data import samples_for
    from edgewright.program import Program
    from edgewright.report import write_report
    from edgewright.report.study import Study

    jobs = [asked.job()]
    jobs += (
        [asked.job(target=against, settings=None, schedule=None, pins=None, passes=None, ram=None, threads=1, cc=None)]
        if against
        else []
    )
    if trace and trace.absolute() == output.absolute():
        raise InputError(f"-o and --trace both name {output}: give each its own file")
    for path in filter(None, (output, trace)):
        require_not_read(path, [*asked.files_read(jobs[0]), *(files or ()), *[Path(against or "")] * bool(against)])
        require_writable(path)
    with progress() as step:
        programs = [Program(build(job, step), job.chip) for job in jobs]
        sample = samples_for(programs[0].inputs, files)[0] if files else None
        step("running")
        try:
            studies = [Study(program, sample) for program in programs]
        except RunFault as fault:
            raise RunFault(
                f"on {'the first sample' if files else 'random input (give your own with -i)'}, {fault}"
            ) from None
        step("drawing")
        write_report(asked.given["model"].name, studies, output, trace)
    print(f"Wrote {output}" + f" and {trace}" * bool(trace))
