"""Reading users' files with clear errors, and writing files so that none is left half-written."""

import os
import stat
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from edgewright.errors import EdgewrightError, InputError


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


def write_files(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """Write all of `files` under `folder`, or none. Other files there are left alone.

    Links are followed. A pipe or a device is written to as it is, and that cannot be taken back.
    """
    try:
        folder = Path(folder)
    except TypeError:
        raise InputError(f"a folder must be given as a path, not {type(folder).__name__}") from None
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
