"""Accelerators unlike the shipped ones, and unlike each other."""

from edgewright.describe import (
    Chip, Hwpe, KiB, Memory, Mmio, OneOf, Poll, Queue, Sum, Transport, Unit, Write, axis, cost, i8, i16, i32, maximum,
    minimum, require, sat, shift, u, u8, u16, where, wrap,
)  # fmt: skip
from edgewright.targets import cv32e40p, pulp, rv32imc


def weight_stationary():
    """An 8×8 array that holds one tile of weights, with no address, and streams rows into private accumulators."""
    base = rv32imc.chip()
    ram = base.memory("ram")
    cells = Memory("cells", 64, width=8).view(i8, 0, (8, 8))
    sums = Memory("sums", 4 * KiB, width=32).view(i32, 0, (128, 8))
    array = Unit("array", Mmio(0x4000_0000))

    @array.command()
    def preload(w: ram.addr()):
        k, n = axis(8), axis(8, lanes=8)
        cells[k, n] = ram.view(i8, w, (8, 8))[k, n]

    @array.command()
    def stream(x: ram.addr(), pitch: u16, rows: u8, at: u(7), add: u(1)):
        require(rows <= 128, "there are 128 rows of accumulators")
        m, n, k = axis(rows), axis(8, lanes=8), axis(8, lanes=8)
        X = ram.view(i8, x, (rows, 8), (pitch, 1))
        sums[at + m, n] = wrap(i32, where(add, sums[at + m, n], 0) + Sum(k, X[m, k] * cells[k, n]))
        cost(setup=16)

    @array.command()
    def drain(y: ram.addr(align=4), pitch: u16, rows: u8, at: u(7)):
        m, n = axis(rows), axis(8, lanes=8)
        ram.view(i32, y, (rows, 8), (pitch, 1))[m, n] = sums[at + m, n]

    return base.with_units(array, memories=[cells.memory, sums.memory])


def output_stationary():
    """A 4×16 tile of sums, fed from two private buffers through a queue. It takes its input transposed."""
    ram = Memory("ram", 1024 * KiB, width=8, host=0x2000_0000)
    left, top = (Memory(name, 4 * KiB, width=16) for name in ("left", "top"))
    tile = Memory("tile", 256, width=256).view(i32, 0, (4, 16))
    grid = Unit("grid", Queue(0x4000_0000, bits=128, depth=8))

    def loader(buffer):
        @grid.command(name=f"load_{buffer.name}", on="load")
        def _(a: ram.addr(), to: u(12), rows: u(12), n: u(13), pitch: u16):
            r, c = axis(rows), axis(n, lanes=8)
            buffer.view(u8, to, (rows, n))[r, c] = ram.view(u8, a, (rows, n), (pitch, 1))[r, c]

    loader(left)
    loader(top)

    @grid.command(on="compute")
    def clear():
        tile[axis(4, lanes=4), axis(16, lanes=16)] = 0

    @grid.command(on="compute")
    def march(a: u(12), b: u(12), depth: u(9)):
        k, m, n = axis(depth), axis(4, lanes=4), axis(16, lanes=16)
        tile[m, n] += Sum(k, left.view(i8, a, (depth, 4))[k, m] * top.view(i8, b, (depth, 16))[k, n])

    @grid.command(on="compute")
    def unload(y: ram.addr(align=4), pitch: u16):
        m, n = axis(4), axis(16, lanes=4)
        ram.view(i32, y, (4, 16), (pitch, 1))[m, n] = tile[m, n]

    return Chip(cores=cv32e40p.chip().cores, memories=[ram, left, top, tile.memory], units=[grid])


def convolver():
    """Dense views, strides and padding, and TFLite's own two roundings, but no way to get the sums out."""
    cluster = pulp.chip(cores=2, l1=32 * KiB)
    l1, engine = cluster.memory("l1"), Unit("conv", Hwpe(0x1A30_0000))
    pointer = l1.addr(align=4)

    @engine.command()
    def conv2d(
        x: pointer, w: pointer, q: pointer, y: l1.addr(), ih: u8, iw: u8, oh: u8, ow: u8, ic: u(10), oc: u(10),
        f: OneOf(1, 3), s: OneOf(1, 2), top: u(1), left: u(1), fill: i8, zero: i8, lo: i8, hi: i8,
    ):  # fmt: skip
        require(ic % 4 == 0, "the input port reads whole words")
        X, W, Q = l1.view(i8, x, (ih, iw, ic)), l1.view(i8, w, (oc, f, f, ic)), l1.view(i32, q, (oc, 3))
        r, c, k = axis(oh), axis(ow), axis(oc, lanes=8)
        i, j, d = axis(f), axis(f), axis(ic, lanes=4)
        pixel = X.get(r * s + i - top, c * s + j - left, d, outside=fill)
        total = wrap(i32, Q[k, 0] + Sum((i, j, d), pixel * W[k, i, j, d]))
        scaled = shift(shift(total * Q[k, 1], 31, "half_up"), Q[k, 2] & 31, "half_away")
        l1.view(i8, y, (oh, ow, oc))[r, c, k] = sat(i8, minimum(maximum(scaled + zero, lo), hi))
        cost(setup=14, pj=0.25)

    return cluster.with_units(engine)


def shared_window():
    """16-bit operands in a memory that only the core can fill, behind a protocol of its own. It only adds."""
    window = Memory("window", 8 * KiB, width=32, host=0x3000_0000)
    protocol = Transport(
        0x4000_0000, start=0x10, before=[Poll(0x00, mask=1, until=1)], wait=[Write(0x04, 1), Poll(0x08, 2, 2)],
        fields=0x20, contexts=0,
    )  # fmt: skip
    mac = Unit("mac", protocol)

    @mac.command()
    def dot(x: window.addr(align=2), w: window.addr(align=2), y: window.addr(align=4), n: u(6), k: u(8)):
        column, term = axis(n, lanes=16), axis(k, lanes=4)
        products = window.view(i16, w, (k, n))[term, column] * window.view(i16, x, (k,))[term]
        window.view(i32, y, (n,))[column] += Sum(term, products)

    return rv32imc.chip().with_units(mac, memories=[window])


def behind_a_scratchpad():
    """Three levels: the cluster's scratchpad feeds private buffers. Sums start from a copy, as there is no fill."""
    cluster = pulp.chip(cores=3, l1=24 * KiB)
    l1, unit = cluster.memory("l1"), Unit("mxu", Mmio(0x1A30_0000, latched=True, depth=4))
    operands, sums = Memory("operands", 4 * KiB, width=64), Memory("sums", 2 * KiB, width=64)

    def mover(name, source, target):
        @unit.command(name=name, on=name)
        def _(a: source.addr(), b: target.addr(), n: u16, rows: u16, a_pitch: u16, b_pitch: u16):
            r, c = axis(rows), axis(n, lanes=32)
            target.view(u8, b, (rows, n), (b_pitch, 1))[r, c] = source.view(u8, a, (rows, n), (a_pitch, 1))[r, c]

    mover("load", l1, operands)
    mover("preset", l1, sums)
    mover("store", sums, l1)

    @unit.command()
    def gemm(x: operands.addr(), w: operands.addr(), y: sums.addr(align=4), m: u8, n: u8, k: u8):
        require(k % 8 == 0, "it reads eight terms at once")
        row, column, term = axis(m, lanes=8), axis(n, lanes=8), axis(k, lanes=8)
        X, W = operands.view(u8, x, (m, k)), operands.view(i8, w, (n, k))
        sums.view(i32, y, (m, n))[row, column] += Sum(term, X[row, term] * W[column, term])

    return cluster.with_units(unit, memories=[operands, sums])


def turning(accumulator=i32):
    """Its loads transpose and reverse, its sums saturate and start from a bias, and its drain scales as TFLite does."""
    ram = Memory("ram", 512 * KiB, width=16, host=0x2000_0000)
    left, top, sums = Memory("left", 4 * KiB, width=8), Memory("top", 4 * KiB, width=8), Memory("sums", 256, width=512)
    unit, tile = Unit("turn", Mmio(0x4000_0000, latched=True, depth=8)), sums.view(i32, 0, (8, 8))

    @unit.command()
    def load_inputs(a: ram.addr(), pitch: u16, to: left.addr(align=8), depth: u(10)):
        m, k = axis(8), axis(depth, lanes=8)
        left.view(i8, to, (depth, 8))[k, m] = ram.view(i8, a, (8, depth), (pitch, 1))[m, k]

    @unit.command()
    def load_weights(a: ram.addr(), to: top.addr(align=8), words: u(10)):
        k, n = axis(words), axis(8, lanes=8)
        top.view(i8, to, (words, 8))[k, 7 - n] = ram.view(i8, a, (words, 8))[k, n]

    @unit.command()
    def preset(bias: ram.addr(align=4)):
        m, n = axis(8, lanes=8), axis(8, lanes=4)
        tile[m, n] = ram.view(i32, bias, (8,))[n]

    @unit.command()
    def multiply(a: left.addr(align=8), b: top.addr(align=8), depth: u(10)):
        k, m, n = axis(depth), axis(8, lanes=8), axis(8, lanes=8)
        products = left.view(i8, a, (depth, 8))[k, m] * top.view(i8, b, (depth, 8))[k, n]
        tile[m, n] = sat(accumulator, tile[m, n] + Sum(k, products))

    @unit.command()
    def drain(y: ram.addr(), pitch: u16, scale: ram.addr(align=4), bits: ram.addr(), zero: i8):
        m, n = axis(8), axis(8, lanes=8)
        high = shift(tile[m, n] * ram.view(i32, scale, (8,))[n], 31, "half_up")
        scaled = shift(high, ram.view(u8, bits, (8,))[n] & 31, "half_away")
        ram.view(i8, y, (8, 8), (pitch, 1))[m, n] = sat(i8, scaled + zero)

    return Chip(cores=rv32imc.chip().cores, memories=[ram, left, top, sums], units=[unit])


ACCELERATORS = [weight_stationary, output_stationary, convolver, shared_window, behind_a_scratchpad, turning]


def all_private(inputs=256, weights=None):
    """Inputs and sums lie in private buffers. Weights are read from flash, or through a buffer that only that fills."""
    core, unit = cv32e40p.chip(), Unit("rows", Mmio(0x4000_0000))
    ram, flash = core.memory("ram"), core.memory("flash")
    near, sums = Memory("near", inputs, width=64), Memory("sums", 4096, width=64)
    store = Memory("store", weights, width=64) if weights else flash

    def mover(name, source, target):
        @unit.command(name=name)
        def _(a: source.addr(), b: target.addr(), rows: u16, n: u16, a_pitch: u16, b_pitch: u16):
            r, c = axis(rows), axis(n, lanes=4)
            target.view(i8, b, (rows, n), (b_pitch, 1))[r, c] = source.view(i8, a, (rows, n), (a_pitch, 1))[r, c]

    for ends in [("load", ram, near), ("spill", sums, ram), ("fill", flash, store)][: 2 + bool(weights)]:
        mover(*ends)

    @unit.command()
    def multiply(x: near.addr(), w: store.addr(), y: sums.addr(align=4), m: u16, n: u16, k: u16):
        X, W = near.view(i8, x, (m, k)), store.view(i8, w, (n, k))
        row, column, term = axis(m, lanes=8), axis(n, lanes=8), axis(k, lanes=8)
        sums.view(i32, y, (m, n))[row, column] = wrap(i32, Sum(term, X[row, term] * W[column, term]))

    return core.with_units(unit, memories=[near, sums, *[store] * bool(weights)])


def fed_from_flash(size=8192, swapped=False):
    """Its weights' buffer is private, and only flash fills it."""
    core, buffer, unit = cv32e40p.chip(), Memory("buffer", size, width=64), Unit("rows", Mmio(0x4000_0000))
    ram, flash = core.memory("ram"), core.memory("flash")

    @unit.command()
    def load(source: flash.addr(), target: buffer.addr(), n: u16):
        byte = axis(n, lanes=4)
        buffer.view(i8, target, (n,))[byte] = flash.view(i8, source, (n,))[byte]

    @unit.command()
    def multiply(
        x: ram.addr(), w: buffer.addr(), y: ram.addr(), q: flash.addr(align=4), m: u16, n: u16, k: u16, zero: i8,
        low: i8,
    ):  # fmt: skip
        X, W, Q = ram.view(i8, x, (m, k)), buffer.view(i8, w, (n, k)), flash.view(i32, q, (n, 3))
        row, column, term = axis(m), axis(n, lanes=8), axis(k, lanes=8)
        total = wrap(i32, Sum(term, X[row, term] * (W[term, column] if swapped else W[column, term])) + Q[column, 0])
        scaled = shift(shift(total * Q[column, 1], 31, "half_up"), Q[column, 2] & 31, "half_away")
        ram.view(i8, y, (m, n))[row, column] = maximum(sat(i8, scaled + zero), low)
        cost(setup=10)

    return core.with_units(unit, memories=[buffer])
