"""Running a shared library in this process."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from edgewright.artifact import Artifact
from edgewright.ir.elements import Array
from edgewright.runners.outcomes import Measurement, fault_of
from edgewright.toolchain.board import Request
from edgewright.toolchain.native import load_library
from edgewright.toolchain.watching import watch_declarations

_ALIGNMENT = 64
_TIMING_SECONDS = 0.05
_copy = np.ndarray.copy


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


class _Buffers:
    """All that one call needs. Arrays are copied through them: for small models that beats taking their addresses."""

    def __init__(self, artifact: Artifact, ffi: Any, function: Callable[..., int], state: Array) -> None:
        inputs, outputs = ([aligned(t.shape, t.dtype) for t in side] for side in (artifact.inputs, artifact.outputs))
        pointers = [*map(ffi.from_buffer, [state, aligned((artifact.arena_bytes + 1,)), *inputs, *outputs])]
        self.arena, call = pointers[1], functools.partial(function, *pointers)

        def run(arrays: Sequence[Array]) -> list[Array]:
            for buffer, array in zip(inputs, arrays):
                buffer[...] = array
            if status := call():
                raise fault_of(artifact, status)
            return [*map(_copy, outputs)]

        def run_one(arrays: Sequence[Array]) -> list[Array]:
            inputs[0][...] = arrays[0]
            if status := call():
                raise fault_of(artifact, status)
            return [outputs[0].copy()]

        # The loops would cost a small model a tenth of its time.
        self.run = run_one if len(inputs) == len(outputs) == 1 else run


class NativeRunner:
    """Calls from several threads run at once, each in an arena of its own. The caller keeps those with state apart."""

    def __init__(self, artifact: Artifact) -> None:
        name, self._artifact = artifact.name, artifact
        pointers = ", ".join(["void *"] * (2 + len(artifact.inputs) + len(artifact.outputs)))
        declarations = f"void {name}_init(void *); void {name}_reset(void *); int {name}_run({pointers});"
        declarations += f"int {name}_level(void *); void {name}_set_level(void *, int);"
        declarations += f"int {name}_adapt(void *, uint32_t, uint32_t);"
        ffi, self._library = load_library(
            artifact.binary, declarations + watch_declarations(name, len(artifact.layers))
        )
        self._kept = aligned((artifact.state_bytes + 1,))
        self._state = ffi.from_buffer(self._kept)
        self._new = functools.partial(_Buffers, artifact, ffi, self._symbol("run"), self._kept)
        self._idle: list[_Buffers] = []
        self._symbol("init")(self._state)

    def _symbol(self, name: str) -> Any:
        return getattr(self._library, f"{self._artifact.name}_{name}")

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            buffers = self._idle.pop()
        except IndexError:
            buffers = self._new()
        outputs = buffers.run(inputs)
        self._idle.append(buffers)
        return outputs

    def reset(self) -> None:
        self._symbol("reset")(self._state)

    def ask(self, request: Request, *arguments: int) -> int:
        return int(self._symbol(request.name.lower())(self._state, *arguments) or 0)

    def measure(self, inputs: Sequence[Array]) -> Measurement:
        """The quickest of repeated runs: of the whole call, and then, with the stopwatch, of each layer."""
        kept, count = self._kept.copy(), len(self._artifact.layers)
        passes, nanoseconds = self._symbol("passes"), self._symbol("nanoseconds")

        def timed(buffers: _Buffers) -> Iterator[float]:
            deadline = time.perf_counter() + _TIMING_SECONDS
            for turn in itertools.takewhile(lambda n: n < 3 or time.perf_counter() < deadline, itertools.count()):
                passes[0:count] = nanoseconds[0:count] = [0] * count
                start = time.perf_counter()
                buffers.run(inputs)
                yield time.perf_counter() - start if turn else math.inf
                self._kept[...] = kept

        whole = min(timed(self._new()))
        setattr(self._library, f"{self._artifact.name}_watched", self._watched.arena)
        layers = np.min([list(nanoseconds) for _ in timed(self._watched)], 0) / 1000
        return Measurement(whole * 1e6, self._artifact.stack_bytes, list(passes), layers_us=layers.tolist())

    @functools.cached_property
    def _watched(self) -> _Buffers:
        return self._new()
