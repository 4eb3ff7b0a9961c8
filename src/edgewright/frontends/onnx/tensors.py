"""ONNX's element types and stored tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edgewright.errors import Unsupported
from edgewright.ir.elements import Array, Element, f32, i4, i8, i16, i32, i64, u4, u8, u16, u32
from edgewright.ir.graph import MAX_ELEMENTS, MAX_RANK
from edgewright.ir.operators.base import require

_ELEMENTS = {
    "float32": f32, "int4": i4, "int8": i8, "int16": i16, "int32": i32, "int64": i64,
    "uint4": u4, "uint8": u8, "uint16": u16, "uint32": u32,
}  # fmt: skip


def dtype_for(code: int) -> np.dtype[Any]:
    require(code in helper.get_all_tensor_dtypes(), f"type {code} is not one of ONNX's")
    require(code != TensorProto.STRING, "strings are not supported")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def element_for(dtype: np.dtype[Any]) -> Element:
    require(dtype.name in _ELEMENTS, f"{dtype.name} tensors are not supported")
    return _ELEMENTS[dtype.name]


def dtype_of(element: Element) -> np.dtype[Any]:
    """Unlike `element.dtype`, this keeps 4-bit integers apart from bytes."""
    return dtype_for({i4: TensorProto.INT4, u4: TensorProto.UINT4}[element]) if element.bits < 8 else element.dtype


def require_size(shape: Sequence[int]) -> None:
    """Call this before making a constant, which may be empty but must not exhaust memory."""
    require(len(shape) <= MAX_RANK, f"a tensor of {len(shape)} dimensions has more than {MAX_RANK}")
    require(min(shape, default=0) >= 0, f"the shape {tuple(shape)} has a negative dimension")
    require(math.prod(filter(None, shape)) <= MAX_ELEMENTS, f"{tuple(shape)} has more than {MAX_ELEMENTS:,} elements")


def decode(tensor: TensorProto) -> Array:
    dtype = dtype_for(tensor.data_type)
    require_size(tensor.dims)
    try:
        return np.asarray(numpy_helper.to_array(tensor))
    except (ValueError, TypeError, OverflowError):
        problem = (
            f"its data is not {dtype.name}{list(tensor.dims)}, so the file is damaged: export or download it again"
        )
        raise Unsupported(problem) from None
