"""Complex tensors, each of which is a pair of real ones. Operators that only move values need nothing here."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from edgewright.frontends.algebra import Tensor, shape_of
from edgewright.frontends.algebra.core import Number
from edgewright.frontends.algebra.matrices import product
from edgewright.frontends.algebra.movement import selected, stacked
from edgewright.frontends.pytorch.call import Call, Complex, Value, first_part, on_complex, on_parts
from edgewright.frontends.pytorch.operators import creation, indexing, movement, reductions
from edgewright.ir.operators.base import require

Term = Value | Number | complex


# What these give becomes the real part.
on_complex("zeros ones empty")(creation.full)
on_complex("new_zeros new_ones new_empty")(creation.new_full)
on_complex("zeros_like ones_like empty_like zero")(creation.full_like)


def parts_of(g: Call, x: Term) -> Complex:
    if isinstance(x, Complex):
        return x
    if isinstance(x, complex):
        return Complex(np.array(x.real, np.float32), np.array(x.imag, np.float32))
    real = g.typed(x, np.dtype(np.float32))
    return Complex(real, np.broadcast_to(np.float32(0), shape_of(real)))


def as_pairs(g: Call, x: Term) -> Tensor:
    """With a last axis of two."""
    z = parts_of(g, x)
    return stacked(g, [z.real, z.imaginary], -1)


@on_complex("view_as_complex")
def from_pairs(g: Call, x: Tensor) -> Complex:
    return Complex(selected(g, x, -1, 0), selected(g, x, -1, 1))


on_complex("view_as_real")(as_pairs)


@on_complex("real imag")
def part(g: Call, x: Value) -> Tensor:
    return x.imaginary if isinstance(x, Complex) and g.name == "imag" else first_part(x)


@on_complex("complex")
def complex_(g: Call, real: Tensor, imag: Tensor) -> Complex:
    return Complex(real, imag)


@on_complex("polar")
def polar(g: Call, size: Tensor, angle: Tensor) -> Complex:
    return Complex(g.map("mul", size, g.map("cos", angle)), g.map("mul", size, g.map("sin", angle)))


def _squared_size(g: Call, x: Complex) -> Tensor:
    return g.map("add", g.map("mul", x.real, x.real), g.map("mul", x.imaginary, x.imaginary))


@on_complex("abs")
def magnitude(g: Call, x: Complex) -> Tensor:
    return g.map("sqrt", _squared_size(g, x))


@on_complex("angle")
def angle(g: Call, x: Term) -> Tensor:
    z = parts_of(g, x)
    return g.map("atan2", z.imaginary, z.real if isinstance(x, Complex) else g.map("add", z.real, 0.0))


@on_complex("conj _conj conj_physical _conj_physical", unchecked=True)  # torch would only set a flag
def conjugate(g: Call, x: Value) -> Value:
    return Complex(x.real, g.map("neg", x.imaginary)) if isinstance(x, Complex) else x


@on_complex("neg")
def negative(g: Call, x: Complex) -> Value:
    return on_parts(partial(g.map, "neg"), x)


@on_complex("exp")
def exponential(g: Call, x: Complex) -> Complex:
    return polar(g, g.map("exp", x.real), x.imaginary)


@on_complex("add sub")
def sum_(g: Call, x: Term, other: Term, alpha: Number = 1) -> Value:
    return on_parts(
        partial(g.map, g.name), parts_of(g, x), parts_of(g, other if alpha == 1 else multiply(g, other, alpha))
    )


def _product(g: Call, times: Callable[[Tensor, Tensor], Tensor], a: Complex, b: Complex) -> Complex:
    real = g.map("sub", times(a.real, b.real), times(a.imaginary, b.imaginary))
    return Complex(real, g.map("add", times(a.real, b.imaginary), times(a.imaginary, b.real)))


@on_complex("mul")
def multiply(g: Call, x: Term, other: Term) -> Value:
    for a, b in (x, other), (other, x):
        if not isinstance(b, Complex | complex):
            return on_parts(partial(g.map, "mul", parts_of(g, b).real), parts_of(g, a))
    return _product(g, partial(g.map, "mul"), parts_of(g, x), parts_of(g, other))


@on_complex("div")
def divide(g: Call, x: Term, other: Term) -> Value:
    divisor = parts_of(g, other).real
    if isinstance(other, Complex | complex):
        x, divisor = multiply(g, x, conjugate(g, parts_of(g, other))), _squared_size(g, parts_of(g, other))
    return on_parts(lambda part: g.map("div", part, divisor), parts_of(g, x))


@on_complex("matmul")
def matmul(g: Call, x: Complex, other: Complex) -> Complex:
    return _product(g, partial(product, g), x, other)


@on_complex("mm bmm")
def fixed_product(g: Call, x: Complex, mat2: Complex) -> Complex:
    return matmul(g, x, mat2)


@on_complex("where")
def where(g: Call, condition: Tensor, self: Term, other: Term) -> Value:
    return on_parts(partial(g.map, "where", condition), parts_of(g, self), parts_of(g, other))


@on_complex("sum mean")
def total(g: Call, x: Value, dim: reductions.Dims = None, keepdim: bool = False) -> Value:
    return on_parts(lambda part: reductions.reduction(g, part, dim, keepdim), x)


@on_complex("pad constant_pad_nd")
def pad(g: Call, x: Complex, pad: Sequence[int], mode: str = "constant", value: complex | None = None) -> Complex:
    fill = complex(value or 0)
    return Complex(movement.pad(g, x.real, pad, mode, fill.real), movement.pad(g, x.imaginary, pad, mode, fill.imag))


@on_complex("index_put", unchecked=True)
def index_put(g: Call, x: Complex, indices: indexing.Indices, values: Value, accumulate: bool) -> Value:
    return on_parts(lambda old, new: indexing.index_put(g, old, indices, new, accumulate), x, parts_of(g, values))


@on_complex("_to_copy")
def cast(g: Call, x: Value) -> Value:
    require(g.dtype != np.bool_, "a cast of a complex tensor to bool is not supported")
    return x if g.declared.kind == "c" else parts_of(g, x).real


@on_complex("copy")
def copy(g: Call, _: Value, src: Value) -> Value:
    return cast(g, src)
