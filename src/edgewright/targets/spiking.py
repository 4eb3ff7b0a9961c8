"""Event-driven neurons beside a CV32E40P. A synapse costs time and energy only when a spike, or any input, reaches it.

The energy of a synapse's operation is ODIN's, as we recall it. All else is our own, and the other costs are assumed.
"""

from edgewright.describe import (
    Chip, Fixed, Memory, MiB, Mmio, OneOf, Sum, Unit, axis, ceildiv, cost, i, steps, u8, u16, u32, where,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core

SYNAPSES, NEURONS = 8, 8  # that are worked on in a cycle
SPIKE, POTENTIAL, SHARE = Fixed(8, 0), Fixed(24, 14), Fixed(24, 22)


def neurons(ram: Memory, cells: Memory, weight_bits: int) -> Unit:
    unit, at, stored = Unit("neurons", Mmio(0x4000_0000, latched=True)), ram.addr(align=4), cells.addr(align=4)

    @unit.command()
    def load(source: ram.addr(), to: cells.addr(), n: u32) -> None:
        byte = axis(n, lanes=ram.width)
        cells.view(u8, to, (n,))[byte] = ram.view(u8, source, (n,))[byte]
        cost(setup=10)

    @unit.command()
    def integrate(
        x: ram.addr(), s: ram.addr(), z: at, u: at, v: at, w: stored, table: stored, r: stored, levels: stored,
        shares: stored, count: u16, size: u16, width: u16, fan_in: u16, ex: i(6), ew: i(6), er: i(6),
        wiring: OneOf("dense", "listed", "recurrent"), synapse: OneOf("instant", "fading"),
        reset: OneOf("to a level", "by subtraction"),
    ) -> None:  # fmt: skip
        # An input is a spike, or a graded value of 8 bits. The first row of S holds the spikes of the step before.
        X, S = ram.view(SPIKE.scaled(ex), x, (count, width)), ram.view(SPIKE, s, (count + 1, size))
        Z, U, V = (ram.view(POTENTIAL, address, (size,)) for address in (z, u, v))
        L, F = cells.view(POTENTIAL, levels, (3, size)), cells.view(SHARE, shares, (2, size))
        terms, weight = fan_in if wiring == "listed" else width, Fixed(weight_bits, 0)
        for t in steps(count):
            n, k = axis(size, lanes=NEURONS), axis(terms)
            given = X[t, cells.view(u16, table, (size, terms))[n, k]] if wiring == "listed" else X[t, k]
            total, events = Sum(k, cells.view(weight.scaled(ew), w, (size, terms))[n, k] * given), given != 0.0
            events = Sum((t, n, k), events) if wiring == "listed" else size * Sum((t, k), events)
            if wiring == "recurrent":
                j = axis(size)
                total += Sum(j, cells.view(weight.scaled(er), r, (size, size))[n, j] * S[t, j])
                events += size * Sum((t, j), S[t, j] != 0.0)
            Z[n] = total + L[0, n]
            if synapse == "fading":
                U[n] = F[0, n] * U[n] + Z[n]
            level, threshold = F[1, n] * V[n] + (U[n] if synapse == "fading" else Z[n]), L[1, n]
            S[t + 1, n] = where(level > threshold, 1.0, 0.0)
            V[n] = where(level > threshold, L[2, n] if reset == "to a level" else level - threshold, level)
        cost(setup=10, cycles=ceildiv(events, SYNAPSES) + count * ceildiv(size, NEURONS), pj=12.7, active=events)

    return unit


def chip(weight_bits: int = 16, cells: int = 8 * MiB, ram: int = 16 * MiB, mhz: float = 100) -> Chip:
    main = Memory("ram", ram, width=32, pj=0.7, host=0x2000_0000)
    synapses = Memory("cells", cells, width=4 * SYNAPSES, pj=0.0, resident=True)
    return beside_a_core([main, synapses], [neurons(main, synapses, weight_bits)], mhz, leakage_uw=100)
