"""A queue of frames, which moves within its own buffer when it is a state."""

from dataclasses import dataclass

from edgewright.ir.kernel import Statement, Steps, assign, compute, grid
from edgewright.ir.operators.base import Operand, Operator, Shape, folded, replaced, require, require_alike
from edgewright.ir.scalar import axis


@dataclass(frozen=True)
class Shift(Operator):
    """Operands: a queue, and frames to add at its end along `axis`. As many leave at its start."""

    name = "shift"
    axis: int

    def shape(self, *inputs: Operand) -> Shape:
        queue, new = inputs
        alike = folded(queue.shape, (self.axis,)) == folded(new.shape, (self.axis,))
        require(alike and new.size < queue.size, f"{new} cannot be added to a queue of {queue}")
        return queue.shape

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        queue, new = inputs
        require_alike(out, queue, new)
        count = new.shape[self.axis]
        staying, frame, added = out.shape[self.axis] - count, grid(folded(out.shape, (self.axis,))), grid(new.shape)
        step = axis("t", staying)
        older, newer = (replaced(frame, self.axis, step + ahead) for ahead in (0, count))
        move = assign(frame, out.tensor, older, out[newer])
        return [
            compute(out.tensor, lambda *index: queue[index]),  # `settle` drops this copy
            Steps(step, (move,)) if staying > 1 else move,
            assign(added, out.tensor, replaced(added, self.axis, added[self.axis] + staying), new[added]),
        ]
