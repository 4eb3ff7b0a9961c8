"""A convolution engine on a scratchpad, with DMA to main memory, beside a CV32E40P.

Its cycles are those of the RTL that `edgewright hardware` makes of it. Energies are assumed.
"""

from edgewright.describe import (
    Chip, KiB, Memory, MiB, Mmio, OneOf, Sum, Unit, axis, ceildiv, cost, i8, i16, i32, maximum, minimum, sat, shift,
    u, u4, u8, u16, u32, wrap,
)  # fmt: skip
from edgewright.targets import cv32e40p


def engine(pad: Memory, pixels: int, outputs: int, inputs: int, drain: int) -> Unit:
    unit = Unit("engine", Mmio(0x4000_0000, latched=True, depth=2), costs="fitted")
    at, word = pad.addr(), pad.addr(align=4)

    @unit.command()
    def convolve(
        x: at, w: word, y: at, q: word, x_row: u(24), fh: u4, fw: u4, y_row: u(24), sh: u4, sw: u4,
        x_pixel: u16, y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16, oc: u16, low: i16, high: i16,
        zero: i8, fill: i8, top: u4, left: u4, result: OneOf(i32, i8), kind: OneOf("dense", "depthwise"),
    ) -> None:  # fmt: skip
        depthwise = kind == "depthwise"
        r, c, k = axis(oh), axis(ow, lanes=pixels, drain=1), axis(oc, lanes=outputs, drain=drain)
        i, j = axis(fh), axis(fw)
        d = k if depthwise else axis(ic, lanes=inputs)
        X = pad.view(i8, x, (ih, iw, oc if depthwise else ic), (x_row, x_pixel, 1))
        pixel = X.get(r * sh + i - top, c * sw + j - left, d, outside=fill)
        if depthwise:  # the weights of one cycle lie side by side
            W = pad.view(i8, w, (ceildiv(oc, outputs), fh, fw, outputs))
            value = Sum((i, j), pixel * W[k // outputs, i, j, k % outputs])
        else:
            W = pad.view(i8, w, (ceildiv(oc, outputs), fh, fw, ceildiv(ic, inputs), outputs, inputs))
            value = Sum((i, j, d), pixel * W[k // outputs, i, j, d // inputs, k % outputs, d % inputs])
        if result is i8:  # as TFLite scales: each channel has a bias, a multiplier and a shift
            bias, factor, bits = (pad.view(i32, q, (oc, 3))[k, part] for part in range(3))
            value = shift(shift(wrap(i32, value + bias) * factor, 31, "half_up"), bits & 31, "half_away")
            value = sat(i8, minimum(maximum(value + zero, low), high))
        pad.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1))[r, c, k] = wrap(result, value)
        cost(setup=14, pj=0.25)

    return unit


def mover(main: Memory, pad: Memory) -> Unit:
    unit = Unit("dma", Mmio(0x4000_1000, latched=True, depth=4), costs="fitted")

    def direction(name: str, source: Memory, target: Memory) -> None:
        @unit.command(name=name)
        def _(a: source.addr(), b: target.addr(), n: u(24), a_pitch: u32, b_pitch: u32, rows: u16) -> None:
            r, c = axis(rows), axis(n, lanes=8)
            target.view(u8, b, (rows, n), (b_pitch, 1))[r, c] = source.view(u8, a, (rows, n), (a_pitch, 1))[r, c]
            cost(setup=8 + main.latency, pj=0.2)

    direction("fetch", main, pad)
    direction("spill", pad, main)
    return unit


def chip(
    pixels: int = 2,
    outputs: int = 8,
    inputs: int = 4,
    drain: int = 2,
    memory: int = 128 * KiB,
    banks: int | None = None,
    ram: int = 16 * MiB,
    mhz: float = 200,
) -> Chip:
    """The engine has `pixels` × `outputs` × `inputs` multipliers, and scales `drain` sums a cycle.

    `memory` is the scratchpad. Without `banks`, it can give any of its words in one cycle.
    """
    dense, depthwise = pixels * (inputs // 4 + 1) + outputs * inputs // 4, (pixels + 1) * (outputs // 4 + 1)
    words = max(dense, depthwise) + 2 * drain + 4  # for unaligned rows, for the scaling, and for DMA
    main = Memory("ram", ram, width=16, latency=4, pj=10.0, host=0x2000_0000, off_chip=True)
    pad = Memory("memory", memory, width=4 * words, banks=banks, pj=0.5, host=0x1000_0000)
    units = [engine(pad, pixels, outputs, inputs, drain), mover(main, pad)]
    return Chip(cores=cv32e40p.chip().cores, memories=[main, pad], units=units, mhz=mhz, leakage_uw=300)
