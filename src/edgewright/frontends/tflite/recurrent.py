"""Converters for LSTMs and plain RNNs, whose state is in variable tensors."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, shape_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.control import scan
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.matrices import product
from edgewright.frontends.algebra.movement import joined, selected, sliced, stacked, unsqueezed
from edgewright.frontends.algebra.normalisation import standardised
from edgewright.frontends.tflite.conversions import real_weights
from edgewright.frontends.tflite.node import FLOAT, SIGNED, Converter, Node
from edgewright.frontends.tflite.options import Options
from edgewright.frontends.tflite.streaming import keep, state_of
from edgewright.ir import nn
from edgewright.ir.elements import i8, i16
from edgewright.ir.operators import Operand, Quant, Recurrent
from edgewright.ir.operators.base import require
from edgewright.ir.operators.integer_lstm import IntegerLstm
from edgewright.ir.operators.recurrent import Activation

_TANH = 4
_ACTIVATIONS: dict[int, Activation] = {0: ("affine", (1.0, 0.0)), 1: ("relu", ()), _TANH: ("tanh", ())}
_GATES = (0, 3, 1, 2)  # the file's order is input, forget, cell, output
# Where each group of an LSTM's operands starts, counted from its first weights.
_INPUT, _RECURRENT, _PEEPHOLE, _BIAS, _PROJECTION = 0, 4, 8, 11, 15
_NORMS = 20
_NORM_EPSILON = 1e-8


def _activation(options: Options) -> Activation:
    require(options["activation"] in _ACTIVATIONS, "its activation must be TANH, RELU or none")
    return _ACTIVATIONS[options["activation"]]


def _given(node: Node, position: int) -> bool:
    """Old converters wrote an empty tensor for an operand that is left out."""
    return node.has(position) and 0 not in node.tensor(position).shape


def _over_time(node: Node, time_major: bool, *directions: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Each direction takes and gives [time, batch, features]. A matrix is one step."""
    g, x = node.algebra, node.value(0)
    require(len(node.shape(0)) in (2, 3), f"its input must have 2 or 3 dimensions, not {len(node.shape(0))}")
    if len(node.shape(0)) == 2:
        return [selected(g, run(unsqueezed(g, x, 0)), 0, 0) for run in directions]

    def swapped(y: Tensor) -> Tensor:
        first, second, features = shape_of(y)
        if time_major:
            return y
        return g.reshape(y, (second, first, features)) if 1 in (first, second) else g.transpose(y, (1, 0, 2))

    return [swapped(run(swapped(x))) for run in directions]


def _recur(node: Node, operator: Recurrent, x: Tensor, weights: Sequence[Tensor], states: Sequence[int]) -> Tensor:
    g, (w, r, bias, *peepholes), steps = node.algebra, weights, shape_of(x)[0]
    first = stacked(g, [state_of(node, position, (shape_of(x)[1], -1)) for position in states], 0)
    biases = stacked(g, [bias, np.zeros(shape_of(bias), np.float32)], 0)
    whole = g.apply(operator, x, w, r, biases, first, *peepholes)
    for number, position in enumerate(states):
        keep(node, position, selected(g, whole, 0, steps + number))
    return sliced(g, whole, {0: range(steps)})


def _rnn(node: Node, options: Options, first: int, backward: bool, x: Tensor) -> Tensor:
    weights = [real_weights(node, position) for position in range(first, first + 3)]
    return _recur(node, Recurrent("rnn", (_activation(options),), backward), x, weights, [first + 3])


def _lstm(node: Node, options: Options, first: int, state: int, backward: bool, x: Tensor) -> Tensor:
    """The weights start at operand `first`, and the hidden and the cell state at `state`."""
    require(min(options["cell_clip"], options["projection_clip"]) >= 0, "its clips cannot be negative")
    if node.tensor(0).type != "float32":
        return _integer_lstm(node, options, x)
    g, activation, peeps = node.algebra, _activation(options), _given(node, first + _PEEPHOLE + 1)
    coupled = not _given(node, first + _INPUT)

    def gates(start: int, order: Sequence[int]) -> list[Tensor]:
        """An input gate that is left out is one less the forget gate, which is that with its weights negated."""
        return [
            g.map("neg", real_weights(node, start + 1)) if coupled and not gate else real_weights(node, start + gate)
            for gate in order
        ]

    weights = [joined(g, gates(first + group, _GATES), 0) for group in (_INPUT, _RECURRENT, _BIAS)]
    peepholes = gates(first + _PEEPHOLE, (0, 2, 1)) if peeps else []
    normalised = state < _NORMS and _given(node, _NORMS + 1)
    if normalised or _given(node, first + _PROJECTION):
        norms = [real_weights(node, _NORMS + max(gate, coupled)) for gate in _GATES] if normalised else []
        return _extended_lstm(node, options, x, weights, peepholes, norms, first + _PROJECTION, state, backward)
    activations = (("sigmoid", ()), activation, activation)
    operator = Recurrent("lstm", activations, backward, cell_clip=options["cell_clip"] or None, peepholes=peeps)
    return _recur(node, operator, x, [*weights, joined(g, peepholes, 0)] if peeps else weights, [state, state + 1])


def _extended_lstm(
    node: Node,
    options: Options,
    x: Tensor,
    weights: Sequence[Tensor],
    peepholes: Sequence[Tensor],
    norms: Sequence[Tensor],
    projection: int,
    state: int,
    backward: bool,
) -> Tensor:
    """One with a projection or with normalised gates, which `nn.recurrent` lacks, as a loop of layers."""
    g, (steps, batch, _), (function, parameters) = node.algebra, shape_of(x), _activation(options)
    require([len(shape_of(part)) for part in weights] == [2, 2, 1], "its weights must be matrices")
    matrix, units = g.transpose(joined(g, weights[:2], 1), (1, 0)), shape_of(weights[2])[0] // 4

    def limited(value: Tensor, clip: float) -> Tensor:
        return clipped(g, value, -clip, clip) if clip > 0 else value

    def step(carried: list[Tensor], number: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        (hidden, cell), time = carried, g.map("sub", steps - 1, number) if backward else number
        sums = product(g, joined(g, [gathered(g, x, time, 0), hidden], 1), matrix)

        def gate(n: int, seen: Tensor) -> Tensor:
            own = range(n * units, (n + 1) * units)
            total = sliced(g, sums, {1: own})
            total = g.map("add", total, g.map("mul", seen, peepholes[n])) if n < len(peepholes) else total
            total = g.map("mul", standardised(g, total, [1], _NORM_EPSILON)[0], norms[n]) if norms else total
            total = g.map("add", total, sliced(g, weights[2], {0: own}))
            return g.map("sigmoid", total) if n < 3 else g.map(function, total, parameters=parameters)

        cell = g.map("add", g.map("mul", gate(2, cell), cell), g.map("mul", gate(0, cell), gate(3, cell)))
        cell = limited(cell, options["cell_clip"])
        hidden = g.map("mul", gate(1, cell), g.map(function, cell, parameters=parameters))
        if _given(node, projection):
            bias = [real_weights(node, projection + 1)] if _given(node, projection + 1) else []
            hidden = product(g, hidden, g.transpose(real_weights(node, projection), (1, 0)), *bias)
            hidden = limited(hidden, options["projection_clip"])
        return np.array(True), [hidden, cell], [hidden]

    last, (shown,), _ = scan(g, steps, [state_of(node, n, (batch, -1)) for n in (state, state + 1)], step)
    for position, value in enumerate(last, state):
        keep(node, position, value)
    return sliced(g, shown, {0: range(steps)[::-1]}) if backward else shown


def _integer_gates(node: Node, start: int) -> SSAValue:
    """Four matrices as one, with a scale for each row."""
    parts = [nn.operand_of(node.value(start + gate)) for gate in _GATES]
    fits = all((x.element, x.rank, x.shape) == (i8, 2, parts[0].shape) and x.data is not None for x in parts)
    require(fits, "its gates' weights must be constant int8 matrices of one shape")
    scales, zero_points = (
        np.repeat(column, parts[0].shape[0]) for column in zip(*((x.scale, x.zero_point) for x in parts))
    )
    return node.builder.constant(np.concatenate([x.values for x in parts]), quant=Quant.of(scales, zero_points, 0))


def _integer_lstm(node: Node, options: Options, x: Tensor) -> Tensor:
    g, (steps, batch, _) = node.algebra, shape_of(x)
    extras = (*range(1 + _PEEPHOLE, 1 + _BIAS), 1 + _PROJECTION, 2 + _PROJECTION, *range(_NORMS, _NORMS + 4))
    plain = options["activation"] == _TANH and _given(node, 1) and not any(_given(node, n) for n in extras)
    require(plain, "an integer LSTM must have four gates and TANH, and no peepholes, projection or normalisation")
    wanted = "int32" if node.tensor(0).type == "int8" else "int64"
    require(all(node.tensor(1 + _BIAS + gate).type == wanted for gate in _GATES), f"its biases must be {wanted}")
    bias = joined(g, [g.reshape(node.plain(1 + _BIAS + gate), [-1]) for gate in _GATES], 0)
    weights = _integer_gates(node, 1 + _INPUT), _integer_gates(node, 1 + _RECURRENT), bias
    states = (state_of(node, position, (batch, -1)) for position in (18, 19))
    whole = g.scaled(IntegerLstm(options["cell_clip"] or None), x, *weights, *states, like=Operand((), i16))
    shown = g.cast(sliced(g, whole, {0: range(steps)}), node.tensor(0).type)
    keep(node, 18, selected(g, shown, 0, steps - 1))
    keep(node, 19, selected(g, whole, 0, steps))
    return shown


def _single_lstm(node: Node) -> list[Tensor]:
    options = node.options("LSTM")
    require(not options["basic"], "the basic kernel is not supported")
    return _over_time(node, True, partial(_lstm, node, options, 1, 18, False))


def _sequence_lstm(node: Node) -> list[Tensor]:
    options = node.options("UnidirectionalSequenceLSTM")
    require(not options["diagonal"], "diagonal recurrent weights are not supported")
    return _over_time(node, options["time_major"], partial(_lstm, node, options, 1, 18, False))


def _both_ways(node: Node, options: Options, auxiliary: int, *directions: Callable[[Tensor], Tensor]) -> list[Tensor]:
    given = any(_given(node, position) for position in range(auxiliary, len(node.stored.inputs)))
    require(not given, "an auxiliary input is not supported")
    results = _over_time(node, options["time_major"], *directions)
    return [joined(node.algebra, results, -1)] if options["merge"] else results


def _bidirectional_lstm(node: Node) -> list[Tensor]:
    run = partial(_lstm, node, options := node.options("BidirectionalSequenceLSTM"))
    return _both_ways(node, options, 39, partial(run, 1, 35, False), partial(run, 18, 37, True))


def _bidirectional_rnn(node: Node) -> list[Tensor]:
    run = partial(_rnn, node, options := node.options("BidirectionalSequenceRNN"))
    return _both_ways(node, options, 9, partial(run, 1, False), partial(run, 5, True))


def _sequence_rnn(kind: str, node: Node) -> list[Tensor]:
    options = node.options(kind)
    return _over_time(node, options.get("time_major", True), partial(_rnn, node, options, 1, False))


CONVERTERS = {
    "BIDIRECTIONAL_SEQUENCE_LSTM": Converter(_bidirectional_lstm, FLOAT, 48),
    "BIDIRECTIONAL_SEQUENCE_RNN": Converter(_bidirectional_rnn, FLOAT, 12),
    "LSTM": Converter(_single_lstm, FLOAT, 24),
    "RNN": Converter(partial(_sequence_rnn, "RNN"), FLOAT, 5),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Converter(_sequence_lstm, SIGNED, 24),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Converter(partial(_sequence_rnn, "SequenceRNN"), FLOAT, 5),
}
