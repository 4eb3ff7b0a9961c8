"""Neurons that turn currents into rates of spikes."""

from dataclasses import dataclass
from typing import ClassVar

from edgewright.ir.elements import f32
from edgewright.ir.kernel import Statement, Steps, assign
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.scalar import Expr, axis, where
from edgewright.ir.tensors import Tensor


@dataclass(frozen=True)
class Fire(Operator):
    """Each step along the first dimension adds x to a potential. Above 1 it spikes, and loses that 1."""

    name = "fire"
    FIRST: ClassVar = 0.5  # so that the count of spikes is rounded, and not cut

    def shape(self, *inputs: Operand) -> Shape:
        require(inputs[0].rank >= 1 and inputs[0].element == f32, f"neurons take floats with steps, not {inputs[0]}")
        return inputs[0].shape

    @staticmethod
    def step(potential: Expr, current: Expr) -> tuple[Expr, Expr]:
        """The spike, and the potential after it."""
        level = potential + current
        return where(level > 1.0, 1.0, 0.0), where(level > 1.0, level - 1.0, level)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        step, unit = axis("t", out.shape[0]), axis("k", out.size // out.shape[0])
        potential, place = Tensor("potential", (unit.extent,), f32), step * unit.extent + unit
        spike, left = self.step(potential[unit], inputs[0].tensor.flat[place])
        body = assign([unit], out.tensor.flat, [place], spike), assign([unit], potential, [unit], left)
        return [assign([unit], potential, [unit], self.FIRST), Steps(step, body)]
