"""Resistive crossbars beside a CV32E40P, programmed once at boot. Weights are differences of conductances, which drift.

The tiles of 512 by 512 cells, the converters and the read noise are the defaults of IBM's aihwkit. So are its fits of
the cells' spread after a second and after a day, and of their drift. The rest is our own, and costs are assumed.
"""

import math
from typing import Any

import numpy as np

from edgewright.describe import (
    Chip, Max, Memory, MiB, Mmio, OneOf, Sum, Unit, approx, axis, ceildiv, cost, i, i8, i16, i32, launch,
    lookup, maximum, minimum, noise, require, sat, shift, u, u4, u8, u16,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core, rescaled

SIDE, FULL, DAY, FINE = 512, 127, 86_400, 16  # a conductance is held in sixteenths of a level
MICROSIEMENS = 40  # of the highest level
AFTER_A_SECOND, AFTER_A_DAY = (0.348, 16.030, -43.853, 45.393, -16.815), (0.701, 22.086, -50.773, 47.095, -16.458)
STEPS = [round(2 ** (3 + n / 3)) for n in range(32)]  # of the ADC, at each gain


def crossbars(ram: Memory, cells: Memory, pairs: int, age: float, seed: int) -> Unit:
    unit, levels = Unit("crossbars", Mmio(0x4000_0000, latched=True, depth=2)), -(-128 // pairs)
    per_microsiemens, shares = FINE * levels / MICROSIEMENS, np.linspace(0, 1, levels + 1)
    early, late = (np.polyval(fit[::-1], shares) * per_microsiemens for fit in (AFTER_A_SECOND, AFTER_A_DAY))
    relaxed = np.sqrt(np.maximum(late**2 - early**2, 0) * math.log(max(age, 1)) / math.log(DAY))
    sunk = round(0.089 * math.log(max(age, 1)) * per_microsiemens)

    def within_a_tile(at: Any, rows: Any, columns: Any) -> None:
        require((at % SIDE + columns <= SIDE) & (at // SIDE % SIDE + rows <= SIDE), "a block lies within one tile")

    @unit.command()
    def program(source: ram.addr(), to: cells.addr(), rows: u16, n: u16, pitch: u16) -> None:
        within_a_tile(to, rows, n)
        r, c = axis(rows), axis(n, lanes=SIDE)
        cells.view(u8, to, (rows, n), (SIDE, 1))[r, c] = ram.view(u8, source, (rows, n), (pitch, 1))[r, c]
        cost(cycles=2000 * rows, pj=50)

    @unit.command()
    def convolve(
        x: ram.addr(), w: cells.addr(), y: ram.addr(), q: ram.addr(align=4), x_row: u(24), fh: u4, fw: u4,
        y_row: u(24), sh: u4, sw: u4, x_pixel: u16, y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16, oc: u16,
        low: i16, high: i16, zero: i16, fill: u8, top: u4, left: u4, gain: u(5),
        result: OneOf(i32, u8, i8, "added"),
    ) -> None:  # fmt: skip
        require((fh * fw * ic <= SIDE) & (oc <= SIDE // (2 * pairs)), "a sum and its channels fit one tile")
        within_a_tile(w, fh * fw * ic, 2 * pairs * oc)
        r, c, k = axis(oh), axis(ow), axis(oc, lanes=SIDE // (2 * pairs))
        window = a, b, d = axis(fh, lanes=15), axis(fw, lanes=15), axis(ic, lanes=SIDE)
        p, steps = axis(2 * pairs, lanes=2 * pairs), (fw * ic * SIDE, ic * SIDE, SIDE, 2 * pairs, 1)
        X = ram.view(u8, x, (ih, iw, ic), (x_row, x_pixel, 1))
        pixel = X.get(r * sh + a - top, c * sw + b - left, d, outside=fill)
        level, sign = (
            minimum(cells.view(u8, w, (fh, fw, ic, oc, 2 * pairs), steps)[a, b, d, k, p], levels),
            1 - p % 2 * 2,
        )

        # A cell's errors are keyed by its place, so they are the same at every reading.
        key = seed, w + sum(index * step for index, step in zip((a, b, d, k, p), steps))
        programmed = FINE * level + noise("program", lookup(np.rint(early).astype(int), level), key)
        aged = maximum(programmed - sunk + noise("relax", lookup(np.rint(relaxed).astype(int), level), key), 0)
        peak, step = maximum(Max(window, pixel), 1), FINE * lookup(STEPS, gain)
        column = Sum(window, (pixel * FULL + peak // 2) // peak * Sum(p, aged * sign))
        sensed = column + noise("read", 0.06 * FULL * FINE * levels, key=(seed, launch(), r, c, k))
        digital = sat(i(9), (sensed + step // 2) // step) * step
        total = approx(Sum(window, pixel * Sum(p, level * sign)), shift(digital * peak * 516, 20, "half_up"))
        Y = ram.view(i32 if result == "added" else result, y, (oh, ow, oc), (y_row, y_pixel, 1))
        if result == "added":
            Y[r, c, k] += total
        else:
            Y[r, c, k] = rescaled(total, result, ram.view(i32, q, (oc, 3)), k, zero, low, high)
        moved = ceildiv(fh * fw * ic + oc * Y.dtype.bits // 8, ram.width)
        cost(setup=12, cycles=oh * ow * (8 + ceildiv(oc, 32) + moved), pj=0.004)

    return unit


def chip(
    ram: int = 12 * MiB, tiles: int = 32, pairs: int = 8, age: float = 1, endurance: int = 100_000, seed: int = 0,
    mhz: float = 200,
) -> Chip:  # fmt: skip
    """A weight is spread over so many `pairs` of cells. `age` is the seconds since they were programmed."""
    main = Memory("ram", ram, width=64, pj=0.7, host=0x2000_0000)
    cells = Memory(
        "cells", tiles * SIDE**2, width=1 << 16, pj=0, resident=True, tiles=(SIDE, SIDE), endurance=endurance
    )
    return beside_a_core([main, cells], [crossbars(main, cells, pairs, age, seed)], mhz, leakage_uw=300)
