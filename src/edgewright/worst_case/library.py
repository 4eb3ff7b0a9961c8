"""Building and loading a chip's explorer."""

from pathlib import Path
from typing import Any

from edgewright.codegen.prelude import Prelude
from edgewright.describe.chip import Chip
from edgewright.simulator.generate import interpreter_sources
from edgewright.simulator.machine import interpreter_key
from edgewright.toolchain.cache import cached
from edgewright.toolchain.native import build_library, load_library
from edgewright.worst_case.cases import cases_source
from edgewright.worst_case.effects import effects_source

_FOLDER = Path(__file__).parent
_EXPLORERS: dict[str, tuple[Any, Any]] = {}


def _sources(chip: Chip) -> dict[str, str]:
    """It includes the interpreter for its timing, without the handlers and vector kernels, which are slow to build."""
    files, prelude = interpreter_sources(chip), Prelude(chip.core)
    files |= {"interpreter.h": files.pop("machine.c"), "handlers.h": "", "labels.h": ""}
    if files.pop("vector_kernels.c", None):
        files["vector_names.h"] = files["vector_names.h"].replace(");", ") {}")
    files |= {"cases.h": cases_source(chip.core, prelude), "jobs.h": effects_source(chip, prelude)}
    return files | {path.name: path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.[ch]"))}


def explorer_for(chip: Chip) -> tuple[Any, Any]:
    """The cffi interface and the library."""
    key = f"explorer of {interpreter_key(chip)}, {len(chip.memories)} memories"
    if key not in _EXPLORERS:
        binary = cached(key, lambda: {"explorer": build_library(_sources(chip))})["explorer"]
        _EXPLORERS[key] = load_library(binary, (_FOLDER / "explorer.h").read_text("utf-8"))
    return _EXPLORERS[key]
