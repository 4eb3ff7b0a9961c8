"""Operators that fold whole axes."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of
from edgewright.frontends.algebra.core import Number, positions_along
from edgewright.frontends.algebra.movement import unsqueezed
from edgewright.frontends.algebra.normalisation import p_norm
from edgewright.frontends.algebra.reductions import Kind, accumulated, arg_extreme, log_sum_exp, reduced, softmax
from edgewright.frontends.pytorch.call import Call, axes_of, axis_of, converts
from edgewright.frontends.pytorch.numbers import Scalar, calculated

Dims = int | Sequence[int] | None

_KINDS: dict[str, Kind] = {
    "sum": "sum", "mean": "mean", "prod": "product", "amax": "max", "amin": "min", "any": "max", "all": "min",
}  # fmt: skip
_RUNNING = {"cumsum": "add", "cumprod": "mul", "logcumsumexp": "log_add_exp"}


def _with_an_axis(g: Call, x: Tensor) -> Tensor:
    return g.reshape(x, shape_of(x) or (1,))


@converts(*_KINDS)
def reduction(g: Call, x: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if g.name in ("any", "all"):
        return reduced(g, _KINDS[g.name], g.cast(x, np.bool_), () if dim == [] else axes_of(x, dim), keepdim)
    return reduced(g, _KINDS[g.name], g.typed(x), axes_of(x, dim), keepdim)


@converts("count_nonzero")
def count_nonzero(g: Call, x: Tensor, dim: Dims = None) -> Tensor:
    return reduced(g, "sum", g.typed(g.cast(x, np.bool_)), axes_of(x, dim), False)


@converts("argmax argmin")
def position_of_extreme(g: Call, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    rows = g.reshape(x, [-1]) if dim is None else _with_an_axis(g, x)
    return g.reshape(arg_extreme(g, "max" if g.name.endswith("max") else "min", rows, dim or 0), g.shape)


@converts("max min")
def extreme(
    g: Call, x: Tensor, dim: int | None = None, keepdim: bool = False, other: Tensor | None = None
) -> Tensor | list[Tensor]:
    if other is not None:
        return g.map(g.name, g.typed(x), g.typed(other))
    values = reduced(g, "max" if g.name == "max" else "min", x, axes_of(x, dim), keepdim)
    return values if dim is None else [values, position_of_extreme(g, x, dim)]


@converts("var std var_mean std_mean")
def variance(
    g: Call, x: Tensor, dim: Dims = None, unbiased: bool = True, correction: Number | None = None, keepdim: bool = False
) -> list[Tensor]:
    axes, count = axes_of(x, dim), g.count_of(x)
    terms: Scalar = math.prod(shape_of(x)[axis] for axis in axes if not (count and count.axis == axis))
    if count and count.axis in axes:
        terms = calculated(g, "mul", terms, count.value)
    freedom = calculated(g, "max", calculated(g, "sub", terms, int(unbiased) if correction is None else correction), 0)
    mean = reduced(g, "mean", x, axes)
    centred = g.map("sub", x, mean)
    spread = g.map("div", reduced(g, "sum", g.map("mul", centred, centred), axes, keepdim), g.typed(freedom))
    return [g.map("sqrt", spread) if g.name.startswith("std") else spread, g.reshape(mean, g.shape)][: len(g.shapes)]


@converts("linalg_vector_norm")
def vector_norm(g: Call, x: Tensor, ord: Number, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return p_norm(g, g.typed(x), ord, axes_of(x, dim), keepdim)


@converts("norm")
def norm(g: Call, x: Tensor, p: Number | None, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return vector_norm(g, x, 2 if p is None else p, dim, keepdim)


@converts("cdist _cdist_forward")
def distances(g: Call, x: Tensor, x2: Tensor, p: float, compute_mode: int | None) -> Tensor:
    """The mode only trades accuracy for speed."""
    return vector_norm(g, g.map("sub", unsqueezed(g, x, -2), unsqueezed(g, x2, -3)), p, -1)


@converts("logsumexp")
def logsumexp(g: Call, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    return log_sum_exp(g, g.typed(x), axes_of(x, dim), keepdim)


@converts(*_RUNNING)
def running(g: Call, x: Tensor, dim: int) -> Tensor:
    return g.reshape(accumulated(g, _RUNNING[g.name], _with_an_axis(g, g.typed(x)), dim), g.shape)


@converts("cummax cummin")
def running_extreme(g: Call, x: Tensor, dim: int) -> list[Tensor]:
    """Of equal values, the last is named."""
    rows, axis = _with_an_axis(g, x), axis_of(x, dim)
    values = accumulated(g, g.name[3:], rows, axis)
    records = g.map("where", g.map("equal", rows, values), positions_along(shape_of(rows), axis), 0)
    return [g.reshape(part, g.shape) for part in (values, accumulated(g, "max", records, axis))]


@converts("softmax _softmax log_softmax _log_softmax")
def softmax_(g: Call, x: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    return g.reshape(softmax(g, _with_an_axis(g, g.typed(x)), dim, logarithm="log" in g.name), g.shape)
