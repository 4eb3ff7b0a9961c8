"""Users' files as one module: with its calls as they were written, and optimised."""

from collections.abc import Collection, Sequence
from pathlib import Path

from edgewright.firmware.building import Build
from edgewright.firmware.llvm.modules import Module
from edgewright.firmware.llvm.passes import after_passes
from edgewright.firmware.llvm.reading import unoptimised


def as_written(build: Build, paths: Sequence[Path], *flags: str) -> Module:
    first, *others = (unoptimised(build, path, "-fbuiltin", *flags) for path in paths)
    return Module(after_passes(first, "sroa", "simplify_cfg", linked=others))


def rotated(module: Module) -> Module:
    """With each loop's test at its end, so that all its blocks run as often as that."""
    return Module(after_passes(module.text, "loop_rotate"))


def optimised(module: Module, kept: Collection[str]) -> Module:
    """The `kept` functions stay, with their parameters, even where all their calls are inlined."""
    listed = f"@ew_kept = global [{len(kept)} x ptr] [{', '.join(f'ptr {name}' for name in kept)}]\n"
    return Module(after_passes(module.text + listed, "O2"))
