"""Bounds that use the real weights: one pair for each channel, where a node's own bounds cover them all."""

import math
from collections.abc import Sequence

import numpy as np

from edgewright.ir.elements import Array
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import Expr, maximum, minimum, reduce, reduce_axes, reduce_terms


def bounds(expr: Expr, axes: Sequence[Expr]) -> tuple[Array, Array]:
    """The least and greatest value of an integer expression, at each point of `axes`."""

    def known(part: Expr) -> bool:
        return part.constant and part.free.issubset(axes)

    shape = [index.extent for index in axes]
    match expr:
        case _ if known(expr):
            values = evaluate(expr, axes)
            return values, values
        case Expr("add", (a, b)):
            (a_lo, a_hi), (b_lo, b_hi) = bounds(a, axes), bounds(b, axes)
            return a_lo + b_lo, a_hi + b_hi
        case Expr("wrap", (inner,), element):
            lo, hi = bounds(inner, axes)
            fits = (lo >= element.lo) & (hi <= element.hi)
            return np.where(fits, lo, element.lo), np.where(fits, hi, element.hi)
        case Expr("reduce") if expr.attr.kind == "sum" and reduce_terms(expr)[0].op == "mul":
            x, weight = reduce_terms(expr)[0].args
            above, below = (reduce("sum", reduce_axes(expr), side(weight, 0)) for side in (maximum, minimum))
            if known(above) and known(below):
                positive, negative = evaluate(above, axes), evaluate(below, axes)
                return positive * x.lo + negative * x.hi, positive * x.hi + negative * x.lo
    return np.full(shape, expr.lo), np.full(shape, expr.hi)


def points(axes: Sequence[Expr]) -> int:
    return math.prod(index.extent for index in axes)
