"""`check --log`: a board's self-test."""

import json
from dataclasses import asdict
from pathlib import Path

from edgewright.checking.board_log import LogReport, compare_log, read_log
from edgewright.cli.jobs import build
from edgewright.cli.terminal import tell, wrapped
from edgewright.compiler import Job
from edgewright.progress import progress
from edgewright.text import printable, table

_RESULTS = {
    "exact": "exact",
    "close": "agrees, within the rounding of floats",
    "unseen": "no checksum: the cores cannot see its memory",
    "unsure": "DIFFERS, perhaps by rounding",
    "differs": "DIFFERS",
}


def check_log(job: Job, path: Path, as_json: bool) -> bool:
    """Prints the comparison, and gives whether the board agrees."""
    runs = read_log(path)
    with progress() as step:
        report = compare_log(path, runs, build(job, step))
    if report.runs_ignored:
        tell(f"{report.runs_ignored:,} run(s) in {path} are cut, damaged or from another build, and were left out")
    if all(row.cycles == 0 for row in report.layers):
        tell("the board's cycle counter stood still: start it in SELFTEST_SETUP(), or define SELFTEST_CYCLES()")
    if as_json:
        first = report.first_difference
        verdict = {"agrees": report.agrees, "first_difference": first and first.name}
        print(json.dumps({**verdict, **asdict(report)}, indent=2))
    else:
        _print_table(report)
        print(f"\n{wrapped(_conclusion(report, job.goals.ram is not None), 0)}")
    return report.agrees


def _cycles(board: list[int | None], simulated: list[int | None]) -> list[str]:
    ours, theirs = (None if None in side else sum(filter(None, side)) for side in (board, simulated))
    figures = ["-" if count is None else f"{count:,}" for count in (ours, theirs)]
    return [*figures, f"{ours / theirs:.2f}" if ours and theirs else "-"]


def _print_table(report: LogReport) -> None:
    layers = report.layers
    rows = [["", "layer", "board cycles", "simulated", "ratio", "result"]]
    rows += [
        [str(row.number), printable(row.name), *_cycles([row.cycles], [row.simulated_cycles]), _RESULTS[row.result]]
        for row in layers
    ]
    rows += [["", "total", *_cycles([row.cycles for row in layers], [row.simulated_cycles for row in layers]), ""]]
    print(table(rows, left=(1, 5)))


def _conclusion(report: LogReport, budgeted: bool) -> str:
    first, results = report.first_difference, [row.result for row in report.layers]
    run = f" in run {report.run:,} of {report.runs:,}" * (report.runs > 1)
    if first:
        text = f"The first layer that differs{run} is {printable(first.name)} (layer {first.number})."
        if first.result == "unsure":
            text += " Floats come before its integers, so another compiler's rounding may be the cause;"
            text += " selftest.elf, where there is one, has no such excuse."
        if results[: report.layers.index(first)].count("unseen"):
            text += " The fault may lie in an earlier layer that has no checksum."
        if budgeted:
            return f"{text} A budget may join layers: to test one alone, give --layers its number without --ram."
        return f"{text} To test it alone, use --layers {first.number}:{first.number + 1}."
    if not report.agrees:
        return (
            f"Every checksum agrees, but the board's own verdict{run} is {report.board_verdict}: "
            "its table of checksums may be damaged, so load the program again."
        )
    unseen, close = results.count("unseen"), results.count("close")
    text = f"All {len(results) - unseen:,} checked layer(s) agree" + f", in all {report.runs:,} runs" * (
        report.runs > 1
    )
    text += f"; {close:,} of them only within the rounding of floats" * bool(close)
    return text + f". {unseen:,} more can be judged only by the layers after them" * bool(unseen) + "."
