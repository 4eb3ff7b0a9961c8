"""An engine for recurrent networks and attention in AdaptivFloat, after FlexASR, beside a CV32E40P.

The 8-bit format, the 20-bit activation registers, the 1,024 multipliers, the memories' sizes and the list of operations
are FlexASR's. The registers, the range of the exponents' biases, the 24-bit cell and all costs are our own.
"""

from functools import reduce
from operator import add
from typing import Any

from edgewright.describe import (
    Chip, Fixed, Format, KiB, Max, Memory, MiB, Mmio, OneOf, Sum, Unit, axis, ceildiv, cost, exp, i, maximum,
    minimum, nearest, sigmoid, sqrt, steps, tanh, u8, u16, u32,
)  # fmt: skip
from edgewright.targets._parts import beside_a_core

UNITS, TERMS, REGISTER = 64, 16, Fixed(20, 14)  # four elements of 16 lanes, each taking 16 terms a cycle
CELL = Fixed(24, 12)  # a denoiser's cells pass 1,000, and a register ends at 32
GATES = "input", "forget", "cell", "output"  # in the order of the weights
bias = i(6)


def adaptive_float(bits: int, exponent: int) -> Any:
    """A sign, an exponent and a fraction. There are no subnormals, and the least magnitude stands for zero."""
    fraction = bits - 1 - exponent
    if fraction < 0:
        raise ValueError(f"{bits} bits do not hold a sign and an exponent of {exponent}")
    sizes = [(1 + code % 2**fraction / 2**fraction) * 2.0 ** (code >> fraction) for code in range(1, 2 ** (bits - 1))]
    return Format([0, *sizes, 0, *(-size for size in sizes)])


def engine(gb: Memory, pe: Memory, flash: Memory, number: Any) -> Unit:
    unit, at, stored = Unit("engine", Mmio(0x4000_0000, latched=True)), gb.addr(align=4), pe.addr(align=4)
    data = gb.addr()

    def gates(count: int, t: Any, shape: tuple[Any, ...], *operands: tuple[Any, Any]) -> tuple[Any, list[Any]]:
        """For each gate, the weighted sum of an input with its bias; and the axis of the units."""
        (rows, size, width), ((x, ex), (w, ew), (b, eb)) = shape, operands
        n, k = axis(size, lanes=UNITS), axis(width, lanes=TERMS)
        X = gb.view(number.scaled(ex), x, (rows, width))
        W, B = pe.view(number.scaled(ew), w, (count, size, width)), pe.view(number.scaled(eb), b, (count, size))
        return n, [Sum(k, W[gate, n, k] * X[t, k]) + B[gate, n] for gate in range(count)]

    @unit.command()
    def load(source: flash.addr(), to: pe.addr(), n: u32) -> None:
        byte = axis(n, lanes=flash.width)
        pe.view(u8, to, (n,))[byte] = flash.view(u8, source, (n,))[byte]
        cost(setup=10)

    @unit.command()
    def linear(
        x: data, w: stored, b: stored, y: data, rows: u16, size: u16, width: u16, ex: bias, ew: bias, eb: bias,
        ey: bias, curve: OneOf("none", "relu", "sigmoid", "tanh"),
    ) -> None:  # fmt: skip
        row = axis(rows)
        n, (total,) = gates(1, row, (rows, size, width), (x, ex), (w, ew), (b, eb))
        curves = {"none": lambda z: z, "relu": lambda z: maximum(z, 0.0), "sigmoid": sigmoid, "tanh": tanh}
        gb.view(number.scaled(ey), y, (rows, size))[row, n] = curves[curve](total)
        cost(setup=30, pj=0.3)

    @unit.command()
    def recur(
        x: data, w: stored, r: stored, b: stored, q: stored, h: data, c: at, count: u16, size: u16, width: u16,
        ex: bias, ew: bias, er: bias, eb: bias, eh: bias, cell: OneOf("lstm", "gru", "rnn"),
    ) -> None:  # fmt: skip
        number_of = {"lstm": 4, "gru": 3, "rnn": 1}[cell]
        H = gb.view(number.scaled(eh), h, (count + 1, size))  # its first row holds the first state
        R, Q = pe.view(number.scaled(er), r, (number_of, size, size)), pe.view(CELL, q, (size,))
        for t in steps(count):
            n, fresh = gates(number_of, t, (count, size, width), (x, ex), (w, ew), (b, eb))
            k = axis(size, lanes=TERMS)
            old = [Sum(k, R[gate, n, k] * H[t, k]) for gate in range(number_of)]
            z = [nearest(REGISTER, a + b) for a, b in zip(fresh, old)]
            if cell == "lstm":  # Q limits the cell
                gate, C = dict(zip(GATES, z)), gb.view(CELL, c, (size,))
                kept = sigmoid(gate["forget"]) * C[n] + sigmoid(gate["input"]) * tanh(gate["cell"])
                C[n] = minimum(maximum(kept, -Q[n]), Q[n])
                H[t + 1, n] = sigmoid(gate["output"]) * tanh(C[n])
            elif cell == "gru":  # Q is the bias inside the reset
                new = tanh(nearest(REGISTER, fresh[2] + sigmoid(z[0]) * (old[2] + Q[n])))
                H[t + 1, n] = new + sigmoid(z[1]) * (H[t, n] - new)
            else:
                H[t + 1, n] = tanh(z[0])
        terms = ceildiv(width, TERMS) + ceildiv(size, TERMS)
        products = count * number_of * size * (width + size)
        cost(setup=30, cycles=count * (20 + ceildiv(size, UNITS) * number_of * (terms + 8)), pj=0.3, active=products)

    @unit.command()
    def normalise(
        x: data, g: stored, b: stored, e: stored, y: data, rows: u16, size: u16, ex: bias, eg: bias, eb: bias, ey: bias
    ) -> None:
        row, n, k = axis(rows), axis(size, lanes=TERMS), axis(size, lanes=TERMS)
        X, least = gb.view(number.scaled(ex), x, (rows, size)), pe.view(Fixed(24, 30), e, (1,))[0]
        G, B = pe.view(number.scaled(eg), g, (size,)), pe.view(number.scaled(eb), b, (size,))
        count = Sum(k, X[row, k] * 0.0 + 1.0)
        mean = Sum(k, X[row, k]) / count
        spread = sqrt(Sum(k, (X[row, k] - mean) * (X[row, k] - mean)) / count + least)
        gb.view(number.scaled(ey), y, (rows, size))[row, n] = (X[row, n] - mean) / spread * G[n] + B[n]
        cost(setup=30, cycles=rows * (20 + 3 * ceildiv(size, TERMS)), pj=0.3, active=3 * rows * size)

    @unit.command()
    def pool(x: data, y: data, pairs: u16, size: u16, ex: bias, ey: bias, kind: OneOf("max", "mean", "add")) -> None:
        row, n = axis(pairs), axis(size, lanes=TERMS)
        both = [gb.view(number.scaled(ex), x, (2 * pairs, size))[2 * row + side, n] for side in (0, 1)]
        joined = reduce(maximum if kind == "max" else add, both) * (0.5 if kind == "mean" else 1.0)
        gb.view(number.scaled(ey), y, (pairs, size))[row, n] = joined
        cost(setup=10, pj=0.1)

    @unit.command()
    def attend(
        q: data, k: data, v: data, f: stored, s: at, y: data, heads: u16, queries: u16, keys: u16, depth: u16,
        size: u16, eq: bias, ek: bias, ev: bias, ey: bias,
    ) -> None:  # fmt: skip
        h, m = axis(heads), axis(queries)
        key, d, n = (axis(extent, lanes=TERMS) for extent in (keys, depth, size))
        Q = gb.view(number.scaled(eq), q, (heads, queries, depth))
        K = gb.view(number.scaled(ek), k, (heads, keys, depth))
        V, S = gb.view(number.scaled(ev), v, (heads, keys, size)), gb.view(Fixed(24, 14), s, (heads, queries, keys))
        S[h, m, key] = Sum(d, Q[h, m, d] * K[h, key, d]) * pe.view(REGISTER, f, (1,))[0]
        share = exp(S[h, m, key] - Max(key, S[h, m, key]))
        Y = gb.view(number.scaled(ey), y, (heads, queries, size))
        Y[h, m, n] = Sum(key, share * V[h, key, n]) / Sum(key, share)
        cost(setup=30, pj=0.3)

    return unit


def chip(
    bits: int = 8, exponent: int = 3, buffer: int = 1 * MiB + 16 * KiB, flash: int = 8 * MiB, mhz: float = 500
) -> Chip:
    """A number has so many `bits`, of which `exponent` are its exponent."""
    gb, pe = (
        Memory("gb", buffer, width=64, pj=1.0, host=0x3350_0000),
        Memory("pe", 4 * MiB, width=1024, pj=0.5, resident=True),
    )
    code = Memory("flash", flash, width=4, pj=2.0, host=0x1000_0000, readonly=True)
    return beside_a_core([code, gb, pe], [engine(gb, pe, code, adaptive_float(bits, exponent))], mhz, leakage_uw=3000)
