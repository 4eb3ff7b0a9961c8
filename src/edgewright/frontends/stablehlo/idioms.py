"""Functions that StableHLO can only spell out, and that have kernels of their own."""

import math

import numpy as np
from xdsl.ir import SSAValue

from edgewright.frontends.algebra import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.reductions import reduced, softmax
from edgewright.ir import nn
from edgewright.ir.operators import Map, Pool, Reduce, Reshape
from edgewright.ir.operators.base import folded


def operands_of(x: Tensor, function: str) -> tuple[SSAValue, ...]:
    """Empty unless `x` is that function's result."""
    return nn.inputs_of(x) if isinstance(x, SSAValue) and nn.operator_of(x) == Map(function) else ()


def _is_about(x: Tensor, number: float) -> bool:
    if isinstance(x, SSAValue) and nn.operand_of(x).data is None:
        return False
    values = nn.operand_of(x).values if isinstance(x, SSAValue) else x
    return values.size == 1 and math.isclose(values.item(), number, rel_tol=1e-7)


def _beside(x: Tensor, function: str, number: float) -> SSAValue | None:
    """The other operand, if `x` is a sum or a product with that number."""
    found = operands_of(x, function)
    return next((other for one, other in zip(found, found[::-1]) if _is_about(one, number)), None)


def _reduction(x: Tensor, kind: str) -> tuple[SSAValue, tuple[int, ...]] | None:
    """The operand and the axes, if `x` is that reduction in any shape."""
    while isinstance(x, SSAValue) and isinstance(nn.operator_of(x), Reshape):
        (x,) = nn.inputs_of(x)
    if isinstance(x, SSAValue) and isinstance(operator := nn.operator_of(x), Reduce) and operator.kind == kind:
        return nn.inputs_of(x)[0], operator.axes
    return None


def _folded_axis(x: Tensor, kind: str, source: Tensor) -> int | None:
    """The one axis along which `x` is that reduction of `source`, kept in its place."""
    operand, axes = _reduction(x, kind) or (None, ())
    return axes[0] if operand is source and len(axes) == 1 and shape_of(x) == folded(shape_of(source), axes) else None


def quotient(g: Algebra, a: Tensor, b: Tensor) -> Tensor:
    """Of floats. It may be a sigmoid, a softmax, a mean or an average pool."""
    if _is_about(a, 1) and (power := _beside(b, "add", 1)) is not None:
        for exponent in operands_of(power, "exp"):
            for x in operands_of(exponent, "neg"):
                return g.map("sigmoid", x)
    for exponent in operands_of(a, "exp"):
        match operands_of(exponent, "sub"), _folded_axis(b, "sum", a):
            case (x, peak), int(axis) if _folded_axis(peak, "max", x) == axis:
                return softmax(g, x, axis)
    if (summed := _reduction(a, "sum")) and _is_about(b, math.prod(shape_of(summed[0])[axis] for axis in summed[1])):
        return g.reshape(reduced(g, "mean", *summed), shape_of(a))
    operator = nn.operator_of(a) if isinstance(a, SSAValue) else None
    if isinstance(operator, Pool) and operator.kind == "sum" and _is_about(b, math.prod(operator.window)):
        average = Pool(operator.strides, operator.dilations, operator.pads, "average", operator.window, operator.pads)
        return g.apply(average, *nn.inputs_of(a))  # type: ignore[arg-type]
    return g.map("div", a, b)


def exact_gelu(g: Algebra, a: Tensor, b: Tensor, complements: dict[SSAValue, Tensor]) -> Tensor | None:
    """(x / 2) times erfc(-x / √2), as JAX and Keras write it. `complements` holds the argument of each erfc."""
    for half, tail in (a, b), (b, a):
        x = _beside(half, "mul", 0.5)
        if x is not None and isinstance(tail, SSAValue) and tail in complements:
            negated = _beside(complements[tail], "mul", float(np.sqrt(np.float32(0.5))))
            if negated is not None and operands_of(negated, "neg") == (x,):
                return g.map("gelu", x)
    return None
