"""Several models as one, each feeding the next."""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Mapping, Sequence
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
    orders: Mapping[str, tuple[int, ...]] = field(compare=False)

    def inputs(self) -> Declared:
        from edgewright.frontends.linking import chain_inputs

        return chain_inputs(self.stages)[0]

    def graph(self, shapes: Shapes, given: Given = NOTHING) -> ModuleOp:
        from edgewright.frontends.linking import linked

        return linked(self.stages, self.links, self.orders, shapes, given)


def _checked_orders(orders: Mapping[str, Sequence[int]]) -> dict[str, tuple[int, ...]]:
    try:
        return {str(name): tuple(map(operator.index, order)) for name, order in orders.items()}
    except (TypeError, AttributeError):
        raise InputError(f"orders maps inputs' names to axes, as in {{'x': (0, 2, 1)}}; not {orders!r}") from None


def chain(
    *stages: object, links: Mapping[str, str] | None = None, orders: Mapping[str, Sequence[int]] | None = None
) -> Source:
    """One model for `compile`, in which each stage's first output feeds the next one's first input.

    A stage is whatever `compile` takes, or a PyTorch module and its example inputs as a pair. `links` joins other
    outputs to later inputs, by name. Inputs and outputs that are not joined become the chain's own. `orders` gives, for
    a joined input, the order in which it takes its output's axes, as `numpy.transpose` does.
    """
    if not stages:
        raise InputError("a chain needs stages, as in chain(front_end, 'model.tflite')")
    links = {} if links is None else links
    if not isinstance(links, Mapping) or not all(isinstance(name, str) for name in (*links, *links.values())):
        raise InputError(f"links maps outputs' names to later inputs' names, as in {{'mask': 'gain'}}; not {links!r}")
    if len(set(links.values())) < len(links):
        raise InputError("links joins two outputs to one input: keep one")
    axes = _checked_orders({} if orders is None else orders)
    sources = tuple(load(*stage) if isinstance(stage, tuple) and len(stage) == 2 else load(stage) for stage in stages)
    facts = [source.digest for source in sources], sorted(links.items()), sorted(axes.items())
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()
    files = tuple(path for source in sources for path in source.weight_files)
    return Chain(" + ".join(source.name for source in sources), digest, sources, dict(links), axes, weight_files=files)
