"""LLVM's own passes, through llvmlite."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from edgewright.errors import InputError, ToolchainError
from edgewright.extras import imported

_SOURCE_LINES = re.compile(r"^ *(!|#dbg).*|,? ![\w.]+ !\d+", re.MULTILINE)


@functools.cache
def _llvm() -> Any:
    binding = imported("llvmlite.binding", "working on LLVM IR", "firmware")
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding


@functools.cache
def _machine(triple: str) -> Any:
    """LLVM ends the process on a function that is for another machine."""
    if triple and not triple.startswith("riscv32"):
        return _llvm().Target.from_triple(triple).create_target_machine()
    return (
        _llvm()
        .Target.from_triple("riscv32-unknown-elf")
        .create_target_machine(features="+m", reloc="static", codemodel="small")
    )


def _parsed(text: str) -> Any:
    """LLVM ends the process on a broken module that has source lines, so it is first checked without them."""
    try:
        _llvm().parse_assembly(_SOURCE_LINES.sub("", text), _llvm().create_context()).verify()
        (module := _llvm().parse_assembly(text, _llvm().create_context())).verify()
    except RuntimeError as problem:
        raise ToolchainError(f"llvmlite refuses the IR; it may be older than the C compiler:\n{problem}") from None
    return module


def object_code(text: str) -> bytes:
    """For RV32, by the back end alone."""
    return bytes(_machine("riscv32").emit_object(_parsed(text)))


def after_passes(text: str, *names: str, linked: Sequence[str] = ()) -> str:
    """`O2` is the whole optimiser. Afterwards every value and block has a name."""
    binding, module = _llvm(), _parsed(text)
    machine = _machine(module.triple)
    try:
        for other in linked:
            module.link_in(binding.parse_assembly(other, module._context))
    except RuntimeError as problem:
        raise InputError(f"the files cannot be linked ({str(problem).strip()}): give each definition once") from None
    for name in (*names, "instruction_namer"):
        builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=2))
        manager = builder.getModulePassManager() if name == "O2" else binding.create_new_module_pass_manager()
        if name != "O2":
            getattr(manager, f"add_{name}_pass")()
        manager.run(module, builder)
    return str(module)
