"""Rescaling in 32 bits and tables give the very same integers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgewright.analysis.instructions import Repertoire
from edgewright.ir import fixedpoint
from edgewright.ir.elements import i8, i32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import axis, clamp
from edgewright.ir.tensors import Tensor, constant_at
from edgewright.ir.traverse import reads, walk
from edgewright.rewrites.rescaling import narrow
from edgewright.rewrites.tables import tabulate
from support.compiled import chip

CORE = chip("rv32imc").core
SAMPLES, CHANNELS = axis("n", 4001), axis("k", 4)


def gemmlowp(x, mantissa, exponent):
    """MultiplyByQuantizedMultiplier, as its specification words it: a nudge by sign, and a threshold by sign."""
    product = (x << max(exponent, 0)) * mantissa
    nudged = product + np.where(product >= 0, 1 << 30, 1 - (1 << 30))
    high = np.sign(nudged) * (np.abs(nudged) // (1 << 31))
    mask = (1 << max(-exponent, 0)) - 1
    return (high >> max(-exponent, 0)) + ((high & mask) > (mask >> 1) + (high < 0))


def is_32_bit(expr):
    """No shift rounds any more, and the top halves that are taken are of 32 by 32-bit products."""
    shifts = [part for part in walk(expr) if part.op == "shift"]
    factors = [factor for part in shifts if part.args[1].attr == 32 for factor in part.args[0].args]
    return all(part.attr == "floor" for part in shifts) and all(factor.fits(i32) for factor in factors)


@given(
    mantissas=st.lists(
        st.integers(1 << 30, i32.hi) | st.sampled_from([1 << 30, 3 << 29, i32.hi]), min_size=4, max_size=4
    ),
    exponents=st.lists(st.integers(-14, 2), min_size=4, max_size=4),
    biases=st.lists(st.integers(-3000, 3000), min_size=4, max_size=4),
    zero=st.integers(-128, 127),
    relu=st.booleans(),
    step=st.sampled_from([1, 37, 512]),
)
def test_narrowing_equals_gemmlowp(mantissas, exponents, biases, zero, relu, step):
    x = Tensor("x", (4001,), i32, limits=(-2000 * step, 2000 * step))
    values, lo = np.arange(-2000, 2001) * step, zero if relu else -128
    summed = x[SAMPLES] + constant_at("bias", np.array(biases), CHANNELS)
    expr = clamp(fixedpoint.scale_by(summed, mantissas, exponents, CHANNELS) + zero, lo, 127)
    narrowed = narrow(expr, [SAMPLES, CHANNELS], Repertoire(CORE))
    wanted = [np.clip(gemmlowp(values + b, m, e) + zero, lo, 127) for b, m, e in zip(biases, mantissas, exponents)]
    for form in expr, narrowed:
        np.testing.assert_array_equal(evaluate(form, [CHANNELS, SAMPLES], {"x": values}), wanted)
    assert is_32_bit(narrowed)


def test_a_dead_channel_with_a_huge_bias_does_not_force_64_bits():
    x, values = Tensor("x", (4001,), i32, limits=(-2000, 2000)), np.arange(-2000, 2001)
    biases, mantissas, exponents = [5, -(1 << 30), 1 << 30, 0], [1500000001] * 4, [-3, -31, -24, 0]
    summed = x[SAMPLES] + constant_at("bias", np.array(biases), CHANNELS)
    narrowed = narrow(
        clamp(fixedpoint.scale_by(summed, mantissas, exponents, CHANNELS), -128, 127), [CHANNELS], Repertoire(CORE)
    )
    wanted = [np.clip(gemmlowp(values + b, m, e), -128, 127) for b, m, e in zip(biases, mantissas, exponents)]
    np.testing.assert_array_equal(evaluate(narrowed, [CHANNELS, SAMPLES], {"x": values}), wanted)
    assert is_32_bit(narrowed)


def test_each_function_of_one_byte_becomes_a_table():
    a, b, i, j = Tensor("a", (256,), i8), Tensor("b", (256,), i8), axis("i", 256), axis("j", 256)
    expr = fixedpoint.tanh(a[i] << 22, 4) - fixedpoint.rescale(b[j] * 1000, 0.37)
    tabled, memory = tabulate(expr, CORE), dict.fromkeys("ab", np.arange(-128, 128))
    assert sorted(access.attr.size for access in reads(tabled) if access.attr.data) == [256, 256]
    assert len(walk(tabled)) < 15
    np.testing.assert_array_equal(evaluate(tabled, [i, j], memory), evaluate(expr, [i, j], memory))
