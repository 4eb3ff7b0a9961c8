"""Expressions keep their values when they are narrowed, multiplied out, and built as logic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewright.analysis.widths import widths
from edgewright.hardware.plans.polynomials import Polynomial, by_blocks, sum_of
from edgewright.hardware.plans.unrolling import as_logic
from edgewright.ir.elements import Element
from edgewright.ir.scalar import Kind, axis, const, divide, equal, maximum, minimum, shift, var, where, wrap
from edgewright.ir.traverse import substitute

LEAVES = [var("a", Kind(-128, 127)), var("b", Kind(0, 1000)), var("c", Kind(-3, 40_000))]
ROUNDINGS = st.sampled_from(["floor", "zero", "half_up", "half_away", "half_even"])
BINARY = [
    *(getattr(type(const(0)), f"__{name}__") for name in ("add", "sub", "mul", "and", "or", "xor", "lt", "le")),
    equal, minimum, maximum, lambda a, b: a << (b & 7), lambda a, b: a % ((b & 15) + 1), lambda a, b: a % 8,
]  # fmt: skip


def grown(parts):
    return st.one_of(
        st.builds(lambda op, a, b: op(a, b), st.sampled_from(BINARY), parts, parts),
        st.builds(where, parts, parts, parts),
        st.builds(lambda a, b, rule: shift(a, b & 7, rule), parts, parts, ROUNDINGS),
        st.builds(lambda a, b, rule: divide(a, (b & 15) + 1, rule), parts, parts, ROUNDINGS),
        st.builds(lambda a, bits, signed: wrap(Element(bits, signed), a), parts, st.integers(1, 20), st.booleans()),
    )


EXPRESSIONS = st.recursive(st.sampled_from(LEAVES) | st.integers(-20, 20).map(const), grown, max_leaves=6)


@settings(max_examples=60)
@given(st.lists(EXPRESSIONS.filter(lambda e: max(-e.lo, e.hi) < 1 << 40), min_size=4, max_size=4), st.integers(1, 24))
def test_logic_gives_the_low_bits_of_the_exact_value(roots, bits):
    hdl, sim = (pytest.importorskip(f"amaranth.{name}") for name in ("hdl", "sim"))
    from edgewright.hardware.circuits.logic import Logic, wire

    m, built = hdl.Module(), [*map(as_logic, roots)]
    inputs = {leaf: hdl.Signal(range(leaf.lo, leaf.hi + 1)) for leaf in LEAVES}
    logic, chance = Logic(m, widths((root, bits) for root in built), inputs), np.random.default_rng(bits)
    outputs = [wire(m, "output", logic(root), bits) for root in built]

    async def bench(context):
        for _ in range(12):
            values = {x: int(chance.choice([x.lo, x.hi, *chance.integers(x.lo, x.hi, 3)])) for x in LEAVES}
            for leaf, value in values.items():
                context.set(inputs[leaf], value)
            assert [*map(context.get, outputs)] == [substitute(root, values).lo % (1 << bits) for root in roots]

    (simulator := sim.Simulator(m)).add_testbench(bench)
    simulator.run()


@given(st.integers(1, 12), st.integers(1, 24), st.integers(0, 30), st.integers(0, 39), st.sampled_from(["//", "%"]))
def test_a_blocked_index_keeps_its_value(step, block, lane, count, op):
    counter = axis("counter", 40)
    place = eval(f"(counter * step + lane) {op} block")
    assert substitute(by_blocks(place), {counter: count}).lo == eval(f"(count * step + lane) {op} block")


def test_the_lanes_of_a_blocked_layout_are_neighbours():
    first = axis("counter", 40) * 4
    forms = [Polynomial.of(by_blocks((first + n) // 16) * 100 + by_blocks((first + n) % 16)) for n in range(4)]
    assert len({form.terms for form in forms}) == 1 and [form.offset for form in forms] == [0, 1, 2, 3]


@given(EXPRESSIONS.filter(lambda e: max(-e.lo, e.hi) < 1 << 40), st.tuples(*(st.integers(x.lo, x.hi) for x in LEAVES)))
def test_multiplying_out_keeps_the_value(root, values):
    form, known = Polynomial.of(root), dict(zip(LEAVES, values))
    assert substitute(sum_of(form.terms) + form.offset, known).lo == substitute(root, known).lo
