"""ONNX's element types and stored tensors."""

from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from edgewright.errors import Unsupported
from edgewright.frontends.algebra.core import require_size, working_type
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import require


def dtype_for(code: int) -> np.dtype[Any]:
    require(code in helper.get_all_tensor_dtypes(), f"type {code} is not one of ONNX's")
    require(code != TensorProto.STRING, "strings are not supported")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def decode(tensor: TensorProto) -> Array:
    """Floats of any width become float32."""
    dtype = dtype_for(tensor.data_type)
    require_size(tensor.dims)
    try:
        return np.asarray(numpy_helper.to_array(tensor), working_type(dtype))
    except (ValueError, TypeError, OverflowError):
        problem = (
            f"its data is not {dtype.name}{list(tensor.dims)}, so the file is damaged: export or download it again"
        )
        raise Unsupported(problem) from None


def densified(sparse: SparseTensorProto) -> Array:
    require_size(sparse.dims)
    values, positions = decode(sparse.values), decode(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), values.dtype)
    try:
        (dense.reshape(-1) if positions.ndim == 1 else dense)[tuple(np.atleast_2d(positions.T))] = values
    except (IndexError, ValueError):
        raise Unsupported("its positions do not suit it, so the file is damaged: export or download it again") from None
    return dense
