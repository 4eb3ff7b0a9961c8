"""Shared libraries for this machine."""

import ctypes
import sys
from collections.abc import Mapping
from typing import Any

import cffi

from edgewright.errors import ToolchainError
from edgewright.toolchain.compilers import OWN, Compiler
from edgewright.toolchain.scratch import scratch
from edgewright.toolchain.workshop import workshop

_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")


def compiling_flags(compiler: Compiler) -> list[str]:
    return ["-fPIC", *["-mcpu=baseline"] * (compiler.kind == "zig")]


def build_library(files: Mapping[str, str], compiler: Compiler = OWN) -> bytes:
    """Compile the .c files. Functions that need more than the baseline processor say so themselves."""
    own = compiler.kind == "zig"
    with workshop(files, compiler) as shop:
        objects = shop.compile([name for name in files if name.endswith(".c")], compiling_flags(compiler))
        # On Linux the process already has the C library, and zig would spend seconds on stubs for it.
        shop.cc(
            "-shared",
            "-s",
            *["-nostdlib"] * (own and sys.platform == "linux"),
            *["-Wl,-Bsymbolic"] * (sys.platform == "linux"),
            *objects,
            *["-lm"] * (not own),
            "-o",
            f"library{_SUFFIX}",
        )
        return (shop.folder / f"library{_SUFFIX}").read_bytes()


def load_library(binary: bytes, declarations: str) -> tuple[Any, Any]:
    """The cffi interface and the library."""
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    with scratch() as folder:
        (path := folder / f"library{_SUFFIX}").write_bytes(binary)
        try:
            if str(path).isprintable():
                return ffi, ffi.dlopen(str(path))
            return ffi, ffi.dlopen(ffi.cast("void *", ctypes.CDLL(str(path))._handle))  # cffi takes only UTF-8
        except OSError as problem:
            raise ToolchainError(
                f"cannot load the compiled code ({problem}): set TMPDIR to a folder that allows execution"
            ) from None
