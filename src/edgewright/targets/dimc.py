"""Digital compute-in-memory beside a CV32E40P: stationary weights in SRAM, inputs a bit at a time, exact sums.

The macro's 128 rows and columns of bytes, and one input bit a cycle, are those of ZigZag's example. The banks, the
commands, the skipping of empty bit planes and all energies are our own.
"""

from edgewright.describe import (
    Chip, KiB, Max, Memory, MiB, Mmio, OneOf, Sum, Unit, axis, bit_length, ceildiv, cost, i8, i16, i32, u, u4, u8,
    u16, u32,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core, rescaled

SIDE = 128


def macro(ram: Memory, cells: Memory) -> Unit:
    unit = Unit("macro", Mmio(0x4000_0000, latched=True, depth=2))

    @unit.command(on="write")
    def load(source: ram.addr(), to: cells.addr(), n: u32) -> None:
        byte = axis(n, lanes=ram.width)
        cells.view(u8, to, (n,))[byte] = ram.view(u8, source, (n,))[byte]
        cost(setup=10)

    @unit.command(on="sum")
    def convolve(
        x: ram.addr(), w: cells.addr(), y: ram.addr(), q: ram.addr(align=4), x_row: u(24), fh: u4, fw: u4,
        y_row: u(24), sh: u4, sw: u4, x_pixel: u16, y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16, oc: u16,
        low: i16, high: i16, zero: i16, fill: u8, top: u4, left: u4, result: OneOf(i32, u8, i8),
    ) -> None:  # fmt: skip
        r, c, k = axis(oh), axis(ow), axis(oc, lanes=SIDE)
        window = i, j, d = axis(fh, lanes=15), axis(fw, lanes=15), axis(ic, lanes=SIDE)
        X = ram.view(u8, x, (ih, iw, ic), (x_row, x_pixel, 1))
        pixel = X.get(r * sh + i - top, c * sw + j - left, d, outside=fill)
        total = Sum(window, pixel * cells.view(i8, w, (oc, fh, fw, ic))[k, i, j, d])
        Y = ram.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1))
        Y[r, c, k] = rescaled(total, result, ram.view(i32, q, (oc, 3)), k, zero, low, high)

        # Each bank that a window touches takes a cycle for each bit of its largest input.
        terms, planes = fh * fw * ic, Sum((r, c), bit_length(Max(window, pixel)))
        banks, moved = ceildiv(terms, SIDE) * ceildiv(oc, SIDE), ceildiv(terms + oc * result.bits // 8, ram.width)
        cost(setup=12, cycles=planes * banks + oh * ow * moved, pj=0.05)

    return unit


def chip(ram: int = 2 * MiB, cells: int = 128 * KiB, mhz: float = 200) -> Chip:
    main = Memory("ram", ram, width=64, pj=0.7, host=0x2000_0000)
    weights = Memory("cells", cells, width=SIDE * SIDE, pj=0.001)
    return beside_a_core([main, weights], [macro(main, weights)], mhz, leakage_uw=500)
