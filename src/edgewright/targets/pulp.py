"""A PULP cluster: eight CORE-V cores on a banked scratchpad, with DMA to main and external memory.

Sizes and the clock are GAP9's. The registers of both DMA engines are our own. docs/chips.md gives each figure's source.
"""

from edgewright.describe import Barrier, Chip, KiB, Memory, MiB, Mmio, Unit, axis, cost, u8, u16, u32
from edgewright.targets.cv32e40p import chip as single_core


def mover(name: str, base: int, inner: Memory, outer: Memory, setup: int) -> Unit:
    """Two-dimensional transfers. The two directions have a queue each, and run at the same time."""
    unit = Unit(name, Mmio(base, latched=True, depth=8), costs="estimate")

    def direction(title: str, source: Memory, target: Memory) -> None:
        @unit.command(name=title, on=title)
        def _(a: source.addr(), b: target.addr(), n: u32, rows: u16, a_pitch: u32, b_pitch: u32) -> None:
            r, c = axis(rows), axis(n, lanes=outer.width)
            target.view(u8, b, (rows, n), (b_pitch, 1))[r, c] = source.view(u8, a, (rows, n), (a_pitch, 1))[r, c]
            cost(setup=setup + rows, pj=0.2)

    direction("fetch", outer, inner)
    direction("spill", inner, outer)
    return unit


def chip(
    cores: int = 8,
    l1: int = 128 * KiB,
    l2: int = 1536 * KiB,
    l3: int = 32 * MiB,
    mhz: float = 370,
    xpulpnn: bool = False,
) -> Chip:
    near = Memory("l1", l1, width=64, banks=16, pj=0.5, host=0x1000_0000)
    main = Memory("l2", l2, width=8, latency=10, pj=0.7, host=0x1C00_0000)
    external = Memory("l3", l3, width=1, pj=20.0, off_chip=True)
    movers = [mover("dma", 0x1020_1800, near, main, setup=12), mover("udma", 0x1A10_2000, main, external, setup=100)]
    core = single_core(xpulpnn=xpulpnn).cores[0]
    return Chip(
        cores=[core] * cores,
        memories=[near, main, external],
        units=movers,
        barrier=Barrier(0x1020_0800, cycles=6),
        mhz=mhz,
        leakage_uw=1000,
    )
