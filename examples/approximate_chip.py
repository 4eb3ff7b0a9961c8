"""A matrix engine whose multipliers can ignore the low bits of their inputs, to save energy. `tune` sets how many."""

from edgewright.describe import Chip, KiB, Memory, Mmio, Sum, Unit, approx, axis, cost, i8, i32, require, u, u16, wrap
from edgewright.targets import cv32e40p


def chip() -> Chip:
    ram = Memory("ram", 512 * KiB, width=64, pj=0.1, host=0x2000_0000)
    engine = Unit("engine", Mmio(0x4000_0000))

    @engine.command()
    def multiply(x: ram.addr(), w: ram.addr(), y: ram.addr(align=4), m: u16, n: u16, k: u16, dropped: u(3)) -> None:
        require(dropped <= 5, "three bits are always kept")
        X, W, Y = ram.view(i8, x, (m, k)), ram.view(i8, w, (n, k)), ram.view(i32, y, (m, n))
        row, column, term = axis(m), axis(n, lanes=8), axis(k, lanes=8)
        above_zero = X[row, term] + 128
        rounded = (above_zero + (1 << dropped >> 1) >> dropped << dropped) - 128
        Y[row, column] = wrap(i32, Sum(term, approx(X[row, term], rounded) * W[column, term]))
        cost(setup=10, pj=1.0, percent=100 - 16 * dropped)

    return Chip(cores=cv32e40p.chip().cores, memories=[ram], units=[engine])
