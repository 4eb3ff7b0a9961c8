"""Users' C, through our toolchain: to LLVM IR, to assembly, and to an ELF in which one routine can be called."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from edgewright.describe.chip import Chip
from edgewright.errors import InputError, ToolchainError
from edgewright.files import read_bytes
from edgewright.toolchain import zig
from edgewright.toolchain.compilers import OWN, Compiler
from edgewright.toolchain.elf import Symbol, symbols_in
from edgewright.toolchain.flags import machine_flags, require_suitable
from edgewright.toolchain.workshop import Workshop, workshop

CODE, DATA, ROOM = 0x7B00_0000, 0x7C00_0000, 8 << 20  # far from where chips have their devices
BODILESS = 0x7A00_0000  # from here on lie the functions that are declared, and defined nowhere
TAKEN = range(BODILESS, DATA + ROOM)
RETURN = "ew_return"
LEVELS = ("0", "1", "2", "3", "s", "z")
_MOST_BYTES = 16 << 20
OBJECTS = (".o", ".obj")  # the second is CMake's, for bare metal
_SUFFIXES = (".c", ".s", ".S", *OBJECTS)
_SCRIPT = f"""\
MEMORY {{ code : ORIGIN = {CODE}, LENGTH = {ROOM}  data : ORIGIN = {DATA}, LENGTH = {ROOM // 2} }}
SECTIONS {{
  .text : {{ KEEP(*(.text.{RETURN})) *(.text .text.*) INPUT_SECTION_FLAGS(SHF_EXECINSTR) *(*) }} > code
  .rodata : {{ *(.rodata .rodata.* .srodata .srodata.*) }} > code
  .data : {{ *(.data .data.* .sdata .sdata.*) }} > data
  .bss : {{ *(.bss .bss.* .sbss .sbss.* COMMON) }} > data
  /DISCARD/ : {{ *(.eh_frame .comment) }}
}}
"""
_START = f'.section .text.{RETURN}, "ax"\n.globl {RETURN}\n{RETURN}: ebreak\n'


@dataclass(frozen=True)
class Build:
    """How users' files are compiled. `options` are their own -I and -D."""

    chip: Chip
    level: str = "2"
    options: tuple[str, ...] = ()
    compiler: Compiler = OWN

    def __post_init__(self) -> None:
        if not self.chip.core.is_riscv:
            raise InputError(
                f"the firmware tools read RV32 binaries, and {self.chip.name} has no RISC-V core: change -t"
            )
        if self.level not in LEVELS:
            raise InputError(f"-O is {', '.join(LEVELS)}; not {self.level!r}")
        require_suitable(self.compiler, self.chip)

    @property
    def _machine(self) -> list[str]:
        return [*machine_flags(self.chip.core, self.compiler), f"-O{self.level}", "-gdwarf-4", "-fomit-frame-pointer"]

    @property
    def _for_c(self) -> list[str]:
        """A bare-metal compiler may have no headers for the C library, so ours stand behind its own."""
        headers = zig.executable().with_name("lib") / "libc" / "include"
        library = (
            word for name in ("riscv32-linux-musl", "generic-musl") for word in ("-idirafter", str(headers / name))
        )
        plain = ["-fno-sanitize=all", "-fno-stack-protector", "-fno-unwind-tables", "-fno-pic", "-ffunction-sections"]
        return [*self._machine, *plain, "-ffreestanding", *library, "-include", "marks.h", *self.options]

    @property
    def _for_assembly(self) -> list[str]:
        return [*(flag for flag in self._machine if not flag.startswith("-g")), *self.options]

    @contextmanager
    def _shop(self) -> Iterator[Workshop]:
        with workshop({"marks.h": Path(__file__).with_name("marks.h").read_text("utf-8")}, self.compiler) as shop:
            yield shop

    def llvm_ir(self, path: Path, *flags: str) -> str:
        require_source(path, (".c",))
        with self._shop() as shop:
            own = [*self._for_c, *flags, "-S", "-emit-llvm", "-fdebug-compilation-dir=."]
            own += [f"-fdebug-prefix-map={folder}={name}" for folder, name in _stand_ins(path).items()]
            return compiled(shop, path, own, "own.ll").decode("utf-8", "replace")

    def assembly(self, llvm_ir: str) -> str:
        """By the back end alone, so that no optimiser undoes what was done to the IR."""
        with self._shop() as shop:
            shop.write({"own.ll": llvm_ir})
            shop.cc(*self._machine, "-O2", "-Xclang", "-disable-llvm-passes", "-S", "own.ll", "-o", "own.s")
            return _for_any_assembler((shop.folder / "own.s").read_text("utf-8", "replace"))

    def elf(self, paths: Sequence[Path], function: str, texts: Sequence[tuple[str, str]] = ()) -> bytes:
        """Of files, and of `texts` with their names. What the function cannot reach is left out."""
        with self._shop() as shop:
            shop.write(dict(texts))
            objects = []
            for path in [*paths, *(shop.folder / name for name, _ in texts)]:
                content = require_source(path, _SUFFIXES)
                flags = self._for_c if path.suffix == ".c" else self._for_assembly
                objects.append(content if path.suffix in OBJECTS else compiled(shop, path, [*flags, "-c"], "own.o"))
        return self.linked(objects, paths, function)

    @cached_property
    def _start(self) -> bytes:
        with self._shop() as shop:
            shop.write({"start.s": _START})
            return compiled(shop, shop.folder / "start.s", [*self._for_assembly, "-c"], "own.o")

    def linked(self, objects: Sequence[bytes], paths: Sequence[Path], function: str) -> bytes:
        objects = [*objects, self._start]
        with self._shop() as shop:
            for number, content in enumerate(objects):
                (shop.folder / f"{number}.o").write_bytes(content)
            return self._linked(shop, objects, paths, function)

    def _linked(self, shop: Workshop, objects: Sequence[bytes], paths: Sequence[Path], function: str) -> bytes:
        symbols = [symbol for content in objects for symbol in _symbols(content)]
        defined = {own.name: own.is_function and not own.is_local for own in symbols if own.is_defined}
        if not defined.get(function):
            others = ", ".join(sorted(name for name, callable_ in defined.items() if callable_)[:12]) or "none"
            where = f"{', '.join(map(str, paths))} define{'s' * (len(paths) == 1)}"
            raise InputError(
                f"{where} no function {function!r} that other files can call (is it static?); there are {others}"
            )
        missing = sorted({own.name for own in symbols if re.fullmatch(r"[\w.$]+", own.name)} - defined.keys())
        provided = "".join(f'PROVIDE("{name}" = {BODILESS + 4096 * n});\n' for n, name in enumerate(missing))
        shop.write({"link.ld": _SCRIPT + provided})
        names = [f"{number}.o" for number in range(len(objects))]
        flags = [*machine_flags(self.chip.core, OWN), "-O2", "-g", "-Wl,-T,link.ld", "-Wl,--gc-sections"]
        flags.append(f"-Wl,--entry={function}")
        try:
            Workshop(shop.folder, OWN).cc(*flags, *names, *["-nostdlib"] * (not missing), "-o", "routine.elf")
        except ToolchainError as problem:
            raise InputError(
                f"{', '.join(map(str, paths))} cannot be linked:\n{str(problem).partition(chr(10))[2]}"
            ) from None
        return (shop.folder / "routine.elf").read_bytes()


def _stand_ins(path: Path) -> dict[Path, str]:
    """For the folders of this machine, so that what is written from the IR is the same on any."""
    return {zig.executable().parent: "toolchain", Path.cwd(): ".", path.absolute().parent: "."}


def _for_any_assembler(text: str) -> str:
    """GNU's knows no table of addresses, no folder beside a file's name, and in 2.40 no parts of the C extension."""
    text = re.sub(r'(?m)^(\t\.file\t\d+ )"(.*?)" "', lambda found: f'{found[1]}"{found[2]}/', text)
    text = re.sub(r'(?m)^\t\.attribute\t5, ".*', lambda found: re.sub(r"_zc[a-z]\dp\d", "", found[0]), text)
    return re.sub(r"(?m)^\t\.addrsig.*\n", "", text)


def compiled(shop: Workshop, path: Path, flags: Sequence[str], output: str) -> bytes:
    try:
        shop.cc(*flags, str(path.absolute()), "-o", output)
    except ToolchainError as problem:
        said = str(problem).partition("\n")[2].replace(str(path.absolute()), str(path))
        raise InputError(
            f"{path} does not compile:\n{re.sub('.*argument unused during.*', '', said).strip()}"
        ) from None
    return (shop.folder / output).read_bytes()


def require_source(path: Path, suffixes: Sequence[str]) -> bytes:
    content = read_bytes(path, _MOST_BYTES, InputError)
    if path.suffix not in suffixes:
        raise InputError(f"{path} must be a file that ends in {' or '.join(suffixes)}")
    if path.suffix in OBJECTS and (content[:6] != b"\x7fELF\x01\x01" or content[16:20] != b"\x01\x00\xf3\x00"):
        raise InputError(f"{path} is no object file for 32-bit RISC-V: compile it with -c -g for that")
    return content


def _symbols(content: bytes) -> list[Symbol]:
    try:
        return [symbol for symbol in symbols_in(content) if symbol.name]
    except Exception:  # a damaged file can raise nearly anything
        raise InputError("an object file is damaged: compile it again") from None
