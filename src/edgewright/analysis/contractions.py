"""A layer's sums of products, in the loops by which accelerator designers know a convolution."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from edgewright.ir.elements import Element
from edgewright.ir.kernel import Kernel, repeated_kernels
from edgewright.ir.layers import LayerOp
from edgewright.ir.scalar import Expr, reduce_axes, reduce_terms
from edgewright.ir.tensors import index_of
from edgewright.ir.traverse import Linear, reads, reductions

LOOPS = ("B", "G", "K", "C", "OZ", "OY", "OX", "FZ", "FY", "FX")
_BY_OPERANDS = {"OI": "B", "OIW": "G", "OW": "K", "IW": "C"}  # by which of the output, input and weights it moves
_IN_SPACE = {
    (kind, stem + d.lower()): side + d for kind, stem, side in (("OI", "", "O"), ("IW", "k", "F")) for d in "ZYX"
}


class Window(NamedTuple):
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0


@dataclass(frozen=True)
class Contraction:
    """`axes` are the kernel's own, for each of `LOOPS`. The steps of a recurrence count in B's bound."""

    kernel: Kernel
    source: Expr
    weights: Expr
    axes: Mapping[str, tuple[Expr, ...]]
    steps: int

    @property
    def bounds(self) -> dict[str, int]:
        found = {loop: math.prod(index.extent for index in self.axes[loop]) for loop in LOOPS}
        return found | {"B": found["B"] * self.steps}

    @property
    def macs(self) -> int:
        return math.prod(self.bounds.values())

    @property
    def elements(self) -> tuple[Element, Element, Element]:
        """Of the input, the weights and the output."""
        return self.source.attr.element, self.weights.attr.element, self.kernel.output.element

    def window(self, dimension: str) -> Window:
        """How the input is walked along Z, Y or X."""
        pixel, tap = (next(iter(self.axes[side + dimension]), None) for side in "OF")
        for position, extent in zip(index_of(self.source), self.source.attr.shape):
            linear = Linear.of(position)
            if linear.terms and linear.terms.keys() <= {pixel, tap}:
                stride, dilation = (1 if index is None else abs(linear.terms.get(index, 1)) for index in (pixel, tap))
                return Window(stride, dilation, max(-position.lo, 0), max(position.hi + 1 - extent, 0))
        return Window()


def contractions_of(layer: LayerOp) -> list[Contraction]:
    """The largest first."""
    found = (one for kernel, steps in repeated_kernels(layer.body) for one in _in_kernel(kernel, steps))
    return sorted(found, key=lambda one: -one.macs) if layer.fact("macs", 0) else []


def _in_kernel(kernel: Kernel, steps: int) -> Iterator[Contraction]:
    for fold in reductions(kernel.value):
        term = reduce_terms(fold)[0]
        if fold.attr.kind != "sum" or term.op != "mul" or not all(map(reads, term.args)):
            continue
        factors = (max(reads(side), key=lambda access: (len(access.free), access.attr.size)) for side in term.args)
        source, weights = sorted(factors, key=lambda access: access.attr.data is not None)
        axes: dict[str, tuple[Expr, ...]] = dict.fromkeys(LOOPS, ())
        for index in (*kernel.axes, *reduce_axes(fold)):
            kind = "O" * (index in kernel.axes) + "I" * (index in source.free) + "W" * (index in weights.free)
            loop = _IN_SPACE.get((kind, index.name)) or _BY_OPERANDS.get(kind, "B" if "O" in kind else "C")
            axes[loop] += (index,) * (index.extent > 1)
        yield Contraction(kernel, source, weights, axes, steps)
