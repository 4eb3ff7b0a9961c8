"""Running the C compiler, in a temporary folder."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from edgewright.errors import ToolchainError
from edgewright.toolchain import zig
from edgewright.toolchain.cache import cache_folder
from edgewright.toolchain.compilers import OWN, Compiler

_COMMON = ("-g0", "-fomit-frame-pointer", "-fno-math-errno", "-fno-stack-protector", "-fno-sanitize=all")


class Workshop:
    """A temporary folder of sources to compile. Paths are relative to it, so that none ends up in a binary."""

    def __init__(self, folder: Path, compiler: Compiler) -> None:
        self.folder, self.compiler = folder, compiler

    def write(self, files: Mapping[str, str]) -> None:
        for path, text in files.items():
            (self.folder / path).parent.mkdir(exist_ok=True)
            (self.folder / path).write_text(text, "utf-8")

    def cc(self, *arguments: str) -> None:
        environment, words = {**os.environ, "LC_ALL": "C"}, self.compiler.words  # the linker's messages are read
        if self.compiler.kind == "zig":
            environment |= zig.environment(cache_folder() / "zig", self.folder / "zig")
            words = str(zig.executable()), "cc"
        command = [*words, *arguments, *self.compiler.overrides]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise ToolchainError(f"{self.compiler} failed (exit {done.returncode}):\n{done.stderr[:3000].rstrip()}")

    def compile(self, sources: Sequence[str], flags: Sequence[str]) -> list[str]:
        objects = [f"{number}.o" for number in range(len(sources))]
        flags = self._all(flags)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda source, built: self.cc(*flags, "-c", source, "-o", built), sources, objects))
        return objects

    def assembly(self, source: str, flags: Sequence[str]) -> str:
        self.cc(*self._all(flags), "-S", source, "-o", "listing.s")
        return (self.folder / "listing.s").read_text("utf-8", "replace")

    def _all(self, flags: Sequence[str]) -> list[str]:
        return ["-Os" if self.compiler.for_size else "-O2", *_COMMON, *flags]


@contextmanager
def workshop(files: Mapping[str, str], compiler: Compiler = OWN) -> Iterator[Workshop]:
    try:
        with tempfile.TemporaryDirectory(prefix="edgewright-") as name:
            shop = Workshop(Path(name), compiler)
            shop.write(files)
            yield shop
    except OSError as problem:
        raise ToolchainError(
            f"cannot build in a temporary folder ({problem}): free some space, or set TMPDIR"
        ) from None
