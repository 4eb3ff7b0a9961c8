"""Operators that have steps of their own, as layers: recurrences, neurons that fire, and totals over time."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from xdsl.ir import SSAValue

from edgewright.claims.cells import Layer, State, named
from edgewright.claims.cones import Cone, block_of, is_weighted, spread
from edgewright.claims.elements import Elements
from edgewright.claims.gates import Gates
from edgewright.ir import nn
from edgewright.ir.kernel import Kernel, Steps, flat_index
from edgewright.ir.operators import Fire, Recurrent, Reduce
from edgewright.ir.operators.recurrent import Recurrence
from edgewright.ir.scalar import Expr, apply, axis
from edgewright.ir.tensors import Tensor, place_of
from edgewright.ir.traverse import Linear, rewrite, substitute
from edgewright.matching.refusal import Refused

Outcome = list[tuple[Expr, int | slice]]  # an operator's result: runs of the layer's values, each at some of its steps


class _Late(Recurrence):
    def activated(self, number: int, value: Expr, clipped: bool = True) -> Expr:
        return super().activated(number, apply("late", value), clipped)


def _inlined(kernels: tuple[Kernel, ...]) -> dict[str, Kernel]:
    """What each tensor holds after a step, in terms of what they held before it."""
    done: dict[str, Kernel] = {}

    def earlier(expr: Expr) -> Expr | None:
        if expr.op == "reduce" and any(part.op == "read" and part.attr.name in done for part in expr.args[-1].args):
            raise Refused("it sums what it has just computed")
        if expr.op != "read" or expr.attr.name not in done:
            return expr if expr.op == "reduce" else None
        return substitute(done[expr.attr.name].value, spread(place_of(expr)[1], done[expr.attr.name].axes))

    for kernel in (kernel for kernel in kernels if kernel.output.name != nn.RESULT):
        if (
            Linear.of(kernel.output.offset(kernel.index)) != Linear.of(flat_index(kernel.axes))
            or kernel.points != kernel.output.size
        ):
            raise Refused("it resets its state before it sums it")
        done[kernel.output.name] = Kernel(kernel.axes, kernel.output, kernel.index, rewrite(kernel.value, earlier))
    return done


def _recurrence(value: SSAValue, operator: Recurrent, cone: Cone, elements: Elements) -> tuple[Layer, Outcome]:
    x, *others = inputs = nn.inputs_of(value)
    operands, result = nn.named([nn.operand_of(own) for own in inputs]), nn.operand_of(value)
    if (
        result.shape[1] > 1
        or operator.lengths
        or operator.projected
        or any(o.data is None for n, o in enumerate(operands[1:]) if n != 3)
    ):
        raise Refused("it has a batch, lengths, a projection, or weights that are computed")
    source = _Late(operator, replace(result, name=nn.RESULT), tuple(operands))
    steps = next(part for part in source.body() if isinstance(part, Steps))
    after, (row, unit) = _inlined(steps.body), (axis("row", steps.axis.extent), axis("unit", result.shape[2]))  # type: ignore[arg-type]
    first = elements.of(others[3]).reshape(len(source.states), -1)
    kept = {state.name: Tensor(f"last_{state.name}", (unit.extent,), state.element) for state in source.states}

    def renamed(expr: Expr) -> Expr:
        if expr.op != "read" or expr.attr.data is not None:
            return expr
        place = Linear.of(place_of(expr)[1]).expr
        return kept[expr.attr.name][place] if expr.attr.name in kept else cone.leaf(x, place)

    own = [substitute(after[name].value, {**spread(unit + 0, after[name].axes), steps.axis: row}) for name in kept]
    split = Gates([rewrite(value, after=renamed) for value in own], lambda expr: expr.constant)
    # The first state stands in for every step's last one, in the sums that read it.
    cone.numbers |= {tensor.name: numbers for tensor, numbers in zip(kept.values(), first)}
    leaves = [tensor[unit + 0] for tensor in kept.values()]
    states = [
        State(leaf if _holds(split.values, leaf) else None, numbers, following)
        for leaf, numbers, following in zip(leaves, first, split.values)
    ]
    shown = slice(None, None, -1 if operator.backward else 1)
    outcome: Outcome = [(split.values[0], shown), *((state, -1) for state in split.values)]
    return Layer(cone, elements, row, unit, split, split.values, named([value]), states), outcome


def _holds(values: list[Expr], leaf: Expr) -> bool:
    return any(rewrite(value, {leaf: leaf * 2.0}.get) is not value for value in values)


def _neurons(
    value: SSAValue, step: Callable[[Expr, Expr], Sequence[Expr]], first: float, cone: Cone, elements: Elements
) -> Layer:
    """`step` takes a potential and a current, and gives the next potential first."""
    currents = nn.operand_of(source := nn.inputs_of(value)[0])
    row, unit = axis("row", currents.shape[0]), axis("unit", currents.size // currents.shape[0])
    potential = Tensor("potential", (unit.extent,), currents.element)[unit + 0]
    split = Gates(step(potential, cone.at(source, row * unit.extent + unit)), lambda expr: expr.constant)
    state = State(potential, elements.constant(np.full(unit.extent, first)), split.values[0])
    return Layer(cone, elements, row, unit, split, split.values, named([*cone.values, value]), [state])


def with_steps(value: SSAValue, stops: set[SSAValue], elements: Elements) -> tuple[Layer, Outcome] | None:
    block = block_of(value)
    match operator := nn.operator_of(value):
        case Reduce(kind="sum", axes=(0,)) if is_weighted(nn.inputs_of(value)[0]):
            layer = _neurons(value, lambda kept, given: [kept + given], 0.0, Cone(block, stops), elements)
            return layer, [(layer.values[0], -1)]
        case Recurrent():
            return _recurrence(value, operator, Cone(block, stops), elements)
        case Fire():
            layer = _neurons(value, lambda *given: Fire.step(*given)[::-1], Fire.FIRST, Cone(block, stops), elements)
            return layer, [(layer.values[1], slice(None))]
    return None
