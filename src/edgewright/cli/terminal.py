"""Messages, which go to stderr."""

import sys
import textwrap


def tell(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def wrapped(text: str, indent: int) -> str:
    """For an 80-column terminal, with the later lines indented."""
    return textwrap.fill(text, 80, subsequent_indent=" " * indent, break_on_hyphens=False)
