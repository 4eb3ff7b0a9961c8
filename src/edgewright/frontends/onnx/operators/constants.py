"""Operators that are worked out at import: constants, and the shape arithmetic that exporters write."""

import math
from collections.abc import Callable

import numpy as np

from edgewright.frontends.onnx.node import Node, Tensor, converts, require_same_type, shape_of
from edgewright.frontends.onnx.tensors import require_size
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import broadcast_shape, require


@converts("Constant")
def constant(node: Node) -> Tensor:
    forms: dict[str, Callable[[str], Array]] = {
        "value": node.array,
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
    shape = node.indices(0)
    value = node.array("value") if node.has_attribute("value") else np.zeros(1, np.float32)
    require(value.size == 1, f"its value must be one number, not {value.size}")
    require_size(shape)
    return np.broadcast_to(value.reshape(()), shape)


@converts("Shape")
def shape(node: Node) -> Tensor:
    extents = shape_of(node.input(0))
    return np.array(extents[node.integer("start", 0) : node.integer("end", len(extents))], np.int64)


@converts("Size")
def size(node: Node) -> Tensor:
    return np.array(math.prod(shape_of(node.input(0))), np.int64)


@converts("Range")
def range_(node: Node) -> Tensor:
    node.ignore("stash_type")  # only for 16-bit floats
    require_same_type(*node.inputs())
    dtype = node.constant(0).dtype
    require(dtype.kind == "i" or dtype.name in ("float32", "float64"), f"it is not supported on {dtype.name}")
    start, limit, step = map(node.scalar, range(3))
    require(step != 0 and math.isfinite((limit - start) / step), f"it cannot step from {start} to {limit} by {step}")
    count = max(-((start - limit) // step) if dtype.kind == "i" else math.ceil((limit - start) / step), 0)
    require_size([count])
    return np.asarray(start + np.arange(count) * step, dtype)


@converts("Equal")
def equal(node: Node) -> Tensor:
    a, b = node.constant(0), node.constant(1)
    require_same_type(a, b)
    require_size(broadcast_shape(a.shape, b.shape))
    return np.asarray(a == b)


@converts("Where")
def where(node: Node) -> Tensor:
    condition, a, b = map(node.constant, range(3))
    require(condition.dtype == bool, f"its condition is {condition.dtype.name}, and must be bool")
    require_same_type(a, b)
    require_size(broadcast_shape(condition.shape, a.shape, b.shape))
    return np.where(condition, a, b)
