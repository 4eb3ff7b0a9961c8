"""What a StableHLO value is while it is imported."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.errors import Unsupported
from edgewright.frontends.algebra import Algebra, Tensor, shape_of
from edgewright.frontends.algebra.core import require_size, working_type
from edgewright.frontends.algebra.movement import expanded
from edgewright.ir.elements import Array
from edgewright.ir.operators.base import Shape, broadcast_shape, require_shape


@dataclass(frozen=True, eq=False)
class Spread:
    """A broadcast that has not been carried out, as elementwise operators do not need it. `core` has the same rank."""

    core: Tensor
    shape: Shape


Real = Tensor | Spread


@dataclass(frozen=True, eq=False)
class Complex:
    real: Real
    imag: Real


Value = Real | Complex | tuple["Value", ...]


def real(value: Value) -> Real:
    if isinstance(value, Complex | tuple):
        raise Unsupported(f"it is not supported on {'tuples' if isinstance(value, tuple) else 'complex numbers'}")
    return value


def extent(value: Value) -> Shape:
    x = real(value.real if isinstance(value, Complex) else value)
    return x.shape if isinstance(x, Spread) else shape_of(x)


def core(value: Value) -> Tensor:
    return x.core if isinstance(x := real(value), Spread) else x


def whole(g: Algebra, value: Value) -> Tensor:
    return expanded(g, x.core, x.shape) if isinstance(x := real(value), Spread) else x


def spread(g: Algebra, x: Tensor, shape: Sequence[int]) -> Real:
    """NumPy's `broadcast_to`."""
    require_size(shape := tuple(shape))
    require_shape(broadcast_shape(shape_of(x), shape) == shape, f"{shape_of(x)} cannot be broadcast to {shape}")
    x = g.reshape(x, (1,) * (len(shape) - len(shape_of(x))) + shape_of(x))
    return expanded(g, x, shape) if shape_of(x) == shape or 0 in shape else Spread(x, shape)


def single(value: Value) -> Array | None:
    """The one number that fills a constant, if there is one."""
    x = core(value)
    return x.reshape(()) if isinstance(x, np.ndarray) and x.size == 1 else None


def each(g: Algebra, function: Callable[..., Tensor], *values: Value) -> Real:
    """An elementwise function, worked out only where its operands vary. A scalar goes with any shape."""
    shapes = list(dict.fromkeys(filter(None, map(extent, values))))
    require_shape(len(shapes) <= 1, f"its operands are {' and '.join(map(str, shapes))}, and must have one shape")
    cores = [core(value) if (number := single(value)) is None else number for value in values]
    return spread(g, function(*cores), shapes[0] if shapes else ())


def from_array(g: Algebra, values: Array, shape: Shape) -> Value:
    if values.dtype.kind == "c":
        return Complex(*(real(from_array(g, part, shape)) for part in (values.real, values.imag)))
    return spread(g, values.astype(working_type(values.dtype), copy=False), shape)


def flattened(g: Algebra, value: Value) -> list[Tensor]:
    """The tensors in a value, for a branch or a loop to carry."""
    if isinstance(value, Complex):
        return flattened(g, (value.real, value.imag))
    return [x for member in value for x in flattened(g, member)] if isinstance(value, tuple) else [whole(g, value)]


def rebuilt(like: Value, tensors: Iterator[Tensor]) -> Value:
    """The inverse of `flattened`."""
    if isinstance(like, Complex):
        return Complex(next(tensors), next(tensors))
    return tuple(rebuilt(member, tensors) for member in like) if isinstance(like, tuple) else next(tensors)
