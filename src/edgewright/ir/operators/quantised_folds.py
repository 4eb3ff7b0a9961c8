"""TFLite's fixed-point operators over the last axis that are neither sums nor softmax."""

from dataclasses import dataclass

from edgewright.ir import fixedpoint
from edgewright.ir.elements import i8, i32
from edgewright.ir.kernel import Statement, Steps, assign, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.scalar import Expr, axis, maximum, minimum, reduce, sat, shift, within
from edgewright.ir.tensors import Tensor

_UNIT_BITS = 7


@dataclass(frozen=True)
class UnitLength(Operator):
    """Each row of a matrix of bytes, divided by its length. The result has scale 1/128."""

    name = "unit_length"

    def shape(self, *inputs: Operand) -> Shape:
        require(inputs[0].rank == 2, f"{inputs[0]} must be a matrix")
        return inputs[0].shape

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), middle = inputs, out.element.lo + 128
        usual = (x.element.bits, out.scale, out.zero_point) == (8, 2.0**-_UNIT_BITS, middle)
        require(usual, f"its result must have scale 1/128 and zero point {middle}")
        column, rows = axis("r", x.shape[1]), x.shape[:1]
        total, gain, bits = Tensor("total", rows, i32), Tensor("gain", rows, i32), Tensor("bits", rows, i8)

        def squares(row: Expr) -> Expr:
            return sat(i32, reduce("sum", [column], x.centred(row, column) * x.centred(row, column)))

        def result(row: Expr, at: Expr) -> Expr:
            lost = within(bits[row], fixedpoint.ROOT_SHIFTS)
            # The int8 kernel cancels its two shifts against each other, and so rounds differently.
            cancelled = minimum(lost, _UNIT_BITS if x.element == i8 else 0)
            product = fixedpoint.high_product(x.centred(row, at) << _UNIT_BITS - cancelled, gain[row])
            return out.stored(shift(product, maximum(lost - cancelled, 0), "half_away"))

        return [
            compute(total, squares),
            compute(gain, lambda row: fixedpoint.inverse_root(total[row])[0]),
            compute(bits, lambda row: fixedpoint.inverse_root(total[row])[1]),
            compute(out.tensor, result),
        ]


@dataclass(frozen=True)
class ScaledProduct(Operator):
    """The product of each row of a quantised matrix. Each factor takes an equal share of the result's scale."""

    name = "scaled_product"

    def shape(self, *inputs: Operand) -> Shape:
        require(inputs[0].rank == 2, f"{inputs[0]} must be a matrix")
        return inputs[0].shape[:1]

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,) = inputs
        product, row, count = Tensor("product", out.shape, i32), axis("i", out.size), x.shape[1]
        factor = x.scale / out.scale ** (1 / count)
        body: list[Statement] = [compute(product, lambda at: x.centred(at, 0))]
        if count > 1:
            step = axis("t", count - 1)
            following = sat(i32, fixedpoint.rescale_wide(product[row] * x.centred(row, step + 1), factor))
            body.append(Steps(step, (assign([row], product, [row], following),)))
        return [*body, compute(out.tensor, lambda at: out.stored(fixedpoint.rescale_wide(product[at], factor)))]
