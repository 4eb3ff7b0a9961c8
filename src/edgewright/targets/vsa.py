"""A vector unit whose lanes can also be chained into a systolic array, beside a CV32E40P.

Only the idea is published, as VSA. The commands, the shape, the cycles and the energies are our own.
"""

from edgewright.describe import (
    Chip, Memory, MiB, Mmio, OneOf, Sum, Unit, axis, ceildiv, cost, i8, i16, i32, u, u4, u16,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core, rescaled


def lanes(ram: Memory, side: int) -> Unit:
    unit = Unit("lanes", Mmio(0x4000_0000, latched=True, depth=2))

    def mode(name: str, kinds: tuple[str, ...]) -> None:
        @unit.command(name=name)
        def _(
            x: ram.addr(), w: ram.addr(), y: ram.addr(), q: ram.addr(align=4), x_row: u(24), fh: u4, fw: u4,
            y_row: u(24), sh: u4, sw: u4, x_pixel: u16, y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16,
            oc: u16, low: i16, high: i16, zero: i8, fill: i8, top: u4, left: u4, result: OneOf(i32, i8),
            kind: OneOf(*kinds),
        ) -> None:  # fmt: skip
            # As an array, pixels flow along its rows and weights down its columns, so each byte serves `side` lanes.
            # As vectors, every lane has a channel, and takes its own weight from memory.
            systolic, depthwise = name == "systolic", kind == "depthwise"
            k = axis(oc, lanes=side if systolic else side * side)
            r, c, i, j = axis(oh), axis(ow, lanes=side if systolic else 1), axis(fh), axis(fw)
            d = k if depthwise else axis(ic)
            X = ram.view(i8, x, (ih, iw, oc if depthwise else ic), (x_row, x_pixel, 1))
            pixel = X.get(r * sh + i - top, c * sw + j - left, d, outside=fill)
            weight = ram.view(i8, w, (fh, fw, 1 if depthwise else ic, oc))[i, j, 0 if depthwise else d, k]
            total = Sum((i, j) if depthwise else (i, j, d), pixel * weight)
            Y = ram.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1))
            Y[r, c, k] = rescaled(total, result, ram.view(i32, q, (oc, 3)), k, zero, low, high)
            terms = fh * fw * (1 if depthwise else ic)
            if systolic:  # each block of results also fills and drains the array
                cost(setup=16, cycles=ceildiv(oh * ow, side) * ceildiv(oc, side) * (terms + 2 * side), pj=0.25)
            else:
                cost(setup=8, pj=0.25)

    mode("vector", ("dense", "depthwise"))
    mode("systolic", ("dense",))
    return unit


def chip(ram: int = 2 * MiB, side: int = 8, mhz: float = 200) -> Chip:
    main = Memory("ram", ram, width=2 * side, pj=0.7, host=0x2000_0000)
    return beside_a_core([main], [lanes(main, side)], mhz, leakage_uw=300)
