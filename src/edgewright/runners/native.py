"""Running a shared library in this process."""

import functools
import math
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from edgewright.artifact import Artifact
from edgewright.ir.elements import Array
from edgewright.runners.outcomes import Measurement, fault_of
from edgewright.toolchain.native import load_library

_ALIGNMENT = 64
_TIMING_SECONDS = 0.05


def _aligned(shape: tuple[int, ...], dtype: DTypeLike = np.uint8) -> Array:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


class NativeRunner:
    """Arrays are copied through fixed buffers: for small models that is quicker than taking their addresses."""

    def __init__(self, artifact: Artifact) -> None:
        name, self._artifact = artifact.name, artifact
        self._inputs, self._outputs = (
            [_aligned(t.shape, t.dtype) for t in side] for side in (artifact.inputs, artifact.outputs)
        )
        self._kept = _aligned((artifact.state_bytes + 1,))
        buffers = [self._kept, _aligned((artifact.arena_bytes + 1,)), *self._inputs, *self._outputs]
        pointers = ", ".join(["void *"] * len(buffers))
        declarations = f"void {name}_init(void *); void {name}_reset(void *); int {name}_run({pointers});"
        declarations += f"extern unsigned {name}_passes[{len(artifact.layers)}];" * artifact.branches
        ffi, self._library = load_library(artifact.binary, declarations)
        self._state, *others = map(ffi.from_buffer, buffers)
        self._run = functools.partial(getattr(self._library, f"{name}_run"), self._state, *others)
        getattr(self._library, f"{name}_init")(self._state)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        for buffer, array in zip(self._inputs, inputs):
            buffer[...] = array
        if status := self._run():
            raise fault_of(self._artifact, status)
        return [*map(np.ndarray.copy, self._outputs)]

    def reset(self) -> None:
        getattr(self._library, f"{self._artifact.name}_reset")(self._state)

    def measure(self, inputs: Sequence[Array]) -> Measurement:
        """The quickest of repeated runs."""
        times: list[float] = []
        kept, count = self._kept.copy(), len(self._artifact.layers)
        counters = getattr(self._library, f"{self._artifact.name}_passes") if self._artifact.branches else [1] * count
        deadline = time.perf_counter() + _TIMING_SECONDS
        while len(times) < 2 or time.perf_counter() < deadline:
            if self._artifact.branches:
                counters[0:count] = [0] * count
            start = time.perf_counter()
            self.run(inputs)
            times.append(time.perf_counter() - start)
            self._kept[...] = kept
        return Measurement(min(times) * 1e6, self._artifact.stack_bytes, list(counters))
