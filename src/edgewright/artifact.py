"""A finished build: the files that a user gets, the binary that runs, and the facts about them."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from edgewright.goals import Objective
from edgewright.ir.pins import Schedule

_MANIFEST, _BINARY = "manifest.json", "binary"


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A stored integer q stands for `scale * (q - zero_point)`; both are None without one scale."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float | None
    zero_point: int | None
    varying_axis: int | None = None  # data decides the size along it, and `shape` has the bound

    def __str__(self) -> str:
        return f"{self.name!r} ({self.dtype}[{','.join(map(str, self.shape))}])"


@dataclass(frozen=True)
class LayerInfo:
    name: str
    sources: tuple[str, ...]
    macs: int
    estimated_cycles: int
    unit: str
    offloaded_macs: int
    own_rounding: bool
    chosen: Sequence[str]
    refused: Sequence[str]  # the other ways, each with its reason
    details: dict[str, Any]  # what the report shows of it: its IR, its function's name, and what the analyses found


@dataclass(frozen=True)
class Artifact:
    name: str
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]  # the C function's: one with a varying axis is followed by its length
    layers: tuple[LayerInfo, ...]
    state_bytes: int
    faults: Sequence[str]  # the message of each code from 1
    arena_bytes: int
    stack_bytes: int  # an upper bound
    static_bytes: int  # state, arena, inputs, outputs and statics
    flash_bytes: int | None
    files: dict[str, bytes]
    project: dict[str, str]  # the files that no build of ours uses
    binary: bytes
    instructions: list[str]  # those of the chip's description that the code uses
    memories: dict[str, int]  # bytes of each that the build fixes
    stack_is_static: bool  # and so counted in those
    notes: Sequence[str] = ()  # for the user, each time that the build is asked for
    least_arena: int = 0  # that its tensors could be brought down to, where a budget made that matter
    levels: int = 1
    boot_cycles: int = 0  # estimated
    objective: Objective = "cycles"
    cc: str | None = None
    buffers: Sequence[tuple[str, str, int, int, int, int]] = ()  # memory, name, offset, bytes, first and last layer
    # The arena's limit, the variants and the mapper's pins that gave it.
    recipe: tuple[int | None, Sequence[tuple[int, int]], Schedule] = (None, (), ())

    @property
    def ram_bytes(self) -> int:
        """With the most that the stack can take."""
        return self.static_bytes + self.stack_bytes * (not self.stack_is_static)

    def pack(self) -> dict[str, bytes]:
        """For the cache, which never outlives the compiler that wrote it."""
        facts = {name: value for name, value in vars(self).items() if name not in ("files", "binary")}
        manifest = json.dumps(facts, default=lambda value: value.str if isinstance(value, np.dtype) else asdict(value))
        return {_MANIFEST: manifest.encode(), _BINARY: self.binary, **self.files}

    @staticmethod
    def unpack(packed: dict[str, bytes]) -> "Artifact":
        facts = json.loads(packed[_MANIFEST])
        for side in "inputs", "outputs":
            facts[side] = tuple(
                TensorInfo(**t | {"shape": tuple(t["shape"]), "dtype": np.dtype(t["dtype"])}) for t in facts[side]
            )
        facts["layers"] = tuple(LayerInfo(**layer | {"sources": tuple(layer["sources"])}) for layer in facts["layers"])
        facts["recipe"] = _frozen(facts["recipe"])
        files = {name: content for name, content in packed.items() if name not in (_MANIFEST, _BINARY)}
        return Artifact(**facts, files=files, binary=packed[_BINARY])


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
