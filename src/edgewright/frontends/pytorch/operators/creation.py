"""Tensors that are made from sizes and numbers."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Tensor
from edgewright.frontends.algebra.core import Number
from edgewright.frontends.algebra.movement import expanded
from edgewright.frontends.pytorch.call import Call, Complex, Value, converts
from edgewright.frontends.pytorch.numbers import Scalar, calculated
from edgewright.ir.operators.base import require


def sized(g: Call, x: Tensor, size: Sequence[Scalar]) -> Tensor:
    """x, with the count of whichever of its sizes depends on data."""
    live = [(axis, count) for axis, count in enumerate(size) if isinstance(count, SSAValue)]
    require(len(live) <= 1, "two of its result's sizes would depend on data")
    return g.counted(x, *live[0]) if live and not g.count_of(x) else x


def _filled(g: Call, value: Tensor | Number) -> Tensor:
    return expanded(g, g.typed(value), g.shape)


def _like(g: Call, x: Tensor, model: Value) -> Tensor:
    count = g.count_of(model.real if isinstance(model, Complex) else model)
    return g.counted(x, *count) if count and not g.count_of(x) else x


@converts("zeros ones empty full", live=("size", "fill_value"))
def full(g: Call, size: Sequence[Scalar], fill_value: Scalar = 0) -> Tensor:
    return sized(g, _filled(g, 1 if g.name == "ones" else fill_value), size)


@converts("new_zeros new_ones new_empty new_full", live=("size", "fill_value"))
def new_full(g: Call, _: Value, size: Sequence[Scalar], fill_value: Scalar = 0) -> Tensor:
    return sized(g, _filled(g, 1 if g.name == "new_ones" else fill_value), size)


@converts("empty_strided empty_permuted")
def empty(g: Call, _: object, stride: object = None, physical_layout: object = None) -> Tensor:
    return _filled(g, 0)


@converts("zeros_like ones_like empty_like full_like zero", live=("fill_value",))
def full_like(g: Call, x: Value, fill_value: Scalar = 0) -> Tensor:
    return _like(g, _filled(g, 1 if g.name == "ones_like" else fill_value), x)


@converts("fill", live=("value",))
def fill(g: Call, x: Tensor, value: Tensor | Number) -> Tensor:
    return _like(g, _filled(g, value), x)


@converts("copy")
def copy(g: Call, x: Tensor, src: Tensor) -> Tensor:
    return _like(g, _filled(g, src), x)


@converts("scalar_tensor", live=("s",))
def scalar_tensor(g: Call, number: Scalar) -> Tensor:
    return g.typed(number)


@converts("arange", live=("end",))
def arange(g: Call, first: Scalar, end: Scalar | None = None, step: Number = 1) -> Tensor:
    start, end = (0, first) if end is None else (first, end)
    assert not isinstance(start, SSAValue)
    values = g.typed(start + np.arange(g.shape[0]) * step)
    if not isinstance(end, SSAValue):
        return values
    require(
        isinstance(start, int) and isinstance(step, int) and step > 0,
        "its end depends on data, so it must count up in whole steps",
    )
    return sized(g, values, [calculated(g, "floordiv", calculated(g, "add", end, step - 1 - start), step)])


@converts("linspace")
def linspace(g: Call, start: Tensor | Number, end: Tensor | Number, steps: int) -> Tensor:
    low, high = (limit if isinstance(limit, Number) else g.known(limit, "its range") for limit in (start, end))
    ends = (low, high) if g.dtype.kind == "f" else (np.trunc(low), np.trunc(high))
    return g.typed(np.linspace(ends[0], ends[1], steps))


@converts("eye")
def eye(g: Call, n: int, m: int | None = None) -> Tensor:
    return np.eye(n, m, dtype=g.dtype)


_WINDOWS = {"hann": (0.5, 0.5), "hamming": (0.54, 0.46), "blackman": (0.42, 0.5, 0.08)}


@converts("hann_window hamming_window blackman_window bartlett_window")
def window(g: Call, length: int, periodic: bool = True, alpha: float | None = None, beta: float = 0.46) -> Tensor:
    if length <= 1:
        return _filled(g, 1)
    turns = np.arange(length) / (length - (not periodic))
    if g.name == "bartlett_window":
        return g.typed(1 - np.abs(2 * turns - 1))
    terms = _WINDOWS[g.name.removesuffix("_window")] if alpha is None else (alpha, beta)
    return g.typed(np.sum([(-1) ** n * term * np.cos(2 * np.pi * n * turns) for n, term in enumerate(terms)], 0))
