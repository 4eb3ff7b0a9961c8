"""Norms, and normalising by statistics."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.frontends.algebra.arithmetic import power
from edgewright.frontends.algebra.core import Algebra, Number, Tensor, type_of
from edgewright.frontends.algebra.reductions import reduced


def standardised(g: Algebra, x: Tensor, axes: Sequence[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """The core of every normalisation: (x - mean) * gain, the mean, and the gain 1 / sqrt(variance + epsilon)."""
    mean = reduced(g, "mean", x, axes)
    centred = g.map("sub", x, mean)
    gain = g.map("rsqrt", g.map("add", reduced(g, "mean", g.map("mul", centred, centred), axes), epsilon))
    return g.map("mul", centred, gain), mean, gain


def gain_and_offset(
    g: Algebra, weight: Tensor | Number, bias: Tensor | Number, mean: Tensor, variance: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    """A batch normalisation with known statistics, as x * gain + offset."""
    gain = g.map("div", weight, g.map("sqrt", g.map("add", variance, epsilon)))
    return gain, g.map("sub", bias, g.map("mul", mean, gain))


def p_norm(g: Algebra, x: Tensor, p: float, axes: Sequence[int], keep: bool = True) -> Tensor:
    """NumPy's norm of vectors of floats, for any p."""
    dtype = type_of(x)
    if math.isinf(p):
        return reduced(g, "max" if p > 0 else "min", g.map("abs", x), axes, keep)
    if p == 0:
        return reduced(g, "sum", g.cast(g.cast(x, np.bool_), dtype), axes, keep)
    terms = power(g, x if p % 2 == 0 else g.map("abs", x), np.array(p, dtype))
    return power(g, reduced(g, "sum", terms, axes, keep), np.array(1 / p, dtype))
