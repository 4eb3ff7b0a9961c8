"""Apache VTA in its default configuration, beside a CV32E40P: a 16×16 matrix unit and a vector ALU.

The 128-bit instructions, micro-ops, buffers and tokens are VTA's own. The core writes instructions to a port, where VTA
fetches them from memory. Cycles, beyond one micro-op a cycle, and all energies are assumed.
"""

from operator import add, mul

from edgewright.describe import (
    Chip, Const, KiB, Memory, MiB, OneOf, Queue, Sum, Unit, axis, cost, i8, i16, i32, maximum, minimum, u, u4, u16, u32,
    where, wrap,
)  # fmt: skip
from edgewright.targets.cv32e40p import chip as single_core

DRAM, BLOCK = 0x2000_0000, 16
uop = Memory("uop", 32 * KiB, width=8, pj=0.3).view(u32, 0, (8192,))
wgt = Memory("wgt", 256 * KiB, width=256, pj=0.1).view(i8, 0, (1024, BLOCK, BLOCK))
inp = Memory("inp", 32 * KiB, width=16, pj=0.3).view(i8, 0, (2048, BLOCK))
acc = Memory("acc", 128 * KiB, width=128, pj=0.2).view(i32, 0, (2048, BLOCK))
u10, u11, u14 = u(10), u(11), u(14)


def shr(value, bits):  # type: ignore[no-untyped-def]
    return where(bits < 0, value << (-bits & 31), value >> (bits & 31))


def unit(dram: Memory) -> Unit:
    lanes = ("load", "compute", "store")
    vta = Unit("vta", Queue(0x4000_0000, bits=128, depth=512, code=u(3) @ 0, tokens=lanes, token_bit=3))

    def loader(number, buffer, lane):  # type: ignore[no-untyped-def]
        tile = buffer.shape[1:]
        size = buffer.memory.size // buffer.shape[0]  # addresses count entries of the buffer

        @vta.command(name=f"load_{buffer.memory.name}", code=0, on=lane)
        def _(
            kind: Const(number, bits=3) @ 7, to: u16 @ 10, at: u32 @ 26, h: u16 @ 64, w: u16 @ 80, pitch: u16 @ 96,
            top: u4 @ 112, bottom: u4 @ 116, left: u4 @ 120, right: u4 @ 124,
        ) -> None:  # fmt: skip
            source = dram.view(buffer.dtype, at * size - DRAM, (h, pitch, *tile)).crop(h, w)
            y, x, e = axis(top + h + bottom), axis(left + w + right), [axis(n, lanes=n) for n in tile]
            buffer[to + y * (left + w + right) + x, *e] = source.get(y - top, x - left, *e, outside=0)
            cost(setup=30)

    for number, (buffer, lane) in enumerate([(uop, "compute"), (wgt, "load"), (inp, "load"), (acc, "compute")]):
        loader(number, buffer, lane)  # type: ignore[no-untyped-call]

    @vta.command(code=1, on="store")
    def store(
        kind: Const(4, bits=3) @ 7, source: u16 @ 10, at: u32 @ 26, h: u16 @ 64, w: u16 @ 80, pitch: u16 @ 96
    ) -> None:
        y, x, o = axis(h), axis(w), axis(BLOCK, lanes=BLOCK)
        target = dram.view(i8, at * BLOCK - DRAM, (h, w, BLOCK), (pitch * BLOCK, BLOCK, 1))
        target[y, x, o] = wrap(i8, acc[source + y * w + x, o])
        cost(setup=30)

    @vta.command(code=2, on="compute")
    def gemm(
        reset: OneOf(False, True) @ 7, first: u(13) @ 8, end: u14 @ 21, n0: u14 @ 35, n1: u14 @ 49,
        a0: u11 @ 64, a1: u11 @ 75, x0: u11 @ 86, x1: u11 @ 97, w0: u10 @ 108, w1: u10 @ 118,
    ) -> None:  # fmt: skip
        p, q, m, o = axis(n0), axis(n1), axis(end - first), axis(BLOCK, lanes=BLOCK)
        op = uop[first + m]
        a, x, w = (op & 2047) + p * a0 + q * a1, (op >> 11 & 2047) + p * x0 + q * x1, (op >> 22) + p * w0 + q * w1
        if reset:
            acc[a, o] = 0
        else:
            k = axis(BLOCK, lanes=BLOCK)
            acc[a, o] += Sum(k, inp[x, k] * wgt[w, o, k])
        cost(setup=6, pj=0.2)

    @vta.command(code=3, on="compute", finishes=True)
    def finish() -> None:
        cost(setup=2)

    @vta.command(code=4, on="compute")
    def alu(
        first: u(13) @ 8, end: u14 @ 21, n0: u14 @ 35, n1: u14 @ 49, a0: u11 @ 64, a1: u11 @ 75, b0: u11 @ 86,
        b1: u11 @ 97, does: OneOf(minimum, maximum, add, shr, mul) @ 108, immediate: OneOf(False, True) @ 111,
        value: i16 @ 112,
    ) -> None:  # fmt: skip
        p, q, m, o = axis(n0), axis(n1), axis(end - first), axis(BLOCK, lanes=BLOCK // 2)
        op = uop[first + m]
        a, b = (op & 2047) + p * a0 + q * a1, (op >> 11 & 2047) + p * b0 + q * b1
        acc[a, o] = wrap(i32, does(acc[a, o], value if immediate else acc[b, o]))
        cost(setup=6, pj=0.1)

    return vta


def chip(dram: int = 16 * MiB, mhz: float = 100) -> Chip:
    main = Memory("dram", dram, width=8, pj=4.0, host=DRAM, off_chip=True)
    buffers = [view.memory for view in (uop, wgt, inp, acc)]
    return Chip(cores=single_core().cores, memories=[main, *buffers], units=[unit(main)], mhz=mhz, leakage_uw=2000)
