"""TensorFlow Lite Micro's integer LSTM."""

import math
from dataclasses import dataclass

import numpy as np

from edgewright.ir import fixedpoint
from edgewright.ir.elements import i16, i32
from edgewright.ir.kernel import Statement, Steps, assign
from edgewright.ir.operators import curves
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.scalar import Expr, axis, clamp, reduce, sat, shift, wrap
from edgewright.ir.tensors import Tensor

_SUM_BITS, _GATE_BITS = 12, 15  # fraction bits before and after a gate's activation


def _tanh(x: Expr, fraction_bits: int) -> Expr:
    exact = min(fraction_bits, _SUM_BITS)
    return curves.tanh(shift(x * (curves.SIGMOID_STEPS >> exact), fraction_bits - exact, "half_up"))


@dataclass(frozen=True)
class IntegerLstm(Operator):
    """Operands: x [time, batch, features]; input weights [4 * units, features]; recurrent weights [4 * units, units];
    a bias [4 * units]; the first hidden state and the first cell state, each [batch, units]. The gates are in the
    order of `nn.recurrent`.

    The result is int16 [time + 1, batch, units]: each step's hidden state as stored, and then the last cell state.
    """

    name = "integer_lstm"
    cell_clip: float | None = None

    def shape(self, *inputs: Operand) -> Shape:
        x, _, r, *_ = inputs
        require((x.rank, r.rank) == (3, 2), f"{x} and {r} do not suit an LSTM")
        (length, batch, features), units = x.shape, r.shape[1]
        wanted = [(4 * units, features), (4 * units, units), (4 * units,), (batch, units), (batch, units)]
        given = ", ".join(map(str, inputs[1:]))
        require([operand.shape for operand in inputs[1:]] == wanted, f"{given} do not suit an LSTM over {x}")
        return (length + 1, batch, units)

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        x, w, r, bias, first_hidden, first_cell = inputs
        require(first_hidden.element == x.element, f"an input of {x} cannot have a hidden state of {first_hidden}")
        cell_bits = -round(math.log2(first_cell.scale))
        require(
            first_cell.element == i16 and 0 <= cell_bits <= 31, "its cell state must be int16, with a scale below 1"
        )
        time, n, k, row = axis("t", x.shape[0]), axis("n", x.shape[1]), axis("k", r.shape[1]), axis("k", r.shape[0])
        feature, previous = axis("c", w.shape[1]), axis("c", r.shape[1])
        hidden, cell = Tensor("hidden", first_hidden.shape, x.element), Tensor("cell", first_cell.shape, i16)
        sums = Tensor("sums", (n.extent, row.extent), i16)

        def scaled(summed: Expr, scale: float, weights: Operand) -> Expr:
            require(
                weights.quant is not None and weights.quant.axis in (None, 0), "its weights need a scale for each row"
            )
            assert weights.quant is not None
            factor = scale * np.array(weights.quant.scales) * (1 << _SUM_BITS)
            if bias.element == i32:
                return sat(i16, fixedpoint.rescale(wrap(i32, summed), factor, row))
            return sat(i16, fixedpoint.rescale_wide(summed, factor, row))

        def gate(number: int) -> Expr:
            return curves.sigmoid(sums[n, k + number * k.extent] * (curves.SIGMOID_STEPS >> _SUM_BITS))

        from_input = reduce("sum", [feature], x.centred(time, n, feature) * w.centred(row, feature)) + bias[row]
        from_state = reduce(
            "sum", [previous], (hidden[n, previous] - first_hidden.zero_point) * r.centred(row, previous)
        )
        both = scaled(from_state, first_hidden.scale, r) + sums[n, row]
        product_scale, fresh = 2.0 ** (-2 * _GATE_BITS), _tanh(sums[n, k + 3 * k.extent], _SUM_BITS)
        kept = sat(i16, fixedpoint.rescale(gate(2) * cell[n, k], 2.0**-_GATE_BITS))
        added = sat(i16, fixedpoint.rescale(gate(0) * fresh, product_scale / first_cell.scale))
        limit = None if self.cell_clip is None else int(min(self.cell_clip / first_cell.scale, i16.hi))
        shown = fixedpoint.rescale(_tanh(cell[n, k], cell_bits) * gate(1), product_scale / first_hidden.scale)
        step = (
            assign((n, row), sums, (n, row), scaled(from_input, x.scale, w)),
            assign((n, row), sums, (n, row), sat(i16, both)),
            assign(
                (n, k), cell, (n, k), sat(i16, kept + added) if limit is None else clamp(kept + added, -limit, limit)
            ),
            assign((n, k), hidden, (n, k), first_hidden.stored(shown)),
            assign((n, k), out.tensor, (time, n, k), hidden[n, k]),
        )
        return [
            assign((n, k), hidden, (n, k), first_hidden[n, k]),
            assign((n, k), cell, (n, k), first_cell[n, k]),
            Steps(time, step),
            assign((n, k), out.tensor, (time.extent, n, k), cell[n, k]),
        ]

    def macs(self, out: Operand, *inputs: Operand) -> int:
        return inputs[0].shape[0] * inputs[0].shape[1] * (inputs[1].size + inputs[2].size)
