"""The errors that ir/floatmath.py states, in compiled code, against float64."""

import math

import numpy as np
import pytest

from edgewright.frontends.onnx import from_proto
from edgewright.ir import floatmath
from edgewright.ir.elements import f32
from edgewright.ir.kernel import assign
from edgewright.ir.operators.functions import ON_FLOATS
from edgewright.ir.scalar import axis, const
from edgewright.ir.tensors import Tensor
from support.compiled import module_of, onnx_runtime, program_of
from support.onnx_models import Live, single_node

TINY = float(np.finfo(np.float32).tiny)
# The function, its exact value, and the relative and absolute errors allowed.
STATED = [
    (floatmath.exp, np.exp, 3e-7, TINY),
    (floatmath.expm1, np.expm1, 1e-6, TINY),
    (floatmath.log, np.log, 3e-7, 0),
    (floatmath.sigmoid, lambda x: 1 / (1 + np.exp(-x)), 5e-7, TINY),
    (floatmath.tanh, np.tanh, 1e-6, TINY),
    (floatmath.softplus, lambda x: np.logaddexp(0, x), 1e-6, TINY),
    (floatmath.erf, np.vectorize(math.erf), 1e-6, TINY),
    (floatmath.sqrt, np.sqrt, 6e-8, 0),
]


@pytest.mark.parametrize("target", ["host", "c", "rv32imfc"])
def test_errors_are_within_those_stated(target):
    magnitudes = np.concatenate([np.geomspace(1e-44, 3e38, 4000), np.linspace(0, 110, 8000), [np.inf, np.nan]])
    values = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    x, at = Tensor("in0", values.shape, f32), axis("at", values.size)
    out = Tensor("out", (len(STATED), values.size), f32)
    kernels = [assign([at], out, (row, at), stated[0](x[at])) for row, stated in enumerate(STATED)]
    (found,) = program_of(module_of(kernels, out, x), target).run(values)
    for row, (function, exact, relative, absolute) in zip(found, STATED):
        with np.errstate(all="ignore"):
            wanted = exact(values.astype(np.float64))
            wanted = np.where(np.isinf(wanted.astype(np.float32)), wanted.astype(np.float32), wanted)
        np.testing.assert_allclose(row, wanted, relative, absolute, err_msg=function.__name__)


@pytest.mark.parametrize(
    ("operator", "values"), [("Softplus", [-10, -14, -17, -20, -30]), ("Erf", [1e-3, -1e-5, 1e-7, 1e-9])]
)
def test_small_results_are_onnx_runtimes(operator, values):
    model, x = single_node(operator, Live((len(values),))), np.float32(values)
    np.testing.assert_allclose(program_of(from_proto(model).graph({}), "c").run(x), onnx_runtime(model, x), 1e-6)


def test_gelu_is_within_a_millionth_of_its_input():
    x = np.linspace(-12, 12, 4000, dtype=np.float32)
    (found,) = program_of(from_proto(single_node("Gelu", Live(x.shape))).graph({}), "c").run(x)
    wanted = [value / 2 * math.erfc(-value / math.sqrt(2)) for value in x.tolist()]
    assert np.all(np.abs(found - wanted) < 1e-6 * np.abs(x))


UNARY = {
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan,
    "sinh": np.sinh, "cosh": np.cosh, "asinh": np.arcsinh, "acosh": np.arccosh, "atanh": np.arctanh, "log1p": np.log1p,
    "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "round": np.rint,
}  # fmt: skip


def computed(names, target, *arrays):
    inputs = [Tensor(f"in{n}", array.shape, f32) for n, array in enumerate(arrays)]
    at, out = axis("at", arrays[0].size), Tensor("out", (len(names), arrays[0].size), f32)
    kernels = [
        assign([at], out, (row, at), ON_FLOATS[name](*(x[at] for x in inputs))) for row, name in enumerate(names)
    ]
    return program_of(module_of(kernels, out, *inputs), target).run(*arrays)[0]


def in_float64(function, *arrays):
    with np.errstate(all="ignore"):
        return function(*(array.astype(np.float64) for array in arrays)).astype(np.float32)


@pytest.mark.parametrize("target", ["host", "rv32imfc"])
def test_trigonometry_and_rounding_are_within_a_millionth(target):
    magnitudes = np.concatenate([np.geomspace(1e-37, 3e38, 3000), np.linspace(0, 100, 4001), [np.inf, np.nan]])
    magnitudes = np.concatenate([magnitudes, 1 + np.geomspace(1e-7, 1, 100), 1 - np.geomspace(1e-7, 1, 100)])
    values = np.concatenate([magnitudes, -magnitudes]).astype(np.float32)
    for (name, exact), row in zip(UNARY.items(), computed(UNARY, target, values)):
        np.testing.assert_allclose(row, in_float64(exact, values), 1e-6, TINY, err_msg=name)


def test_sines_and_cosines_near_their_zeros_have_a_small_absolute_error():
    values = (np.arange(2000) * np.pi / 2).astype(np.float32)
    for exact, row in zip((np.sin, np.cos), computed(["sin", "cos"], "c", values)):
        np.testing.assert_allclose(row, in_float64(exact, values), 1e-6, 1e-11)


def test_functions_of_two_floats():
    special = [0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, np.inf, -np.inf, np.nan]
    others = np.random.default_rng(0).normal(0, 4, 60)
    a, b = (grid.ravel().astype(np.float32) for grid in np.meshgrid(*[np.concatenate([special, others])] * 2))
    exact = {"atan2": np.arctan2, "rem": np.fmod, "mod": np.mod, "pow": np.power}
    for (name, function), row in zip(exact.items(), computed(exact, "host", a, b)):
        wanted = in_float64(function, a, b)
        with np.errstate(all="ignore"):  # a power's error grows with the logarithm of its result
            allowed = 1e-6 * np.abs(wanted) * (1 + np.abs(np.log(np.abs(wanted))) / 4 * (name == "pow"))
            right = (np.abs(row - wanted) <= allowed + TINY) | (row == wanted) | (np.isnan(row) & np.isnan(wanted))
        assert right.all(), (name, a[~right], b[~right], row[~right])


def test_a_cosine_of_a_literal_is_folded():
    assert ON_FLOATS["cos"](const(100.0)).attr == pytest.approx(math.cos(100), 1e-6)
