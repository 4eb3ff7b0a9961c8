"""Reading users' files with clear errors, and writing files so that none is left half-written."""

import errno
import os
import shutil
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from edgewright.errors import EdgewrightError, InputError

NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_SPARE = ".edgewright-"
_LOCK_SECONDS = 10


def path_of(given: object, what: str = "a file") -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{what} must be given as a path, not {type(given).__name__}")
    return Path(given)


def read_bytes(path: Path, limit: int, error: type[EdgewrightError]) -> bytes:
    try:
        if path.stat().st_size <= limit:
            with path.open("rb") as file:
                # A pipe reports no size, so the limit also bounds the read.
                content = file.read() if path.is_file() else file.read(limit + 1)
            if len(content) <= limit:
                return content
    except FileNotFoundError:
        raise error(f"{path} does not exist: check the path") from None
    except IsADirectoryError:
        raise error(f"{path} is a folder: name a file in it") from None
    except (OSError, ValueError) as problem:
        raise error(
            f"{path} cannot be read ({getattr(problem, 'strerror', problem)}): check the path and its permissions"
        ) from None
    raise error(f"{path} is larger than the limit of {limit:,} bytes")


def require_not_read(output: Path | None, inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace one of the command's own inputs, under any of its names."""
    for path in inputs:
        with suppress(OSError, ValueError):  # a bad path is reported where it is used
            if output is not None and output.is_file() and output.samefile(path):
                raise InputError(f"writing to {output} would replace the input {path}: choose another name")


def require_writable(path: Path) -> None:
    try:
        above = next(place for place in (path, *path.absolute().parents) if place.exists())
    except (OSError, ValueError) as problem:
        raise InputError(f"cannot write to {str(path)!r} ({problem}): choose another place") from None
    if above.is_dir() == (above == path) or not os.access(above, os.W_OK):
        reason = "it is a folder" if path.is_dir() else f"{above} is no folder, or is read-only"
        raise InputError(f"cannot write to {path} ({reason}): choose another place")


def write_files(folder: str | os.PathLike[str], files: Mapping[str, bytes], *, replace: bool = True) -> None:
    """Write all of `files` under `folder`, or none. Other files there are left alone, and writers take turns.

    Links are followed. A pipe or a device is written to as it is, and that cannot be taken back.
    """
    folder = path_of(folder, "a folder")
    named = folder / next(iter(files)) if len(files) == 1 else folder
    try:
        with ExitStack() as held, ExitStack() as undo:
            places = {name: place for name in files if (place := _place(folder, name))}
            for parent in sorted({place.parent for place in places.values()}):
                _make_folder(parent, undo)
                _take_turn(parent, held)
            if not replace and any(place.exists() for place in places.values()):
                raise InputError(f"{named} has been made meanwhile, and is kept: run the command again")
            staged = {name: _spare(place, undo) for name, place in places.items()}
            for name in sorted(files, key=lambda name: name not in staged):
                staged.get(name, folder / name).write_bytes(files[name])
            for name, place in places.items():
                _quietly(partial(shutil.copymode, place, staged[name]))
                _prepare_return(place, held, undo)
            for name, place in places.items():
                staged[name].replace(place)
            undo.pop_all()
    except OSError as problem:
        remedy = "free some space, or " * (problem.errno in NO_ROOM) + "choose another place"
        raise InputError(f"cannot write to {named} ({problem.strerror}): {remedy}") from None
    except ValueError as problem:
        raise InputError(f"cannot write to {str(named)!r} ({problem}): choose another place") from None


def write_secret(path: Path, content: bytes) -> None:
    """As a file that only its owner can read. It never replaces another, which could not be made again."""
    usual = os.umask(0o077)
    try:
        write_files(path.parent, {path.name: content}, replace=False)
    finally:
        os.umask(usual)


def _place(folder: Path, name: str) -> Path | None:
    """Where a new file must go to stand for this one; None if it can only be written to."""
    path = folder / name
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return Path(os.path.realpath(path))
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(0, f"{name or path} is a folder")
    place = Path(os.path.realpath(path))
    # A link to an open file, such as /dev/stdout, may lead to one that has no name.
    return place if stat.S_ISREG(mode) and place.exists() else None


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for parent in reversed([parent for parent in (folder, *folder.parents) if not parent.exists()]):
        with suppress(FileExistsError):  # another process has made it
            parent.mkdir()
            undo.callback(_quietly, parent.rmdir)


def _take_turn(folder: Path, held: ExitStack) -> None:
    """Lock the folder, and clear what a killed writer left there. Where no lock can be had, go on without."""
    if sys.platform == "win32":
        return
    import fcntl

    deadline = time.monotonic() + _LOCK_SECONDS  # the holder may be suspended, or be the script that runs us
    with suppress(OSError):
        held.callback(os.close, handle := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for left in folder.glob(_SPARE + "[0-9a-f]" * 32):
                    _quietly(left.unlink)
                return
            time.sleep(0.01)


def _spare(place: Path, until: ExitStack) -> Path:
    """A name beside `place`, so that a file of that name can be renamed to it."""
    spare = place.with_name(_SPARE + uuid.uuid4().hex)
    until.callback(_quietly, spare.unlink)
    return spare


def _prepare_return(place: Path, held: ExitStack, undo: ExitStack) -> None:
    """Half of one library with half of another may well compile, so a failure puts the old files back."""
    if not place.exists():
        undo.callback(_quietly, place.unlink)
        return
    with suppress(OSError):  # not every file system has hard links
        os.link(place, old := _spare(place, held))
        undo.callback(_quietly, lambda: old.replace(place))


def _quietly(step: Callable[[], object]) -> None:
    with suppress(OSError):
        step()
