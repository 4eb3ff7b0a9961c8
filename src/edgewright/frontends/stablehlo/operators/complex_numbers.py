"""Complex tensors, which are held as a real and an imaginary part, and the Fourier transforms."""

from collections.abc import Callable
from functools import partial

import numpy as np

from edgewright.frontends.algebra import Algebra, Tensor, fourier
from edgewright.frontends.algebra.movement import selected, stacked
from edgewright.frontends.stablehlo.bodies import function_of
from edgewright.frontends.stablehlo.node import Converter, Node, converts
from edgewright.frontends.stablehlo.values import Complex, Real, Value, each, extent, real, spread, whole
from edgewright.ir.operators.base import require

_BY_PARTS = {
    *("add", "subtract", "negate", "select", "reshape", "transpose", "broadcast", "broadcast_in_dim", "slice", "pad"),
    *("concatenate", "reverse", "gather", "dynamic_slice", "dynamic_update_slice", "dynamic_broadcast_in_dim"),
    *("dynamic_reshape", "dynamic_pad", "dynamic_gather", "real_dynamic_slice"),
}
_BY_PARTS_IF_LINEAR = frozenset(["reduce", "reduce_window", "scatter"])
_PRODUCTS = frozenset(["multiply", "dot", "dot_general", "convolution"])


def _part(node: Node, name: str) -> list[Value]:
    return [getattr(x, name) if isinstance(x, Complex) else x for x in node.operands]


def _one(result: Value | list[Value]) -> Real:
    return real(result[0] if isinstance(result, list) else result)


def _mapped(g: Algebra, function: str, *operands: Value | float) -> Real:
    values = (np.array(x, np.float32) if isinstance(x, float) else x for x in operands)
    return each(g, partial(g.map, function), *values)


def _product(g: Algebra, times: Callable[[Real, Real], Real], a: Complex, b: Complex) -> Complex:
    return Complex(
        _mapped(g, "sub", times(a.real, b.real), times(a.imag, b.imag)),
        _mapped(g, "add", times(a.real, b.imag), times(a.imag, b.real)),
    )


def _scaled(g: Algebra, function: str, z: Complex, factor: Value | float) -> Complex:
    return Complex(_mapped(g, function, z.real, factor), _mapped(g, function, z.imag, factor))


def _squared_size(g: Algebra, z: Complex) -> Real:
    return _mapped(g, "add", _mapped(g, "mul", z.real, z.real), _mapped(g, "mul", z.imag, z.imag))


def _unit(g: Algebra, z: Complex) -> tuple[Complex, Real]:
    """`z` over its larger part, whose squares cannot overflow or vanish, and that part."""
    larger = _mapped(g, "max", _mapped(g, "abs", z.real), _mapped(g, "abs", z.imag))
    larger = _mapped(g, "min", _mapped(g, "max", larger, 2.0**-126), 2.0**127)
    return _scaled(g, "div", z, larger), larger


def _size(g: Algebra, z: Complex) -> Real:
    unit, larger = _unit(g, z)
    return _mapped(g, "mul", _mapped(g, "sqrt", _squared_size(g, unit)), larger)


def _quotient(g: Algebra, a: Complex, b: Complex) -> Complex:
    unit, larger = _unit(g, b)
    above = _product(g, partial(_mapped, g, "mul"), a, Complex(unit.real, _mapped(g, "neg", unit.imag)))
    return _scaled(g, "div", above, _mapped(g, "mul", _squared_size(g, unit), larger))


def _polar(g: Algebra, size: Real, angle: Real) -> Complex:
    return _scaled(g, "mul", Complex(_mapped(g, "cos", angle), _mapped(g, "sin", angle)), size)


def _exponential(g: Algebra, z: Complex) -> Complex:
    return _polar(g, _mapped(g, "exp", z.real), z.imag)


def _logarithm(g: Algebra, z: Complex) -> Complex:
    return Complex(_mapped(g, "log", _size(g, z)), _mapped(g, "atan2", z.imag, z.real))


def _root(g: Algebra, z: Complex) -> Complex:
    return _polar(g, _mapped(g, "sqrt", _size(g, z)), _mapped(g, "mul", _mapped(g, "atan2", z.imag, z.real), 0.5))


def _sign(g: Algebra, z: Complex) -> Complex:
    return _scaled(g, "div", z, _mapped(g, "max", _size(g, z), 2.0**-126))


def _compared(node: Node, a: Complex, b: Complex) -> Real:
    node.ignore("compare_type")
    direction = node.choice("comparison_direction")
    require(direction in ("EQ", "NE"), "complex numbers have no order")
    same = _mapped(node, "and", _mapped(node, "equal", a.real, b.real), _mapped(node, "equal", a.imag, b.imag))
    return same if direction == "EQ" else _mapped(node, "not", same)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "abs": _size,
    "compare": _compared,
    "divide": _quotient,
    "exponential": _exponential,
    "log": _logarithm,
    "sign": _sign,
    "sqrt": _root,
}


def on_complex(node: Node, converter: Converter) -> Value | list[Value]:
    """An operation with a complex operand. Converters that are not named here take it as it is, or refuse it."""
    kind = node.op.name.removeprefix("stablehlo.")
    linear = kind in _BY_PARTS_IF_LINEAR and function_of(node, node.op.regions[0]) is not None
    if kind in _BY_PARTS or linear:
        return Complex(*(_one(converter(node.on(_part(node, name)))) for name in ("real", "imag")))
    if kind == "convert":
        return (
            node.operands[0] if node.op.result_types[0].dtype.kind == "c" else converter(node.on(_part(node, "real")))
        )
    if kind in _PRODUCTS:
        a, b = (x if isinstance(x, Complex) else Complex(real(x), _zeros_like(node, x)) for x in node.operands)
        return _product(node, lambda x, y: _one(converter(node.on([x, y]))), a, b)
    return _FUNCTIONS[kind](node, *node.operands) if kind in _FUNCTIONS else converter(node)


def _zeros_like(g: Algebra, x: Value) -> Real:
    return spread(g, np.zeros((), np.float32), extent(x))


@converts("complex", elementwise=True)
def pair(node: Node) -> Value:
    return Complex(*map(real, node.operands))


@converts("real", elementwise=True)
def real_part(node: Node) -> Value:
    return _part(node, "real")[0]


@converts("imag", elementwise=True)
def imaginary_part(node: Node) -> Value:
    (z,) = node.operands
    return z.imag if isinstance(z, Complex) else _zeros_like(node, z)


@converts("fft")
def fft(node: Node) -> Value:
    """Over the last axes. A real transform is real along the very last."""
    (x,), kind, lengths = node.operands, node.choice("fft_type"), node.integers("fft_length")
    last = len(extent(x)) - 1
    z: Tensor
    if isinstance(x, Complex):
        z = stacked(node, [whole(node, x.real), whole(node, x.imag)], -1)
    else:
        z = fourier.rfft(node, whole(node, x), last, lengths[-1])
    for axis in range(last + 1 - len(lengths), last + (kind in ("FFT", "IFFT"))):
        z = fourier.fft(node, z, axis, inverse=kind.startswith("I"))
    if kind == "IRFFT":
        return fourier.irfft(node, z, last, lengths[-1])
    return Complex(selected(node, z, -1, 0), selected(node, z, -1, 1))
