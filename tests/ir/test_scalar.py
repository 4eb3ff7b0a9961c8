"""The scalar language against Python's own exact arithmetic."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewright.errors import TargetError
from edgewright.ir import scalar
from edgewright.ir.elements import Element, f32, i8, i16, i32, i64
from edgewright.ir.evaluate import evaluate
from edgewright.ir.expand import expand
from edgewright.ir.kernel import assign
from edgewright.ir.tensors import Tensor
from support.compiled import module_of, program_of

ROUNDINGS = {
    "floor": math.floor,
    "zero": math.trunc,
    "half_up": lambda x: math.floor(x + Fraction(1, 2)),
    "half_away": lambda x: int(math.copysign(math.floor(abs(x) + Fraction(1, 2)), x)),
    "half_even": round,
}
COUNT = 37
AT = scalar.axis("at", COUNT)
INPUTS = [Tensor(f"in{n}", (COUNT,), element) for n, element in enumerate([i8, i16, i32])]


def wrapped(value, element):
    return (value - element.lo) % (1 << element.bits) + element.lo


def random_expression(rng, columns, depth):
    """An expression, and its exact values."""
    if depth == 0 or rng.random() < 0.1:
        if rng.random() < 0.35:
            literal = rng.choice([0, 1, -1, 2, 7, 255, -128, 1 << 20, i32.hi, i32.lo])
            return scalar.const(literal), [literal] * COUNT
        position = rng.randrange(len(INPUTS))
        return INPUTS[position][AT], columns[position].tolist()
    (a, xs), (b, ys) = (random_expression(rng, columns, depth - 1) for _ in range(2))
    rounding, element = rng.choice(list(ROUNDINGS)), Element(rng.choice([1, 4, 8, 13, 32]), rng.random() < 0.5)
    rounded = ROUNDINGS[rounding]
    build, exact = rng.choice([
        (lambda: a + b, lambda x, y: x + y),
        (lambda: a - b, lambda x, y: x - y),
        (lambda: a * b, lambda x, y: x * y),
        (lambda: a & b, lambda x, y: x & y),
        (lambda: a | b, lambda x, y: x | y),
        (lambda: a ^ b, lambda x, y: x ^ y),
        (lambda: abs(a), lambda x, y: abs(x)),
        (lambda: scalar.minimum(a, b), min),
        (lambda: scalar.maximum(a, b), max),
        (lambda: scalar.where(a < b, a, b + 3), lambda x, y: x if x < y else y + 3),
        (lambda: scalar.equal(a & 3, b & 3) - (a >= b), lambda x, y: (x & 3 == y & 3) - (x >= y)),
        (lambda: a << (b & 7), lambda x, y: x << (y & 7)),
        (lambda: scalar.shift(a, b & 3, rounding), lambda x, y: rounded(Fraction(x, 1 << (y & 3)))),
        (lambda: scalar.divide(a, (b & 7) + 1, rounding), lambda x, y: rounded(Fraction(x, (y & 7) + 1))),
        (lambda: a % ((b & 7) + 1), lambda x, y: x % ((y & 7) + 1)),
        (lambda: scalar.wrap(element, a), lambda x, y: wrapped(x, element)),
        (lambda: scalar.sat(element, a), lambda x, y: min(max(x, element.lo), element.hi)),
    ])  # fmt: skip
    expr = build()
    return (expr, [int(exact(x, y)) for x, y in zip(xs, ys)]) if max(-expr.lo, expr.hi) < 1 << 52 else (a, xs)


def random_columns(seed):
    rng = np.random.default_rng(seed)
    edges = [[t.element.lo, t.element.hi, 0, -1, 1] for t in INPUTS]
    spread = [rng.integers(t.element.lo, t.element.hi, COUNT - 5) for t in INPUTS]
    return [rng.permutation([*e, *s]).astype(t.element.dtype) for t, e, s in zip(INPUTS, edges, spread)]


@given(st.integers(0, 1 << 32))
def test_simplifying_and_expanding_keep_values_and_bounds_hold(seed):
    columns = random_columns(seed)
    memory = {tensor.name: column for tensor, column in zip(INPUTS, columns)}
    expr, wanted = random_expression(random.Random(seed), columns, 4)
    for form in expr, expand(expr):
        assert evaluate(form, [AT], memory).tolist() == wanted
        assert form.lo <= min(wanted) and max(wanted) <= form.hi


@pytest.mark.parametrize("target", ["host", "c", "cv32e40p"])
def test_printed_c_computes_exact_integers(target):
    columns, rng = random_columns(1), random.Random(target)
    cases = [random_expression(rng, columns, 3) for _ in range(60)]
    out = Tensor("out", (len(cases), COUNT), i64)
    kernels = [assign([AT], out, (row, AT), expr) for row, (expr, _) in enumerate(cases)]
    (found,) = program_of(module_of(kernels, out, *INPUTS), target).run(*columns)
    assert found.tolist() == [wanted for _, wanted in cases]


@pytest.mark.parametrize("target", ["host", "c", "rv32imfc"])
def test_floats_round_by_each_rule_and_saturate(target):
    values = np.array([*np.arange(-3, 3, 0.25), 0.49999997, -0.49999997, 99.5, -99.5, 1e30, -np.inf, np.nan], "f4")
    x, at = Tensor("in0", values.shape, f32), scalar.axis("at", values.size)
    out = Tensor("out", (len(ROUNDINGS), values.size), i8)
    kernels = [assign([at], out, (n, at), scalar.to_integer(x[at], rule, -99, 100)) for n, rule in enumerate(ROUNDINGS)]
    (found,) = program_of(module_of(kernels, out, x), target).run(values)
    limited = [Fraction(-99 if np.isnan(v) else float(np.clip(v, -99, 100))) for v in values]
    assert found.tolist() == [[rule(value) for value in limited] for rule in ROUNDINGS.values()]


def test_equal_expressions_are_one_object():
    x = INPUTS[0][AT]
    assert (x + 1) + 2 is 3 + x
    assert scalar.sat(i8, x) is x
    assert scalar.const(0.0) is not scalar.const(-0.0)


def test_a_symbolic_value_cannot_steer_python():
    with pytest.raises(TargetError, match=r"where\(condition, a, b\)"):
        bool(INPUTS[0][AT] < 3)
