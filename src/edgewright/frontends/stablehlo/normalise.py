"""A script: any form of StableHLO on its input becomes verified text, in MLIR's generic form, on its output.

It runs in a process of its own, and imports nothing of Edgewright's.
"""

import contextlib
import re
import sys
from pathlib import Path
from typing import Any

INVALID, NO_JAXLIB = 3, 4  # exit codes, with which the output is the reason
BYTECODE = b"ML\xefR"
# XLA's HloModuleProto opens with its own name, its entry's name and its first computation.
HLO_PROTO = re.compile(rb"\n(?:[\x80-\xff]?.)[\w.<>-]+\x12(?:[\x80-\xff]?.)[\w.<>-]+\x1a", re.DOTALL)
# These have kernels of their own. The rest of CHLO is spelled out in StableHLO, as XLA does it.
KEPT_WHOLE = ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "erf", "erfc", "sinh", "tan", "top_k")

_ROOM, _ROOM_A_BYTE = 2 << 30, 64
_REASON_LENGTH = 300


def new_context() -> Any:
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _chlo, _jax_mlir_ext, _mlirHlo, _sdy, _stablehlo

    context, registry = ir.Context(), ir.DialectRegistry()
    _jax_mlir_ext.register_dialects(registry)
    context.append_dialect_registry(registry)
    context.enable_multithreading(False)
    context.allow_unregistered_dialects = True  # so that their operators can be refused by name
    for register in _stablehlo.register_dialect, _chlo.register_dialect, _sdy.register_dialect:
        register(context)
    _mlirHlo.register_mhlo_dialect(context)
    _stablehlo.register_stablehlo_passes()
    # jaxlib has no binding for the dialect of quantised types, but a pass loads what it depends on.
    run_passes(ir.Module.parse("module {}", context), "vhlo-legalize-to-stablehlo")
    return context


def run_passes(module: Any, passes: str) -> None:
    from jaxlib.mlir import passmanager

    passmanager.PassManager.parse(f"builtin.module({passes})", module.context).run(module.operation)


def generic_form(content: bytes, context: Any) -> bytes:
    from jaxlib import _jax
    from jaxlib.mlir import ir
    from jaxlib.mlir._mlir_libs import _stablehlo

    if HLO_PROTO.match(content):
        content = _jax.mlir.hlo_to_stablehlo(content)
    if content.startswith(BYTECODE) or b"vhlo.func_v1" in content:
        module = _stablehlo.deserialize_portable_artifact(context, content)
    else:
        module = ir.Module.parse(content, context)
    if b"chlo" in content:
        kept = ",".join(f"chlo.{name}" for name in KEPT_WHOLE)
        run_passes(module, f"stablehlo-wrap-in-composite{{op-names={kept}}},func.func(chlo-legalize-to-stablehlo)")
    module.operation.verify()
    text: bytes = module.operation.get_asm(binary=True, print_generic_op_form=True, enable_debug_info=True)
    return text


def _limit_memory(size: int) -> None:
    """A few bytes can ask for terabytes. Only Linux says how much is in use, and holds a process to a limit."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + _ROOM + _ROOM_A_BYTE * size,) * 2)


def _reason(message: str) -> bytes:
    first = next((line for line in message.splitlines() if line.startswith("error: ")), message.partition("\n")[0])
    first = re.sub(r'^(?:"-":(\d+):\d+)', r"line \1", first.removeprefix("error: "))
    return "".join(filter(str.isprintable, first[:_REASON_LENGTH])).encode()


def main() -> int:
    content, messages = sys.stdin.buffer.read(), []
    try:
        import jaxlib._jax  # noqa: F401

        context = new_context()
    except Exception as problem:  # whatever a missing, broken or unsuitable version raises
        sys.stdout.buffer.write(_reason(str(problem)))
        return NO_JAXLIB

    def note(diagnostic: Any) -> bool:
        messages.append(diagnostic.message)
        return True

    context.attach_diagnostic_handler(note)
    _limit_memory(len(content))
    try:
        sys.stdout.buffer.write(generic_form(content, context))
    except Exception as problem:  # the bindings' errors have no other common base
        sys.stdout.buffer.write(_reason(messages[0] if messages else str(problem)))
        return INVALID
    return 0


if __name__ == "__main__":
    sys.exit(main())
