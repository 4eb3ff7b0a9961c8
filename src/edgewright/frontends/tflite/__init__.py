"""The TensorFlow Lite front end. Nothing is parsed, and nothing heavy imported, until the graph is needed."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class TfliteSource(Source):
    content: bytes = field(repr=False)

    def inputs(self) -> Declared:
        from edgewright.frontends.tflite.importer import declared_inputs

        return declared_inputs(self.name, self.content)

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.tflite.importer import import_model

        return import_model(self.name, self.content, shapes, given)


def from_bytes(path: Path | str, content: bytes) -> TfliteSource:
    return TfliteSource(str(path), hashlib.sha256(content).hexdigest(), content)
