"""A hybrid in programmable logic beside a CV32E40P: the first layers on engines of their own, the rest on shared ones.

The idea is FiBHA's. The engines' commands, the budget's defaults, the cycles and the energies are our own.
"""

from edgewright.describe import (
    Chip, KiB, Memory, MiB, Mmio, OneOf, Pool, Sum, Unit, axis, cost, i8, i16, i32, runs_on, u, u4, u8, u16, u32,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core, rescaled


def engines(dram: Memory, bram: Memory, pool: Pool) -> Unit:
    unit = Unit("engine", Mmio(0x4000_0000, latched=True, depth=128), engines=pool)
    at = bram.addr()

    def direction(name: str, source: Memory, target: Memory) -> None:
        @unit.command(name=name, on=name)
        def _(
            a: source.addr(), b: target.addr(), n: u32, rows: u16, a_pitch: u32, b_pitch: u32, first: at, size: u32
        ) -> None:
            r, c = axis(rows), axis(n, lanes=dram.width)
            old, new = (
                memory.view(u8, start, (rows, n), (pitch, 1), ring=(first, size) if memory is bram else None)
                for memory, start, pitch in ((source, a, a_pitch), (target, b, b_pitch))
            )
            new[r, c] = old[r, c]
            cost(setup=20 + rows, pj=0.2)

    direction("fetch", dram, bram)
    direction("spill", bram, dram)

    @unit.command()
    def convolve(
        x: at, w: at, y: at, q: bram.addr(align=4), x_first: at, y_first: at, x_size: u(24), fh: u4, fw: u4,
        y_size: u(24), sh: u4, sw: u4, x_row: u(24), engine: u8, y_row: u(24), top: u4, left: u4, x_pixel: u16,
        y_pixel: u16, ih: u16, iw: u16, oh: u16, ow: u16, ic: u16, oc: u16, low: i16, high: i16, zero: i8, fill: i8,
        pixels: u8, inputs: u8, outputs: u8, result: OneOf(i32, i8), kind: OneOf("dense", "depthwise"),
    ) -> None:  # fmt: skip
        runs_on(engine)
        depthwise = kind == "depthwise"
        r, c, k, i, j = axis(oh), axis(ow, lanes=pixels), axis(oc, lanes=outputs), axis(fh), axis(fw)
        d = k if depthwise else axis(ic, lanes=inputs)
        X = bram.view(i8, x, (ih, iw, oc if depthwise else ic), (x_row, x_pixel, 1), ring=(x_first, x_size))
        pixel = X.get(r * sh + i - top, c * sw + j - left, d, outside=fill)
        weight = bram.view(i8, w, (oc, fh, fw, 1 if depthwise else ic))[k, i, j, 0 if depthwise else d]
        total = Sum((i, j) if depthwise else (i, j, d), pixel * weight)
        Y = bram.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1), ring=(y_first, y_size))
        Y[r, c, k] = rescaled(total, result, bram.view(i32, q, (oc, 3)), k, zero, low, high)
        cost(setup=10, pj=0.8)

    return unit


def chip(
    multipliers: int = 128, bram: int = 384 * KiB, dedicated: int | None = None, dram: int = 16 * MiB, mhz: float = 150
) -> Chip:
    """`multipliers` and `bram` are the budget. `dedicated` fixes how many layers get an engine of their own."""
    main = Memory("dram", dram, width=4, latency=10, pj=20.0, host=0x2000_0000, off_chip=True)
    near = Memory("bram", bram, width=1024, pj=0.5, host=0x1000_0000)  # in blocks, with ports for every engine
    pool = Pool(48, multipliers=multipliers, dedicated=dedicated)
    return beside_a_core([main, near], [engines(main, near, pool)], mhz, leakage_uw=5000)
