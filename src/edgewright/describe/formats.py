"""Number formats of a chip's own. A view of one holds codes, and a command's body sees their values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

from edgewright.describe.checks import insist, is_count
from edgewright.describe.symbols import Symbol, Value, unwrap
from edgewright.describe.tracing import approx, of_fields
from edgewright.ir.codes import Coding
from edgewright.ir.scalar import ZERO, Expr, const, lift

_MOST_VALUES, _MOST_BITS = 1 << 12, 24


@dataclass(frozen=True)
class Scaled:
    coding: Coding
    exponent: Expr = ZERO

    def scaled(self, exponent: Value) -> "Scaled":
        """The same codes, worth 2**`exponent` times as much. The compiler sets a field to suit the data."""
        return Scaled(self.coding, self.exponent + of_fields(exponent, "a format's exponent"))


def Format(values: Iterable[float]) -> Scaled:
    """Code n stands for the nth of `values`."""
    listed = list(values) if isinstance(values, Iterable) else []
    insist(2 <= len(listed) <= _MOST_VALUES, f"Format takes the value of each code in turn, for 2 to {_MOST_VALUES:,}")
    sound = all(isinstance(v, Real) and math.isfinite(v) and (v == 0 or 1e-30 < abs(v) < 1e30) for v in listed)
    insist(sound and len(set(listed)) > 1, "a format's values differ, and are 0 or of a size from 1e-30 to 1e30")
    return Scaled(Coding((len(listed) - 1).bit_length(), tuple(map(float, listed))))


def Fixed(bits: int, fraction: int) -> Scaled:
    """Signed integers of `bits` bits, of which `fraction` lie after the point."""
    insist(is_count(bits, 2, _MOST_BITS) and is_count(fraction, -32, 32), f"Fixed has 2 to {_MOST_BITS} bits in all")
    return Scaled(Coding(bits), const(-fraction))


def as_real(value: Value) -> Expr:
    expr = lift(unwrap(value)[0], real=True)
    insist(expr.real, "a format holds real values, and this is an integer: choose with where(condition, 1.0, 0.0)")
    return expr


def nearest(format: Scaled, value: Value) -> Symbol:
    """`value`, which the hardware rounds to a format. A store to a view of one rounds by itself."""
    insist(isinstance(format, Scaled), "the format comes first, as in nearest(Fixed(20, 14), value)")
    ideal, coding = as_real(value), format.coding
    return approx(Symbol(ideal), Symbol(coding.decode(coding.encode(ideal, format.exponent), format.exponent)))
