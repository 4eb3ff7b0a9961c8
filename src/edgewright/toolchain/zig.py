"""Clang and LLD, as the ziglang package ships them."""

import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from edgewright.errors import ToolchainError
from edgewright.toolchain.cache import cache_folder

_COMMON = ("-O2", "-g0", "-fomit-frame-pointer", "-fno-math-errno", "-fno-stack-protector", "-fno-sanitize=all")


def _executable() -> Path:
    found = importlib.util.find_spec("ziglang")
    if found is None or found.origin is None:
        raise ToolchainError("the C compiler is missing: run `pip install ziglang`")
    return Path(found.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")


def identity() -> str:
    return f"{_executable().stat().st_size} {sys.platform} {platform.machine()} {platform.libc_ver()}"


class Workshop:
    """A temporary folder of sources to compile. Paths are relative to it, so that none ends up in a binary."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, files: Mapping[str, str]) -> None:
        for path, text in files.items():
            (self.folder / path).parent.mkdir(exist_ok=True)
            (self.folder / path).write_text(text, "utf-8")

    def cc(self, *arguments: str) -> None:
        # The shared cache keeps only zig's own run-time libraries, which take seconds to build.
        shared = cache_folder() / "zig"
        try:
            shared.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=shared).close()
        except OSError:
            shared = self.folder / "zig"
        environment = {
            **os.environ,
            "ZIG_GLOBAL_CACHE_DIR": str(shared),
            "ZIG_LOCAL_CACHE_DIR": str(self.folder / "zig"),
        }
        command = [str(_executable()), "cc", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise ToolchainError(f"the C compiler failed (exit {done.returncode}):\n{done.stderr[:3000].rstrip()}")

    def compile(self, sources: Sequence[str], flags: Sequence[str]) -> list[str]:
        objects = [f"{number}.o" for number in range(len(sources))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda source, built: self.cc(*_COMMON, *flags, "-c", source, "-o", built), sources, objects))
        return objects


@contextmanager
def workshop(files: Mapping[str, str]) -> Iterator[Workshop]:
    try:
        with tempfile.TemporaryDirectory(prefix="edgewright-") as name:
            shop = Workshop(Path(name))
            shop.write(files)
            yield shop
    except OSError as problem:
        raise ToolchainError(
            f"cannot build in a temporary folder ({problem}): free some space, or set TMPDIR"
        ) from None
