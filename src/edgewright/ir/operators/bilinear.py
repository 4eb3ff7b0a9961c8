"""TFLite's bilinear resizing of stored integers, and where any of its resizes samples the input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from edgewright.ir.elements import Array, u8
from edgewright.ir.kernel import Statement, compute
from edgewright.ir.operators.base import Operand, Operator, Shape, require
from edgewright.ir.scalar import Expr, shift, to_float, to_integer, within
from edgewright.ir.tensors import constant_at

Alignment = Literal["start", "corners", "centres"]
_FRACTION_BITS = 10


def spans(old: int, new: int, alignment: Alignment) -> tuple[int, int]:
    """The lengths whose ratio is the step between samples."""
    return (old - 1, new - 1) if alignment == "corners" and new > 1 else (old, new)


def neighbours(old: int, new: int, alignment: Alignment) -> tuple[Array, Array, Array]:
    """For each result: the elements before and after it, and its distance from the first, worked out in float32."""
    (length, steps), half = spans(old, new, alignment), np.float32(0.5 * (alignment == "centres"))
    place = (np.arange(new, dtype=np.float32) + half) * (np.float32(length) / np.float32(steps)) - half
    before, after = (np.clip(rounded(place), 0, old - 1) for rounded in (np.floor, np.ceil))
    return before.astype(np.int32), after.astype(np.int32), place - before


def _fixed_neighbours(old: int, new: int, alignment: Alignment) -> tuple[Array, Array, Array]:
    (length, steps), one = spans(old, new, alignment), 1 << _FRACTION_BITS
    step = (length * one + steps // 2) // steps
    # The step's rounding adds up, and can carry the last samples past the end.
    place = np.clip(np.arange(new) * step + (step // 2 - one // 2) * (alignment == "centres"), 0, (old - 1) * one)
    return place // one, -(-place // one), place % one


@dataclass(frozen=True)
class Bilinear(Operator):
    """Resizes [batch, height, width, channels]: int8 and int16 with 10 fraction bits, and uint8 through floats."""

    name = "bilinear"
    size: tuple[int, int]
    alignment: Alignment

    def shape(self, *inputs: Operand) -> Shape:
        (x,) = inputs
        require(x.rank == 4, f"{x} must have 4 dimensions")
        return (x.shape[0], *self.size, x.shape[3])

    def define(self, out: Operand, *inputs: Operand) -> list[Statement]:
        (x,), element = inputs, out.element
        require(x.element == element and element.bits <= 16 and not element.real, f"{x} cannot be resized to {out}")
        sample = neighbours if element == u8 else _fixed_neighbours
        rows, columns = (sample(old, new, self.alignment) for old, new in zip(x.shape[1:3], self.size))

        def value(n: Expr, row: Expr, column: Expr, c: Expr) -> Expr:
            top, bottom, down = (constant_at("rows", table, row) for table in rows)
            left, right, across = (constant_at("columns", table, column) for table in columns)
            a, b, p, q = (x[n, y, z, c] for z in (left, right) for y in (top, bottom))
            if element == u8:
                a, b, p, q = map(to_float, (a, b, p, q))
                up, back = 1.0 - down, 1.0 - across
                return to_integer(
                    a * up * back + b * down * back + p * up * across + q * down * across + 0.5, "zero", 0, 255
                )
            first, second = (_between(start, end, down) for start, end in ((a, b), (p, q)))
            return shift(_between(first, second, across), 2 * _FRACTION_BITS, "half_away")

        return [compute(out.tensor, value)]


def _between(start: Expr, end: Expr, fraction: Expr) -> Expr:
    raised = start << _FRACTION_BITS
    return within(raised + (end - start) * fraction, (raised.lo, raised.hi))
