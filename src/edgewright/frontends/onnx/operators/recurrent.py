"""Recurrent layers."""

import numpy as np

from edgewright.frontends.onnx.node import Node, Tensor, converts, shape_of
from edgewright.frontends.onnx.operators.movement import joined, sliced
from edgewright.ir.operators import Lstm, MatMul, Pad
from edgewright.ir.operators.base import require

_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@converts("LSTM")
def lstm(node: Node) -> list[Tensor]:
    x, batch_first = node.floats(0), node.flag("layout")
    require(len(shape_of(x)) == 3, f"its input is {shape_of(x)}, and must have three dimensions")
    x = node.transpose(x, (1, 0, 2)) if batch_first else x
    length, batch, _ = shape_of(x)
    directions = _BACKWARD[node.choice("direction", *_BACKWARD)]
    _require_plain(node, len(directions), length)
    sequences, hiddens, cells = [], [], []
    for direction, backward in enumerate(directions):
        order = {0: range(length)[:: -1 if backward else 1]}
        steps, weights = sliced(node, x, order), _weights(node, direction, len(directions))
        hidden = node.apply(Lstm(), steps, *weights)
        units = shape_of(hidden)[2]
        require(node.integer("hidden_size", units) == units, f"hidden_size is not {units}, as its weights are")
        sequences.append(node.reshape(sliced(node, hidden, order), (length, 1, batch, units)))
        hiddens.append(sliced(node, hidden, {0: range(length - 1, length)}))
        if any(node.proto.output[2:]):
            cells.append(_last_cell(node, steps, hidden, *weights))
    sequence, finals = joined(node, sequences, 1), [joined(node, parts, 0) for parts in (hiddens, cells) if parts]
    if batch_first:
        return [node.transpose(sequence, (2, 0, 1, 3)), *(node.transpose(final, (1, 0, 2)) for final in finals)]
    return [sequence, *finals]


def _last_cell(node: Node, x: Tensor, hidden: Tensor, w: Tensor, r: Tensor, bias: Tensor) -> Tensor:
    """`nn.lstm` gives only the hidden states, but they determine the gates, and cell = keep * cell + added."""
    length, _, units = shape_of(hidden)
    previous = node.apply(Pad(((1, -1), (0, 0), (0, 0))), hidden)
    from_input = node.apply(MatMul(), x, node.transpose(w, (1, 0)), bias)
    gates = node.map("add", from_input, node.apply(MatMul(), previous, node.transpose(r, (1, 0))))
    entry, keep, fresh = (sliced(node, gates, {2: range(gate * units, (gate + 1) * units)}) for gate in (0, 2, 3))
    keep, added = node.map("sigmoid", keep), node.map("mul", node.map("sigmoid", entry), node.map("tanh", fresh))
    while length > 1:  # two steps in a row have the same form as one
        if length % 2:
            keep, added = (node.apply(Pad(((1, 0), (0, 0), (0, 0))), part) for part in (keep, added))
            length += 1
        first, second = {0: range(0, length, 2)}, {0: range(1, length, 2)}
        kept_later = sliced(node, keep, second)
        added = node.map("add", node.map("mul", sliced(node, added, first), kept_later), sliced(node, added, second))
        keep, length = node.map("mul", sliced(node, keep, first), kept_later), length // 2
    return added


def _require_plain(node: Node, directions: int, length: int) -> None:
    node.only("input_forget", 0)
    activations = [name.lower() for name in node.texts("activations")]
    usual = activations in ([], ["sigmoid", "tanh", "tanh"] * directions)
    require(usual, f"the activations {', '.join(activations)} are not supported")
    node.ignore("activation_alpha", "activation_beta")  # the usual activations take none
    if node.has(4):
        require(bool(np.all(node.constant(4) == length)), f"sequence_lens must all be {length}, the input's length")
    for position, name in (5, "initial_h"), (6, "initial_c"), (7, "the peephole weights"):
        if node.has(position):
            values = node.folded(position)
            require(isinstance(values, np.ndarray) and not values.any(), f"{name} must be absent or a constant zero")


def _weights(node: Node, direction: int, directions: int) -> list[Tensor]:
    def part(position: int, rank: int) -> Tensor:
        node.floats(position)
        stacked = node.folded(position)
        shape = shape_of(stacked)
        require(len(shape) == rank and shape[0] == directions, f"{shape} does not suit {directions} direction(s)")
        return node.reshape(sliced(node, stacked, {0: range(direction, direction + 1)}), shape[1:])

    w, r = part(1, 3), part(2, 3)
    gates = shape_of(w)[0]
    if not node.has(3):
        return [w, r, np.zeros(gates, np.float32)]
    both = part(3, 2)
    require(shape_of(both) == (2 * gates,), f"a bias of {shape_of(both)} does not suit {gates} gates")
    return [w, r, node.map("add", *(sliced(node, both, {0: range(start, start + gates)}) for start in (0, gates)))]
