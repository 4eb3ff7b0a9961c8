"""Interpolation along one axis, by weights that are known at compile time."""

from dataclasses import dataclass

from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, replaced, require, require_axis
from edgewright.ir.scalar import Expr, axis, clamp, reduce


@dataclass(frozen=True)
class Resample(Operator):
    """Operands: x, positions [results, taps] along `axis`, and weights of that shape. Each result is a weighted sum."""

    name = "resample"
    axis: int

    def shape(self, *inputs: Operand) -> Shape:
        x, positions, weights = inputs
        require_axis(self.axis, x)
        require(positions.rank == 2 and positions.shape == weights.shape, f"{positions} does not suit {weights}")
        return (*x.shape[: self.axis], positions.shape[0], *x.shape[self.axis + 1 :])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, positions, weights = inputs
        require(x.element.real and weights.element.real, f"{x} cannot be interpolated: convert it to floats")
        tap = axis("tap", positions.shape[1])

        def value(*index: Expr) -> Expr:
            source = clamp(positions[index[self.axis], tap], 0, x.shape[self.axis] - 1)
            return reduce("sum", [tap], x[replaced(index, self.axis, source)] * weights[index[self.axis], tap])

        return [compute(out.tensor, value)]
