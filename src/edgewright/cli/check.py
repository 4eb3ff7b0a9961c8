from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgewright.cli.jobs import Asked, build, compiling, for_board
from edgewright.cli.options import (
    Inputs,
    Json,
    Layers,
)
from edgewright.cli.terminal import wrapped
from edgewright.errors import InputError
from edgewright.progress import progress

if TYPE_CHECKING:
    from edgewright.checking.compare import Difference, Report


@compiling
def check(
    asked: Asked,
    files: Inputs = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check what a board printed for `compile --selftest` instead.")
    ] = None,
    layers: Layers = None,
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="For saved IR or linalg: the model that it came from.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare with the model's own runtime, tensor by tensor. Exits with 1 if they differ."""
    if log is None and layers is not None:
        raise InputError("--layers says which part a board's self-test ran: add --log FILE, or leave --layers out")
    if log is not None and files:
        raise InputError("a self-test has its inputs built in: leave out -i, or --log")
    if asked.given["levels"] is not None:
        raise InputError("`check` compares the chosen point of a tuned file: leave out --levels")
    # Saved IR has had its inputs fixed and tied already; the model that it came from still needs that.
    job = asked.job(**dict.fromkeys(["shapes", "constants", "state", "stream"] if against else ()))
    if log is not None:
        from edgewright.cli.board_log import check_log

        raise typer.Exit(not check_log(for_board(job, layers, selftest=True), log, as_json))

    from edgewright.checking.compare import compare
    from edgewright.checking.sliding import random_stream
    from edgewright.cli.data import labels_in, samples_for
    from edgewright.program import Program
    from edgewright.streaming.source import StreamedSource

    with progress() as step:
        program = Program(build(job, step), job.chip)
        samples = samples_for(program.inputs, files)
        if not files and isinstance(job.source, StreamedSource):
            samples = random_stream(job.source, job.shapes, program.inputs[0])
        labels = labels_in(files, program.inputs, len(samples))
        model = job if against is None else asked.job(model=against, schedule=None, pins=None, passes=None)
        report = compare(model.source, job.chip, model.shapes, program, samples, step, job.goals, labels)
    if as_json:
        first = report.first_difference
        print(
            json.dumps({"agrees": first is None, "first_difference": first and first.name, **asdict(report)}, indent=2)
        )
    else:
        _print(report)
    raise typer.Exit(report.first_difference is not None)


def _verdict(row: Difference, samples: int) -> str:
    if row.shapes:
        return f"DIFFERS: its shape is {row.shapes[0]}, not {row.shapes[1]}"
    if row.error == 0:
        return "exact"
    if row.of_signal and row.agrees:
        return f"inexact: its error is {row.error:.1%} of the signal"
    if row.of_signal:
        return f"DIFFERS: its error is {row.error:.1%} of the signal, allowed {row.allowed:.0%}"
    off = f"off by {row.error:.3g}, allowed {row.allowed:.3g}"
    if not row.agrees:
        return f"DIFFERS: {off}, on {row.samples_differing:,} of {samples:,} sample(s)"
    if row.samples_drifted:
        return f"drifts: off by up to {row.error:.3g}, on {row.samples_drifted:,} of {samples:,} sample(s)"
    return f"agrees: {off}"


def _on_hardware_rounding(report: Report, against: str) -> str:
    text = f"Each layer alone agrees with {against}. A unit scales {len(report.scaled):,} of the program's layers"
    text += " with its own arithmetic."
    if report.scaled_untested:
        text += f" Compiled alone, {len(report.scaled_untested):,} of those went another way, so that was not tested."
    return (
        f"{text} Such steps add up without a bound, so the outputs that follow them are measured, but not judged. "
        "To check the whole program, use --rounding exact. To see whether the drift matters, compare the accuracy "
        "of both on labelled data."
    )


def _on_inexact_units(report: Report, against: str) -> str:
    from edgewright.text import printable

    text = f"{len(report.inexact):,} of the program's layers have noise or formats of their own."
    if report.layers:
        text += f" Each error is that of the layer alone, against {against}; an output's is that of the whole program."
    if (first := report.first_difference) is not None:
        text += f" The first that differs too much is {printable(first.name)}:"
        text += " give it wider formats, more --steps if it spikes, or another unit."
    if (accuracy := report.accuracy) is not None:
        text += f" The first output is greatest in the same place on {accuracy.same_class:.1%} of the samples."
        if accuracy.on_chip is None:
            return f"{text} For the accuracy, give -i an .npz with labels in y."
        text += f" The accuracy is {accuracy.on_chip:.1%}, and {accuracy.in_runtime:.1%} in the runtime."
    return text


def _print(report: Report) -> None:
    from edgewright.text import printable

    rows = [(printable(row.name), row) for row in report.layers]
    rows += [(f"output {printable(row.name)}", row) for row in report.outputs]
    tensors = len(rows)
    rows += [(f"output {printable(row.name)}, against the evaluator", row) for row in report.evaluated]
    width = max(len(name) for name, _ in rows)
    for name, row in rows:
        print(f"{name:{width}}  {_verdict(row, report.samples)}")
    first, against = report.first_difference, f"{report.runtime} on {report.samples:,} sample(s)"
    drifted = [row for row in report.outputs if row.samples_drifted]
    if report.inexact and (first is None or first.of_signal):
        print(f"\n{wrapped(_on_inexact_units(report, against), 0)}")
    elif first is None and report.scaled:
        print(f"\n{wrapped(_on_hardware_rounding(report, against), 0)}")
    elif first is None and drifted:
        print(f"\nEach layer alone agrees with {against}, and the program gives what those layers give in turn.")
        for row in drifted:
            where = f"output {printable(row.name)} on {row.samples_drifted:,} of {report.samples:,} sample(s)"
            print(f"Their rounding adds up, and changes {where}.")
        print("ONNX allows this. To see whether it matters, compare the accuracy of both on labelled data.")
    elif first is None:
        print(f"\nAll {tensors} tensors agree with {against}.")
    elif first in report.layers:
        print(f"\nThe first layer that differs from {against} is {printable(first.name)}.")
    elif not report.layers and not report.evaluated:
        print(f"\nThe program's output {printable(first.name)} differs from {against}.")
    elif first in report.evaluated:
        problem = f"the program's output {printable(first.name)} is not what its layers give in the evaluator"
        print(f"\nEach layer alone agrees with {against}, but {problem}.")
    else:
        print(f"\nEach layer alone agrees with {against}, but the program's output {printable(first.name)} does not.")
