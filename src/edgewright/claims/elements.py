"""A number for every element of a graph, which reshapes, slices, transposes and concatenations only pass on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import Array, i64
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators import Concat, Pad, Reshape, Slice, Transpose

NOTHING = 0  # the number of padding, which is zero


def moves_only(value: SSAValue) -> bool:
    match nn.operator_of(value):
        case Pad(value=fill):
            return fill == 0
        case operator:
            return isinstance(operator, Concat | Reshape | Slice | Transpose)


class Elements:
    def __init__(self) -> None:
        self._origins: list[SSAValue] = []
        self._starts = [NOTHING + 1]
        self._known: dict[SSAValue, Array] = {}

    def of(self, value: SSAValue) -> Array:
        """Flat."""
        if value not in self._known:
            result, operator = nn.operand_of(value), nn.operator_of(value)
            if operator is not None and moves_only(value):
                inputs = nn.inputs_of(value)
                numbers = [replace(nn.operand_of(x), element=i64, quant=None, data=None) for x in inputs]
                given = [self.of(x).reshape(like.shape) for x, like in zip(inputs, numbers)]
                found = evaluate_operator(operator, replace(result, element=i64, quant=None), numbers, given)
            else:
                found = np.arange(result.size) + self._starts[-1]
                self._origins.append(value)
                self._starts.append(self._starts[-1] + result.size)
            self._known[value] = found.ravel()
        return self._known[value]

    def constant(self, values: Array) -> Array:
        """Numbers for values that the graph does not hold."""
        return self.of(Builder(lambda _: None).constant(np.ascontiguousarray(values, np.float32)))

    def parts(self, numbers: Array) -> Iterator[tuple[SSAValue, Array, Array]]:
        """Each tensor that they lie in: which of them do, and where."""
        owners = np.searchsorted(self._starts, numbers, "right") - 1
        for owner in np.unique(owners[owners >= 0]):
            yield self._origins[owner], owners == owner, numbers[owners == owner] - self._starts[owner]

    def origins(self, numbers: Array) -> list[SSAValue]:
        return [value for value, _, _ in self.parts(numbers)]
