"""Whole programs, built for size against musl: for an RV32 core, or for this machine."""

import platform
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edgewright.describe.chip import Chip
from edgewright.errors import InputError, ToolchainError
from edgewright.firmware.building import compiled, require_source
from edgewright.firmware.llvm.syntax import GLOBAL
from edgewright.toolchain import zig
from edgewright.toolchain.compilers import OWN
from edgewright.toolchain.elf import Image
from edgewright.toolchain.flags import machine_flags
from edgewright.toolchain.workshop import workshop

_SMALL = "-Os", "-fno-sanitize=all", "-fno-stack-protector", "-fno-unwind-tables", "-fno-pic", "-fomit-frame-pointer"
_SHARED = r"(?:(?:weak|weak_odr|linkonce|linkonce_odr|common|dso_local|hidden|protected) )*"
_OWN_LINKAGE = "internal|private|external|extern_weak|appending|available_externally"
_EXPORTED = re.compile(
    rf"^define (?!{_OWN_LINKAGE}){_SHARED}(?=.*?({GLOBAL.pattern})\()"
    rf"|^({GLOBAL.pattern}) = (?!{_OWN_LINKAGE}){_SHARED}",
    re.MULTILINE,
)
_SOURCE_LINES = re.compile(r"^ *#dbg.*\n|^!llvm\.dbg\.cu.*\n|,? !dbg !\d+|, !llvm\.loop !\d+", re.MULTILINE)


class Made(NamedTuple):
    llvm_ir: str
    object: bytes


@dataclass(frozen=True)
class Maker:
    chip: Chip
    options: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.chip.core.simulated and not self.chip.core.is_riscv:
            raise InputError(f"trim builds for RV32 or for this machine, and {self.chip.name} is neither: change -t")

    def _machine(self, linking: bool = False) -> list[str]:
        if not self.chip.core.is_riscv:
            return [
                "-target",
                f"{platform.machine().lower().replace('amd64', 'x86_64').replace('arm64', 'aarch64')}-linux-musl",
                *_SMALL,
            ]
        # musl itself needs atomic instructions.
        return ["-target", "riscv32-linux-musl", f"{machine_flags(self.chip.core, OWN)[2]}{'+a' * linking}", *_SMALL]

    def llvm_ir(self, source: Path | str) -> str:
        """Of a user's file, or of our own C. No pass has changed it."""
        flags = [*self._machine(), "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-w"]
        with workshop({"runtime.c": source} if isinstance(source, str) else {}) as shop:
            if isinstance(source, str):
                return compiled(shop, shop.folder / "runtime.c", [*flags, "-g"], "own.ll").decode()
            require_source(source, (".c",))
            return compiled(shop, source, [*flags, "-g", *self.options], "own.ll").decode("utf-8", "replace")

    def optimised(self, text: str, kept: Collection[str]) -> Made:
        """As link-time optimisation would make it: all but `kept` is private, and the optimiser runs twice."""

        def private(found: re.Match[str]) -> str:
            return (
                found[0]
                if (found[1] or found[2]) in kept
                else "define internal "
                if found[1]
                else f"{found[2]} = internal "
            )

        with workshop({"0.ll": _EXPORTED.sub(private, _SOURCE_LINES.sub("", text))}) as shop:
            shop.cc(*self._machine(), "-g0", "-S", "-emit-llvm", "0.ll", "-o", "1.ll")
            shop.cc(*self._machine(), "-g0", "-c", "1.ll", "-o", "own.o")
            return Made((shop.folder / "1.ll").read_text("utf-8"), (shop.folder / "own.o").read_bytes())

    def program(self, made: Made, paths: Sequence[Path]) -> bytes:
        with workshop({"own.ll": made.llvm_ir}) as shop:
            try:
                shop.cc(*self._machine(True), "-static", "-s", "-flto", "own.ll", "-lm", "-o", "program")
            except ToolchainError as problem:
                said = str(problem).partition("\n")[2]
                raise InputError(
                    f"{paths[0]} cannot be linked: give its other files, or ask for an object with -o NAME.o:\n{said}"
                ) from None
            return (shop.folder / "program").read_bytes()


def library_names() -> set[str]:
    """Of the C library's functions and variables."""
    stubs = (zig.executable().with_name("lib") / "libc/musl/libc.S").read_text("utf-8")
    return set(re.findall(r"^\.(?:globl|weak) (\w+)", stubs, re.MULTILINE))


def stored_bytes(elf: bytes) -> int:
    """Code, constants and first values."""
    return sum(len(section.content) for section in Image.of(elf).sections)
