from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli import options
from edgewright.cli.jobs import Asked, build, compiling, for_board
from edgewright.cli.terminal import tell, wrapped
from edgewright.errors import InputError
from edgewright.files import require_not_read, require_writable, write_files
from edgewright.progress import progress

if TYPE_CHECKING:
    from edgewright.artifact import Artifact
    from edgewright.fitting.fit import Fit
    from edgewright.fitting.measurements import Measured

_FITTED = '''\
"""A chip with costs that were fitted to measurements."""

{imports}import edgewright as ew


def chip(**parameters):
    described = ew.target({target}, **{settings!r} | parameters)
    return described.with_costs({{
{costs}    }})
'''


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
    from edgewright.fitting.measurements import read_measurements
    from edgewright.samples import read_samples

    if (source := measured or log) is None or (measured and log):
        raise InputError("fit needs either --measured FILE.csv or --log FILE")
    job = asked.job()
    if output:
        require_not_read(output, [*asked.files_read(job), source])
        require_writable(output)
    with progress() as step:
        artifact = build(for_board(job, None, bool(log)), step)
        rows = _logged(log, artifact) if log else read_measurements(source, [row.name for row in artifact.layers])
        inputs = [samples[0] for samples in read_samples(files, artifact.inputs, tell)] if files else []
        found = fitting.fit(artifact, job.chip, rows, inputs, only or (), step)
    if output:
        write_files(output.parent, {output.name: _description(asked, found, output).encode()})
    print(json.dumps(asdict(found), indent=2) if as_json else _table(found) + f"\nWrote {output}" * bool(output))


def _logged(path: Path, artifact: Artifact) -> list[Measured]:
    """Less what the self-test's own counting adds to each layer."""
    from edgewright.checking.board_log import compare_log, read_log
    from edgewright.fitting.measurements import CYCLES, Measured

    report = compare_log(path, read_log(path), artifact)
    if not report.agrees:
        tell("the board's results differ from ours, as `check --log` shows; its cycles are used all the same")
    if rows := [Measured(n, CYCLES, row.cycles) for n, row in enumerate(report.layers) if row.cycles]:
        return rows
    raise InputError(f"{path} has no cycles: start the counter in SELFTEST_SETUP(), or define SELFTEST_CYCLES()")


def _description(asked: Asked, found: Fit, output: Path) -> str:
    target, imports = repr(given := asked.given["target"]), ""
    if given.endswith(".py") or os.sep in given:
        target = f"Path(__file__).parent / {os.path.relpath(given, output.parent)!r}"
        imports = "from pathlib import Path\n\n"
    texts = options.pairs("--set", asked.given["settings"], "ram=65536")
    settings = {name: options.value_of(text) for name, text in texts.items()}
    costs = "".join(f"        {name!r}: {value!r},\n" for name, value in found.costs.items())
    return _FITTED.format(imports=imports, target=target, settings=settings, costs=costs)


def _table(found: Fit) -> str:
    from edgewright.profile import printable

    rows = [["layer", "", "measured", "described", "fitted"]]
    for row in found.residuals:
        offs = (f"{simulated / row.measured - 1:+.1%}" for simulated in (row.before, row.after))
        figure = f"{row.measured:,.0f}" if row.kind == "cycles" else f"{row.measured:.4g}"
        rows.append([printable(row.layer, 50), row.kind, figure, *offs])
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(f"{cell:{side}{n}}" for cell, side, n in zip(cells, "<<>>>", widths)) for cells in rows]
    lines += ["", *(f"{name}: {found.described[name]:g} -> {value:g}" for name, value in found.costs.items())]
    lines += ["No change of a cost explains the measurements better."] * (not found.costs)
    for kind, errors in found.errors.items():
        sizes = f"{errors.before:.2%} as described, and {errors.after:.2%} as fitted"
        lines.append(
            wrapped(f"The residual of {kind} is {sizes}; for a layer left out, about {errors.left_out:.2%}.", 0)
        )
    return "\n".join(lines)
