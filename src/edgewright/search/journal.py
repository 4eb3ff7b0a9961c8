"""The results of a search's trials, kept on disk until the search ends."""

import hashlib
import pickle
import shutil
import time
from contextlib import suppress
from typing import Any

from edgewright.errors import InputError
from edgewright.files import write_files
from edgewright.toolchain.cache import cache_folder, compiler_digest

_ABANDONED_SECONDS = 30 * 24 * 3600
_DIGEST_BYTES = 32


def digest(*parts: object) -> str:
    """Of bytes, and of other values' `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return hasher.hexdigest()[:32]


class Journal:
    """Like the cache, it is only a shortcut: an entry that is damaged, or cannot be written, is run again."""

    def __init__(self, identity: str) -> None:
        self._folder = cache_folder() / "searches" / digest(compiler_digest(), identity)

    def get(self, key: str) -> Any:
        """None if it has no such entry."""
        with suppress(OSError):
            content = (self._folder / key).read_bytes()
            if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                return pickle.loads(content[_DIGEST_BYTES:])
        return None

    def put(self, key: str, result: object) -> None:
        content = pickle.dumps(result)
        with suppress(InputError):
            write_files(self._folder, {key: hashlib.sha256(content).digest() + content})

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        with suppress(OSError):
            for other in self._folder.parent.iterdir():
                if other.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
