from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

from edgewright.cli.options import Inputs, Job, Json, Model, Settings, ShapeList, Target
from edgewright.cli.terminal import progress

if TYPE_CHECKING:
    from edgewright.checking.compare import Report


def check(
    model: Model,
    target: Target = "host",
    files: Inputs = None,
    settings: Settings = None,
    shapes: ShapeList = None,
    as_json: Json = False,
) -> None:
    """Compare with the model's own runtime, tensor by tensor. Exits with 1 if they differ."""
    from edgewright.checking.compare import compare
    from edgewright.cli.data import samples_for
    from edgewright.program import Program

    job = Job.of(model, target, settings, shapes)
    with progress() as step:
        program = Program(job.build(step), job.chip)
        report = compare(job.source, job.chip, job.shapes, program, samples_for(program.inputs, files), step)
    if as_json:
        first = report.first_difference
        print(
            json.dumps({"agrees": first is None, "first_difference": first and first.name, **asdict(report)}, indent=2)
        )
    else:
        _print(report)
    raise typer.Exit(report.first_difference is not None)


def _print(report: Report) -> None:
    from edgewright.profile import printable

    rows = [(printable(row.name), row) for row in report.layers]
    rows += [(f"output {printable(row.name)}", row) for row in report.outputs]
    width = max(len(name) for name, _ in rows)
    for name, row in rows:
        verdict = (
            "exact"
            if row.error == 0
            else f"{'agrees' if row.agrees else 'DIFFERS'}: off by {row.error:.3g}, allowed {row.allowed:.3g}"
        )
        print(f"{name:{width}}  {verdict}")
    first, against = report.first_difference, f"{report.runtime} on {report.samples:,} sample(s)"
    if first is None:
        print(f"\nAll {len(rows)} tensors agree with {against}.")
    elif first in report.layers:
        print(f"\nThe first layer that differs from {against} is {printable(first.name)}.")
    else:
        print(f"\nEach layer alone agrees with {against}, but the program's output {printable(first.name)} does not.")
