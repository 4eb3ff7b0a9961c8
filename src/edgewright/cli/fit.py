from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli import options
from edgewright.cli.jobs import Asked, build, compiling, for_board
from edgewright.cli.terminal import tell, wrapped
from edgewright.errors import InputError
from edgewright.progress import progress

if TYPE_CHECKING:
    from edgewright.fitting.fit import Fit


@compiling
def fit(
    asked: Asked,
    measured: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Columns layer, and cycles or energy_uj or both.")
    ] = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="What a board's self-test printed.")] = None,
    files: options.Inputs = None,
    only: Annotated[list[str] | None, typer.Option(metavar="COST", help="Let only the named costs change.")] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="CHIP.py", help="Write the fitted description.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Fit a description's costs to the cycles or energy that a real chip took."""
    from edgewright.fitting import fit as fitting
    from edgewright.fitting.measurements import read_log, read_measurements
    from edgewright.fitting.writing import require_free, write_description
    from edgewright.samples import read_samples

    if (source := measured or log) is None or (measured and log):
        raise InputError("fit needs either --measured FILE.csv or --log FILE")
    job = asked.job()
    if output:
        require_free(output, asked.given["target"])
    with progress() as step:
        artifact = build(for_board(job, None, bool(log)), step)
        rows = read_log(log, artifact, tell) if log else read_measurements(source, [r.name for r in artifact.layers])
        inputs = [samples[0] for samples in read_samples(files, artifact.inputs, tell)] if files else []
        found = fitting.fit(artifact, job.chip, rows, inputs, only or (), step)
    if output:
        texts = options.pairs("--set", asked.given["settings"], "ram=65536")
        settings = {name: options.value_of(text) for name, text in texts.items()}
        write_description(output, asked.given["target"], settings, found.costs)
    print(json.dumps(asdict(found), indent=2) if as_json else _table(found) + f"\nWrote {output}" * bool(output))


def _table(found: Fit) -> str:
    from edgewright.text import printable

    rows = [["layer", "", "measured", "described", "fitted"]]
    for row in found.residuals:
        offs = (f"{simulated / row.measured - 1:+.1%}" for simulated in (row.before, row.after))
        figure = f"{row.measured:,.0f}" if row.kind == "cycles" else f"{row.measured:.4g}"
        rows.append([printable(row.layer, 50), row.kind, figure, *offs])
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(f"{cell:{side}{n}}" for cell, side, n in zip(cells, "<<>>>", widths)) for cells in rows]
    lines += ["", *(f"{name}: {found.described[name]:g} -> {value:g}" for name, value in found.costs.items())]
    lines += ["No change of a cost cuts the error by a quarter, so none is made."] * (not found.costs)
    for kind, errors in found.errors.items():
        sizes = f"{errors.before:.2%} as described, and {errors.after:.2%} as fitted"
        unseen = "too few measurements check that" if errors.left_out is None else f"about {errors.left_out:.2%}"
        lines.append(wrapped(f"The residual of {kind} is {sizes}. For a layer left out: {unseen}.", 0))
    return "\n".join(lines)
