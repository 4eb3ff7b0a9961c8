"""Where a layer's kernels run: the core, and what is known of the buffers that they touch."""

import itertools
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ModuleOp

from edgewright.analysis.instructions import Repertoire
from edgewright.describe.core import MISALIGNED_ACCESS, Core
from edgewright.ir import nn
from edgewright.ir.graph import module_fact
from edgewright.ir.layers import LayerOp, callers_of, layers, root_of
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import Linear
from edgewright.schedule.prices import Prices


@dataclass(frozen=True)
class Site:
    repertoire: Repertoire
    callers: frozenset[str] = frozenset()  # the caller's buffers, which are aligned only as their elements need
    prices: Prices = field(default_factory=Prices)
    threads: int = 1
    variant: tuple[int, int] = (0, 0)  # the ranks, by estimate, of the mapping and of the blocking to take

    @property
    def core(self) -> Core:
        return self.repertoire.core

    @property
    def soft_float(self) -> bool:
        return self.core.soft_float

    def aligned(self, tensor: Tensor, offset: Linear) -> bool:
        """Whether every address that `offset` gives starts a word."""
        per_word = max(32 // tensor.element.bits, 1)
        return per_word == 1 or (
            tensor.name not in self.callers and not any(n % per_word for n in (offset.offset, *offset.terms.values()))
        )

    def takes_words(self, tensor: Tensor, offset: Linear) -> bool:
        return self.core.isa == "native" or MISALIGNED_ACCESS in self.core.features or self.aligned(tensor, offset)


def sites(module: ModuleOp, repertoire: Repertoire) -> list[tuple[LayerOp, Site]]:
    callers, prices = callers_of(module), Prices(*module_fact(module, "prices", ()))

    def site(layer: LayerOp, variant: tuple[int, int]) -> Site:
        named = {nn.RESULT: layer.result, **{nn.input_name(n): value for n, value in enumerate(layer.inputs)}}
        theirs = frozenset(name for name, value in named.items() if root_of(value) in callers)
        return Site(repertoire, theirs, prices, module_fact(module, "threads", 1), variant)

    variants = itertools.chain(module_fact(module, "variants", ()), itertools.repeat((0, 0)))
    return [(layer, site(layer, variant)) for layer, variant in zip(layers(module), variants)]
