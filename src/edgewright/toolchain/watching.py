"""A stopwatch for each layer, in the library that runs in this process. It is no part of the C that users get."""

from collections.abc import Mapping

_STOPWATCH = """\
#include <time.h>
{declarations}
void {name}_watch(int layer, int starts) {{
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  {name}_nanoseconds[layer] += (starts ? -1 : 1) * (now.tv_sec * 1000000000LL + now.tv_nsec);
  {name}_passes[layer] += starts;
}}
"""


def watch_declarations(name: str, layers: int, storage: str = "extern ") -> str:
    """Only the calls that are given the arena `watched` are timed."""
    parts = f"void *{name}_watched;", f"long long {name}_nanoseconds[{layers}], {name}_passes[{layers}];"
    return " ".join(storage + part for part in parts)


def watched(files: Mapping[str, str], name: str, layers: int) -> dict[str, str]:
    call = f"(arena == {name}_watched ? {name}_watch(layer, {{}}) : (void)0)"
    hooks = [
        watch_declarations(name, layers),
        f"void {name}_watch(int, int);",
        f"#define {name.upper()}_BEFORE_LAYER(layer) {call.format(1)}",
        f"#define {name.upper()}_AFTER_LAYER(layer, result, bytes) {call.format(0)}",
    ]
    stopwatch = _STOPWATCH.format(name=name, declarations=watch_declarations(name, layers, ""))
    return {**files, f"{name}.c": "\n".join([*hooks, files[f"{name}.c"]]), f"{name}_stopwatch.c": stopwatch}
