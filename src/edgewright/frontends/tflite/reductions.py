"""Converters for the operators that fold or normalise whole axes."""

import math
from functools import partial
from typing import Literal

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.tflite.elementwise import operands, term_of, total_of
from edgewright.frontends.tflite.node import BOOLEAN, FLOAT, INDICES, NUMERIC, SIGNED, Converter, Node, resolve_axis
from edgewright.ir import nn
from edgewright.ir.elements import i64
from edgewright.ir.operators import ArgExtreme, Cumulative, Pad, Pool, Reduce, Softmax
from edgewright.ir.operators.base import folded, require, require_alike
from edgewright.ir.operators.quantised_folds import ScaledProduct, UnitLength

_LEAST_LENGTH = 1e-6


def _without(node: Node, value: SSAValue, axes: tuple[int, ...]) -> SSAValue:
    shape = nn.operand_of(value).shape
    return node.builder.reshape(value, [extent for axis, extent in enumerate(shape) if axis not in axes])


def _scaled_product(node: Node, x: SSAValue, axes: tuple[int, ...]) -> SSAValue:
    shape = folded(node.shape(0), axes)
    moved = node.builder.transpose(x, [*(axis for axis in range(len(shape)) if axis not in axes), *axes])
    rows = node.builder.reshape(moved, (math.prod(shape), nn.operand_of(x).size // math.prod(shape)))
    return node.builder.reshape(node.compute(ScaledProduct(), rows), shape)


def _reduce(kind: Literal["sum", "mean", "max", "min", "product"], node: Node) -> SSAValue:
    if node.is_empty(0) and kind in ("sum", "product"):  # of part of a shape
        return node.builder.constant(
            np.full([1] * node.options("Reducer")["keep_dims"], kind == "product"), node.result.element
        )
    (x,), shape, result = operands(node), node.shape(0), node.result
    axes = tuple(sorted({resolve_axis(axis, len(shape)) for axis in node.integers(1, "axes")}))
    if x in node.builder.counts and result.quant is None:
        found = node.algebra.value(reduced(node.algebra, kind, x, axes))
    elif kind in ("max", "min"):
        require_alike(nn.operand_of(x), result)
        found = node.apply(Reduce(kind, axes), x)
    elif kind == "product" and result.quant is not None:
        found = _scaled_product(node, x, axes)
    elif kind == "mean" and node.tensor(0).type in INDICES:
        summed = node.apply(Reduce("sum", axes), node.cast(x, i64))
        found = node.cast(node.map("div", summed, math.prod(shape[axis] for axis in axes)), result.element)
    else:
        found = node.compute(Reduce(kind, axes), x)
    return found if node.options("Reducer")["keep_dims"] else _without(node, found, axes)


def _position(kind: Literal["argmax", "argmin"], node: Node) -> SSAValue:
    axis, result = resolve_axis(node.integers(1, "axis", 1)[0], len(node.shape(0))), node.result
    require(result.element.name in ("i32", "i64"), f"its result must be i32 or i64, not {result.element}")
    return _without(node, node.apply(ArgExtreme(kind, axis), node.value(0), like=result), (axis,))


def _cumulative_sum(node: Node) -> SSAValue:
    options, rank, terms = node.options("Cumsum"), len(node.shape(0)), term_of(node, *operands(node))
    axis = resolve_axis(node.integers(1, "axis", 1)[0], rank)
    if options["exclusive"]:
        delay = (-1, 1) if options["reverse"] else (1, -1)
        terms = node.apply(Pad(tuple(delay if dimension == axis else (0, 0) for dimension in range(rank))), terms)
    return total_of(node, node.apply(Cumulative("add", axis, bool(options["reverse"])), terms))


def _softmax(node: Node) -> SSAValue:
    beta = float(node.options("Softmax")["beta"])
    require(math.isfinite(beta), f"its beta is {beta}")
    return node.compute(Softmax(resolve_axis(-1, len(node.shape(0))), beta), node.value(0))


def _log_softmax(node: Node) -> SSAValue:
    return node.compute(Softmax(resolve_axis(-1, len(node.shape(0))), logarithm=True), node.value(0))


def _rows(node: Node) -> SSAValue:
    shape = node.shape(0)
    return node.builder.reshape(operands(node)[0], (math.prod(shape[:-1]), shape[resolve_axis(-1, len(shape))]))


def _l2_normalization(node: Node) -> SSAValue:
    require(not node.options("L2Norm")["activation"], "it cannot have a fused activation")
    rows = _rows(node)
    if not node.result.element.real:
        return node.builder.reshape(node.compute(UnitLength(), rows), node.shape(0))
    length = node.map("sqrt", node.apply(Reduce("sum", (1,)), node.map("mul", rows, rows)))
    return node.builder.reshape(node.map("div", rows, node.map("max", length, _LEAST_LENGTH)), node.shape(0))


def _local_response(node: Node) -> SSAValue:
    options, rows = node.options("LocalResponseNormalization"), _rows(node)
    require(options["radius"] >= 0, f"its radius is {options['radius']}")
    radius = min(options["radius"], node.shape(0)[-1])
    pads, taps = ((radius, radius),), 2 * radius + 1
    squares = node.builder.reshape(node.map("mul", rows, rows), (*nn.operand_of(rows).shape, 1))
    means = node.builder.reshape(node.apply(Pool((1,), (1,), pads, "average", (taps,), pads), squares), node.shape(0))
    base = node.map("add", node.map("mul", means, options["alpha"] * taps), options["bias"])
    return node.map("mul", node.value(0), node.map("pow", base, -options["beta"]))


CONVERTERS = {
    "ARG_MAX": Converter(partial(_position, "argmax"), NUMERIC + INDICES + BOOLEAN, 2),
    "ARG_MIN": Converter(partial(_position, "argmin"), NUMERIC + INDICES + BOOLEAN, 2),
    "CUMSUM": Converter(_cumulative_sum, (*FLOAT, "int8", *INDICES), 2),
    "L2_NORMALIZATION": Converter(_l2_normalization, (*FLOAT, "int8", "uint8")),
    "LOCAL_RESPONSE_NORMALIZATION": Converter(_local_response, FLOAT),
    "LOG_SOFTMAX": Converter(_log_softmax, (*FLOAT, "int8", "uint8")),
    "MEAN": Converter(partial(_reduce, "mean"), NUMERIC + INDICES, 2),
    "REDUCE_ALL": Converter(partial(_reduce, "min"), BOOLEAN, 2),
    "REDUCE_ANY": Converter(partial(_reduce, "max"), BOOLEAN, 2),
    "REDUCE_MAX": Converter(partial(_reduce, "max"), NUMERIC + INDICES, 2),
    "REDUCE_MIN": Converter(partial(_reduce, "min"), NUMERIC + INDICES, 2),
    "REDUCE_PROD": Converter(partial(_reduce, "product"), SIGNED + INDICES, 2),
    "SOFTMAX": Converter(_softmax, NUMERIC),
    "SUM": Converter(partial(_reduce, "sum"), NUMERIC + INDICES, 2),
}
