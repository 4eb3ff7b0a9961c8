"""A designer's measured cycles and energies, by layer."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgewright.artifact import Artifact
from edgewright.checking import board_log
from edgewright.errors import InputError
from edgewright.files import read_bytes
from edgewright.samples.cells import BYTE_LIMIT, Row, read_rows
from edgewright.text import printable

CYCLES, ENERGY, TOTAL = "cycles", "energy_uj", "total"
_MICROJOULES = {"energy_uj": 1.0, "energy_nj": 1e-3, "energy_pj": 1e-6, "energy_mj": 1e3}
_GROUPED = re.compile(r"[1-9]\d{0,2}(?P<mark>[,.' \u00a0\u202f_])\d{3}((?P=mark)\d{3})*")
_GROUPED_WITH_DECIMALS = re.compile(rf"{_GROUPED.pattern}(?!(?P=mark))[.,]\d+")
_PLAIN = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d{1,3})?")


@dataclass(frozen=True)
class Measured:
    layer: int | None  # or the whole call
    kind: str
    value: float


def _heading(cell: str) -> str:
    return re.sub(r"[^a-z]+", "_", cell.casefold().replace("μ", "u")).strip("_")


def _number(row: Row, index: int, whole: bool, separator: str) -> float:
    """Three digits after one mark may be thousands. They are, in cycles, unless that is the file's decimal mark."""
    cell, decimal = row.cells[index], "," if separator == ";" else "."
    where = f"{row.place(index)}: {printable(cell, 30)!r}"
    if both := _GROUPED_WITH_DECIMALS.fullmatch(cell):
        cell = cell.replace(both["mark"], "")
    elif grouped := _GROUPED.fullmatch(cell):
        mark = grouped["mark"]
        if mark not in ".," or cell.count(mark) > 1 or (whole and mark != decimal):
            return float(cell.replace(mark, ""))
        if whole or mark != decimal:
            raise InputError(f"{where} may be a decimal or thousands: write it without the mark, or with more digits")
    if not _PLAIN.fullmatch(cell) or not 0 < (value := float(cell.replace(",", "."))) < 1e18:
        raise InputError(f"{where} is not a positive number: correct it, or leave the cell empty")
    return value


def _layer(row: Row, index: int, names: Sequence[str]) -> int | None:
    cell = row.cells[index] if 0 <= index < len(row.cells) else ""
    cell = cell if cell in names else cell.partition(" + ")[0]  # as `run` prints fused layers
    if names.count(cell) == 1:
        return names.index(cell)
    if cell.casefold() == TOTAL:
        return None
    if re.fullmatch(r"[0-9]{1,6}", cell) and int(cell) < len(names):
        return int(cell)
    close = "".join(f"Did you mean {name!r}? " for name in difflib.get_close_matches(cell, set(names) - {cell}, n=1))
    raise InputError(
        f"{row.place(index)}: {printable(cell, 60)!r} is not one layer. {close}Give a name that `edgewright run` "
        f"prints with the same options, a number from 0 to {len(names) - 1}, or {TOTAL}"
    )


def _measured(rows: Sequence[Row], separator: str, names: Sequence[str]) -> list[Measured]:
    header = next((row for row in rows if "layer" in map(_heading, row.cells) and len(row.cells) > 1), None)
    headings = [*map(_heading, header.cells)] if header else []
    columns = {name: n for n, name in enumerate(headings) if name in ("layer", CYCLES, *_MICROJOULES)}
    if header is None or len(columns) < 2 or any(headings.count(name) > 1 for name in columns):
        raise InputError(f"it needs a heading with one column layer, and one {CYCLES} or {ENERGY} or both")
    if unitless := next((name for name in headings if name.startswith("energy") and name not in columns), None):
        raise InputError(f"the column {unitless} has no known unit: name it {', '.join(_MICROJOULES)}")
    if CYCLES not in columns and (alike := next((name for name in headings if "cycle" in name), None)):
        raise InputError(f"name the column {alike} just {CYCLES}, or delete it")
    found = []
    for row in rows[rows.index(header) + 1 :]:
        places = {name: n + header.first_column - row.first_column for name, n in columns.items()}
        if row.first_column + len(row.cells) > header.first_column + len(header.cells):
            raise InputError(f"line {row.line} has more cells than the heading: quote a number that holds a comma")
        layer = _layer(row, places.pop("layer"), names)
        for name, index in ((name, n) for name, n in places.items() if 0 <= n < len(row.cells) and row.cells[n]):
            value = _number(row, index, name == CYCLES, separator) * _MICROJOULES.get(name, 1)
            found.append(Measured(layer, CYCLES if name == CYCLES else ENERGY, value))
    if not found:
        raise InputError("it has a heading and no measurement")
    return found


def read_log(path: Path, artifact: Artifact, tell: Callable[[str], object]) -> list[Measured]:
    """The cycles that a board's self-test printed."""
    report = board_log.compare_log(path, board_log.read_log(path), artifact)
    if not report.agrees:
        tell("the board's results differ from ours, as `check --log` shows; its cycles are used all the same")
    if rows := [Measured(number, CYCLES, row.cycles) for number, row in enumerate(report.layers) if row.cycles]:
        return rows
    raise InputError(f"{path} has no cycles: start the counter in SELFTEST_SETUP(), or define SELFTEST_CYCLES()")


def read_measurements(path: Path, names: Sequence[str]) -> list[Measured]:
    """`names` are the program's layers. A layer may be measured more than once."""
    content = read_bytes(path, BYTE_LIMIT, InputError)
    try:
        return _measured(*read_rows(content, pairs_expected=False, heading="layer"), names)
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from None
