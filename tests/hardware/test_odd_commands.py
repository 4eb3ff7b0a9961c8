"""Commands and protocols that random vectors leave out, on Amaranth's simulator, against ours."""

import numpy as np
import pytest

from edgewright.benches import traces, vectors
from edgewright.describe import Max, Memory, Mmio, Poll, Sum, Transport, Unit, axis, i8, i16, i32, u4, u8, u32, wrap
from edgewright.hardware.plans.units import plan_of
from support.circuits import beside

BASE, SIZE = 0x2000_0000, 1024
RAM = Memory("ram", SIZE, width=16, host=BASE)
word, view = RAM.addr(align=4), RAM.view
X, Y = BASE, BASE + 512


def low_bits_of_a_maximum(x: word, y: word, n: u4):
    view(i8, y, (1,))[0] = wrap(i8, Max(k := axis(n), view(i16, x, (n,))[k]))


def sums_of_unequal_depth(x: word, y: word, n: u4):
    k, plane, values = axis(n), axis(2), view(i8, x, (n,))
    weight = Sum(plane, view(u8, x + 64, (n, 2))[k, plane])
    view(i32, y, (1,))[0] = wrap(i32, Sum(k, values[k] * weight) - Sum(k, values[k]))


def overlapping_additions(x: word, y: word, n: u4):
    a, b = axis(n, lanes=2), axis(2, lanes=2)
    view(i32, y, (n + 1,))[a + b] += view(i8, x, (n,))[a] * view(i8, x + 64, (2,))[b]


def histogram(x: word, y: word, n: u4):
    view(i32, y, (4,))[view(u8, x, (n,))[axis(n, lanes=2)] & 3] += 1


def running_count(x: word, y: word, n: u4):
    a, counts = axis(n, lanes=2), view(i8, y, (n + 1,))
    counts[a + 1] = wrap(i8, counts[a] + 1)


def folding_its_own_axis(x: word, y: word, n: u4):
    a, values = axis(n), view(i8, x, (n,))
    view(i16, y, (n,))[a] = values[a] - Max(a, values[a])


def across_the_ends_of_rings(x: word, y: word, n: u4):
    a = axis(n, lanes=4)
    view(u8, y + 50, (n,), ring=(y + 1, n + 2))[a] = view(u8, x, (n,), ring=(x + 30, n + 1))[a]


def remainder_of_a_field(x: u32, y: word, n: u4):
    view(u8, y, (1,))[0] = x * 7 % (n + 2)


def long_chain(x: word, y: word, n: u4):
    view(i32, y, (1,))[0] = sum(view(i8, x, (300,))[place] for place in range(260))


def on_rtl(chip, steps, memory):
    hdl, sim = (pytest.importorskip(f"amaranth.{name}") for name in ("hdl", "sim"))
    from edgewright.hardware.circuits import top

    plan, m = plan_of(chip), hdl.Module()
    pins = {name: hdl.Signal(bits) for name, bits in top.pins_of(plan).items()}
    top._on_bus(m, plan, pins)

    async def cycle(context):
        asks, at, writes, enables, words = (
            context.get(pins[f"mem_{n}_o"]) for n in ("req", "addr", "we", "be", "wdata")
        )
        read, granted = 0, context.get(pins["reg_gnt_o"])
        for lane in (lane for lane in range(4 * plan.ports) if asks >> lane // 4 & 1):
            place = (at >> lane // 4 * 32 & 0xFFFF_FFFF) - BASE + lane % 4
            read |= int(memory[place]) << 8 * lane
            if writes >> lane // 4 & enables >> lane & 1:
                memory[place] = words >> 8 * lane & 255
        await context.tick()
        context.set(hdl.Cat(pins["mem_rdata_i"], pins["mem_rvalid_i"]), read | asks << 32 * plan.ports)
        return granted

    async def bench(context):
        context.set(hdl.Cat(pins["mem_gnt_i"], pins["reg_req_i"]), -1)
        for step in steps:
            for name, value in {"addr": step["offset"], "we": "value" in step, "wdata": step.get("value", 0)}.items():
                context.set(pins[f"reg_{name}_i"], value)
            for _ in range(300):
                if await cycle(context) and context.get(pins["reg_rdata_o"]) & step.get("mask", 0) == step.get(
                    "until", 0
                ):
                    break
            else:
                pytest.fail(f"it hangs at {step}")
        assert not context.get(pins["error_o"])

    (simulator := sim.Simulator(m)).add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return memory


BODIES = [
    low_bits_of_a_maximum, sums_of_unequal_depth, overlapping_additions, histogram, running_count,
    folding_its_own_axis, across_the_ends_of_rings, remainder_of_a_field, long_chain,
]  # fmt: skip
# One register tells both whether there is room and whether it is idle; the other set of registers is used next.
ODD = Transport(0x4000_0000, start=0, before=[Poll(4, 2, 2)], wait=[Poll(4, 1)], latched=False, contexts=2)


@pytest.fixture(scope="module")
def simulated():
    """One chip has all the commands, so that one simulator is built."""
    unit = Unit("odd", Mmio(0x4000_0000))
    for body in BODIES:
        unit.command()(body)
    return beside(RAM, unit)


def steps_of(unit, number):
    job, bus = unit.jobs[number], unit.transport
    return [*traces.launching(job, bus, job.encoded((X, Y, 13))), *map(traces.step_event, bus.wait)]


@pytest.mark.parametrize(
    ("body", "transport"),
    [
        *((body, Mmio(0x4000_0000)) for body in BODIES[:-1]),
        (histogram, ODD),
        pytest.param(long_chain, ODD, marks=pytest.mark.slow),
    ],
    ids=lambda own: getattr(own, "__name__", ""),
)
def test_the_rtl_leaves_the_simulator_s_bytes(simulated, body, transport):
    machine, memory = vectors._machine(simulated), np.random.default_rng(1).integers(0, 256, SIZE, np.uint8)
    machine.content("ram")[:] = memory
    for step in steps_of(simulated.units[0], BODIES.index(body)):
        machine.access(0x4000_0000 + step["offset"], step.get("value"), "the simulator")
    assert not np.array_equal(machine.content("ram"), memory)
    (alone := Unit("odd", transport)).command()(body)
    assert np.array_equal(on_rtl(beside(RAM, alone), steps_of(alone, 0), memory), machine.content("ram"))
