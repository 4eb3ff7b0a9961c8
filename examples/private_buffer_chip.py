"""A matrix engine that keeps its weights in a buffer of its own, which the core cannot see."""

from edgewright.describe import Chip, KiB, Memory, Mmio, Sum, Unit, axis, cost, i8, i32, u8, u16, wrap
from edgewright.targets import cv32e40p


def chip(buffer: int = 2 * KiB) -> Chip:
    ram = Memory("ram", 512 * KiB, width=16, host=0x2000_0000)
    weights = Memory("weights", buffer, width=64, pj=0.1)  # with no host=, so its addresses are offsets
    engine = Unit("engine", Mmio(0x4000_0000))

    @engine.command()
    def load(source: ram.addr(), at: weights.addr(), n: u16) -> None:
        byte = axis(n, lanes=16)
        weights.view(u8, at, (n,))[byte] = ram.view(u8, source, (n,))[byte]
        cost(setup=6)

    @engine.command()
    def multiply(x: ram.addr(), w: weights.addr(), y: ram.addr(align=4), m: u16, n: u16, k: u16) -> None:
        X, W, Y = ram.view(i8, x, (m, k)), weights.view(i8, w, (n, k)), ram.view(i32, y, (m, n))
        row, column, term = axis(m), axis(n, lanes=8), axis(k, lanes=8)
        Y[row, column] = wrap(i32, Sum(term, X[row, term] * W[column, term]))
        cost(setup=10, pj=0.1)

    return Chip(cores=cv32e40p.chip().cores, memories=[ram, weights], units=[engine])
