"""Operators that make tensors from attributes and shapes."""

import math
from collections.abc import Callable

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor, shape_of, type_of
from edgewright.frontends.algebra.core import require_same_type, require_size, working_type
from edgewright.frontends.algebra.movement import sliced, stacked
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.onnx.node import Node, converts
from edgewright.frontends.onnx.tensors import dtype_for
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import require, require_shape


@converts("Constant")
def constant(node: Node) -> Tensor:
    forms: dict[str, Callable[[str], Array]] = {
        "value": node.array,
        "sparse_value": node.sparse_array,
        "value_float": lambda name: np.array(node.real(name), np.float32),
        "value_floats": lambda name: np.array(node.reals(name), np.float32),
        "value_int": lambda name: np.array(node.integer(name), np.int64),
        "value_ints": lambda name: np.array(node.integers(name), np.int64),
    }
    name = next(filter(node.has_attribute, forms), None)
    if name is None:
        node.require_all_read()  # names the form that is not supported
        name = "value"
    return forms[name](name)


@converts("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    shape, count = node.extents(0)
    value = node.array("value") if node.has_attribute("value") else np.zeros(1, np.float32)
    require(value.size == 1, f"its value must be one number, not {value.size}")
    require_size(shape)
    filled = np.broadcast_to(value.reshape(()), shape)
    return node.counted(filled, *count) if count else filled


def _sizes(node: Node) -> Tensor:
    x = node.input(0)
    sizes: list[Tensor] = [np.array(extent, np.int64) for extent in shape_of(x)]
    if count := node.count_of(x):
        sizes[count.axis] = node.cast(count.value, np.int64)
    return stacked(node, sizes, 0) if sizes else np.zeros(0, np.int64)


@converts("Shape")
def shape(node: Node) -> Tensor:
    axes = range(len(shape_of(node.input(0))))
    return sliced(node, _sizes(node), {0: axes[node.integer("start", 0) : node.integer("end", len(axes))]})


@converts("Size")
def size(node: Node) -> Tensor:
    return reduced(node, "product", _sizes(node), [0], keep=False)


@converts("Range")
def range_(node: Node) -> Tensor:
    node.ignore("stash_type")  # only for 16-bit floats
    require_same_type(*node.inputs())
    dtype, end = type_of(node.input(0)), node.input(1)
    varies = isinstance(end, SSAValue) and end in node.builder.extremes
    start, limit, step = node.scalar(0), node.extents(1)[0][0] if varies else node.scalar(1), node.scalar(2)
    require(step != 0 and math.isfinite((limit - start) / step), f"it cannot step from {start} to {limit} by {step}")
    require(not varies or step == 1, "its limit depends on data, so its step must be 1")
    count = max(-((start - limit) // step) if dtype.kind == "i" else math.ceil((limit - start) / step), 0)
    require_size([count])
    values = np.asarray(start + np.arange(count) * step, dtype)
    return node.counted(values, 0, node.map("sub", end, start)) if varies else values


@converts("EyeLike")
def eye_like(node: Node) -> Tensor:
    x, code = node.input(0), node.integer("dtype", 0)
    require_shape(len(shape_of(x)) == 2, f"{shape_of(x)} is not a matrix")
    rows, columns = shape_of(x)
    return np.eye(rows, columns, node.integer("k", 0), working_type(dtype_for(code)) if code else type_of(x))
