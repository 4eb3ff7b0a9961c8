"""IR that `opt` saved, as a model. A cached build parses none of it."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from edgewright.errors import InputError
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

VERSION_KEY = "edgewright.format"


@dataclass(frozen=True)
class SavedSource(Source):
    content: bytes = field(repr=False, compare=False)

    @staticmethod
    def of(name: str, content: bytes) -> SavedSource:
        return SavedSource(name, hashlib.sha256(content).hexdigest(), content)

    def inputs(self) -> Declared:
        from edgewright.frontends.saved.reading import parsed

        return _declared(parsed(self.name, self.content)[0])

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.importing import bind_shapes
        from edgewright.frontends.saved.reading import read

        if given.constants:
            raise InputError(f"the inputs of {self.name} are settled: fix them when `opt` saves it")
        module = read(self.name, self.content, given)
        bind_shapes(_declared(module), shapes)
        return module


def _declared(module: ModuleOp) -> Declared:
    from edgewright.ir.graph import interface
    from edgewright.ir.nn import operand_of

    return {name: operand_of(value).shape for name, value in interface(module)[0]}
