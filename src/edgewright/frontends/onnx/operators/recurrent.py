"""Recurrent layers."""

from dataclasses import replace

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of
from edgewright.frontends.algebra.movement import joined, sliced
from edgewright.frontends.onnx.node import Node, converts
from edgewright.ir.operators import Recurrent
from edgewright.ir.operators.base import require, require_shape
from edgewright.ir.operators.recurrent import USUAL_ACTIVATIONS, Activation, Cell

_CELLS: dict[str, Cell] = {"LSTM": "lstm", "GRU": "gru", "RNN": "rnn"}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# The function of `nn.map`, and the defaults of its alpha and beta.
_ACTIVATIONS: dict[str, Activation] = {
    "affine": ("affine", (1.0, 0.0)),
    "elu": ("elu", (1.0,)),
    "hardsigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "leakyrelu": ("leaky_relu", (0.01,)),
    "scaledtanh": ("scaled_tanh", (1.0, 1.0)),
    "thresholdedrelu": ("thresholded_relu", (1.0,)),
    **{name: (name, ()) for name in ("relu", "sigmoid", "softplus", "softsign", "tanh")},
}


@converts(*_CELLS)
def recurrence(node: Node) -> list[Tensor]:
    x, batch_first, cell = node.floats(0), node.flag("layout"), _CELLS[node.proto.op_type]
    require_shape(len(shape_of(x)) == 3, f"its input is {shape_of(x)}, and must have three dimensions")
    x = node.transpose(x, (1, 0, 2)) if batch_first else x
    length, batch, _ = shape_of(x)
    directions = _BACKWARD[node.choice("direction", *_BACKWARD)]
    operator = Recurrent(
        cell,
        (),
        clip=node.real("clip") if node.has_attribute("clip") else None,
        reset_after=cell == "gru" and node.flag("linear_before_reset"),
        coupled=cell == "lstm" and node.flag("input_forget"),
        peepholes=cell == "lstm" and node.has(7),
        lengths=node.has(4) and not _is_all(node.folded(4), length),
    )
    results = []
    for number, (backward, activations) in enumerate(zip(directions, _activations(node, cell, len(directions)))):
        own = replace(operator, backward=backward, activations=activations)
        results.append(node.apply(own, x, *_operands(node, own, number, len(directions), batch, batch_first)))
    rows, _, units = shape_of(results[0])
    require(node.integer("hidden_size", units) == units, f"hidden_size is not {units}, as its weights are")
    steps = [node.reshape(sliced(node, found, {0: range(length)}), (length, 1, batch, units)) for found in results]
    sequence = joined(node, steps, 1)
    finals = [
        joined(node, [sliced(node, found, {0: range(row, row + 1)}) for found in results], 0)
        for row in range(length, rows)
    ]
    if batch_first:
        return [node.transpose(sequence, (2, 0, 1, 3)), *(node.transpose(final, (1, 0, 2)) for final in finals)]
    return [sequence, *finals]


def _is_all(tensor: Tensor, value: int) -> bool:
    return isinstance(tensor, np.ndarray) and bool(np.all(tensor == value))


def _activations(node: Node, cell: Cell, directions: int) -> list[tuple[Activation, ...]]:
    """For each direction. The listed alphas and betas go, in order, to the functions that take them."""
    names, usual = [name.lower() for name in node.texts("activations")], USUAL_ACTIVATIONS[cell]
    given = [
        iter(node.reals(name) if node.has_attribute(name) else ()) for name in ("activation_alpha", "activation_beta")
    ]
    if not names:
        return [usual] * directions
    require(len(names) in (len(usual) * directions, len(usual) * 2), f"it needs {len(usual) * directions} activations")
    found = []
    for name in names:
        require(name in _ACTIVATIONS, f"the activation {name} is not supported")
        function, defaults = _ACTIVATIONS[name]
        found.append((function, tuple(next(values, default) for values, default in zip(given, defaults))))
    return [tuple(found[number * len(usual) :][: len(usual)]) for number in range(directions)]


def _operands(node: Node, operator: Recurrent, number: int, count: int, batch: int, batch_first: bool) -> list[Tensor]:
    def part(position: int, rank: int, axis: int = 0) -> Tensor:
        node.floats(position)
        stacked = node.folded(position)
        shape = shape_of(stacked)
        require_shape(len(shape) == rank and shape[axis] == count, f"{shape} does not suit {count} direction(s)")
        own = sliced(node, stacked, {axis: range(number, number + 1)})
        return node.reshape(own, (*shape[:axis], *shape[axis + 1 :]))

    def first(position: int) -> Tensor:
        shape = (1, batch, units)
        return node.reshape(part(position, 3, batch_first), shape) if node.has(position) else np.zeros(shape, "f4")

    w, r = part(1, 3), part(2, 3)
    rows, units = shape_of(r)
    bias = node.reshape(part(3, 2), (2, rows)) if node.has(3) else np.zeros((2, rows), np.float32)
    state = joined(node, [first(position) for position in (5, 6)[: 1 + (operator.cell == "lstm")]], 0)
    return [
        w,
        r,
        bias,
        state,
        *([part(7, 2)] if operator.peepholes else []),
        *([node.input(4)] if operator.lengths else []),
    ]
