"""Between real values and stored integers, in the form that the rewrites make integer kernels of."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.core import Algebra, Tensor, axis_in, dtype_of, rank_of, shape_of, type_of
from edgewright.frontends.algebra.indexing import gathered
from edgewright.ir.elements import Element
from edgewright.ir.operators import Dequantize, Operand, Quant, Quantize
from edgewright.ir.operators.base import require, require_shape


@dataclass(frozen=True)
class Grid:
    """Scales and zero points: one pair, one for each index of `axis`, or one for each `block` of its indices."""

    scales: Tensor
    zeros: Tensor
    axis: int | None = None
    block: int = 0

    def quant_for(self, g: Algebra, x: Tensor) -> Quant | None:
        """None where no integer kernel could take it: in blocks, or known only at run time."""
        scales, zeros = self.scales, self.zeros
        if self.block or isinstance(scales, SSAValue) or isinstance(zeros, SSAValue):
            return None
        self.spread(g, x)
        single = scales.size == zeros.size == 1 or self.axis is None
        return Quant.of(scales, zeros.astype(np.int64), None if single else axis_in(self.axis or 0, rank_of(x)))

    def spread(self, g: Algebra, x: Tensor) -> list[Tensor]:
        """The scales and the zero points, to be broadcast over x."""
        return [self._spread(g, part, shape_of(x)) for part in (self.scales, self.zeros)]

    def _spread(self, g: Algebra, part: Tensor, shape: tuple[int, ...]) -> Tensor:
        if math.prod(shape_of(part)) == 1:
            return g.reshape(part, ())
        require(self.axis is not None, f"its scales or zero points are {shape_of(part)}: there must be one")
        axis = axis_in(self.axis or 0, len(shape))
        wanted = (*shape[:axis], -(-shape[axis] // self.block), *shape[axis + 1 :]) if self.block else (shape[axis],)
        problem = (
            f"its scales or zero points are {shape_of(part)}: there must be one, or {wanted} for axis {axis} of {shape}"
        )
        require_shape(shape_of(part) == wanted, problem)
        if self.block:
            return gathered(g, part, np.arange(shape[axis]) // self.block, axis)
        return g.reshape(part, (-1, *[1] * (len(shape) - 1 - axis)))

    def real(self, g: Algebra, x: Tensor) -> Tensor:
        require(type_of(x).kind != "f" or not isinstance(x, SSAValue), "its input must be an integer")
        if type_of(x).kind != "f" and (quant := self.quant_for(g, x)):
            return g.scaled(Dequantize(), g.builder.with_quant(g.value(x), quant))
        scales, zeros = self.spread(g, x)
        return g.map("mul", g.map("sub", g.cast(x, np.float32), g.cast(zeros, np.float32)), scales)

    def stored(self, g: Algebra, x: Tensor, element: Element) -> Tensor:
        require(not element.real and element.bits <= 16, f"it cannot quantise to {element}")
        if quant := self.quant_for(g, x):
            require(min(quant.scales) > 0, "a quantisation scale is zero")
            return g.apply(Quantize("half_even"), x, like=Operand((), element, quant))
        scales, zeros = self.spread(g, x)
        steps = g.map("add", g.map("round", g.map("div", x, scales)), g.cast(zeros, np.float32))
        return g.cast(clipped(g, steps, element.lo, element.hi), dtype_of(element))
