"""Rounding rules and odd widths, spelled out in the operations that C and processors have.

Afterwards a shift rounds down, a division and a float conversion cut toward zero, `mod` has no negative
operand, and only 32-bit and 64-bit signed `wrap`s remain.
"""

from edgewright.ir.elements import Element, i32, i64
from edgewright.ir.primitives import Rounding
from edgewright.ir.scalar import (
    Expr,
    apply,
    clamp,
    const,
    divide,
    equal,
    maximum,
    minimum,
    to_float,
    to_integer,
    where,
    within,
    wrap,
)  # fmt: skip
from edgewright.ir.traverse import rewrite

_ROUNDER_BITS, _INFINITY_BITS = 0x4B40_0000, 0x7F80_0000


def expand(root: Expr) -> Expr:
    return rewrite(root, after=spelled_out)


def spelled_out(expr: Expr) -> Expr:
    """One operation, with its operands as they are."""
    match expr:
        case Expr("shift", (value, bits), rounding):
            spelled = _shift(value, bits, rounding)
        case Expr("divide", (value, divisor), rounding):
            spelled = _divide(value, divisor, rounding)
        case Expr("mod", (value, divisor)) if value.lo < 0:
            spelled = value - _divide(value, divisor, "floor") * divisor
        case Expr("round", (value,), (rounding, lo, hi)):
            spelled = _round(value, rounding, lo, hi)
        case Expr("wrap" | "within", (value,)) if (
            expr.fits(i32) and _is_wide_ring(value) and expr.attr in (i32, (expr.lo, expr.hi))
        ):
            spelled = _low_word(value)
        case Expr("wrap", (value,), element):
            spelled = _wrap(value, element)
        case _:
            return expr
    return within(spelled, (expr.lo, expr.hi))


def _is_wide_ring(expr: Expr) -> bool:
    return expr.op in ("add", "sub", "mul") and not expr.real and not expr.fits(i32)


def _low_word(root: Expr) -> Expr:
    """The low 32 bits of sums and products need only those of their operands."""
    done: dict[Expr, Expr] = {}

    def low(expr: Expr) -> Expr:
        if expr not in done:
            inner = _is_wide_ring(expr) and not expr.constant
            done[expr] = wrap(i32, apply(expr.op, *map(low, expr.args)) if inner else expr)
        return done[expr]

    return low(root)


def is_modular(expr: Expr) -> bool:
    """Whether it is one operation on 32-bit integers that may wrap."""
    wraps = expr.op == "wrap" and expr.attr == i32 and _is_wide_ring(expr.args[0])
    return wraps and all(operand.fits(i32) for operand in expr.args[0].args)


def _shift(value: Expr, bits: Expr, rounding: Rounding) -> Expr:
    if rounding == "floor":
        return value >> bits
    half, any_lost = (1 << bits) >> 1, minimum(bits, 1)
    nudge = {
        "zero": where(value < 0, (1 << bits) - 1, 0),
        "half_up": half,
        "half_away": half - ((value < 0) & any_lost),
        "half_even": half - (~(value >> bits) & any_lost),
    }
    return (value + nudge[rounding]) >> bits


def _divide(value: Expr, divisor: Expr, rounding: Rounding) -> Expr:
    match rounding:
        case "zero":
            return divide(value, divisor, "zero")
        case "floor":
            return divide(value - where(value < 0, divisor - 1, 0), divisor, "zero")
        case "half_away":
            return divide(value + where(value < 0, -(divisor >> 1), divisor >> 1), divisor, "zero")
    nearest = _divide(value * 2 + divisor, divisor * 2, "floor")
    tie = equal(nearest * divisor * 2, value * 2 + divisor)
    return nearest if rounding == "half_up" else nearest - (tie & nearest)


def _round(value: Expr, rounding: Rounding, lo: int, hi: int) -> Expr:
    if rounding == "half_even" and max(-lo, hi) < 1 << 22:
        # Adding 1.5 * 2**23 leaves the rounded value in the low bits: one float operation, which matters in software.
        bits = apply("bits", value + 1.5 * 2**23)
        return clamp(where(bits > _INFINITY_BITS, 0, maximum(bits, 0)) - _ROUNDER_BITS, lo, hi)
    limited = minimum(maximum(const(float(lo)), value), float(hi))  # in this order, NaN gives lo
    whole = to_integer(limited, "zero", lo, hi)
    rest = limited - to_float(whole)
    up, down = {
        "zero": (const(0), const(0)),
        "floor": (const(0), rest < 0.0),
        "half_up": (rest >= 0.5, rest < -0.5),
        "half_away": (rest >= 0.5, rest <= -0.5),
        "half_even": ((rest > 0.5) | (equal(rest, 0.5) & whole), (rest < -0.5) | (equal(rest, -0.5) & whole)),
    }[rounding]
    return whole + up - down


def _wrap(value: Expr, element: Element) -> Expr:
    if element in (i32, i64):
        return wrap(element, value)
    low_bits = value & ((1 << element.bits) - 1)
    return (low_bits ^ -element.lo) + element.lo if element.signed else low_bits
