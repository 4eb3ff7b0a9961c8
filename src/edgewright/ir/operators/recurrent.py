"""Recurrences, which stay loops."""

from dataclasses import dataclass

from edgewright.ir.elements import f32
from edgewright.ir.floatmath import sigmoid, tanh
from edgewright.ir.kernel import Statement, Steps, assign, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.scalar import axis, reduce
from edgewright.ir.tensors import Tensor


@dataclass(frozen=True)
class Lstm(Operator):
    """A float LSTM that starts from zero and gives every step's hidden state, as [time, batch, units].

    Operands: x [time, batch, features], input weights [4 units, features], recurrent weights [4 units, units]
    and a bias [4 units]. The gates are in the order input, output, forget, cell.
    """

    name = "lstm"

    def shape(self, *inputs: Operand) -> Shape:
        x, w, r, bias = inputs
        require(all(operand.element.real for operand in inputs), "an LSTM must be in floating point")
        require((x.rank, r.rank) == (3, 2), f"{x} and {r} do not suit an LSTM")
        units = r.shape[1]
        wanted = ((4 * units, x.shape[2]), (4 * units, units), (4 * units,))
        require((w.shape, r.shape, bias.shape) == wanted, f"{w}, {r} and {bias} do not suit an LSTM of {x}")
        return (*x.shape[:2], units)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, w, r, bias = inputs
        length, batch, units = out.shape
        hidden, cell = Tensor("hidden", (batch, units), f32), Tensor("cell", (batch, units), f32)
        gates = Tensor("gates", (batch, 4 * units), f32)
        t, feature, previous = axis("t", length), axis("c", x.shape[2]), axis("c", units)
        n, k, row = axis("n", batch), axis("k", units), axis("k", 4 * units)
        entry, leave, keep, fresh = (gates[n, k + gate * units] for gate in range(4))
        from_input = reduce("sum", [feature], x[t, n, feature] * w[row, feature])
        from_state = reduce("sum", [previous], hidden[n, previous] * r[row, previous])
        step = (
            assign((n, row), gates, (n, row), from_input + bias[row]),
            assign((n, row), gates, (n, row), from_state + gates[n, row]),
            assign((n, k), cell, (n, k), sigmoid(keep) * cell[n, k] + sigmoid(entry) * tanh(fresh)),
            assign((n, k), hidden, (n, k), sigmoid(leave) * tanh(cell[n, k])),
            assign((n, k), out.tensor, (t, n, k), hidden[n, k]),
        )
        return [compute(hidden, lambda *_: 0.0), compute(cell, lambda *_: 0.0), Steps(t, step)]

    def macs(self, out: Operand, *inputs: Operand) -> int:
        return out.shape[0] * out.shape[1] * (inputs[1].size + inputs[2].size)
