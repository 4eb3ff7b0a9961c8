"""Reading users' files with clear errors, and writing files so that none is left half-written."""

import os
import stat
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from edgewright.errors import EdgewrightError, InputError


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


def write_files(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """Write all of `files` under `folder`, or none. Other files there are left alone.

    Links are followed. A pipe or a device is written to as it is, and that cannot be taken back.
    """
    folder = path_of(folder, "a folder")
    try:
        with ExitStack() as undo:
            places = {name: _place(folder, name) for name in files}
            staged = {name: _stage(place, files[name], undo) for name, place in places.items() if place}
            for name in files:
                if name not in staged:
                    (folder / name).write_bytes(files[name])
            for name, place in places.items():
                if place:
                    if not place.exists():
                        undo.callback(_quietly, place.unlink)
                    staged[name].replace(place)
            undo.pop_all()
    except OSError as problem:
        raise InputError(f"cannot write to {folder} ({problem.strerror}): choose another place") from None
    except ValueError as problem:
        raise InputError(f"cannot write to {str(folder)!r} ({problem}): choose another place") from None


def write_secret(path: Path, content: bytes) -> None:
    """As a file that only its owner can read."""
    usual = os.umask(0o077)
    try:
        write_files(path.parent, {path.name: content})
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


def _stage(place: Path, content: bytes, undo: ExitStack) -> Path:
    """Write a file beside `place`, so that it can be renamed to it."""
    for parent in reversed([parent for parent in place.parents if not parent.exists()]):
        with suppress(FileExistsError):  # another process has made it
            parent.mkdir()
            undo.callback(_quietly, parent.rmdir)
    staged = place.with_name(f".edgewright-{uuid.uuid4().hex}")
    undo.callback(_quietly, staged.unlink)
    staged.write_bytes(content)
    return staged


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()
