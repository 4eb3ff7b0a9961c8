"""The C compiler of a build: our own, or the user's GCC or Clang."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from edgewright.errors import ToolchainError
from edgewright.goals import Goals

_PROBE_SECONDS = 60
_OVERRIDING = re.compile(r"-O.*|-f.+|-m(?!llvm$).+|--param=.+|--target=.+")


@dataclass(frozen=True)
class Compiler:
    """`version` covers all that the compiler says of itself, so the `repr` can key a cache."""

    kind: Literal["zig", "gcc", "clang"] = "zig"
    words: tuple[str, ...] = ()
    version: str = ""
    for_size: bool = False

    def __str__(self) -> str:
        return shlex.join(self.words) or "the C compiler"

    @property
    def overrides(self) -> list[str]:
        """The user's options that are said again after ours, so that they win."""
        return [word for before, word in zip(self.words, self.words[1:]) if _overrides(before, word)]

    def macros(self, flags: Sequence[str] = ()) -> dict[str, str]:
        """Those that it predefines, given these flags."""
        command = [*self.words, *flags, *self.overrides, "-dM", "-E", "-x", "c", "-"]
        if not flags:  # GCC refuses a RISC-V instruction set until the ABI is given too
            command = [word for word in command if not word.startswith("-march=rv")]
        try:
            with tempfile.TemporaryDirectory(prefix="edgewright-") as folder:
                done = subprocess.run(command, cwd=folder, input=b"", capture_output=True, timeout=_PROBE_SECONDS)
        except (OSError, subprocess.TimeoutExpired) as problem:
            raise ToolchainError(f"cannot run {self}: {problem}") from None
        if done.returncode:
            raise ToolchainError(done.stderr.decode(errors="replace")[:600].strip() or f"exit {done.returncode}")
        return dict(re.findall(r"^#define (\w+) ?(.*?)\r?$", done.stdout.decode(errors="replace"), re.MULTILINE))


OWN = Compiler()


def _overrides(before: str, word: str) -> bool:
    return bool(_OVERRIDING.fullmatch(word)) and before != "-mllvm" and not before.startswith("-X")


def compiler_for(goals: Goals) -> Compiler:
    return replace(OWN if goals.cc is None else _identified(goals.cc), for_size=goals.objective == "size")


def _identified(command: str) -> Compiler:
    try:
        program, *options = shlex.split(command, posix=os.name != "nt") or [""]
    except ValueError as problem:
        raise ToolchainError(f"cannot split the C compiler's command {command!r}: {str(problem).lower()}") from None
    if (found := shutil.which(program)) is None:
        raise ToolchainError(
            f"cannot find the C compiler {program!r}: install it, give its path, or leave out --cc to use our own"
        )
    unknown = Compiler(words=(str(Path(found).absolute()), *options))
    try:
        macros = unknown.macros()
    except ToolchainError as problem:
        raise ToolchainError(f"{unknown} does not run as GCC or Clang would, so correct --cc:\n{problem}") from None
    if "__clang__" not in macros and "__GNUC__" not in macros:
        raise ToolchainError(f"{unknown} is neither GCC nor Clang: give --cc one of those, or leave it out")
    if Path(found).name.endswith("++") or "++-" in Path(found).name:
        raise ToolchainError(f"{unknown} is for C++: give --cc the C compiler, such as gcc or clang")
    file = Path(found).stat()
    version = hashlib.sha256(repr((sorted(macros.items()), file.st_size, file.st_mtime_ns)).encode()).hexdigest()
    return replace(unknown, kind="clang" if "__clang__" in macros else "gcc", version=version)
