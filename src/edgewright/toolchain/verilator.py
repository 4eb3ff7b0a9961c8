"""RTL as a shared library, by Verilator."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgewright.errors import ToolchainError
from edgewright.toolchain.scratch import blame_full_disk, scratch

_MOST_SECONDS, _SHOWN_LINES = 900, 12


def require_verilator() -> None:
    if missing := [name for name in ("verilator", "make", "g++") if not shutil.which(name)]:
        raise ToolchainError(f"simulating RTL needs {' and '.join(missing)}: run `apt-get install verilator make g++`")


def verilated(sources: Sequence[Path], harness: Mapping[str, str], options: Sequence[str] = ()) -> bytes:
    """`harness` has harness.cpp and what that includes. It knows the top module as `Vtop`."""
    require_verilator()
    with scratch() as folder:
        for own, text in harness.items():
            (folder / own).write_text(text, "utf-8")
        for number, source in enumerate(sources):  # its makefiles cannot name a path with a space
            (folder / f"source{number}").symlink_to(source.absolute().parent)
        files = [f"source{number}/{source.name}" for number, source in enumerate(sources)]
        command = [
            "verilator", "--cc", "--exe", "--build", "-j", str(os.cpu_count() or 1), "--prefix", "Vtop", "-Wno-fatal",
            "-Wno-lint", "-Wno-style", "-CFLAGS", "-fPIC", "-LDFLAGS", "-shared", "-o", "library",
            "--relative-includes", *options, *files, "harness.cpp",
        ]  # fmt: skip
        try:
            done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace", timeout=_MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise ToolchainError(f"Verilator took more than {_MOST_SECONDS} s: give it a smaller design") from None
        if done.returncode:
            blame_full_disk(folder, done.returncode, done.stderr)
            said = [line for line in done.stderr.splitlines() if "rror" in line] or done.stderr.splitlines()
            raise ToolchainError("\n".join([f"Verilator cannot build {sources[-1]}:", *said[:_SHOWN_LINES]]))
        return (folder / "obj_dir" / "library").read_bytes()
