"""Small chips to make RTL of."""

import random
import re
import shutil
from pathlib import Path

import pytest

from edgewright.describe import (
    Chip, Hwpe, KiB, Max, Memory, Mmio, OneOf, Queue, Sum, Unit, axis, ceildiv, cost, i, i8, i16, i32, sat, shift, u,
    u4, u8, u16, wrap,
)  # fmt: skip
from edgewright.targets import cv32e40p


def beside(ram, *units):
    return Chip(cores=cv32e40p.chip().cores, memories=[ram], units=list(units))


def tutorial(step):
    text = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")
    exec(re.findall(r"```python my_chip.py\n(.*?)```", text, re.DOTALL)[step - 1], found := {})
    return found["chip"]()


def matrix(columns, terms, scaling=False, weight_bits=8, drain=None):
    ram = Memory("ram", 256 * KiB, width=64, host=0x2000_0000)
    unit, words = Unit("engine", Mmio(0x4000_0000)), ram.addr(align=4)

    @unit.command()
    def multiply(x: ram.addr(), w: ram.addr(), y: words, scale: words, m: u16, n: u16, k: u16, bits: u(5)):
        row, column, term = axis(m), axis(n, lanes=columns, drain=drain), axis(k, lanes=terms)
        weight = ram.view(i(weight_bits), w, (n, k))[column, term]
        value = wrap(i32, Sum(term, ram.view(i8, x, (m, k))[row, term] * weight))
        if scaling:
            value = sat(i8, shift(value * ram.view(i16, scale, (n,))[column], bits, "half_even"))
        ram.view(i8 if scaling else i32, y, (m, n))[row, column] = value
        cost(setup=10, pj=0.1)

    return beside(ram, unit)


def maps(lanes):
    """Two contexts of registers, a maximum over a padded window, and a map in place."""
    ram = Memory("ram", 64 * KiB, width=16, host=0x2000_0000)
    unit = Unit("vector", Hwpe(0x4000_0000))

    @unit.command()
    def pool(x: ram.addr(), y: ram.addr(), n: u8, channels: u8, window: u4, left: u4, fill: i8):
        at, c, tap = axis(n), axis(channels, lanes=lanes), axis(window, lanes=2)
        pixel = ram.view(i8, x, (n, channels)).get(at + tap - left, c, outside=fill)
        ram.view(i8, y, (n, channels))[at, c] = Max(tap, pixel)
        cost(setup=8)

    @unit.command()
    def add(x: ram.addr(), y: ram.addr(), n: u16, kind: OneOf(i8, i16)):
        at, total = axis(n, lanes=lanes), ram.view(kind, y, (n,))
        total[at] = sat(kind, total[at] + ram.view(i8, x, (n,))[at])
        cost(setup=8)

    return beside(ram, unit)


def gathering():
    """A queue, addresses from a table, a sum inside a sum, and results that are added to one place again and again."""
    ram = Memory("ram", 64 * KiB, width=16, latency=3, host=0x2000_0000)
    unit, words = Unit("sparse", Queue(0x4000_0000, bits=160, depth=3)), ram.addr(align=4)

    @unit.command()
    def scatter(x: ram.addr(), places: ram.addr(), y: words, n: u8):
        entry, c = axis(n), axis(2, lanes=2)
        row = ram.view(u8, places, (n,))[entry] & 3
        ram.view(i32, y, (4, 2))[row, c] += ram.view(i8, x, (n, 2))[entry, c]
        cost(setup=12)

    @unit.command()
    def planes(x: ram.addr(), w: ram.addr(), y: words, n: u8, k: u8, bits: u(2), offset: i8):
        row, term, plane = axis(n), axis(k, lanes=3), axis(bits)
        weight = Sum(plane, ram.view(u(1), w, (n, bits, k))[row, plane, term] << (plane & 3)) + offset
        ram.view(i32, y, (n,))[row] += ram.view(u8, x, (k,))[term] * weight
        cost(setup=12)

    return beside(ram, unit)


def needs(*programs):
    pytest.importorskip("amaranth")
    if missing := [name for name in programs if not shutil.which(name)]:
        pytest.skip(f"needs {' and '.join(missing)}")


def drawn(seed):
    """A windowed sum with random lanes, types, layout, epilogue and protocol."""
    chance = random.Random(seed)
    pick, ram = chance.choice, Memory("ram", 64 * KiB, width=chance.choice([2, 8, 64]), host=0x2000_0000)
    protocols = [Mmio(0x4000_0000), Mmio(0x4000_0000, latched=True, depth=3), Hwpe(0x4000_0000)]
    unit = Unit("drawn", pick([*protocols, Queue(0x4000_0000, bits=256, depth=2)]))
    inputs, weights, results = pick([i8, u8, i16]), pick([i(2), i(4), i8, u8, i16]), pick([i8, u8, i16, i32])
    pixels, columns, terms, drain = pick([1, 2, 3]), pick([1, 2, 5]), pick([1, 3, 4]), pick([None, 1, 2])
    block, fold = pick([0, terms, 2 * terms]), pick([Sum, Sum, Max])
    rounding = pick(["floor", "zero", "half_up", "half_away", "half_even"])

    @unit.command()
    def window(
        x: ram.addr(), w: ram.addr(), y: ram.addr(), m: u8, n: u8, k: u8, taps: u4, step: u4, left: u4, bits: u4
    ):
        at, column = axis(m, lanes=pixels, drain=drain), axis(n, lanes=columns, drain=drain)
        tap, term = axis(taps), axis(k, lanes=terms)
        pixel = ram.view(inputs, x, (m, k)).get(at * step + tap - left, term, outside=3)
        if block:
            weight = ram.view(weights, w, (ceildiv(k, block), n, taps, block))[term // block, column, tap, term % block]
        else:
            weight = ram.view(weights, w, (taps, k, n))[tap, term, column]
        ram.view(results, y, (m, n))[at, column] = sat(
            results, shift(fold((tap, term), pixel * weight), bits, rounding)
        )

    return beside(ram, unit)
