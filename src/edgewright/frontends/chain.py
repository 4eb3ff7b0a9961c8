"""Several models as one, each feeding the next."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from edgewright.errors import InputError
from edgewright.frontends import load
from edgewright.frontends.source import NOTHING, Declared, Given, Shapes, Source

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp


@dataclass(frozen=True)
class Chain(Source):
    stages: tuple[Source, ...] = field(compare=False, repr=False)
    links: Mapping[str, str] = field(compare=False)

    def inputs(self) -> Declared:
        from edgewright.frontends.linking import chain_inputs

        return chain_inputs(self.stages)[0]

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.linking import linked

        return linked(self.stages, self.links, shapes, given)


def chain(*stages: object, links: Mapping[str, str] | None = None) -> Source:
    """One model for `compile`, in which each stage's first output feeds the next one's first input.

    A stage is whatever `compile` takes, or a PyTorch module and its example inputs as a pair. `links` joins other
    outputs to later inputs, by name. Inputs and outputs that are not joined become the chain's own.
    """
    if not stages:
        raise InputError("a chain needs stages, as in chain(front_end, 'model.tflite')")
    links = {} if links is None else links
    if not isinstance(links, Mapping) or not all(isinstance(name, str) for name in (*links, *links.values())):
        raise InputError(f"links maps outputs' names to later inputs' names, as in {{'mask': 'gain'}}; not {links!r}")
    if len(set(links.values())) < len(links):
        raise InputError("links joins two outputs to one input: keep one")
    sources = tuple(load(*stage) if isinstance(stage, tuple) and len(stage) == 2 else load(stage) for stage in stages)
    digest = hashlib.sha256(repr(([source.digest for source in sources], sorted(links.items()))).encode()).hexdigest()
    files = tuple(path for source in sources for path in source.weight_files)
    return Chain(" + ".join(source.name for source in sources), digest, sources, dict(links), weight_files=files)
