"""Folding whole axes. Each result keeps the folded axes, with size one, unless `keep` is false."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from edgewright.frontends.algebra.core import Algebra, Number, Tensor, axis_in, rank_of, shape_of, type_of
from edgewright.frontends.algebra.movement import padded, squeezed
from edgewright.ir.elements import i64
from edgewright.ir.operators import ArgExtreme, Cumulative, Operand, Reduce, Softmax
from edgewright.ir.operators.base import folded, require_shape

Kind = Literal["sum", "mean", "max", "min", "product"]


def neutral(kind: str, dtype: np.dtype[Any]) -> Number:
    """The value that changes no result of a kind of reduction, or of a function of `nn.map`."""
    if kind not in ("max", "min", "log_add_exp"):
        return int(kind in ("product", "mul"))
    if dtype.kind in "fb":
        return kind == "min" if dtype.kind == "b" else math.inf if kind == "min" else -math.inf
    return int(np.iinfo(dtype).max if kind == "min" else np.iinfo(dtype).min)


def _kept(g: Algebra, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return x if keep else squeezed(g, x, axes)


def reduced(g: Algebra, kind: Kind, x: Tensor, axes: Sequence[int], keep: bool = True) -> Tensor:
    """The greatest of Booleans is `any`, and the least is `all`."""
    shape, dtype, count = shape_of(x), type_of(x), g.count_of(x)
    axes = sorted({axis_in(axis, len(shape)) for axis in axes})
    varies, terms = count is not None and count.axis in axes, math.prod(shape[axis] for axis in axes)
    result: Tensor
    if not axes:
        return x
    if kind == "mean" and (varies or dtype.kind != "f" or not terms):
        divisor = g.map("mul", count.value, terms // shape[count.axis]) if count and varies else np.array(terms)
        result = g.map("div", reduced(g, "sum", x, axes), g.cast(divisor, dtype))
    elif 0 in shape:
        result = np.full(folded(shape, axes), neutral(kind, dtype), dtype)
    else:
        whole = g.filled(x, axes, neutral(kind, dtype))
        result = (g.move if kind in ("max", "min") else g.apply)(Reduce(kind, tuple(axes)), whole)
    return _kept(g, result, axes, keep)


def arg_extreme(
    g: Algebra, kind: Literal["max", "min"], x: Tensor, axis: int, keep: bool = True, last: bool = False
) -> Tensor:
    """As int64."""
    axis = axis_in(axis, rank_of(x))
    require_shape(shape_of(x)[axis] > 0, f"axis {axis} of {shape_of(x)} is empty")
    operator = ArgExtreme("argmax" if kind == "max" else "argmin", axis, last)
    whole = g.filled(x, [axis], neutral(kind, type_of(x)))
    return _kept(g, g.apply(operator, whole, like=Operand((), i64)), [axis], keep)


def accumulated(
    g: Algebra, function: str, x: Tensor, axis: int, backward: bool = False, exclusive: bool = False
) -> Tensor:
    """A running `add`, `mul`, `max`, `min` or `log_add_exp`. An `exclusive` one leaves out each element itself."""
    axis = axis_in(axis, rank_of(x))
    if exclusive and 0 not in shape_of(x):
        pads = [((-1, 1) if backward else (1, -1)) if own == axis else (0, 0) for own in range(rank_of(x))]
        x = padded(g, x, tuple(pads), neutral(function, type_of(x)))
    return g.apply(Cumulative(function, axis, backward), x)


def softmax(g: Algebra, x: Tensor, axis: int, logarithm: bool = False) -> Tensor:
    axis, count = axis_in(axis, rank_of(x)), g.count_of(x)
    result = g.apply(Softmax(axis, logarithm=logarithm), g.filled(x, [axis], -math.inf))
    return g.counted(result, *count) if count and count.axis == axis else result


def log_sum_exp(g: Algebra, x: Tensor, axes: Sequence[int], keep: bool = True) -> Tensor:
    peak = reduced(g, "max", x, axes)
    offset = g.map("where", g.map("is_inf", peak), 0.0, peak)
    total = reduced(g, "sum", g.map("exp", g.map("sub", x, offset)), axes)
    return _kept(g, g.map("add", g.map("log", total), offset), [axis % rank_of(x) for axis in axes], keep)
