"""Bringing one model's output to the layout, type and scale of another's input. Real values are kept."""

import itertools
import operator

import numpy as np
from xdsl.ir import SSAValue

from edgewright.ir import nn
from edgewright.ir.elements import f32, i32
from edgewright.ir.graph import Builder
from edgewright.ir.operators import Cast, Dequantize, Map, Operand, Quantize, Requantize, Reshape, Transpose
from edgewright.ir.operators.base import Shape, require


def joined(builder: Builder, value: SSAValue, argument: SSAValue, order: Shape | None) -> SSAValue:
    """Without an `order` for the value's axes, their sizes decide it."""
    wanted = nn.operand_of(argument)
    if wanted.quant is not None or (first := _quantised_at_once(argument)) is None:
        return _converted(builder, _laid_out(builder, value, wanted.shape, order), wanted)
    # The rewrites cancel this dequantisation against the model's own step, so integers never pass through floats.
    value = _laid_out(builder, value, wanted.shape, order)
    return _converted(builder, _converted(builder, value, first) if _stored(value) else value, wanted)


def doubtful_axes(found: Shape, wanted: Shape) -> list[int]:
    """The axes of `wanted` that a join leaves in their order only because their sizes are equal."""
    if [size for size in found if size != 1] != [size for size in wanted if size != 1]:
        return []
    return [axis for axis, size in enumerate(wanted) if size != 1 and wanted.count(size) > 1]


def _quantised_at_once(value: SSAValue) -> Operand | None:
    user = value.get_user_of_unique_use()
    if not isinstance(user, nn.OperatorOp):
        return None
    if isinstance(user.operator, Reshape | Transpose):
        return _quantised_at_once(user.result)
    result = nn.operand_of(user.result)
    return result if isinstance(user.operator, Quantize) and result.quant and result.quant.axis is None else None


def _stored(value: SSAValue) -> SSAValue | None:
    """The integers that a value is, or has just been dequantised from."""
    value = nn.inputs_of(value)[0] if isinstance(nn.operator_of(value), Dequantize) else value
    quant = nn.operand_of(value).quant
    return value if quant is not None and quant.axis is None else None


def _laid_out(builder: Builder, value: SSAValue, shape: Shape, order: Shape | None) -> SSAValue:
    if isinstance(nn.operator_of(value), Dequantize) and (stored := _stored(value)):
        return builder.apply(Dequantize(), _laid_out(builder, stored, shape, order))
    if order is not None:
        value = builder.transpose(value, order)
    old, new = ([extent for extent in own if extent != 1] for own in (nn.operand_of(value).shape, shape))
    cuts, others = ({1, *itertools.accumulate(own, operator.mul)} for own in (old, new))
    if max(cuts) == max(others) and (cuts <= others or others <= cuts):  # axes are only merged, or only split
        return builder.reshape(value, shape)
    require(max(cuts) == max(others), "their sizes differ")
    require(order is None, f"in the order that is stated, the first is {nn.operand_of(value).shape}")
    require(
        sorted(old) == sorted(new) and len(set(old)) == len(old),
        "their shapes do not tell how the axes match; orders can",
    )
    return builder.reshape(builder.transpose(builder.reshape(value, old), [old.index(n) for n in new]), shape)


def _converted(builder: Builder, value: SSAValue, wanted: Operand) -> SSAValue:
    found, stored = nn.operand_of(value), _stored(value)
    if (found.element, found.quant) == (wanted.element, wanted.quant):
        return value
    if stored and wanted.quant:
        return builder.apply(Requantize(), stored, like=wanted)
    plain = [x.quant is None and not x.element.real for x in (found, wanted)]
    if any(plain):
        require(found.element == wanted.element or all(plain), "integers without a scale stand for no real value")
        require(wanted.element.holds(found.element.lo, found.element.hi), "the second type cannot hold the first")
        if found.element == wanted.element:
            return builder.with_quant(value, wanted.quant)
        return builder.apply(Cast(), value, like=wanted)
    if found.quant is not None:
        return _converted(builder, builder.apply(Dequantize(), value), wanted)
    if found.element != f32:
        return _converted(builder, builder.apply(Cast(), value, like=Operand((), f32)), wanted)
    if wanted.quant is None:
        return builder.apply(Cast(), value, like=wanted)
    if wanted.element.bits <= 16:
        return builder.apply(Quantize("half_even"), value, like=wanted)
    require(wanted.element == i32 and not wanted.zero_point, f"floats cannot be quantised to {wanted.element}")
    steps = builder.apply(Map("mul"), value, builder.constant(np.array(1 / wanted.scale, np.float32)))
    whole = builder.apply(Cast(), builder.apply(Map("round"), steps), like=Operand((), i32))  # this one saturates
    return builder.with_quant(whole, wanted.quant)
