"""A board's self-test log beside the one that the simulator, or this machine, printed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgewright.artifact import Artifact
from edgewright.errors import InputError
from edgewright.files import read_bytes
from edgewright.selftest.log import EXPECTED, Line, Run, read_runs

_MAX_BYTES = 64 << 20
Result = Literal["exact", "close", "unseen", "unsure", "differs"]


@dataclass(frozen=True)
class Row:
    number: int
    name: str
    result: Result
    cycles: int | None
    simulated_cycles: int | None

    @property
    def agrees(self) -> bool:
        return self.result not in ("unsure", "differs")


@dataclass(frozen=True)
class LogReport:
    """Of the first whole run that fails, or else of the last."""

    runs: int
    run: int  # from 1
    runs_ignored: int  # cut, damaged or of another build
    board_verdict: str
    layers: list[Row]

    @property
    def first_difference(self) -> Row | None:
        return next((row for row in self.layers if not row.agrees), None)

    @property
    def agrees(self) -> bool:
        return self.first_difference is None and self.board_verdict == "PASS"


def read_log(path: Path) -> list[Run]:
    if runs := read_runs(read_bytes(path, _MAX_BYTES, InputError)):
        return runs
    raise InputError(
        f"{path} holds no line of a self-test: save all that the program from `compile --selftest` prints, "
        "and if it is garbled, check the terminal's baud rate"
    )


def _result(line: Line, wanted: Line) -> Result:
    if line.checksum == wanted.checksum:
        return "unseen" if wanted.checksum is None else "exact"
    if line.is_close_to(wanted):
        return "close"
    return "unsure" if line.word == "UNSURE" else "differs"


def _numbers(run: Run) -> list[int]:
    return [line.number for line in run.lines]


def _problem(runs: list[Run], wanted: Run, names: dict[int, str]) -> str:
    """Why none of the runs can be judged."""
    ours, others = [run for run in runs if run.build == wanted.build], [run for run in runs if run.build]
    if not others:
        return "lacks the self-test's first line: start saving the terminal's output, and then reset the board"
    if not ours:
        run = others[-1]
        what = f"the target {run.target}, not {wanted.target}"
        what = what if run.target != wanted.target else f"build {run.build}, not {wanted.build}"
        return (
            f"is from {what}: give check the model and every option that compile had, such as -t, --ram and --cc, "
            "with the same version of Edgewright, or run a new self-test on the board"
        )
    run = max(ours, key=lambda run: len(run.lines))
    missing = [number for number in names if number not in _numbers(run)]
    if run.verdict or _numbers(run) != _numbers(wanted)[: len(run.lines)]:
        what = f"has no readable line for layer {missing[0]}" if missing else "has lines twice or out of order"
        return f"{what}: the serial link may have dropped characters, so save the output again"
    where = f"layer {missing[0]} ({names[missing[0]]!r})" if missing else "the verdict"
    wrong = [a.number for a, b in zip(run.lines, wanted.lines) if _result(a, b) in ("unsure", "differs")]
    already = f", and layer {wrong[0]} already differs" if wrong else ""
    return (
        f"is cut off before {where}{already}: save the output up to the line `selftest end`. "
        "If the board prints no more, it has hung or crashed there"
    )


def compare_log(path: Path, runs: list[Run], built: Artifact) -> LogReport:
    (wanted,) = read_runs(built.files[EXPECTED])
    names = {line.number: layer.name for line, layer in zip(wanted.lines, built.layers, strict=True)}
    whole = [run for run in runs if run.build == wanted.build and run.verdict and _numbers(run) == _numbers(wanted)]
    if not whole:
        raise InputError(f"{path} {_problem(runs, wanted, names)}")
    for number, run in enumerate(whole, 1):
        rows = [
            Row(a.number, names[a.number], _result(a, b), a.cycles, b.cycles) for a, b in zip(run.lines, wanted.lines)
        ]
        report = LogReport(len(whole), number, len(runs) - len(whole), str(run.verdict), rows)
        if not report.agrees:
            break
    return report
