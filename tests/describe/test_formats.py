"""Number formats and seeded noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewright.describe import Fixed, Format, noise
from edgewright.describe.symbols import Symbol, unwrap
from edgewright.errors import TargetError
from edgewright.ir.elements import f32
from edgewright.ir.evaluate import evaluate
from edgewright.ir.scalar import axis
from edgewright.ir.tensors import Tensor
from edgewright.targets.flexnlp import adaptive_float


def rounded(format, values, exponent=0):
    cell, coding = axis("cell", len(values)), format.coding
    code = coding.encode(Tensor.holding("x", np.array(values, np.float32), f32)[cell], format.exponent + exponent)
    return evaluate(coding.decode(code, format.exponent + exponent), [cell])


@given(st.lists(st.floats(-1e4, 1e4, width=32), min_size=2, max_size=20), st.integers(-9, 3), st.integers(1, 5))
def test_a_value_gets_the_nearest_code(values, exponent, exponent_bits):
    format = adaptive_float(8, exponent_bits)
    least = np.abs(np.subtract.outer(values, np.ldexp(format.coding.values, exponent))).min(axis=1)
    assert np.array_equal(np.abs(rounded(format, values, exponent).astype(float) - values), least)


def test_fixed_point_rounds_to_even_and_saturates():
    assert rounded(Fixed(8, 2), [0.125, 0.375, -0.3, 99, -99]).tolist() == [0, 0.5, -0.25, 31.75, -32]


@pytest.mark.parametrize("values", [[1], [0, 0], [0, float("nan")], 7, range(5000)])
def test_a_format_needs_sound_values(values):
    with pytest.raises(TargetError):
        Format(values)


def test_noise_is_normal_and_independent():
    row, column = axis("row", 300), axis("column", 300)
    a, b = (evaluate(*unwrap(noise(name, 100, (Symbol(row), Symbol(column)))), [row, column]) for name in "ab")
    assert abs(a.mean()) < 1 and 99 < a.std() < 101 and 0.66 < np.mean(np.abs(a) <= 100) < 0.70
    for first, second in (a, b), (a[1:], a[:-1]), (a[:, 1:], a[:, :-1]):
        assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.02
