"""Reporting a mistake in an expert's own Python at its line."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgewright.errors import EdgewrightError, InputError

_OURS = Path(__file__).parents[1]


@contextmanager
def at_its_line(what: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__)[1:] if _OURS not in Path(f.filename).parents]
        places = [(frame.filename, frame.lineno) for frame in frames if "contextlib" not in frame.filename]
        places = [(str(error.filename), error.lineno)] if isinstance(error, SyntaxError) else places
        own = [f" ({Path(file).name}:{line})" for file, line in places if file == places[0][0]]
        problem = error if isinstance(error, EdgewrightError) else f"{type(error).__name__}: {error}"
        raise InputError(f"{what}{''.join(own[-1:])}: {problem}") from error
