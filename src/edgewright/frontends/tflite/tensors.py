"""The file's tensors as the compiler's operands and arrays."""

import math
from dataclasses import replace

import numpy as np

from edgewright.frontends.tflite.flatbuffer import Damaged, Table
from edgewright.frontends.tflite.schema import StoredTensor
from edgewright.frontends.tflite.sparsity import positions_of
from edgewright.ir.elements import Array, Element, f32, i4
from edgewright.ir.graph import require_valid
from edgewright.ir.operators import Operand, Quant
from edgewright.ir.operators.base import require

_ELEMENTS = {
    name: Element.of(name)
    for name in ("float32", "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
}
_CONSTANT_ELEMENTS = _ELEMENTS | {"float16": f32, "int4": i4}
COMPLEX = "complex64"  # held as two tensors of floats
_ALIGNMENT = 16  # some writers pad a buffer to a multiple of this


def is_constant(tensor: StoredTensor) -> bool:
    return len(tensor.data) > 0 or 0 in tensor.shape or tensor.sparsity is not None


def require_plain(tensor: StoredTensor, constant: bool = False) -> None:
    require(tensor.obstacle is None, f"tensor {tensor.name!r} {tensor.obstacle}")
    elements = _CONSTANT_ELEMENTS if constant or is_constant(tensor) else _ELEMENTS
    require(tensor.type in elements, f"{tensor.type} tensors are not supported")


def operand_of(tensor: StoredTensor, shape: tuple[int, ...], constant: bool = False) -> Operand:
    """The tensor's type and scale, on a shape that may differ from the file's where that is free.

    It is `constant` if it is computed from constants alone.
    """
    if tensor.type == COMPLEX and not is_constant(tensor):
        return Operand(shape, f32)
    require_plain(tensor, constant)
    element = _CONSTANT_ELEMENTS[tensor.type]
    operand = Operand(shape, element, None if element.real or element.truth else _quant(tensor, constant))
    require_valid(operand)
    return operand


def _quant(tensor: StoredTensor, constant: bool) -> Quant | None:
    scales, zero_points = tensor.scales, tensor.zero_points or (0,)
    if not any(scales):
        return None
    if len(zero_points) not in (1, len(scales)):
        raise Damaged(f"tensor {tensor.name!r} has {len(scales)} scales and {len(zero_points)} zero points")
    # Old converters gave a depthwise bias the axis of its weights.
    axis = 0 if len(tensor.shape) == 1 else tensor.scale_axis
    require(len(scales) == 1 or constant or is_constant(tensor), "only constants can be quantised per channel")
    require(len(scales) == 1 or axis >= 0, f"tensor {tensor.name!r} has its scales on axis {axis}")
    return Quant.of(np.array(scales), np.array(zero_points), axis)


def values_of(tensor: StoredTensor) -> Array:
    """A constant's stored values, one to an element. Half floats are widened."""
    require_plain(tensor)
    if tensor.sparsity is not None:
        return _densified(tensor, tensor.sparsity)
    count = math.prod(tensor.shape)
    packed = tensor.type == "int4"
    dtype = np.dtype("int8" if packed or tensor.type == "bool" else tensor.type).newbyteorder("<")
    size = i4.bytes_for(count) if packed else count * dtype.itemsize
    if min(tensor.shape, default=0) < 0 or len(tensor.data) < size or len(tensor.data) >= size + _ALIGNMENT:
        raise Damaged(f"tensor {tensor.name!r} holds {len(tensor.data):,} bytes, but its shape is {list(tensor.shape)}")
    require(count > 0 or tensor.shape == (0,), f"tensor {tensor.name!r} is empty, and empty tensors are not supported")
    values = np.frombuffer(tensor.data[:size], dtype)
    if packed:
        values = np.stack([values << 4 >> 4, values >> 4], axis=-1).ravel()[:count]
    return values.astype(_CONSTANT_ELEMENTS[tensor.type].dtype, copy=False).reshape(tensor.shape)


def _densified(tensor: StoredTensor, sparsity: Table) -> Array:
    """What is left out is a stored zero, whatever the zero point."""
    operand = operand_of(tensor, tensor.shape)
    positions = positions_of(sparsity, tensor.shape, 2 * len(tensor.data))
    dense = np.zeros(operand.size, operand.element.dtype)
    dense[positions] = values_of(replace(tensor, shape=positions.shape, sparsity=None))
    return dense.reshape(tensor.shape)
