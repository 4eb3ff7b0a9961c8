"""Analog compute-in-memory in SRAM, beside a CV32E40P: ternary cells, noisy sums, and converters that clip.

The array of 1152 by 512 ternary cells, the 7-bit inputs and the 6-bit outputs are DIANA's. The noise, and the scaling
of each window by its largest input, are the defaults of IBM's aihwkit. The rest is our own, and energies are assumed.
"""

from edgewright.describe import (
    Chip, Max, Memory, MiB, Mmio, OneOf, Sum, Unit, approx, axis, ceildiv, cost, i, i8, i16, i32, launch, lookup,
    maximum, minimum, noise, require, sat, shift, u, u4, u8, u16, u32,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core, rescaled

ROWS, COLUMNS, FULL = 1152, 512, 127
SLICES = 11  # cells worth 1, 2, 4, 8 and seven times 16: in binary, the top column's noise would count 64 times
STEPS = [round(2 ** (n / 3)) for n in range(32)]  # of the ADC, at each gain
NOISE, ENERGY = (100, 140, 200, 280), (100, 75, 55, 40)  # percent, as the voltage falls


def array(
    ram: Memory, adc: int = 6, sigma: float = 0.06, seed: int = 0, base: int = 0x4000_0400
) -> tuple[Unit, Memory]:
    unit = Unit("array", Mmio(base, latched=True, depth=2))
    cells = Memory("trits", ROWS * COLUMNS // 4, width=1 << 16, pj=0.001)

    @unit.command(on="write")
    def load(source: ram.addr(), to: cells.addr(), n: u32) -> None:
        byte = axis(n, lanes=ram.width)
        cells.view(u8, to, (n,))[byte] = ram.view(u8, source, (n,))[byte]
        cost(setup=10)

    @unit.command(on="sum")
    def convolve(
        x: ram.addr(), w: cells.addr(), y: ram.addr(), q: ram.addr(align=4), x_row: u(24), fh: u4, fw: u4,
        y_row: u(24), sh: u4, sw: u4, x_pixel: u16, y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16, oc: u16,
        low: i16, high: i16, zero: i16, fill: u8, top: u4, left: u4, gain: u(5), undervolt: u(2),
        result: OneOf(i32, u8, i8),
    ) -> None:  # fmt: skip
        require(fh * fw * ic <= ROWS, f"a sum has at most {ROWS} terms")
        require(oc <= COLUMNS // SLICES, f"the array holds {COLUMNS // SLICES} channels side by side")
        r, c, k, s = axis(oh), axis(ow), axis(oc, lanes=COLUMNS // SLICES), axis(SLICES, lanes=SLICES)
        window = a, b, d = axis(fh, lanes=15), axis(fw, lanes=15), axis(ic, lanes=ROWS)
        X = ram.view(u8, x, (ih, iw, ic), (x_row, x_pixel, 1))
        pixel = X.get(r * sh + a - top, c * sw + b - left, d, outside=fill)
        trit = maximum(cells.view(i(2), w, (oc, SLICES, fh, fw, ic))[k, s, a, b, d], -1)

        peak, step, worth = maximum(Max(window, pixel), 1), lookup(STEPS, gain), 1 << minimum(s, 4)
        column = Sum(window, (pixel * FULL + peak // 2) // peak * trit)
        spread = lookup([round(16 * sigma * FULL * percent / 100) for percent in NOISE], undervolt)
        sensed = 16 * column + noise("read", spread, key=(seed, launch(), r, c, k, s))
        digital = Sum(s, sat(i(adc), (sensed + 8 * step) // (16 * step)) * worth) * step
        total = approx(Sum(window, pixel * Sum(s, trit * worth)), shift(digital * peak * 516, 16, "half_up"))
        Y = ram.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1))
        Y[r, c, k] = rescaled(total, result, ram.view(i32, q, (oc, 3)), k, zero, low, high)
        moved = ceildiv(fh * fw * ic + oc * result.bits // 8, ram.width)
        cost(setup=12, cycles=oh * ow * (6 + moved), pj=0.003, percent=lookup(ENERGY, undervolt))

    return unit, cells


def chip(ram: int = 2 * MiB, adc: int = 6, sigma: float = 0.06, seed: int = 0, mhz: float = 200) -> Chip:
    """`sigma` is a column's noise, as a share of what one full input gives through one cell."""
    main = Memory("ram", ram, width=64, pj=0.7, host=0x2000_0000)
    unit, cells = array(main, adc, sigma, seed)
    return beside_a_core([main, cells], [unit], mhz, leakage_uw=500)
