"""The operators with which PT2E marks what it has quantised. The rewrites make integer kernels of them."""

from typing import Any

import numpy as np

from edgewright.frontends.algebra import Tensor, rank_of
from edgewright.frontends.algebra.arithmetic import clipped
from edgewright.frontends.algebra.core import Number, element_for
from edgewright.frontends.algebra.quantisation import Grid
from edgewright.frontends.algebra.reductions import reduced
from edgewright.frontends.pytorch.call import Call, converts

Term = Tensor | Number


def _grid(g: Call, scale: Term, zero_point: Term | None, axis: int | None = None) -> Grid:
    scales, zeros = (
        g.typed(scale, np.dtype(np.float32)),
        g.typed(0 if zero_point is None else zero_point, np.dtype(np.int32)),
    )
    return Grid(g.resolved(scales), g.resolved(zeros), axis)


def _stored(g: Call, x: Tensor, grid: Grid, least: Term, most: Term, dtype: np.dtype[Any]) -> Tensor:
    """The range may be narrower than the type's."""
    element = element_for(dtype)
    low, high = (limit if isinstance(limit, Number) else g.known(limit, "its range").item() for limit in (least, most))
    stored = grid.stored(g, g.resolved(x), element)
    return stored if low <= element.lo and element.hi <= high else clipped(g, stored, low, high)


@converts("quantized_decomposed.quantize_per_tensor", by_name=True)
def quantize(
    g: Call, input: Tensor, scale: Term, zero_point: Term, quant_min: Term, quant_max: Term, dtype: Any
) -> Tensor:
    return _stored(g, input, _grid(g, scale, zero_point), quant_min, quant_max, dtype)


@converts("quantized_decomposed.quantize_per_channel", by_name=True)
def quantize_by_channel(
    g: Call, input: Tensor, scales: Tensor, zero_points: Tensor, axis: int, quant_min: int, quant_max: int, dtype: Any
) -> Tensor:
    return _stored(g, input, _grid(g, scales, zero_points, axis), quant_min, quant_max, dtype)


@converts("quantized_decomposed.dequantize_per_tensor", by_name=True)
def dequantize(
    g: Call,
    input: Tensor,
    scale: Term,
    zero_point: Term,
    quant_min: Term,
    quant_max: Term,
    dtype: Any,
    out_dtype: Any = None,
) -> Tensor:
    """The range and the type only describe its input."""
    return g.cast(_grid(g, scale, zero_point).real(g, input), out_dtype or np.float32)


@converts("quantized_decomposed.dequantize_per_channel", by_name=True)
def dequantize_by_channel(
    g: Call, input: Tensor, scales: Tensor, zero_points: Tensor | None, axis: int, quant_min: int, quant_max: int,
    dtype: Any, out_dtype: Any = None,
) -> Tensor:  # fmt: skip
    return g.cast(_grid(g, scales, zero_points, axis).real(g, input), out_dtype or np.float32)


@converts("quantized_decomposed.choose_qparams", by_name=True)
def choose_grid(g: Call, input: Tensor, quant_min: int, quant_max: int, eps: float, dtype: Any) -> list[Tensor]:
    """The scale and the zero point that span a tensor's values and zero, for dynamic quantisation."""
    low = g.map("min", reduced(g, "min", input, range(rank_of(input)), False), 0.0)
    high = g.map("max", reduced(g, "max", input, range(rank_of(input)), False), 0.0)
    scale = g.map("max", g.map("div", g.map("sub", high, low), quant_max - quant_min), eps)
    zero = clipped(g, g.map("sub", quant_min, g.map("round", g.map("div", low, scale))), quant_min, quant_max)
    return [g.reshape(scale, [1]), g.reshape(g.cast(zero, np.int64), [1])]
