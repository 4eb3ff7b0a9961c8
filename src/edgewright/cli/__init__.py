"""The command line. Each verb imports the compiler only when it runs, so that --help is quick."""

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
from edgewright.cli.process import run_and_exit

app = typer.Typer(
    help="Compile a trained neural network to small, fast, static C.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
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
    run_and_exit(lambda: app(prog_name="edgewright"))
