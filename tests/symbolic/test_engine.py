"""The engine and the solver, against the evaluator on every input of a small space."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("z3")

from edgewright.ir import scalar
from edgewright.ir.elements import Element, i8, i64
from edgewright.ir.evaluate import evaluate
from edgewright.ir.expand import expand
from edgewright.ir.kernel import assign
from edgewright.ir.scalar import Kind, axis, equal, lift, var, where, within
from edgewright.ir.tensors import Tensor
from edgewright.ir.traverse import substitute, walk, with_args
from edgewright.symbolic.engine import Buffer, Engine, Outcome, Region, Stopped
from edgewright.symbolic.kernels import layer_program
from edgewright.symbolic.questions import Inquiry
from edgewright.symbolic.solver import decide

LO, HI = -6, 9
X, OUT = Tensor("x", (4,), i8, limits=(LO, HI)), Tensor("out", (1,), i64)
AXES = [axis(f"a{n}", HI - LO + 1) for n in range(4)]
ROUNDINGS = ("floor", "zero", "half_up", "half_away", "half_even")


def term(rng, depth):
    if not depth:
        return X[rng.randrange(4)] * rng.choice([1, 1, -1, 3, 256, 1 << 20]) + rng.choice([0, 0, 5, -128])
    a, b, small = term(rng, depth - 1), term(rng, rng.randrange(depth)), rng.randrange(1, 9)
    made = rng.choice([
        lambda: a + b, lambda: a - b, lambda: a + b, lambda: a * b, lambda: a * rng.randrange(-9, 70),
        lambda: scalar.minimum(a, b), lambda: scalar.maximum(a, small), lambda: a & b, lambda: a ^ b, lambda: a | small,
        lambda: a & (1 << small) - 1, lambda: scalar.shift(a, small, rng.choice(ROUNDINGS)), lambda: a % (small + 1),
        lambda: scalar.divide(a, small, rng.choice(ROUNDINGS)), lambda: where(a < b, a, small), lambda: equal(a, b) + b,
        lambda: scalar.wrap(Element(rng.choice([3, 8, 16, 32]), rng.random() < 0.5), a), lambda: a >> (b & 3),
        lambda: Tensor.holding("table", np.array([rng.randrange(99) for _ in range(8)]))[a & 7],
    ])()  # fmt: skip
    return made if max(-made.lo, made.hi) < 1 << 30 else a


def everywhere(expr):
    return evaluate(substitute(expr, {X[n]: index + LO for n, index in enumerate(AXES)}), AXES)


def varied(rng, expr):
    """One node is changed a little, or spelled in another way."""
    old = rng.choice(
        [node for node in walk(expr, enter=lambda part: part.op != "read") if node.op != "const"] or [expr]
    )
    rare = equal(X[0], 7) & equal(X[1], -2) & equal(X[3], 9)
    others = [old + rare, (old * 6 + 4 >> 1) // 3, scalar.maximum(old, 0) + scalar.minimum(old, 0), old + 1]
    others += [with_args(old, old.args[::-1])] if old.op in ("sub", "lt") else []
    return substitute(expr, {old: scalar.clamp(rng.choice(others), old.lo, old.hi)})


def settled(wanted, found, seconds=10):
    engine, x = Engine(seconds), Buffer(Region("x", 4), 0, 4)
    nodes, values = engine.inputs(x, i8, (LO, HI)), []
    for side in wanted, found:
        out = Buffer(Region("out", 8), 0, 8)
        engine.run(layer_program([assign([], OUT, [0], side)], {"x": x.region, "out": out.region}))
        values.append(engine.read(out, i64))
        engine.end_reference()
    verdict, example = Inquiry(engine, seconds).settle(*values, engine.compare(*values)[0].tolist())
    return verdict, tuple(example.get(node, 0) - LO for node in nodes)


@settings(max_examples=40)
@given(st.integers(0, 1 << 30))
def test_two_terms_are_shown_equal_exactly_if_they_are(seed):
    wanted = term(rng := random.Random(seed), 4)
    found = varied(rng, wanted)
    differs, (verdict, point) = everywhere(wanted) != everywhere(found), settled(wanted, found)
    assert verdict == ("fails" if differs.any() else "holds")
    assert verdict == "holds" or differs[point]


def test_a_sum_is_one_term_in_any_order_and_with_its_zero_point_folded():
    weights = [3, -7, 11, 2]
    plain = sum((X[n] - 5) * weight for n, weight in enumerate(weights))
    folded = sum(X[n] * weights[n] for n in (2, 0, 3, 1)) - 5 * sum(weights)
    assert settled(plain >> 3, folded >> 3, seconds=0)[0] == "holds"


def test_without_time_nothing_else_is_proved():
    assert settled(abs(X[0]), where(X[0] < 0, -X[0], X[0]), seconds=0)[0] == "unknown"
    assert settled(abs(X[0]), where(X[0] < 0, -X[0], X[0]))[0] == "holds"


def test_the_codes_own_promise_is_not_believed():
    assert settled(scalar.maximum(X[0], 0), within(X[0], (0, HI)))[0] == "fails"


def test_no_proof_passes_on_contradictory_assumptions():
    x = var("x", Kind(0, 99))
    assert decide(x < 0, 5, [x * 2 > 150, x < 70]).verdict == "vacuous"
    assert decide(x < 80, 5, [x < 70]).verdict == "holds" and decide(x < 60, 5, [x < 70]).verdict == "fails"
    never = within(X[0] * 2 + X[1] * 2 + X[2] * 2, (1, 2)) - within(X[0] * 2 + X[1] * 2 + X[2] * 2, (3, 4))
    assert settled(never * never, lift(77))[0] == "vacuous"
    with pytest.raises(Stopped) as stop:
        Engine().inputs(Buffer(Region("x", 4), 0, 4), i8, (1, 0))
    assert stop.value.outcome == Outcome.CONTRADICTS


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_both_sides_of_a_proof_share_only_sound_spellings_of_rounding(rounding):
    """Each rule is stated here by what is left over, for all 32-bit values."""
    x = var("x", Kind(-(1 << 31), (1 << 31) - 1))
    for size, spelled in (8, scalar.shift(x, 3, rounding)), (6, scalar.divide(x, 6, rounding)):
        left = x - (result := expand(spelled)) * size
        near, tie = abs(left) * 2 <= size, equal(abs(left) * 2, size)
        rules = {
            "floor": (left >= 0) & (left < size),
            "zero": (abs(left) < size) & where(x < 0, left <= 0, left >= 0),
            "half_up": near & where(tie, left < 0, 1),
            "half_away": near & where(tie, where(x < 0, left > 0, left < 0), 1),
            "half_even": near & where(tie, equal(result & 1, 0), 1),
        }
        assert decide(rules[rounding], 60).verdict == "holds"
