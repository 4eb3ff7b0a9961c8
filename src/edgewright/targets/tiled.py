"""A mesh of tiles, each with an engine and a memory, joined by a network on chip. A CV32E40P gives them commands.

Imsys Alice is known to be tiled, and no more. So all of this is our own invention, and every figure is assumed.
"""

from typing import Any

from edgewright.describe import (
    Chip, KiB, Memory, Mesh, MiB, Mmio, OneOf, Sum, Unit, axis, cost, i8, i16, i32, runs_on, travels,
    u, u4, u8, u16, u32,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core, rescaled

GATE = 0  # the tile through whose router main memory is reached
u24 = u(24)


def tiles(ram: Memory, local: Memory, mesh: Mesh) -> Unit:
    unit = Unit("tile", Mmio(0x4000_0000, latched=True, depth=256), engines=mesh)
    at = local.addr()

    def direction(name: str, source: Memory, target: Memory) -> None:
        @unit.command(name=name, on="port")
        def _(
            a: source.addr(), b: target.addr(), n: u24, sender: u8, rows: u24, receiver: u8, a_pitch: u32, b_pitch: u32,
            a_first: at, a_size: u32, b_first: at, b_size: u32,
        ) -> None:  # fmt: skip
            def side(memory: Memory, start: Any, pitch: Any, ring: tuple[Any, Any], tile: Any) -> Any:
                if memory is ram:
                    return ram.view(u8, start, (rows, n), (pitch, 1))
                return local.view(u8, start, (rows, n), (pitch, 1), ring=ring, of=tile)

            r, c = axis(rows), axis(n, lanes=local.width)
            old = side(source, a, a_pitch, (a_first, a_size), sender)
            side(target, b, b_pitch, (b_first, b_size), receiver)[r, c] = old[r, c]
            runs_on(sender if source is local else receiver)
            travels(sender if source is local else GATE, receiver if target is local else GATE, rows * n)
            cost(setup=4, cycles=rows * n // min(source.width, target.width))

    direction("fetch", ram, local)
    direction("send", local, local)
    direction("spill", local, ram)

    @unit.command()
    def convolve(
        x: at, w: at, y: at, q: local.addr(align=4), x_first: at, y_first: at, x_size: u24, fh: u4, fw: u4, y_size: u24,
        sh: u4, sw: u4, x_row: u24, tile: u8, y_row: u24, top: u4, left: u4, x_pixel: u16, y_pixel: u16, ih: u16,
        iw: u16, oh: u16, ow: u16, ic: u16, oc: u16, low: i16, high: i16, zero: i8, fill: i8, result: OneOf(i32, i8),
        kind: OneOf("dense", "depthwise"),
    ) -> None:  # fmt: skip
        runs_on(tile)
        depthwise = kind == "depthwise"
        r, c, k, i, j = axis(oh), axis(ow, lanes=4 if depthwise else 1), axis(oc, lanes=4), axis(fh), axis(fw)
        d = k if depthwise else axis(ic, lanes=4)
        X = local.view(i8, x, (ih, iw, oc if depthwise else ic), (x_row, x_pixel, 1), ring=(x_first, x_size), of=tile)
        pixel = X.get(r * sh + i - top, c * sw + j - left, d, outside=fill)
        weight = local.view(i8, w, (oc, fh, fw, 1 if depthwise else ic), of=tile)[k, i, j, 0 if depthwise else d]
        total = Sum((i, j) if depthwise else (i, j, d), pixel * weight)
        Y = local.view(result, y, (oh, ow, oc), (y_row, y_pixel, 1), ring=(y_first, y_size), of=tile)
        Y[r, c, k] = rescaled(total, result, local.view(i32, q, (oc, 3), of=tile), k, zero, low, high)
        cost(setup=8, pj=0.25)

    return unit


def chip(
    columns: int = 4, rows: int = 4, link: int = 8, local: int = 64 * KiB, ram: int = 8 * MiB, mhz: float = 400
) -> Chip:
    """`link` is the bytes that a link takes in a cycle."""
    mesh, main = Mesh(columns, rows, link=link), Memory("ram", ram, width=16, pj=2.0, host=0x2000_0000)
    own = Memory("local", local, width=32, pj=0.3, copies=mesh.count)
    return beside_a_core([main, own], [tiles(main, own, mesh)], mhz, leakage_uw=2000)
