"""Tensors whose size along one axis depends on data. They have room for a bound, and a count of what is filled.

Operators work on all of the room. These rules say where the count applies afterwards.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from edgewright.errors import Unsupported
from edgewright.ir import nn
from edgewright.ir import operators as ops
from edgewright.ir.elements import Array
from edgewright.ir.graph import Builder, evaluate_operator
from edgewright.ir.operators.base import Operator, Shape, require
from edgewright.ir.operators.elementwise import Pointwise
from edgewright.ir.operators.resampling import Interpolate


class Count(NamedTuple):
    axis: int
    value: SSAValue  # an int32 with no dimensions


def follow(
    builder: Builder, operator: Operator, inputs: Sequence[SSAValue], counts: Sequence[Count | None], result: SSAValue
) -> Count | None:
    shapes, out = [nn.operand_of(value).shape for value in inputs], nn.operand_of(result).shape
    moved = [
        Count(axis, count.value)
        for position, count in enumerate(counts)
        if count and (axis := _axis_after(operator, position, count.axis, shapes, out)) is not None
        # A single position that is broadcast says nothing of the result's size.
        if isinstance(operator, ops.Reshape) or not shapes[position][count.axis] == 1 < out[axis]
    ]
    require(len({count.axis for count in moved}) <= 1, "two of its result's sizes would depend on data")
    if not moved or not isinstance(operator, ops.Reshape | ops.Slice):
        return next(iter(moved), None)
    assert counts[0] is not None
    (axis, value), before, after = moved[0], shapes[0][counts[0].axis], out[moved[0].axis]
    if before == after:
        return moved[0]
    function, by = ("mul", after // before) if after > before else ("div", before // after)
    function, by = ("min", after) if isinstance(operator, ops.Slice) else (function, by)
    return Count(axis, builder.apply(ops.Map(function), value, builder.constant(np.array(by, np.int32))))


def _axis_after(operator: Operator, position: int, axis: int, shapes: Sequence[Shape], out: Shape) -> int | None:
    """None where the operator picks among the filled part, so that its result is whole."""
    own = shapes[position]
    from_right = axis + len(out) - len(own)
    match operator:
        case ops.Map() | Pointwise():
            return from_right
        case ops.Transpose():
            return operator.order.index(axis)
        case ops.Reshape():
            fitting = [
                found
                for found, size in enumerate(out)
                if math.prod(out[:found]) == math.prod(own[:axis])
                and (size % own[axis] == 0 or (size > 1 and own[axis] % size == 0))
            ]
            if fitting:
                return min(fitting, key=lambda found: (out[found] != own[axis], out[found] == 1, abs(found - axis)))
        case ops.Slice() if out[axis] == 1 < own[axis]:
            return None
        case ops.Slice() if (operator.starts[axis], operator.steps[axis]) == (0, 1):
            return axis
        case ops.Pad() if operator.pads[axis] == (0, 0):
            return axis
        case ops.Reduce() if axis not in operator.axes:
            return axis
        case ops.Cumulative() if axis != operator.axis or not operator.backward:
            return axis
        case ops.Concat() | ops.ArgExtreme() | ops.Softmax() | ops.ArgSort() | ops.Resample() if axis != operator.axis:
            return axis
        case ops.Conv() | ops.ConvTranspose() | ops.Pool() if position == axis == 0:
            return axis
        case ops.Recurrent() if position in (0, 4) and axis == 1:
            return axis
        case Interpolate() if position and axis == 0:
            return axis
        case ops.MatMul() if position < 2 and axis != len(own) - 1 - position:
            return from_right
        case ops.Gather() if position:
            return operator.axis + axis
        case ops.Gather():
            return axis if axis < operator.axis else None if axis == operator.axis else from_right
        case ops.Take():
            return from_right if position else None if axis in operator.indexed else operator.along[axis]
        case ops.Scatter() if not position:
            return axis
    raise Unsupported(f"the size of axis {axis} of an operand depends on data, and it cannot work along such an axis")


def extremes_after(
    operator: Operator, inputs: Sequence[SSAValue], known: Mapping[SSAValue, tuple[Array, Array]], result: SSAValue
) -> tuple[Array, Array] | None:
    """The least and the greatest that shape arithmetic can give, for operators that never fall as a count rises."""
    operands = [nn.operand_of(value) for value in inputs]
    if not all(value in known or operand.data is not None for value, operand in zip(inputs, operands)):
        return None
    others_fixed = not any(value in known for value in inputs[1:])
    positive = all((known[v][0] if v in known else x.values).min() >= 0 for v, x in zip(inputs, operands))
    match operator:
        case (
            ops.Reshape() | ops.Slice() | ops.Concat() | ops.Transpose() | ops.Clamp() | ops.Map("add" | "min" | "max")
        ):
            rises = True
        case ops.Cast():
            rises = nn.operand_of(result).element.bits >= 32
        case ops.Gather() | ops.Map("sub"):
            rises = others_fixed
        case ops.Map("mul") | ops.Reduce():
            rises = positive
        case ops.Map("div" | "floor_div"):
            rises = positive and others_fixed
        case _:
            rises = False
    if not rises:
        return None
    least, most = (
        evaluate_operator(operator, nn.operand_of(result), operands, [known[v][end] for v in inputs if v in known])
        for end in range(2)
    )
    return least, most
