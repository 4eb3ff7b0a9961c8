"""Functions for a command's body beyond arithmetic: curves, tables and seeded noise."""

import zlib
from collections.abc import Callable, Sequence
from numbers import Real

import numpy as np

from edgewright.describe.checks import insist
from edgewright.describe.formats import as_real
from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.describe.tracing import LAUNCH, current
from edgewright.ir import floatmath
from edgewright.ir.elements import Array, u32
from edgewright.ir.scalar import Expr, apply, clamp, const, shift, wrap
from edgewright.ir.tensors import Tensor

_MOST_ENTRIES = 1 << 16
_SPREAD = 147.80  # of the sum of four random bytes
_SIGMA_BITS = 20


def _curve(function: Callable[[Expr], Expr]) -> Callable[[Value], Symbol]:
    """Its argument is marked, so that the matcher can tell that from the arithmetic inside."""
    return lambda value: Symbol(function(apply("late", as_real(value))))


exp, sigmoid, sqrt, tanh = map(_curve, (floatmath.exp, floatmath.sigmoid, floatmath.sqrt, floatmath.tanh))


def lookup(values: Sequence[float] | Array, index: Value) -> Symbol:
    """An entry of a fixed table. An index beyond it gives the nearer end."""
    listed = list(values) if isinstance(values, list | tuple | range | np.ndarray) else []
    sound = 1 <= len(listed) <= _MOST_ENTRIES and all(isinstance(value, Real) for value in listed)
    (position,) = unwrap(index)
    insist(sound and not position.real, f"lookup takes a list of up to {_MOST_ENTRIES:,} numbers, and an integer")
    return Symbol(Tensor.holding("table", np.array(listed))[clamp(position, 0, len(listed) - 1)])


def bit_length(value: Value) -> Symbol:
    (expr,) = unwrap(value)
    insist(expr.fits(u32), "bit_length takes an unsigned integer of up to 32 bits")
    return Symbol(32 - apply("clz", expr))


def launch() -> Symbol:
    """The number of commands since the chip started: a key for noise that is new each time."""
    current("launch()")
    return Symbol(LAUNCH)


def noise(name: str, sigma: Value, key: Sequence[Value]) -> Symbol:
    """A nearly normal integer with a mean of 0. The same name and key always give the same draw."""
    insist(isinstance(name, str) and isinstance(key, list | tuple), 'write noise("read", sigma, key=(seed, row))')
    parts, spread = unwrap(*key), unwrap(sigma)[0]
    sized = 0 <= spread.attr < 1 << 24 if spread.op == "const" else spread.fits(u32)
    insist(sized and not any(part.real for part in parts), "sigma is from 0 to 2**24, and a key is made of integers")
    state = const(zlib.crc32(name.encode()))
    for number, part in enumerate(parts):
        state = state + wrap(u32, part) * (zlib.crc32(bytes([number % 256])) >> 6 | 1)
    state = wrap(u32, state)
    for bits, factor in (16, 0x21F0_AAAD), (15, 0x735A_2D97):
        state = wrap(u32, (state ^ state >> bits) * factor)
    state = state ^ state >> 15
    draw = sum((state >> bits & 255 for bits in (0, 8, 16, 24)), const(-510))
    step = (1 << _SIGMA_BITS) / _SPREAD
    scale = round(spread.attr * step) if spread.op == "const" else spread * round(step)
    return Symbol(shift(draw * scale, _SIGMA_BITS, "half_up"))
