"""The results of a search's trials, kept on disk until the search ends."""

import hashlib
import inspect
import pickle
import secrets
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from edgewright.errors import InputError
from edgewright.extras import imported
from edgewright.files import write_files
from edgewright.toolchain.cache import cache_folder, compiler_digest

_ABANDONED_SECONDS = 30 * 24 * 3600
_DIGEST_BYTES = 32
_MAX_ENTRY_BYTES = 1 << 26  # hundreds of larger ones would fill a disk


def digest(*parts: object) -> str:
    """Of bytes, and of other values' `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return hasher.hexdigest()[:32]


def version_of(given: object) -> object:
    """Of a user's function: what it captures, and its file. One that cannot be told apart is always new."""
    if not callable(given):
        return given
    dumps, source = imported("cloudpickle", "searching").dumps, b""
    with suppress(TypeError, OSError):
        source = Path(inspect.getfile(getattr(given, "func", given))).read_bytes()
    try:
        return digest(dumps(given), source)
    except (TypeError, pickle.PicklingError):
        return secrets.token_hex()


class Journal:
    """Like the cache, it is only a shortcut: an entry that is damaged, huge, or cannot be written, is run again."""

    def __init__(self, identity: str) -> None:
        self._folder = cache_folder() / "searches" / digest(compiler_digest(), identity)

    def __len__(self) -> int:
        return sum(1 for _ in self._folder.glob("[0-9a-f]*"))

    def get(self, key: str) -> Any:
        """None if it has no such entry."""
        with suppress(OSError):
            content = (self._folder / key).read_bytes()
            if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                return pickle.loads(content[_DIGEST_BYTES:])
        return None

    def put(self, key: str, result: object) -> None:
        if len(content := pickle.dumps(result)) > _MAX_ENTRY_BYTES:
            return
        with suppress(InputError):
            write_files(self._folder, {key: hashlib.sha256(content).digest() + content})

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            for other in self._folder.parent.iterdir():
                if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
