"""CSV files of samples. What could be read in two ways is refused, with its line and a remedy."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

import numpy as np

from edgewright.artifact import TensorInfo
from edgewright.errors import InputError
from edgewright.inputs import without_ones
from edgewright.ir.elements import Array, limits_of
from edgewright.samples.cells import Row, read_rows
from edgewright.text import printable

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d+|\.)?|[.,]\d+)([eE][+-]?\d+)?")
_WHOLE_NUMBER = re.compile(r"[+-]?\d+")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPOILT_VALUE = re.compile(r"[\W\d]*|#.+|[+-]?(nan|inf|infinity)|n/?a|null|none|true|false", re.IGNORECASE)
_EXACT_IN_A_DOUBLE = 2**53


def read_table(content: bytes, info: TensorInfo, tell: Callable[[str], object]) -> Array:
    """One flat sample a row: integers where the file holds an integer input's stored values, else floats."""
    all_rows, separator = read_rows(content, pairs_expected=without_ones(info.shape)[-1:] == (2,))
    headings, rows = _split_headings(all_rows, info)
    _require_rectangle(rows)
    _require_one_decimal_mark(rows, separator)
    values = np.array([[float(cell.replace(",", ".")) for cell in row.cells] for row in rows])
    _refuse_where(np.isinf(values), rows, "is too large: scale the data down")
    whole = all(_WHOLE_NUMBER.fullmatch(cell) for row in rows for cell in row.cells)
    if not (headings and _names_columns(headings[-1], rows[0])):
        _refuse_numbered_columns(values, rows, whole, info)
    _require_samples(headings, rows, info)

    if headings:
        tell(
            f"the numbers start on line {rows[0].line}; the headings above were skipped, and columns are taken in order"
        )
    if len(rows) > 1 and values.shape[1] != math.prod(info.shape):
        tell(f"its {len(rows)} rows were read in order as {values.size // math.prod(info.shape)} x {info.shape}")
    if info.dtype.kind != "f" and (whole or info.scale is None):
        values = _stored(values, rows, info)
        if info.scale is not None:
            tell(f"whole numbers were taken as the stored values of input {info}; write 1.0 for 1 to give real values")
    elif info.dtype.kind != "f":
        tell(f"numbers with a decimal mark or an exponent make these real values, not the stored ones of input {info}")
    return values.reshape(-1, math.prod(info.shape))


def _split_headings(rows: Sequence[Row], info: TensorInfo) -> tuple[Sequence[Row], Sequence[Row]]:
    """Titles and headers, then the data. A row that may be spoilt data counts as data, and is refused later."""
    start = next((index for index, row in enumerate(rows) if all(map(_NUMBER.fullmatch, row.cells))), None)
    if start is None:
        start = next((index for index, row in enumerate(rows) if any(map(_NUMBER.fullmatch, row.cells))), None)
    if start is None:
        ending = f" (line {rows[-1].line} starts with {printable(rows[-1].cells[0], 30)!r})" if rows else ""
        raise InputError(f"the file holds no numbers{ending}: give {math.prod(info.shape)} a row for input {info}")
    for index, row in enumerate(rows[:start]):
        as_wide = len(row.cells) == len(rows[start].cells)
        has_values = any(map(_NUMBER.fullmatch, row.cells)) or all(map(_SPOILT_VALUE.fullmatch, row.cells))
        if _NUMBER.fullmatch(row.cells[0]) or (as_wide and has_values):
            return rows[:index], rows[index:]
    return rows[:start], rows[start:]


def _require_rectangle(rows: Sequence[Row]) -> None:
    first = rows[0]
    for row in rows:
        for index, cell in enumerate(row.cells):
            if not cell:
                raise InputError(f"{row.place(index)} is empty: fill it in, or delete the row or column")
            if not _NUMBER.fullmatch(cell):
                raise InputError(
                    f"{row.place(index)}: {printable(cell, 30)!r} is not a number: write plain numbers such as "
                    "-1234.5, and delete labels and notes"
                )
        if row.first_column != first.first_column:
            late, early = (row, first) if row.first_column > first.first_column else (first, row)
            raise InputError(
                f"line {late.line}, column {early.first_column} is empty, but line {early.line} has "
                f"{printable(early.cells[0], 30)!r} there: fill it in, or delete the row or column"
            )
        if len(row.cells) != len(first.cells):
            raise InputError(
                f"line {row.line} has {len(row.cells)} value(s), but line {first.line} has {len(first.cells)}: "
                f"fill in or delete cells until the rows match{_decimal_comma_hint([first, row])}"
            )


def _decimal_comma_hint(rows: Sequence[Row]) -> str:
    pair = next((row.cells for row in rows if len(row.cells) == 2), None)
    if pair and all(len(row.cells) <= 2 for row in rows) and _NUMBER.fullmatch(joined := ",".join(pair)):
        return f"; if {printable(joined, 30)} is one value, write decimal points, or make the first line sep=;"
    return ""


def _cells_with(mark: str, rows: Sequence[Row]) -> Iterator[tuple[Row, int, str]]:
    return ((row, index, cell) for row in rows for index, cell in enumerate(row.cells) if mark in cell)


def _require_one_decimal_mark(rows: Sequence[Row], separator: str) -> None:
    """The mark that is unusual beside this separator is believed only if it cannot be grouping thousands."""
    usual, unusual = ",." if separator == ";" else ".,"
    if (found := next(_cells_with(unusual, rows), None)) is None:
        return
    row, index, cell = found
    where = f"{row.place(index)}: {printable(cell, 30)!r}"
    if other := next(_cells_with(usual, rows), None):
        raise InputError(
            f"{where} has a {unusual!r}, but {printable(other[2], 30)!r} on line {other[0].line} has a {usual!r}: "
            "use one decimal mark, and no thousands separator"
        )
    if all(_MAYBE_THOUSANDS.fullmatch(marked) for _, _, marked in _cells_with(unusual, rows)):
        raise InputError(
            f"{where} may mean {cell.replace(unusual, '')} or {cell.replace(unusual, '.')}: "
            f"write decimals with {usual!r}, and no thousands separator"
        )


def _names_columns(heading: Row, first: Row) -> bool:
    """Whether a heading has a name for each column. One for all but the first is how pandas writes its index."""
    if len(heading.cells) == len(first.cells) - 1 and heading.first_column == first.first_column + 1:
        raise InputError(
            f"{first.place(0)}: {printable(first.cells[0], 30)!r} has no name on line {heading.line}, like an index: "
            "delete that column (in pandas, index=False), or name it if it is data"
        )
    return len(heading.cells) == len(first.cells)


def _refuse_numbered_columns(values: Array, rows: Sequence[Row], whole: bool, info: TensorInfo) -> None:
    """A first row of 0, 1, 2 may be a header, if the rest would fit without it and does not just count on."""
    first, size = rows[0], math.prod(info.shape)
    width, start = len(first.cells), int(values[0, 0])
    if len(rows) == 1 or start not in (0, 1) or values[1:].size % size or (size == 1 and whole):
        return
    counting = np.arange(start, start + 2 * width)
    if first.cells == list(map(str, counting[:width])) and not np.array_equal(values[1], counting[width:]):
        raise InputError(
            f"line {first.line} ({printable(', '.join(first.cells), 30)}) may be column numbers or data: "
            "delete it if it is a header (in pandas, header=False); if it is data, put a row of column names above it"
        )


def _has_index(rows: Sequence[Row]) -> bool:
    """Whether the first column numbers the rows. Two columns are no sign in themselves that one is spare."""
    column = [row.cells[0] for row in rows]
    return any(column == list(map(str, range(start, start + len(rows)))) for start in (0, 1))


def _require_samples(headings: Sequence[Row], rows: Sequence[Row], info: TensorInfo) -> None:
    first, size = rows[0], math.prod(info.shape)
    height, width = len(rows), len(first.cells)
    if width == size or (width == 1 and height % size == 0):
        return
    row_lengths = list(accumulate(reversed(info.shape), operator.mul))
    if height * width == size:
        if width in row_lengths or height not in row_lengths:
            return
        remedy = f"transpose the table to {width} rows of {height}"
    elif width - 1 == size or (height * (width - 1) == size and (width > 2 or _has_index(rows))):
        ends = f"{printable(first.cells[0], 30)!r} or {printable(first.cells[-1], 30)!r} on line {first.line}"
        remedy = f"delete the extra column, perhaps an index or a label ({ends}); labels go in a file of their own"
    elif height * width % size == 0 and len(sides := without_ones(info.shape)) == 2 and width in sides:
        turned = ".transpose(0, 2, 1)" * (width != sides[1])
        remedy = f"if each row is a step in time, save table.reshape(-1, {size // width}, {width}){turned} as .npy"
    elif height == size:
        remedy = f"give {size} values a row; if each column is a sample, transpose the table"
    else:
        remedy = f"give {size} values a row, one sample over all the rows, or a single column"
    below = f" below the heading {printable(headings[-1].cells[0], 30)!r}" if headings else ""
    raise InputError(
        f"lines {first.line} to {rows[-1].line}{below} hold {height} x {width} values, but a sample for input {info} "
        f"has {size}, in shape {info.shape}: {remedy}{_decimal_comma_hint(rows)}"
    )


def _stored(values: Array, rows: Sequence[Row], info: TensorInfo) -> Array:
    lo, hi = limits_of(info.dtype)
    remedy = "check the data" if info.scale is None else "if these are real values, write them with a decimal mark"
    outside = (values < lo) | (values > hi)
    _refuse_where(outside, rows, f"is outside the {lo} to {hi} that input {info} stores: {remedy}")
    _refuse_where(values != np.rint(values), rows, f"is not whole, and input {info} has no scale: round the data")
    _refuse_where(abs(values) >= _EXACT_IN_A_DOUBLE, rows, "is too large to be read exactly from text: use a .npy file")
    return values.astype(info.dtype)


def _refuse_where(faulty: Array, rows: Sequence[Row], complaint: str) -> None:
    if faulty.any():
        row_index, index = divmod(int(faulty.argmax()), faulty.shape[1])
        row = rows[row_index]
        raise InputError(f"{row.place(index)}: {printable(row.cells[index], 30)!r} {complaint}")
