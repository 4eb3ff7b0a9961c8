"""Which of a graph's outputs may rightly differ from the runtime's, and which from the evaluator's."""

from collections.abc import Collection

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from edgewright.ir import nn
from edgewright.ir.control import KeepOp
from edgewright.ir.graph import outer_steps, shown_outputs
from edgewright.ir.operators import (
    ArgExtreme,
    ArgSort,
    Cast,
    Clamp,
    Concat,
    Dequantize,
    Gather,
    Map,
    Pad,
    Pool,
    Reduce,
    Reshape,
    Slice,
    Take,
    Transpose,
)

_ROUNDED_ONCE = ("mul", "div", "max", "min", "neg", "abs", "sqrt", "prelu", "leaky_relu")
_EXACT = Cast, Clamp, Concat, Dequantize, Gather, Pad, Reshape, Slice, Take, Transpose


def drifting(module: ModuleOp, stepped: Collection[SSAValue], through_positions: bool = False) -> list[bool]:
    """For each output, whether it follows a value that may be a step off. A position jumps, and does not drift."""
    found, before = set(stepped), 0
    while len(found) > before:  # what a state keeps reaches the next call
        before = len(found)
        for op, read in outer_steps(module):
            jumps = isinstance(op, nn.OperatorOp) and isinstance(op.operator, ArgExtreme | ArgSort)
            if (through_positions or not jumps) and not found.isdisjoint(read):
                found.update([op.state] if isinstance(op, KeepOp) else op.results)
    return [value in found for _, value in shown_outputs(module)]


def rounded_inside(module: ModuleOp) -> list[SSAValue]:
    """The results of branches and loops that hold quantised layers. Those are not cut apart, so their steps add up."""

    def rounds(op: Operation) -> bool:
        return isinstance(op, nn.OperatorOp) and nn.operand_of(op.result).quant is not None

    nested = (op for op, _ in outer_steps(module) if op.regions and any(map(rounds, op.walk())))
    return [value for op in nested for value in op.results]


def _sums_floats(value: SSAValue) -> bool:
    match nn.operator_of(value):
        case Map(function):
            adds = function not in _ROUNDED_ONCE
        case Pool(kind=kind) | Reduce(kind=kind):
            adds = kind not in ("max", "min")
        case None:
            adds = not isinstance(value.owner, nn.ConstantOp)
        case operator:
            adds = not isinstance(operator, _EXACT)
    return adds and nn.operand_of(value).element.real


def _functions_of_a_byte(module: ModuleOp) -> set[SSAValue]:
    """The floats that each depend on one 8-bit value and on nothing else, and so have exact results."""
    argument: dict[SSAValue, SSAValue] = {}
    for op in (op for op, _ in outer_steps(module) if isinstance(op, nn.OperatorOp)):
        value, operands = op.results[0], {x: nn.operand_of(x) for x in op.operands}
        varying = [x for x, operand in operands.items() if operand.data is None or operand.size > 1]
        match nn.operator_of(value):
            case Dequantize():
                (stored,) = operands.values()
                if stored.element.bits <= 8 and stored.quant and stored.quant.axis is None:
                    argument[value] = op.operands[0]
            case Map() | Clamp() if all(x in argument for x in varying) and len({argument[x] for x in varying}) == 1:
                argument[value] = argument[varying[0]]
    return set(argument)


def reproducible(module: ModuleOp) -> list[bool]:
    """For each output, whether every integer on the way to it has just one right value.

    Sums of floats may be reordered and fused, and a last bit can tip the integer that is made from one.
    """
    exact = _functions_of_a_byte(module)
    loose: set[SSAValue] = set()
    tipped: set[SSAValue] = set()
    for op, read in outer_steps(module):
        inside = (result for region in op.regions for inner in region.walk() for result in inner.results)
        hidden = any(map(_sums_floats, inside))
        follows = hidden or not loose.isdisjoint(read)
        for value in op.results:
            if follows or (_sums_floats(value) and value not in exact):
                loose.add(value)
            if hidden or not tipped.isdisjoint(read) or (follows and not nn.operand_of(value).element.real):
                tipped.add(value)
    return [value not in tipped for _, value in shown_outputs(module)]
