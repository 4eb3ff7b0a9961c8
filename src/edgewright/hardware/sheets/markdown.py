"""Tables, and names that stay text."""

import re
from collections.abc import Iterable, Sequence

from edgewright.text import printable


def text(words: object, length: int = 90) -> str:
    return re.sub(r"([\\`*\[\]<>|&#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))", r"\\\1", printable(str(words), length))


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [head, ["---"] * len(head), *([f"{c:,}" if type(c) is int else str(c) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
