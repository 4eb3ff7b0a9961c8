"""The verbs under `firmware`."""

import typer

from edgewright.cli.firmware import harden, mask, offload, timing, trim

app = typer.Typer(help="Tools for the C around a model.", no_args_is_help=True, rich_markup_mode=None)
for verb in (timing.timing, harden.harden, mask.mask, trim.trim, offload.offload):
    app.command()(verb)
