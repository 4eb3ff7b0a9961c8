"""The simulated cache, against counts by hand."""

from dataclasses import replace

import pytest

import edgewright as ew
from edgewright.describe import Cache, Chip, Core, Memory
from edgewright.simulator.machine import Machine, Stop
from support.riscv import FLASH, RAM, assemble, image_of

CACHE = Cache(4096, line=32, ways=4)  # addresses 1024 apart share a set
SET = [0, 1024, 2048, 3072, 4096]  # one more than it holds
MEMORIES = [
    Memory("flash", 4096, width=2, latency=16, host=FLASH, readonly=True),
    Memory("ram", 8192, latency=12, host=RAM),
]


def run(source, target="cv32e40p", cache=CACHE):
    """The misses as offsets into RAM, and the cycles."""
    chip = Chip(cores=[replace(ew.target(target).core, cache=cache)], memories=MEMORIES)
    machine = Machine(chip, image_of(assemble(f"li a0, {RAM}\nli a1, {FLASH}\n{source}\nebreak")), observed=True)
    assert machine.run(100_000, "the test") == Stop.HALTED
    return [address - RAM for address in machine.observer.take().misses.tolist()], machine.counters.cycles


def loads(*offsets, base="a0"):
    return "\n".join(
        f"lui t1, {offset + 2048 >> 12}; add t1, t1, {base}; lw t0, {(offset + 2048) % 4096 - 2048}(t1)"
        for offset in offsets
    )


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        pytest.param(loads(4, 0, 28, 32, 8), [4, 32], id="a line is fetched whole"),
        pytest.param(loads(*[*range(0, 4096, 32)] * 2), [*range(0, 4096, 32)], id="every line is used"),
        pytest.param(loads(*SET, *SET), SET * 2, id="five lines in four ways"),
        pytest.param(loads(*SET[:4], 0, 4096, 0, 1024), [*SET, 1024], id="a hit renews its line"),
        pytest.param(f"sw t0, 64(a0)\n{loads(68)}", [64], id="a store fetches its line"),
        pytest.param(loads(30, 0, 32), [30, 32], id="a word across two lines"),
    ],
)
def test_misses(source, wanted):
    assert run(source)[0] == wanted


def test_a_vector_fetches_each_line_that_it_covers():
    start = "li t0, 0x200; csrs mstatus, t0; li t0, 128; vsetvli t0, t0, e8, m8, ta, ma; addi a0, a0, 16"
    source = f"{start}; vle8.v v8, (a0); vle8.v v16, (a0)"
    assert run(source, "rv32-vector", Cache(16384, line=64, ways=8))[0] == [16, 64, 128]


@pytest.mark.parametrize(("base", "cycles"), [("a0", 12 + 32 // 4), ("a1", 16 + 32 // 2)])
def test_a_miss_takes_its_memorys_latency_and_a_cycle_for_each_transfer(base, cycles):
    assert run(loads(0, 32, base=base))[1] - run(loads(0, 4, base=base))[1] == cycles


@pytest.mark.parametrize(
    ("describe", "message"),
    [
        (lambda: Cache(1024, line=48), "a line has"),
        (lambda: Cache(1024, line=8), "a line has"),
        (lambda: Cache(1024, ways=0), "1 to 64 ways"),
        (lambda: Cache(1024, ways=2.0), "1 to 64 ways"),
        (lambda: Cache(1000), "a multiple of line"),
        (lambda: Cache(0), "a multiple of line"),
        (lambda: Cache(1 << 27), "up to 64 MiB"),
        (lambda: Cache(1024, pj=-1), "energies"),
        (lambda: Core("rv32imc", cache=1024), "cache is a Cache"),
        (lambda: Core("armv7em", cache=CACHE), "only for RISC-V"),
        (lambda: replace(ew.target("pulp"), cores=[Core("rv32imc", cache=CACHE)] * 2), "one core"),
    ],
)
def test_a_bad_description_is_refused(describe, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        describe()
