"""Recurrences, which stay loops."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from edgewright.ir.elements import f32
from edgewright.ir.kernel import Statement, Steps, assign
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.operators.functions import ON_FLOATS
from edgewright.ir.scalar import ONE, Expr, axis, clamp, lift, reduce, where
from edgewright.ir.tensors import Tensor

Cell = Literal["lstm", "gru", "rnn"]
Activation = tuple[str, tuple[float, ...]]  # a function of `nn.map`, and its parameters

GATES: dict[Cell, int] = {"lstm": 4, "gru": 3, "rnn": 1}
USUAL_ACTIVATIONS: dict[Cell, tuple[Activation, ...]] = {
    "lstm": (("sigmoid", ()), ("tanh", ()), ("tanh", ())),
    "gru": (("sigmoid", ()), ("tanh", ())),
    "rnn": (("tanh", ()),),
}


@dataclass(frozen=True)
class Recurrent(Operator):
    """One direction of a float LSTM, GRU or plain RNN, as ONNX defines them.

    Operands: x [time, batch, features]; input weights [gates * units, features]; recurrent weights [gates * units,
    units]; a bias for each of the two, [2, gates * units]; the first state [1 or 2, batch, units], hidden before cell;
    then `peepholes` [3 * units] and `lengths` [batch], if those are set. An LSTM's gates are input, output, forget,
    cell; a GRU's are update, reset, new.

    The result is [time + 1 or 2, batch, units]: each step's hidden state, and then the last state.

    A `projected` LSTM has a last operand [outputs, units], which makes its hidden state shorter than its cell. The
    recurrent weights are then [gates * units, outputs], and only the first `outputs` of each hidden state count.
    """

    name = "recurrent"
    cell: Cell
    activations: tuple[Activation, ...]
    backward: bool = False
    clip: float | None = None  # of what goes into a gate's activation
    cell_clip: float | None = None
    reset_after: bool = False  # a GRU resets its recurrent product, not its state
    coupled: bool = False  # an LSTM forgets as much as it takes in
    peepholes: bool = False
    lengths: bool = False
    projected: bool = False

    def shape(self, *inputs: Operand) -> Shape:
        x, _, r, *_ = inputs
        require((x.rank, r.rank) == (3, 2), f"{x} and {r} do not suit a recurrence")
        (length, batch, features), units, states = x.shape, r.shape[1], 1 + (self.cell == "lstm")
        outputs, units = units, r.shape[0] // GATES[self.cell] if self.projected else units
        require(not self.projected or (states == 2 and outputs <= units), "only an LSTM projects, and to fewer units")
        rows = GATES[self.cell] * units
        wanted = [(rows, features), (rows, outputs), (2, rows), (states, batch, units)]
        wanted += [(3 * units,)] * self.peepholes + [(batch,)] * self.lengths + [(outputs, units)] * self.projected
        given = ", ".join(map(str, inputs[1:]))
        require([operand.shape for operand in inputs[1:]] == wanted, f"{given} do not suit a recurrence over {x}")
        return (length + states, batch, units)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        require(all(x.element == f32 for x in inputs[: 5 + self.peepholes]), "a recurrence must be in floating point")
        return Recurrence(self, out, inputs).body()

    def macs(self, out: Operand, *inputs: Operand) -> int:
        weights = inputs[1].size + inputs[2].size + inputs[-1].size * self.projected
        return inputs[0].shape[0] * inputs[0].shape[1] * weights


class Recurrence:
    def __init__(self, operator: Recurrent, out: Operand, inputs: tuple[Operand, ...]) -> None:
        self.operator, self.out = operator, out.tensor
        self.x, self.w, self.r, self.bias, self.first, *self.extras = inputs
        (length, batch, _), self.units = self.x.shape, out.shape[2]
        self.step, self.n, self.k = axis("t", length), axis("n", batch), axis("k", self.units)
        self.time = self.step.hi - self.step if operator.backward else lift(self.step)
        self.running = self.time < self.extras[operator.peepholes][self.n] if operator.lengths else ONE
        self.states = [Tensor(name, (batch, self.units), f32) for name in ("hidden", "cell")[: self.first.shape[0]]]
        self.gates = Tensor("gates", (batch, self.w.shape[0]), f32)

    def body(self) -> list[Statement]:
        n, k, hidden = self.n, self.k, self.states[0]
        step = {"lstm": self._lstm, "gru": self._gru, "rnn": self._plain}[self.operator.cell]()
        shown = assign((n, k), self.out, (self.time, n, k), where(self.running, hidden[n, k], 0.0))
        numbered = list(enumerate(self.states))
        return [
            *(assign((n, k), state, (n, k), self.first[number, n, k]) for number, state in numbered),
            Steps(self.step, (*step, shown)),
            *(assign((n, k), self.out, (self.step.extent + number, n, k), state[n, k]) for number, state in numbered),
        ]

    def activated(self, number: int, value: Expr, clipped: bool = True) -> Expr:
        (function, parameters), clip = self.operator.activations[number], self.operator.clip
        return ON_FLOATS[function](clamp(value, -clip, clip) if clipped and clip is not None else value, *parameters)

    def _gate(self, number: int) -> Expr:
        return self.gates[self.n, self.k + number * self.units]

    def _update(self, state: Tensor, value: Expr) -> Statement:
        place = self.n, self.k
        return assign(place, state, place, where(self.running, value, state[place]))

    def _from_input(self, bias: Callable[[Expr], Expr]) -> Statement:
        row, feature = axis("k", self.w.shape[0]), axis("c", self.w.shape[1])
        summed = reduce("sum", [feature], self.x[self.time, self.n, feature] * self.w[row, feature])
        return assign((self.n, row), self.gates, (self.n, row), summed + bias(row))

    def _product(self, state: Tensor, row: Expr) -> Expr:
        previous = axis("c", self.r.shape[1])
        return reduce("sum", [previous], state[self.n, previous] * self.r[row, previous])

    def _from_state(self, state: Tensor, first: int, count: int) -> Statement:
        member = axis("k", count * self.units)
        place = self.n, member + first * self.units
        return assign((self.n, member), self.gates, place, self._product(state, place[1]) + self.gates[place])

    def _all_gates(self, count: int) -> list[Statement]:
        both = self._from_input(lambda row: self.bias[0, row] + self.bias[1, row])
        return [both, self._from_state(self.states[0], 0, count)]

    def _plain(self) -> list[Statement]:
        return [*self._all_gates(1), self._update(self.states[0], self.activated(0, self._gate(0)))]

    def _lstm(self) -> list[Statement]:
        (hidden, cell), operator = self.states, self.operator
        held = cell[self.n, self.k]

        def gate(number: int) -> Expr:
            peeped = self.extras[0][self.k + number * self.units] * held if operator.peepholes else 0.0
            return self.activated(0, self._gate(number) + peeped)

        kept = (1.0 - gate(0) if operator.coupled else gate(2)) * held + gate(0) * self.activated(1, self._gate(3))
        return [
            *self._all_gates(4),
            self._update(cell, clamp(kept, -operator.cell_clip, operator.cell_clip) if operator.cell_clip else kept),
            *self._shown(hidden, gate(1) * self.activated(2, held, clipped=False)),
        ]

    def _shown(self, hidden: Tensor, value: Expr) -> list[Statement]:
        if not self.operator.projected:
            return [self._update(hidden, value)]
        n, whole = self.n, Tensor("unprojected", hidden.shape, f32)
        row, unit = axis("k", self.r.shape[1]), axis("c", self.units)
        projected = reduce("sum", [unit], whole[n, unit] * self.extras[-1][row, unit])
        return [
            assign((n, self.k), whole, (n, self.k), value),
            assign((n, row), hidden, (n, row), where(self.running, projected, hidden[n, row])),
        ]

    def _gru(self) -> list[Statement]:
        (hidden,), n, k = self.states, self.n, self.k
        update, reset = (self.activated(0, self._gate(number)) for number in range(2))
        if self.operator.reset_after:
            row, recurrent = axis("k", 3 * self.units), Tensor("recurrent", self.gates.shape, f32)
            sums = [
                self._from_input(lambda row: self.bias[0, row]),
                assign((n, row), recurrent, (n, row), self._product(hidden, row) + self.bias[1, row]),
            ]
            update, reset = (self.activated(0, self._gate(g) + recurrent[n, k + g * self.units]) for g in range(2))
            fresh = self._gate(2) + reset * recurrent[n, k + 2 * self.units]
        else:
            cleared = Tensor("cleared", hidden.shape, f32)
            sums = [*self._all_gates(2), assign((n, k), cleared, (n, k), reset * hidden[n, k])]
            sums.append(self._from_state(cleared, 2, 1))
            fresh = self._gate(2)
        return [*sums, self._update(hidden, (1.0 - update) * self.activated(1, fresh) + update * hidden[n, k])]
