"""Progress, shown on stderr."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS, _LONGEST_QUIET = 3, 30


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner on a terminal; in a log, a line now and then."""
    if sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status("starting") as status:
            yield status.update
        return
    start = last = time.monotonic()

    def log(step: str) -> None:
        nonlocal last
        if time.monotonic() - last > min(_QUIET_SECONDS + (last - start) / 5, _LONGEST_QUIET):
            print(step, file=sys.stderr, flush=True)
            last = time.monotonic()

    yield log
