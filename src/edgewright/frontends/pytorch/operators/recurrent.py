"""LSTM, GRU and RNN layers, which stay recurrences."""

from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of, shape_of
from edgewright.frontends.algebra.movement import joined, padded, selected, sliced, stacked
from edgewright.frontends.pytorch.call import Call, converts
from edgewright.ir.operators import Recurrent
from edgewright.ir.operators.base import require_inference, require_shape
from edgewright.ir.operators.recurrent import USUAL_ACTIVATIONS, Cell

# Where each of the operator's gates stands among torch's.
_GATES: dict[Cell, tuple[int, ...]] = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "rnn": (0,)}
_CELLS: dict[str, Cell] = {"lstm": "lstm", "gru": "gru", "rnn_tanh": "rnn", "rnn_relu": "rnn"}


def _reordered(g: Call, cell: Cell, weights: Tensor) -> Tensor:
    weights, units = g.resolved(weights), shape_of(weights)[0] // len(_GATES[cell])
    return joined(g, [sliced(g, weights, {0: range(gate * units, (gate + 1) * units)}) for gate in _GATES[cell]], 0)


def _direction(
    g: Call, operator: Recurrent, x: Tensor, first: Sequence[Tensor], own: Sequence[Tensor], has_biases: bool
) -> list[Tensor]:
    """Each step's hidden state, and then the last states. `own` is its weights, biases and projection."""
    w, r, *biases = (_reordered(g, operator.cell, weights) for weights in own[: 2 + 2 * has_biases])
    bias = stacked(g, biases, 0) if has_biases else np.zeros((2, shape_of(w)[0]), np.float32)
    sizes, steps = [shape_of(state)[-1] for state in first], shape_of(x)[0]
    state = stacked(g, [padded(g, part, ((0, 0), (0, sizes[-1] - size))) for part, size in zip(first, sizes)], 0)
    found = g.apply(operator, x, w, r, bias, state, *own[2 + 2 * has_biases :])
    rows = [range(steps), *(range(steps + number, steps + number + 1) for number in range(len(first)))]
    return [sliced(g, found, {0: kept, 2: range(size)}) for kept, size in zip(rows, [sizes[0], *sizes])]


@converts(*_CELLS, unchecked=True)  # torch's own check would unroll it
def recurrence(
    g: Call, x: Tensor, hx: Tensor | list[Tensor], params: Sequence[Tensor], has_biases: bool, num_layers: int,
    dropout: float, train: bool, bidirectional: bool, batch_first: bool,
) -> list[Tensor]:  # fmt: skip
    require_inference(not (train and dropout and num_layers > 1))
    cell, states, directions = _CELLS[g.name], hx if isinstance(hx, list) else [hx], 1 + bidirectional
    count = num_layers * directions
    fits = count > 0 and all(rank_of(part) == 3 for part in (x, *states)) and len(states) == 1 + (cell == "lstm")
    require_shape(fits and all(shape_of(state)[0] == count for state in states), "its states do not suit its layers")
    each, plain = len(params) // count, 2 + 2 * has_biases
    require_shape(
        len(params) == each * count and plain <= each <= plain + (cell == "lstm"), "its weights do not suit its layers"
    )
    activations = (("relu", ()),) if g.name == "rnn_relu" else USUAL_ACTIVATIONS[cell]
    x, finals = g.transpose(x, (1, 0, 2)) if batch_first else x, []
    for layer in range(num_layers):
        sequences = []
        for number in range(layer * directions, (layer + 1) * directions):
            operator = Recurrent(
                cell, activations, bool(number % directions), reset_after=cell == "gru", projected=each > plain
            )
            first = [selected(g, state, 0, number) for state in states]
            sequence, *last = _direction(g, operator, x, first, params[number * each :][:each], has_biases)
            sequences.append(sequence)
            finals.append(last)
        x = joined(g, sequences, 2)
    return [g.transpose(x, (1, 0, 2)) if batch_first else x, *(joined(g, parts, 0) for parts in zip(*finals))]
