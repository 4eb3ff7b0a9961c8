"""A .tflite model's tensors as its own runtime computes them.

The runtimes abort on some models and print as they go, so each runs in a process of its own.
"""

from __future__ import annotations

import importlib.util
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from edgewright.checking import tflite_runtimes
from edgewright.checking.tflite_runtimes import INPUTS, MODEL, RESULTS
from edgewright.errors import ToolchainError

if TYPE_CHECKING:
    from edgewright.frontends.tflite import TfliteSource
    from edgewright.ir.elements import Array

    Trace = tuple[str, list[Array], dict[str, Array]]

MICRO, LITERT = "TensorFlow Lite Micro", "LiteRT"
_PACKAGES = {MICRO: "tflite_micro", LITERT: "ai_edge_litert"}
_INSTALL = 'run `pip install ".[check]"` in a clone of the project'


class _Failed(Exception):
    """With the runtime's last words."""


class _Child:
    def __init__(self, name: str, content: bytes) -> None:
        stack = ExitStack()
        self.close = weakref.finalize(self, stack.close)
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="edgewright-")))
        (self._folder / MODEL).write_bytes(content)
        command = [sys.executable, "-P", tflite_runtimes.__file__, _PACKAGES[name], str(self._folder)]
        with (self._folder / "log").open("wb") as log:
            process = subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
        self._process = stack.enter_context(process)
        stack.callback(process.kill)  # a model's loop may never end

    def call(self, inputs: Sequence[Array], keys: Sequence[str]) -> tuple[list[Array], dict[str, Array]]:
        assert self._process.stdin is not None and self._process.stdout is not None
        np.savez(self._folder / INPUTS, *inputs)
        with suppress(OSError):
            self._process.stdin.write(f"{' '.join(keys)}\n".encode())
        if not self._process.stdout.readline():
            raised, log = self._process.wait() == 1, (self._folder / "log").read_text(errors="replace")
            raise _Failed(log.strip().rpartition("\n")[2] if raised else "it crashed")
        with np.load(self._folder / RESULTS) as results:
            outputs = [results[f"arr_{position}"] for position in range(len(results) - len(set(keys)))]
            return outputs, {key: results[key] for key in keys}


class Runtime:
    """The first runtime that can run the model. State carries over from call to call.

    A float layer with int8 weights runs on those weights dequantised, as it does when compiled.
    """

    def __init__(self, source: TfliteSource) -> None:
        self._source = source
        self._installed = [name for name, package in _PACKAGES.items() if importlib.util.find_spec(package)]
        self._failures: list[str] = []
        self._earlier: list[Sequence[Array]] = []  # to bring the next runtime to the same state
        self._child: _Child | None = None

    def trace(self, inputs: Sequence[Array], keys: Sequence[str]) -> Trace:
        """The runtime's name, the model's outputs, and the tensors with these keys."""
        if not self._installed:
            raise ToolchainError(f"checking a .tflite model needs {MICRO} or {LITERT}: {_INSTALL}")
        for name in self._installed[len(self._failures) :]:
            try:
                if self._child is None:
                    self._child = _Child(name, self._source.content)
                    for earlier in self._earlier:
                        self._child.call(earlier, ())
                found = self._child.call(inputs, keys)
            except _Failed as failure:
                self._failures.append(f"{name}: {failure}")
                self.close()
            else:
                self._earlier.append(inputs)
                return name, *found
        remedy = "check a part of the model instead" if LITERT in self._installed else f"{_INSTALL}, to try {LITERT}"
        raise ToolchainError(f"no runtime can run {self._source.name} ({'; '.join(self._failures)}): {remedy}")

    def close(self) -> None:
        if self._child is not None:
            self._child.close()
        self._child = None


def trace(source: TfliteSource, inputs: Sequence[Array], keys: Sequence[str]) -> Trace:
    """One call, after a reset."""
    with closing(Runtime(source)) as runtime:
        return runtime.trace(inputs, keys)
