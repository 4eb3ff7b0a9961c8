"""How the process ends: on an error, on a signal, or with nowhere to print."""

import errno
import io
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from edgewright.errors import EdgewrightError
from edgewright.files import NO_ROOM

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_GRACE_SECONDS = 10
_BY_SIGNAL, _BY_CLOSED_PIPE = 128, 141  # as shells report them


def run_and_exit(command: Callable[[], object]) -> NoReturn:
    output, stops = _guarded("stdout"), _listen_for_stops()
    _guarded("stderr")
    status: int | str | None = 0
    try:
        command()
    except BaseException as problem:
        if stops:  # whatever a library has made of the interrupt
            sys.exit(_BY_SIGNAL + stops[0])
        if isinstance(problem, SystemExit):
            status = problem.code
        elif isinstance(problem, EdgewrightError | MemoryError | OSError):
            _fail(_explained(problem))
        else:
            raise
    sys.stdout.flush()
    if output is None or output.problem is None:
        sys.exit(status)
    if output.problem.errno == errno.EPIPE:
        sys.exit(status or _BY_CLOSED_PIPE)
    _fail(f"cannot write to standard output ({output.problem.strerror}): free some space, or send it elsewhere")


def _fail(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def _explained(problem: Exception) -> str:
    if isinstance(problem, MemoryError):
        return "this machine ran out of memory: use a smaller model or fewer samples"
    if not isinstance(problem, OSError):
        return str(problem)
    remedy = "free some space, or set TMPDIR" if problem.errno in NO_ROOM else "check the paths and their permissions"
    return f"cannot use {problem.filename or 'a file or folder'} ({problem.strerror or problem}): {remedy}"


class _Outlet(io.FileIO):
    """Keeps its first failure and drops the rest, so that a verb still writes its files."""

    problem: OSError | None = None

    def write(self, content: Any, /) -> int:
        try:
            while self.problem is None:
                if (count := super().write(content)) is not None:
                    return count
                select.select([], [self], [])  # the reader has made its pipe non-blocking
        except OSError as problem:
            self.problem = problem
        return len(content)


def _guarded(name: str) -> _Outlet | None:
    if getattr(sys, name) is None:  # closed before we started
        setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
    stream, outlet = getattr(sys, name), None
    if stream is getattr(sys, f"__{name}__") and not stream.isatty():
        stream.flush()
        outlet = _Outlet(stream.fileno(), "w", closefd=False)
        by_line = stream.line_buffering or stream.write_through
        setattr(sys, name, stream := io.TextIOWrapper(io.BufferedWriter(outlet), stream.encoding, None, None, by_line))
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")  # a name from a model may not fit the terminal's encoding
    return outlet


def _listen_for_stops() -> list[int]:
    """Each unwinds as Ctrl-C does, which removes unfinished files. The list gets the signals that come."""
    stops: list[int] = []
    reader, writer = socket.socketpair()

    def unwind(number: int, _: object) -> None:
        stops.append(number)
        if len(stops) == 1:  # a second one would cut the tidying short
            raise KeyboardInterrupt

    def insist() -> None:
        """Python runs no handler during a long call into C, such as a simulation or a proof."""
        with reader, writer:
            while (number := reader.recv(1)[0]) not in _STOPS:
                pass
            time.sleep(_GRACE_SECONDS)
            os._exit(_BY_SIGNAL + number)

    writer.setblocking(False)
    signal.set_wakeup_fd(writer.fileno())
    if hasattr(os, "register_at_fork"):  # a signal to a forked child is not one to us
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    threading.Thread(target=insist, daemon=True).start()
    for number in _STOPS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, unwind)
    return stops
