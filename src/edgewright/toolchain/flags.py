"""What each kind of C compiler is told about a core, and whether it can build for that."""

import platform
import struct

from edgewright.describe.chip import Chip
from edgewright.describe.core import MISALIGNED_ACCESS, POST_INCREMENT, Core
from edgewright.errors import ToolchainError
from edgewright.toolchain.compilers import Compiler

_HOST_MACROS = {"x86_64": "__x86_64__", "amd64": "__x86_64__", "aarch64": "__aarch64__", "arm64": "__aarch64__"}
# Given post-increment, Clang would keep a pointer for each access of an unrolled block, and spill them.
_FEW_POINTERS = ["-mllvm", "-lsr-preferred-addressing-mode=none"]
# GCC would hoist a block's loads until it spills, or sink each to its use, where it stalls.
_LOADS_IN_PLACE = ["-fno-schedule-insns", "-fno-tree-ter"]


def machine_flags(core: Core, compiler: Compiler) -> list[str]:
    """The instruction set and calling convention of a simulated core."""
    if compiler.kind == "zig":
        return _own_arm(core) if core.is_arm else _own_riscv(core)
    if core.is_arm:
        floats = ["-mfloat-abi=soft"] if core.soft_float else ["-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
        target, flags = "thumbv7em-none-eabi", ["-mcpu=cortex-m4", "-mthumb", *floats]
        flags += ["-munaligned-access" if MISALIGNED_ACCESS in core.features else "-mno-unaligned-access"]
    else:
        length = f"_zvl{core.vectors.bits}b" if core.vectors else ""
        target = "riscv32-unknown-elf"
        flags = [f"-march={core.isa}{length}", "-mabi=ilp32" if core.soft_float else "-mabi=ilp32f"]
        if core.vectors:
            flags += ["-mrvv-vector-bits=zvl"]
        if compiler.kind == "gcc":
            # GCC splits a misaligned access unless it also tunes for a core on which that is quick.
            anywhere = MISALIGNED_ACCESS in core.features
            flags += ["-mno-strict-align", "-mtune=size"] if anywhere else ["-mstrict-align"]
    return [f"--target={target}"] * (compiler.kind == "clang") + flags


def _own_arm(core: Core) -> list[str]:
    cpu = (
        "cortex_m4" + "+vfp4d16sp" * (not core.soft_float) + "+strict_align" * (MISALIGNED_ACCESS not in core.features)
    )
    return ["-target", "thumb-freestanding-eabi" + "hf" * (not core.soft_float), f"-mcpu={cpu}"]


def _own_riscv(core: Core) -> list[str]:
    features = [letter for letter in "mfc" if core.has_extension(letter)]
    features += ["xcvmem"] * (POST_INCREMENT in core.features)
    features += ["unaligned_scalar_mem"] * (MISALIGNED_ACCESS in core.features)
    exact_length = []
    if core.vectors:
        features += ["zve32x", f"zvl{core.vectors.bits}b"]
        # Zvl is only a least length. This is -mrvv-vector-bits, which Clang's driver refuses without -march.
        exact_length = [f for end in ("min", "max") for f in ("-Xclang", f"-mvscale-{end}={core.vectors.bits // 64}")]
    return ["-target", "riscv32-freestanding-none", f"-mcpu={'+'.join(['generic_rv32', *features])}", *exact_length]


def tuning_flags(core: Core, compiler: Compiler) -> list[str]:
    """The code comes blocked and unrolled for the core's registers. These keep the compiler from undoing that."""
    if compiler.kind == "gcc":
        return _LOADS_IN_PLACE * core.is_riscv
    return _FEW_POINTERS * (compiler.kind == "zig" and POST_INCREMENT in core.features)


def require_suitable(compiler: Compiler, chip: Chip) -> None:
    if compiler.kind == "zig":
        return
    core = chip.core
    if core.is_riscv:
        machine, example, wanted = "32-bit RISC-V", "riscv64-unknown-elf-gcc", {"__riscv": "1", "__riscv_xlen": "32"}
    elif core.is_arm:
        machine, example, wanted = "Arm's Cortex-M4", "arm-none-eabi-gcc", {"__arm__": "1", "__ARM_FEATURE_DSP": "1"}
    else:
        machine, example = "this machine", "gcc"
        wanted = {macro: "1" for name, macro in _HOST_MACROS.items() if name == platform.machine().lower()}
        wanted["__SIZEOF_POINTER__"] = str(struct.calcsize("P"))
    wrong = ToolchainError(
        f"{compiler} does not build for {machine}, as {chip.name} needs: give --cc one that does, such as {example}"
    )
    # One GCC builds for one family, and would only say that it does not know another's flags.
    if compiler.kind == "gcc" and next(iter(wanted)) not in compiler.macros():
        raise wrong
    extensions = core.vectors.extensions if core.vectors else ()
    flags = machine_flags(core, compiler) if core.simulated else [f"-m{name}" for name in extensions]
    try:
        macros = compiler.macros(flags)
    except ToolchainError as problem:
        needs = core.isa if core.simulated else ", ".join(extensions)
        other = "" if core.simulated else ", --set vectors=portable"
        raise ToolchainError(
            f"{compiler} cannot build for {needs}, which {chip.name} has: use a newer one{other}, "
            f"or leave out --cc. It said:\n{problem}"
        ) from None
    if not wanted.items() <= macros.items():
        raise wrong
