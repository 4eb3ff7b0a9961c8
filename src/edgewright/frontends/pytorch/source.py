"""An exported program, with the digest by which its builds are cached."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from importlib import metadata, util
from typing import TYPE_CHECKING

import numpy as np

from edgewright.errors import ToolchainError
from edgewright.frontends.pytorch.graphs import Exported, Input, Stored
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class TorchSource(Source):
    program: Exported = field(compare=False, repr=False)

    @staticmethod
    def of(name: str, program: Exported) -> TorchSource:
        """The digest covers torch's version too, as its decompositions are part of the import."""
        if util.find_spec("torch") is None:
            raise ToolchainError(f"{name} is a PyTorch program, which needs torch: pip install 'edgewright[torch]'")
        digest = hashlib.sha256(repr((metadata.version("torch"), program)).encode())
        for stored in program.inputs.values():
            if isinstance(stored, Stored) and isinstance(values := stored.values, np.ndarray):
                digest.update(repr((stored.name, values.dtype.name, values.shape)).encode())
                digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return TorchSource(name, digest.hexdigest(), program)

    def inputs(self) -> Declared:
        specs = [spec for spec in self.program.inputs.values() if isinstance(spec, Input)]
        return {spec.name: [size if isinstance(size, int) else None for size in spec.shape] for spec in specs}

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.pytorch.importer import import_program

        return import_program(self.name, self.program, shapes, given)
