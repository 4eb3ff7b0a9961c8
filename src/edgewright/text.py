"""Plain text for a terminal."""

from collections.abc import Container, Sequence


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """The columns `left` are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = (
        [cell.ljust(width) if n in left else cell.rjust(width) for n, (cell, width) in enumerate(zip(row, widths))]
        for row in rows
    )
    return "\n".join("  ".join(line).rstrip() for line in lines)


def printable(name: str, length: int = 70) -> str:
    """A name from a model, without the control characters that a terminal would obey."""
    shown = "".join(character if character.isprintable() else "?" for character in name)
    return shown if len(shown) <= length else f"{shown[: length // 2 - 2]}...{shown[-length // 2 + 1 :]}"
