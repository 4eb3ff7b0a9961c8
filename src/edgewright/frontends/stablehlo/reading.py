"""Taking StableHLO from a file or from JAX, and having jaxlib check it."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgewright.errors import InputError, ModelError, ToolchainError
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source
from edgewright.frontends.stablehlo import normalise

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

_SECONDS, _BYTES_A_SECOND = 60, 1 << 20  # what the parser is allowed
_INSTALL = 'run `pip install ".[stablehlo]"` in a clone of the project'
_ARTIFACT = re.compile(rb"ML\xefR.StableHLO_v", re.DOTALL)
_FROM_JAX = """Lower it with inputs of the right shapes, and compile that:
  import jax
  lowered = jax.jit(lambda x: function(parameters, x)).lower(example)"""


@dataclass(frozen=True)
class StablehloSource(Source):
    content: bytes = field(repr=False, compare=False)
    platform: int = 0  # which one to take, if JAX exported for several

    @functools.cached_property
    def text(self) -> str:
        """The verified module, in MLIR's generic form."""
        return _normalised(self.name, self.content)

    def inputs(self) -> Declared:
        from edgewright.frontends.stablehlo.importer import declared_inputs
        from edgewright.frontends.stablehlo.syntax import parse

        return declared_inputs(self.name, parse(self.name, self.text))

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.stablehlo.importer import import_model
        from edgewright.frontends.stablehlo.syntax import parse

        return import_model(self.name, parse(self.name, self.text), self.platform, shapes, given)


def _source(name: str, content: bytes, platform: int = 0) -> StablehloSource:
    return StablehloSource(name, f"{hashlib.sha256(content).hexdigest()}{platform}", content, platform)


def _exported_module(content: bytes) -> bytes | None:
    """`Exported.serialize()` gives a FlatBuffer. Whatever its schema's version, one vector holds the module."""
    found = _ARTIFACT.search(content, 8)
    if found is None or found.start() % 4:
        return None
    end = found.start() + int.from_bytes(content[found.start() - 4 : found.start()], "little")
    return content[found.start() : end] if end > found.end() else None


def is_wrapped(content: bytes) -> bool:
    """Whether this is one of the two containers that have no signature: JAX's export, or XLA's module."""
    return bool(normalise.HLO_PROTO.match(content)) or _exported_module(content) is not None


def from_bytes(path: Path, content: bytes) -> StablehloSource:
    bare = content.startswith(normalise.BYTECODE)
    return _source(str(path), content if bare else _exported_module(content) or content.removeprefix(b"\xef\xbb\xbf"))


def _lowered(function: Any, examples: Any) -> Any:
    if not hasattr(function, "lower"):
        raise InputError(f"JAX's {type(function).__name__} takes no example_inputs: leave it out, or pass jax.jit(f)")
    try:
        if isinstance(examples, Mapping):
            return function.lower(**examples)
        return function.lower(*examples if isinstance(examples, tuple | list) else (examples,))
    except Exception as problem:  # the user's own code runs here
        explanation = str(problem).strip().partition("\n")[0]
        raise ModelError(
            f"the JAX function cannot be lowered ({type(problem).__name__}: {explanation}): "
            "check that it runs on example_inputs"
        ) from problem


def from_object(model: Any, example_inputs: object = None) -> StablehloSource:
    if example_inputs is not None:
        model = _lowered(model, example_inputs)
    match type(model).__name__:
        case "Exported":
            platform = model.platforms.index("cpu") if "cpu" in model.platforms else 0
            return _source(f"the JAX function {model.fun_name!r}", bytes(model.mlir_module_serialized), platform)
        case "Lowered":
            return _source("the JAX function", model.as_text("stablehlo", debug_info=True).encode())
    raise ModelError(f"JAX's {type(model).__name__} is not a lowered or an exported function. {_FROM_JAX}")


def _normalised(name: str, content: bytes) -> str:
    """MLIR's readers trust their input, and abort, overflow the stack or spin on a bad one. So they get a process."""
    if importlib.util.find_spec("jaxlib") is None:
        raise ToolchainError(f"reading StableHLO needs jaxlib: {_INSTALL}")
    command, seconds = [sys.executable, "-P", normalise.__file__], _SECONDS + len(content) // _BYTES_A_SECOND
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    try:
        done = subprocess.run(command, input=content, capture_output=True, timeout=seconds, env=environment)
    except subprocess.TimeoutExpired:
        raise ModelError(f"{name} was still not parsed after {seconds} s, so is damaged: export it again") from None
    except OSError as problem:
        raise ToolchainError(f"cannot start {sys.executable!r} to read {name}: {problem}") from None
    answer = done.stdout.decode(errors="replace")
    if done.returncode == 0:
        return answer
    if done.returncode == normalise.NO_JAXLIB:
        raise ToolchainError(f"jaxlib cannot be used ({answer}): {_INSTALL}")
    reason = answer if done.returncode == normalise.INVALID else "MLIR's parser gave up on it"
    raise ModelError(
        f"{name} is cut short, or is not valid StableHLO ({reason}): "
        "export it again, or upgrade jaxlib if a newer version wrote it"
    )
