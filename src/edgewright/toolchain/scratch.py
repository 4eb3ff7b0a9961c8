"""Temporary folders, and the tools that run in them."""

import errno
import os
import re
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgewright.errors import ToolchainError

_FULL = re.compile(r"No ?space ?left|(Disk ?)?quota ?exceeded|File too large|FileTooBig|File size limit", re.IGNORECASE)
_QUOTED = re.compile(r"^ *\d* \|.*", re.MULTILINE)  # the lines of source that a compiler shows
_LEAST_FREE_BYTES = 1 << 16


@contextmanager
def scratch() -> Iterator[Path]:
    place = ""
    try:
        place = f" in {tempfile.gettempdir()}"
        with tempfile.TemporaryDirectory(prefix="edgewright-", ignore_cleanup_errors=True) as folder:
            yield Path(folder)
    except OSError as problem:
        raise ToolchainError(
            f"cannot work in a temporary folder{place} ({problem}): free some space, or set TMPDIR"
        ) from None


def blame_full_disk(folder: Path, status: int, said: str) -> None:
    """Raises an `OSError` if the tool lacked room, so that the user's source is not blamed."""
    # A linker that maps its output dies of a bus error on a full disk, and says nothing of use.
    disk = shutil.disk_usage(folder)
    if _FULL.search(_QUOTED.sub("", said)) or disk.free < min(_LEAST_FREE_BYTES, disk.total):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    if -status == getattr(signal, "SIGXFSZ", None):
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
