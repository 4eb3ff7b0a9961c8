"""Loops that only walk along sequences. Taken as scans, they are quantised and trained like recurrent layers."""

import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation, SSAValue

from edgewright.ir import nn
from edgewright.ir import operators as ops
from edgewright.ir.control import LoopOp, ending
from edgewright.ir.elements import Array
from edgewright.ir.graph import evaluate_operator

_MAX_TURNS = 4096


@dataclass(frozen=True)
class Turns:
    count: int
    counters: dict[SSAValue, Array]  # what no data moves, with a row for each turn
    finals: dict[SSAValue, Array]  # of the counters that are carried

    @staticmethod
    def of(loop: LoopOp) -> "Turns | None":
        """None if data decides when it ends, or it has loops of its own."""
        block = loop.body.block
        if any(
            isinstance(op, LoopOp) or isinstance(getattr(op, "operator", None), ops.Recurrent) for op in block.walk()
        ):
            return None
        following = dict(zip(block.args, ending(block).operands))
        starts = ((x, nn.operand_of(start)) for x, start in zip(block.args, loop.initial))
        now: dict[SSAValue, Array] = {x: y.values for x, y in starts if y.data is not None and _is_number(x)}
        while True:
            known, counting = set(now), []
            for op in (op for op in block.ops if isinstance(op, nn.OperatorOp) and _is_number(op.result)):
                if all(x in known or nn.operand_of(x).data is not None for x in op.inputs):
                    known.add(op.result)
                    counting.append(op)
            lost = {x for x in now if following[x] not in known and nn.operand_of(following[x]).data is None}  # type: ignore[index]
            if not lost:
                break
            now = {x: value for x, value in now.items() if x not in lost}
        rows: list[dict[SSAValue, Array]] = []
        while block.args[0] in now and now[block.args[0]].all() and len(rows) <= _MAX_TURNS:
            rows.append(row := dict(now))
            for op in counting:
                operands, live = [*map(nn.operand_of, op.inputs)], [row[x] for x in op.inputs if x in row]
                row[op.result] = evaluate_operator(op.operator, nn.operand_of(op.result), operands, live)
            now = {x: row[y] if (y := following[x]) in row else nn.operand_of(y).values for x in now}  # type: ignore[index]
        if not 0 < len(rows) <= _MAX_TURNS:
            return None
        return Turns(len(rows), {x: np.stack([row[x] for row in rows]) for x in rows[0]}, now)

    def _rows(self, op: nn.OperatorOp, part: SSAValue) -> range | None:
        """If each turn's `part` is a whole row of the first operand, and those are evenly spaced: their numbers."""
        operator, whole = op.operator, nn.operand_of(op.inputs[0])
        starts = op.inputs[1 + isinstance(operator, ops.Scatter) :]
        if len(starts) != 1 or starts[0] not in self.counters:
            return None
        (axis,) = operator.indexed if isinstance(operator, ops.Take | ops.Scatter) else [operator.axis]  # type: ignore[attr-defined]
        moving = [d for d in getattr(operator, "along", ()) if d is not None]
        size, numbers = nn.operand_of(part).size, self.counters[starts[0]].ravel().tolist()
        if (
            size != math.prod(whole.shape[axis + 1 :])
            or size * whole.shape[axis] != whole.size
            or moving != sorted(moving)
        ):
            return None
        step = (numbers[1] - numbers[0] if self.count > 1 else 0) or 1
        rows = range(numbers[0], numbers[-1] + step, step)
        return rows if [*rows] == numbers and min(rows) >= 0 and max(rows) < whole.shape[axis] else None

    def read(self, op: Operation) -> range | None:
        """The rows that an operation takes, turn by turn."""
        takes = isinstance(op, nn.OperatorOp) and isinstance(op.operator, ops.Gather | ops.Take)
        return self._rows(op, op.result) if isinstance(op, nn.OperatorOp) and takes else None

    def fills(self, op: Operation) -> range | None:
        """The rows that an operation writes, if that is all of them."""
        if not isinstance(op, nn.OperatorOp) or getattr(op.operator, "combine", None) != "replace":
            return None
        whole, part = (nn.operand_of(x).size for x in op.inputs[:2])
        return self._rows(op, op.inputs[1]) if whole == part * self.count else None


def _is_number(value: SSAValue) -> bool:
    return (x := nn.operand_of(value)).size == 1 and not x.element.real and not x.quant
