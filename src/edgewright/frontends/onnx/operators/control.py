"""If, Loop and Scan."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.control import branch, loop, scan
from edgewright.frontends.algebra.indexing import gathered
from edgewright.frontends.algebra.movement import moved, selected, sliced, unsqueezed
from edgewright.frontends.onnx.node import Node, Value, converts, tensors_in
from edgewright.ir.operators.base import require, require_shape

_ENDLESS = (1 << 31) - 1  # exporters write a limit of this or more for none


@converts("If")
def if_(node: Node) -> list[Value]:
    condition, then, otherwise = node.folded(0), node.graph("then_branch"), node.graph("else_branch")
    if not isinstance(condition, SSAValue):
        return node.run(then if node.scalar(0) else otherwise, [], False)
    sides = (lambda graph=graph: tensors_in(node.run(graph, [], True)) for graph in (then, otherwise))
    return list(branch(node, condition, *sides))


@converts("Loop")
def loop_(node: Node) -> list[Value]:
    body, initial = node.graph("body"), [node.input(position) for position in range(2, len(node.proto.input))]
    limit = node.reshape(node.folded(0), ()) if node.has(0) else np.array(np.iinfo(np.int64).max)
    going = node.reshape(node.input(1), ()) if node.has(1) else np.array(True)
    require(node.has(0) or node.has(1), "it has neither a trip count nor a condition, so it never ends")
    require(len(body.output) > len(initial), f"its body must give a condition and {len(initial)} values")

    def step(carried: list[Tensor], number: Tensor) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        number = node.cast(number, np.int64)
        more, *results = tensors_in(node.run(body, [number, np.array(True), *carried], False))
        below = node.map("less", node.map("add", number, 1), limit)
        return (
            node.map("and", node.reshape(more, ()), below) if node.has(1) else below,
            results[: len(initial)],
            results[len(initial) :],
        )

    def counting(carried: list[Tensor]) -> tuple[Tensor, Sequence[Tensor]]:
        more, following, _ = step(carried[1:], carried[0])
        return more, [node.map("add", carried[0], 1), *following]

    going = node.map("and", going, node.map("greater", limit, 0))
    if len(body.output) == 1 + len(initial):
        return list(loop(node, going, [np.zeros((), np.int64), *initial], counting)[1:])
    (steps,), _ = node.sizes(limit, "its trip count, which bounds what it stacks,")
    if steps >= _ENDLESS:
        raise Unsupported("it stacks a value each round and has no trip count: give it one, as a bound")
    finals, stacks, rounds = scan(node, max(steps, 0), initial, step, going)
    passes_on = body.output[0].name == body.input[1].name or any(
        inner.op_type == "Identity" and (*inner.input, *inner.output) == (body.input[1].name, body.output[0].name)
        for inner in body.node
    )
    whole = not isinstance(going, SSAValue) and bool(going) and (passes_on or not node.has(1))
    return [*finals, *(stack if whole else node.counted(stack, 0, rounds) for stack in stacks)]


@converts("Scan")
def scan_(node: Node) -> list[Value]:
    batched, count = node.opset < 9, node.integer("num_scan_inputs")
    require(not (batched and node.has(0)), "sequence_lens is not supported: export it with opset 9 or later")
    given = [node.input(position) for position in range(batched, len(node.proto.input))]
    require(1 <= count <= len(given), f"it cannot scan {count} of {len(given)} inputs")
    if batched:
        require(all(shape_of(x)[:1] == (1,) for x in given), "its batch must be 1: export it with opset 9 or later")
        given = [selected(node, x, 0, 0) for x in given]
    body, initial, sequences = node.graph("body"), given[:-count], given[-count:]
    stacked = len(body.output) - len(initial)
    axes, backward = (
        _listed(node, name, count) for name in ("scan_input_axes", "directions" if batched else "scan_input_directions")
    )
    lengths = {shape_of(x)[axis_in(axis, rank_of(x))] for x, axis in zip(sequences, axes)}
    require_shape(
        len(lengths) == 1 and not any(map(node.count_of, sequences)), "its sequences must have one fixed length"
    )
    steps = lengths.pop()

    def step(carried: list[Tensor], number: Tensor) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        rows = [
            gathered(node, x, node.map("sub", steps - 1, number) if reverse else number, axis)
            if steps
            else np.zeros(np.delete(shape_of(x), axis), type_of(x))
            for x, axis, reverse in zip(sequences, axes, backward)
        ]
        results = tensors_in(node.run(body, [*carried, *rows], False))
        return np.array(True), results[: len(initial)], results[len(initial) :]

    finals, stacks, _ = scan(node, steps, initial, step)
    placed = zip(stacks, _listed(node, "scan_output_axes", stacked), _listed(node, "scan_output_directions", stacked))
    results = finals + [
        moved(node, sliced(node, x, {0: range(steps)[:: 1 - 2 * back]}), 0, axis) for x, axis, back in placed
    ]
    return [unsqueezed(node, x, 0) if batched else x for x in results]


def _listed(node: Node, name: str, count: int) -> tuple[int, ...]:
    found = node.integers(name, (0,) * count)
    require(len(found) == count, f"{name} must hold {count} number(s)")
    require("axes" in name or set(found) <= {0, 1}, f"{name} must hold zeros and ones")
    return found
