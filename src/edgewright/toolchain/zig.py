"""Clang and LLD, as the ziglang package ships them."""

import importlib.util
import platform
import sys
from pathlib import Path

from edgewright.errors import ToolchainError


def executable() -> Path:
    found = importlib.util.find_spec("ziglang")
    if found is None or found.origin is None:
        raise ToolchainError("the C compiler is missing: run `pip install ziglang`")
    return Path(found.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")


def identity() -> str:
    return f"{executable().stat().st_size} {sys.platform} {platform.machine()} {platform.libc_ver()}"
