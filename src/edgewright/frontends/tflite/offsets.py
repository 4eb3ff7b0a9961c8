"""Short lists of integers that are computed at run time, such as a slice's limits, seen as unknowns plus constants."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor
from edgewright.frontends.algebra.movement import selected
from edgewright.frontends.tflite.node import INDICES, Node
from edgewright.ir import nn
from edgewright.ir.graph import MAX_RANK
from edgewright.ir.operators import Concat, Map, Reshape
from edgewright.ir.operators.base import require

_MAX_DEPTH = 8


class Term(NamedTuple):
    unknown: tuple[SSAValue, int] | None  # a tensor, and a position in it
    offset: int

    def computed(self, g: Algebra) -> Tensor:
        if self.unknown is None:
            return np.array(self.offset)
        number = selected(g, g.reshape(self.unknown[0], [-1]), 0, self.unknown[1])
        return g.map("add", number, self.offset) if self.offset else number


def terms_of(node: Node, position: int, what: str, count: int | None = None) -> list[Term]:
    if node.known(position) is not None:
        return [Term(None, number) for number in node.integers(position, what, count)]
    require(node.tensor(position).type in INDICES, f"its {what} cannot be {node.tensor(position).type}")
    size = nn.operand_of(node.value(position)).size
    require(count in (None, size) and size <= 2 * MAX_RANK, f"its {what} cannot hold {size} number(s)")
    return _terms(node.value(position), _MAX_DEPTH)


def _terms(value: SSAValue, depth: int) -> list[Term]:
    operand, inputs = nn.operand_of(value), nn.inputs_of(value)
    if operand.data is not None:
        return [Term(None, number) for number in operand.values.ravel().tolist()]
    match nn.operator_of(value) if depth else None:
        case Reshape() | Concat(0):
            return [term for part in inputs for term in _terms(part, depth - 1)]
        case Map("add" | "sub" as function) if operand.rank <= 1:
            left, right = (terms * (operand.size // len(terms)) for terms in (_terms(x, depth - 1) for x in inputs))
            if function == "add" and not any(term.unknown for term in left):
                left, right = right, left
            if not any(term.unknown for term in right):
                sign = 1 if function == "add" else -1
                return [Term(a.unknown, a.offset + sign * b.offset) for a, b in zip(left, right)]
    return [Term((value, position), 0) for position in range(operand.size)]
