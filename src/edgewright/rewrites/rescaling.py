"""TFLite's twice-rounded rescale, in 32-bit operations that give the same integers.

The source form is `shift(shift(x * M, 31, half_up), s, half_away)`, which needs 64 bits. With `high(a, b)`
for the top half of a 32 by 32-bit product, it equals, for the real ranges of x:

- where negative results are clamped away, `(high(x + d, M) + c) >> (s - 1)`. Both roundings are then one
  addition of K before one shift, and d * M ≡ K (mod 2**32) moves the low half of K into the bias.
- otherwise `(h + 2 * sign(h) + c) >> (s + 1)` with `h = high(4 * x, M)`, which keeps one bit to round with.

A channel whose result is the same over its whole range gets M = 0, so a dead one cannot spoil the rest.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgewright.analysis.instructions import Repertoire
from edgewright.analysis.ranges import bounds, points
from edgewright.ir.elements import Array, i32, i64
from edgewright.ir.evaluate import evaluate
from edgewright.ir.primitives import rounded_quotient
from edgewright.ir.scalar import ZERO, Expr, clamp, within
from edgewright.ir.tensors import constant_at
from edgewright.ir.traverse import Linear, rewrite, stored_constants

_MAX_CHANNELS = 1 << 16


@dataclass(frozen=True)
class _Rescale:
    """clamp(rescale(value) + zero, lo, hi)"""

    value: Expr
    product: Expr  # after the first rounding
    multiplier: Expr
    bits: Expr
    zero: int
    lo: int
    hi: int

    @staticmethod
    def at(expr: Expr) -> "_Rescale | None":
        peeled = {"min": i64.hi, "max": i64.lo, "add": 0}
        for op in peeled:
            if expr.op == op and not expr.real and expr.args[1].op == "const":
                expr, peeled[op] = expr.args[0], expr.args[1].lo
        bits = ZERO
        if expr.op == "shift" and expr.attr == "half_away":
            expr, bits = expr.args
        match expr:
            case Expr("shift", (Expr("mul", (value, multiplier)), Expr("const", (), 31)), "half_up"):
                if multiplier.constant and bits.constant and not value.constant and value.fits(i32):
                    return _Rescale(value, expr, multiplier, bits, peeled["add"], peeled["max"], peeled["min"])
        return None


@dataclass(frozen=True)
class _Channel:
    """(high((x + centre) * gain + lead, multiplier) + (sign & sign_mask) + offset) >> bits"""

    centre: int
    gain: int
    lead: int
    multiplier: int
    sign_mask: int
    offset: int
    bits: int


def _channel(form: _Rescale, multiplier: int, bits: int, lo: int, hi: int, one_sided: bool) -> _Channel | None:
    def result(x: int) -> int:
        rounded = rounded_quotient("half_away", rounded_quotient("half_up", x * multiplier, 1 << 31), 1 << bits)
        return int(min(max(rounded + form.zero, form.lo), form.hi))

    if result(lo) == result(hi):
        return _Channel(-((lo + hi) // 2), 1 if one_sided else 4, 0, 0, -2, result(lo) - form.zero, 0)
    gain = 1 << max(multiplier.bit_length() - 31, 0)
    if multiplier < 0 or multiplier % gain:
        return None
    multiplier //= gain
    if not one_sided:
        return _Channel(0, 4 * gain, 0, multiplier, -2 * (bits > 0), 1 + (1 << bits) * (bits > 0), bits + 1)
    addend = (1 << 30) + (1 << (30 + bits))
    if bits == 0:
        gain, addend, bits = 2 * gain, 1 << 31, 1
    twos = multiplier & -multiplier
    modulus = (1 << 32) // twos
    lead = (addend // twos * pow(multiplier // twos, -1, modulus) + modulus // 2) % modulus - modulus // 2
    return _Channel(0, gain, lead, multiplier, 0, (addend - lead * multiplier) >> 32, bits - 1)


def _in_32_bits(form: _Rescale, value: Expr, axes: Sequence[Expr], one_sided: bool) -> Expr | None:
    lo, hi = bounds(form.value, axes)
    columns = (np.ravel(part).tolist() for part in (evaluate(form.multiplier, axes), evaluate(form.bits, axes), lo, hi))
    channels = [_channel(form, *numbers, one_sided) for numbers in zip(*columns)]  # type: ignore[call-arg]
    if None in channels:
        return None

    def column(field: str) -> Array:
        return np.array([getattr(channel, field) for channel in channels]).reshape(lo.shape)

    def constant(values: Array) -> Expr:
        return constant_at("rescale", values, *axes)

    centre, gain, lead, bits = map(column, ("centre", "gain", "lead", "bits"))
    span = int(((lo + centre) * gain + lead).min()), int(((hi + centre) * gain + lead).max())
    if not i32.holds(*span) or bits.max() > 31:
        return None
    operand = (value + constant(centre)) * constant(gain) + constant(lead)
    high = (within(operand, span) * constant(column("multiplier"))) >> 32
    if not one_sided:
        high = high + ((high >> 31) & constant(column("sign_mask")))
    summed = high + constant(column("offset") + (form.zero << bits))
    if summed.fits(i32):
        return clamp(summed >> constant(bits), form.lo, form.hi)
    return clamp(((high + constant(column("offset"))) >> constant(bits)) + form.zero, form.lo, form.hi)


def narrow(root: Expr, axes: Sequence[Expr], repertoire: Repertoire) -> Expr:
    """Rewrite each rescale in `root`, which is evaluated over `axes`, unless the core has an instruction for it."""

    @functools.cache  # nested rescales would each be worked out again for every one around them
    def narrowed(expr: Expr) -> Expr | None:
        form = _Rescale.at(expr)
        if form is None or repertoire.find(form.product):
            return None
        value = rewrite(form.value, narrowed)
        varying = [form.multiplier, form.bits, *stored_constants(form.value)]
        channels = [index for index in axes if any(index in part.free for part in varying)]
        if points(channels) > _MAX_CHANNELS or not (form.multiplier.free | form.bits.free).issubset(channels):
            return None
        product = Linear.of(value * form.multiplier)
        if form.bits is ZERO and not any(n % (1 << 31) for n in (product.offset, *product.terms.values())):
            whole = Linear({term: scale >> 31 for term, scale in product.terms.items()}, product.offset >> 31)
            return clamp(whole.expr + form.zero, form.lo, form.hi)
        one_sided = form.lo >= form.zero or form.value.lo >= 0
        found = _in_32_bits(form, value, channels, True) if one_sided else None
        found = _in_32_bits(form, value, channels, False) if found is None else found
        return None if found is None else within(found, (expr.lo, expr.hi))

    return rewrite(root, narrowed)
