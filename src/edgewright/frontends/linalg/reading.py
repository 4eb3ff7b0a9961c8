"""Telling a `linalg` file from others, and holding it until it is imported."""

from __future__ import annotations

import functools
import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from edgewright.frontends.linalg.program import Module

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_TEXT = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:"?(?:builtin\.)?module\b|"?func\.func\b|[#!][\w.]+ *=|//)')
# Only at the start of a line, since a name or a location may spell anything.
_STABLEHLO = re.compile(rb'\n[ \t]*+(?:%[^="\n]*+= *)?"?(?:stablehlo|mhlo|chlo|vhlo)\.')
_TENSOR_OP = re.compile(rb'\n[ \t]*+%[^="\n]*+= *"?tensor\.')


def is_linalg(content: bytes) -> bool:
    """MLIR's canonical form of a model that only moves data may have no `linalg` operation left."""
    if not _TEXT.match(content) or _STABLEHLO.search(content):
        return False
    return b"linalg." in content or b"edgewright.name" in content or bool(_TENSOR_OP.search(content))


@dataclass(frozen=True)
class LinalgSource(Source):
    content: bytes = field(repr=False, compare=False)

    @functools.cached_property
    def _module(self) -> Module:
        from edgewright.frontends.linalg.forms import parse

        return parse(self.name, self.content.removeprefix(_BYTE_ORDER_MARK).decode(errors="replace"))

    def inputs(self) -> Declared:
        from edgewright.frontends.linalg.importer import declared_inputs

        return declared_inputs(self._module)

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.linalg.importer import import_model

        return import_model(self._module, shapes, given)


def from_bytes(path: Path, content: bytes) -> LinalgSource:
    return LinalgSource(str(path), hashlib.sha256(content).hexdigest(), content)
