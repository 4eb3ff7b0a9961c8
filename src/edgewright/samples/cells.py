"""Text as spreadsheets and scripts save it, cut into rows of cells."""

import codecs
import csv
import io
import re
from dataclasses import dataclass
from itertools import islice

from edgewright.errors import InputError
from edgewright.text import printable

BYTE_LIMIT = 32 << 20
CELL_LIMIT = 2_000_000
_LINES_SNIFFED = 50

_DECLARED_SEPARATOR = re.compile(r'"?sep=([,;|\t])"?$', re.MULTILINE)
_LINE_WITHOUT_WORDS = re.compile(r"^(?=.*\d)[\d eE\t.,;|\"+-]++$", re.MULTILINE)
_COMMENT = re.compile(r"^#+ .*|^#$", re.MULTILINE)  # without the space it may be a cell, such as #DIV/0!
_ONE_VALUE_WITH_COMMA = re.compile(r"\s*[+-]?\d+(,\d+)?([eE][+-]?\d+)?\s*")
_NOT_TWO_INTEGERS = re.compile(r"-0,\d|,0\d")


@dataclass(frozen=True, slots=True)
class Row:
    """The cells from a line's first filled one to its last."""

    line: int
    first_column: int
    cells: list[str]

    def place(self, index: int) -> str:
        return f"line {self.line}, column {self.first_column + index}"


def read_rows(content: bytes, pairs_expected: bool, heading: str | None = None) -> tuple[list[Row], str]:
    """The rows that are not blank, and their separator. With `pairs_expected`, 1,05 may well be two values.

    `heading` is the name of a column that the table must have.
    """
    text = _COMMENT.sub("", _decoded(content))
    if declared := _DECLARED_SEPARATOR.match(text):
        text, separator = text[declared.end() :], declared[1]
    else:
        separator = (heading and _separator_beside(heading, text)) or _separator(text, pairs_expected)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, cell_count, line = [], 0, 1
    try:
        for cells in reader:
            cell_count += len(cells) or 1
            if cell_count > CELL_LIMIT:
                raise InputError(f"a table may have {CELL_LIMIT:,} cells at most: use fewer samples, or a .npy file")
            cells = [cell.strip() for cell in cells]
            if filled := [index for index, cell in enumerate(cells) if cell]:
                rows.append(Row(line, filled[0] + 1, cells[filled[0] : filled[-1] + 1]))
            line = reader.line_num + 1
    except csv.Error as problem:
        raise InputError(f"line {line} is not CSV ({problem}): check its quotes and separators") from None
    return rows, separator


def _decoded(content: bytes) -> str:
    if len(content) > BYTE_LIMIT:
        raise InputError(f"a table may have {BYTE_LIMIT:,} bytes at most: use fewer samples, or a .npy file")
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    # Numbers are ASCII in every code page, so only titles can suffer from replacement.
    text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()
    if "\0" in text:
        raise InputError("this is not UTF-8 text: save it as CSV UTF-8, or name it .bin if it holds raw bytes")
    return text.replace("\N{MINUS SIGN}", "-")


def _separator_beside(heading: str, text: str) -> str | None:
    """Names and notes in the other rows may hold any punctuation."""
    cell = rf'"?{re.escape(heading)}"? *+'
    found = re.search(rf"(?im)^ *+{cell}([,;|\t])|([,;|\t]) *+{cell}(?=\2|$)", text)
    return found[1] or found[2] if found else None


def _separator(text: str, pairs_expected: bool) -> str:
    """Judged by the lines of numbers, since a title may hold any punctuation."""
    lines = list(islice(_LINE_WITHOUT_WORDS.finditer(text), _LINES_SNIFFED))
    sniffed = re.sub(r'"[^"\n]*"', "0", "\n".join(line[0] for line in lines) or text[-10_000:])
    for separator in ";|":
        if separator in sniffed:
            return separator
    if re.search(r"[\w.] *\t[\t ]*[\w.+-]", sniffed):
        return "\t"
    if "," not in sniffed:
        return " " if re.search(r"[\d.] +[\d.+-]", sniffed) else ","
    # One column with decimal commas has no separator to give it away; only its digits can.
    telling = next((line for line in lines if _NOT_TWO_INTEGERS.search(line[0])), None)
    if telling is None or not all(_ONE_VALUE_WITH_COMMA.fullmatch(line[0]) for line in lines):
        return ","
    if pairs_expected:
        number = text.count("\n", 0, telling.start()) + 1
        raise InputError(
            f"line {number}: {printable(telling[0], 30)!r} may be one value or two: "
            "write decimal points, or make the first line sep=, for two values or sep=; for one"
        )
    return "\t"
