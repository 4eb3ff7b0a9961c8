"""The command line. Each verb imports the compiler only when it runs, so that --help is quick."""

import sys
from typing import Annotated

import typer

from edgewright.cli import (
    check,
    compile,
    explore,
    export,
    firmware,
    fit,
    hardware,
    opt,
    passes,
    prune,
    quantize,
    report,
    run,
    targets,
    tune,
    verify,
    watermark,
)
from edgewright.errors import EdgewrightError

app = typer.Typer(
    help="Compile a trained neural network to small, fast, static C.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_VERBS = (
    compile.compile,
    run.run,
    check.check,
    verify.verify,
    report.report,
    opt.opt,
    export.export,
    explore.explore,
    hardware.hardware,
    quantize.quantize,
    prune.prune,
    tune.tune,
    watermark.watermark,
    fit.fit,
)
for verb in *_VERBS, targets.targets, passes.passes:
    app.command()(verb)
app.add_typer(firmware.app, name="firmware")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"edgewright {version('edgewright')}")
        raise typer.Exit


@app.callback()
def _before_any_verb(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name from a model may not fit the terminal's encoding
    try:
        app(prog_name="edgewright")
    except EdgewrightError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: this machine ran out of memory: use a smaller model or fewer samples", file=sys.stderr)
        sys.exit(2)
