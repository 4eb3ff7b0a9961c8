"""Interpolation, as weighted sums of values at listed positions."""

import math
from dataclasses import dataclass
from typing import Literal

from edgewright.ir.kernel import Statement, compute, grid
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


@dataclass(frozen=True)
class Interpolate(Operator):
    """Patches of images, at places that come from data. Stray ones are clamped.

    Operands: x [batch, space…, channels]; each patch's image [patches]; and for each axis of the space, positions and
    weights, both [patches, size, taps]. The result is [patches, sizes…, channels]: the sum or the greatest, over all
    the taps, of the values times their weights.
    """

    name = "interpolate"
    kind: Literal["sum", "max"]

    def shape(self, *inputs: Operand) -> Shape:
        x, images, *taps = inputs
        require(len(taps) == 2 * (x.rank - 2) and images.rank == 1, f"the positions do not suit {x}")
        for positions, weights in zip(taps[::2], taps[1::2]):
            fits = positions.rank == 3 and positions.shape == weights.shape and positions.shape[0] == images.size
            require(fits, f"{positions} and {weights} do not suit {images}")
        return (images.size, *(positions.shape[1] for positions in taps[::2]), x.shape[-1])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, images, *parts = inputs
        require(x.element.real, f"{x} cannot be interpolated: convert it to floats")
        taps = grid([positions.shape[2] for positions in parts[::2]], "tap")

        def value(patch: Expr, *index: Expr) -> Expr:
            found = [part[patch, index[n // 2], taps[n // 2]] for n, part in enumerate(parts)]
            place = [clamp(at, 0, extent - 1) for at, extent in zip((images[patch], *found[::2]), x.shape)]
            return reduce(self.kind, taps, x[*place, index[-1]] * math.prod(found[3::2], start=found[1]))

        return [compute(out.tensor, value)]
