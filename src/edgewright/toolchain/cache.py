"""Builds kept between runs. An entry is one zip file, renamed into place, so readers never see half of one.

The cache is only ever a shortcut: an entry that is damaged, or cannot be written, is built again.
"""

import contextlib
import functools
import hashlib
import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import platformdirs

from edgewright.errors import InputError
from edgewright.files import write_files
from edgewright.toolchain.zig import identity

Files = dict[str, bytes]
_MAX_BYTES = 2 << 30


def cache_folder() -> Path:
    """For a user with no home, a place where nothing can be kept."""
    with contextlib.suppress(OSError, RuntimeError):
        if chosen := os.environ.get("EDGEWRIGHT_CACHE"):
            return Path(chosen).absolute()
        if (usual := Path(platformdirs.user_cache_dir("edgewright"))).is_absolute():
            return usual
    return Path(os.devnull)


@functools.cache
def compiler_digest() -> str:
    """Covers the compiler's own source, so that no entry outlives a change to it."""
    hasher = hashlib.sha256(identity().encode())
    for path in sorted(Path(__file__).parents[1].rglob("*")):
        if path.suffix in (".py", ".c", ".h", ".ld"):
            hasher.update(path.read_bytes())
    return hasher.hexdigest()


def cached(key: object, build: Callable[[], Files]) -> Files:
    """The files that `build` gives. The `repr` of `key` must cover all that they depend on."""
    if (files := recall(key)) is None:
        keep(key, files := build())
    return files


def _entry(key: object) -> Path:
    name = hashlib.sha256(repr((compiler_digest(), key)).encode()).hexdigest()[:40]
    return cache_folder() / "builds" / f"{name}.zip"


def recall(key: object) -> Files | None:
    path = _entry(key)
    # A damaged zip file can raise nearly anything.
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
        if archive.comment == _checksum(files):
            with contextlib.suppress(OSError):
                path.touch()
            return files
    return None


def keep(key: object, files: Files) -> None:
    path, packed = _entry(key), io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.comment = _checksum(files)
        for member, content in files.items():
            archive.writestr(member, content)
    with contextlib.suppress(InputError, OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_files(path.parent, {path.name: packed.getvalue()})
        _trim(path.parent)


def _checksum(files: Files) -> bytes:
    """Of the members' names; the zip format itself checks their content."""
    return hashlib.sha256(repr(list(files)).encode()).hexdigest().encode()


def _trim(folder: Path) -> None:
    """Drop the least recently used entries beyond the limit."""
    kept = 0
    for status, path in sorted(((p.stat(), p) for p in folder.glob("*.zip")), key=lambda entry: -entry[0].st_mtime):
        kept += status.st_size
        if kept > _MAX_BYTES:
            path.unlink(missing_ok=True)
