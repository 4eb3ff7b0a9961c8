"""A hybrid after FiBHA, beside a CV32E40P: the first layers in a pipeline of own engines, the rest on shared ones.

The compiler shares the multipliers out, so the RTL that `edgewright hardware` makes of it suits one model's shapes.
Its cycles are those of that RTL. Energies are assumed.
"""

from edgewright.describe import (
    Chip, KiB, Memory, MiB, Mmio, OneOf, Pool, Sum, Unit, axis, cost, i8, i16, i32, maximum, minimum, runs_on, sat,
    shift, u, u4, u8, u16, u32, wrap,
)  # fmt: skip
from edgewright.targets import cv32e40p


def engines(main: Memory, pad: Memory, pool: Pool) -> Unit:
    unit, at = Unit("engine", Mmio(0x4000_0000, latched=True, depth=8), costs="fitted", engines=pool), pad.addr()

    def direction(name: str, source: Memory, target: Memory) -> None:
        @unit.command(name=name, on=name)
        def _(
            a: source.addr(), b: target.addr(), n: u32, rows: u16, a_pitch: u32, b_pitch: u32, first: at, size: u32
        ) -> None:
            r, c = axis(rows), axis(n, lanes=8)
            old, new = (
                memory.view(u8, start, (rows, n), (pitch, 1), ring=(first, size) if memory is pad else None)
                for memory, start, pitch in ((source, a, a_pitch), (target, b, b_pitch))
            )
            new[r, c] = old[r, c]
            cost(setup=14 + main.latency, pj=0.2)

    direction("fetch", main, pad)
    direction("spill", pad, main)

    @unit.command()
    def convolve(
        x: at, w: at, y: at, q: pad.addr(align=4), x_first: at, y_first: at, x_size: u(24), fh: u4, fw: u4,
        y_size: u(24), sh: u4, sw: u4, x_row: u(24), engine: u8, y_row: u(24), top: u4, left: u4, x_pixel: u16,
        y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16, oc: u16, low: i16, high: i16, zero: i8, fill: i8,
        pixels: u8, inputs: u8, outputs: u8, result: OneOf(i32, i8), kind: OneOf("dense", "depthwise"),
    ) -> None:  # fmt: skip
        runs_on(engine)
        depthwise = kind == "depthwise"
        r, c, k = axis(oh), axis(ow, lanes=pixels, drain=1), axis(oc, lanes=outputs, drain=1)
        i, j = axis(fh), axis(fw)
        d = k if depthwise else axis(ic, lanes=inputs)
        X = pad.view(i8, x, (ih, iw, oc if depthwise else ic), (x_row, x_pixel, 1), ring=(x_first, x_size))
        pixel = X.get(r * sh + i - top, c * sw + j - left, d, outside=fill)
        if depthwise:
            value = Sum((i, j), pixel * pad.view(i8, w, (fh, fw, oc))[i, j, k])
        else:
            value = Sum((i, j, d), pixel * pad.view(i8, w, (oc, fh, fw, ic))[k, i, j, d])
        if result is i8:  # as TFLite scales: each channel has a bias, a multiplier and a shift
            bias, factor, bits = (pad.view(i32, q, (oc, 3))[k, part] for part in range(3))
            value = shift(shift(wrap(i32, value + bias) * factor, 31, "half_up"), bits & 31, "half_away")
            value = sat(i8, minimum(maximum(value + zero, low), high))
        Y = pad.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1), ring=(y_first, y_size))
        Y[r, c, k] = wrap(result, value)
        cost(setup=16, pj=0.25)

    return unit


def chip(
    multipliers: int = 64,
    dedicated: int | None = None,
    memory: int = 128 * KiB,
    ram: int = 16 * MiB,
    mhz: float = 200,
) -> Chip:
    """`dedicated` is how many layers get an engine of their own. `memory` is the scratchpad."""
    main = Memory("ram", ram, width=16, latency=4, pj=10.0, host=0x2000_0000, off_chip=True)
    pad = Memory("memory", memory, width=1024, pj=0.5, host=0x1000_0000)  # in blocks, with ports for every engine
    unit = engines(main, pad, Pool(16, multipliers=multipliers, dedicated=dedicated))
    return Chip(cores=cv32e40p.chip().cores, memories=[main, pad], units=[unit], mhz=mhz, leakage_uw=300)
