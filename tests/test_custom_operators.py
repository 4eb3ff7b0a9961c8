"""Operators that users define as kernels."""

import math

import numpy as np
import pytest
from onnx import helper

import edgewright as ew
from edgewright.kernels import Max, Sum, axis, exp, i8, i32, sat, temporary, to_float, to_integer
from support.compiled import assert_same, onnx_runtime
from support.onnx_models import Live, from_text, random_inputs, single_node


def softmax(y, x, *, heat=1.0):
    row, column, other = axis(x.shape[0]), axis(x.shape[1]), axis(x.shape[1])
    peak, total = temporary(x.shape[0]), temporary(x.shape[0])
    peak[row] = Max(other, x[row, other])
    y[row, column] = exp((x[row, column] - peak[row]) / heat)
    total[row] = Sum(other, y[row, other])
    y[row, column] = y[row, column] / total[row]


@pytest.mark.parametrize("target", ["host", "rv32imc", "pulp-ne16"])
def test_a_kernel_with_temporaries_and_an_option_runs_on_any_chip(target):
    standard = from_text("(float[3,7] x) => (y) { cool = Div(x, two)  y = Softmax(cool) }", two=np.float32(2))
    program = ew.compile(single_node("my.Soft", Live((3, 7)), heat=2.0), target, operators={"Soft": softmax})
    inputs = random_inputs(standard, 0)
    assert_same(*program.run(*inputs), *onnx_runtime(standard, *inputs))


def test_a_custom_product_reaches_an_accelerator():
    def dense(y, x, w):
        row, column, inner = axis(y.shape[0]), axis(y.shape[1]), axis(x.shape[1])
        y[row, column] = Sum(inner, x[row, inner] * w[inner, column])

    w = np.random.default_rng(0).integers(-128, 128, (128, 64), np.int8)
    model = single_node("my.Dense", Live((64, 128), np.int8), w)
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("t0", 6, (64, 64)))
    program, (x,) = ew.compile(model, "pulp-ne16", operators={"Dense": dense}), random_inputs(model, 0)
    assert_same(*program.run(x), x.astype(np.int32) @ w)
    assert [layer.unit for layer in program.profile(x).layers] == ["ne16"]


def test_several_results_and_positions_from_data():
    def both(looked_up, halved, positions, table):
        n = axis(positions.shape[0])
        looked_up[n] = table[positions[n]]
        halved[n] = sat(i8, to_integer(i32, to_float(positions[n]) / 2))

    model = single_node("my.Both", Live((4,), np.int8), np.int8([5, 6, 7]), outputs=2)
    found = ew.compile(model, operators={"Both": both}).run(np.int8([-9, 1, 3, 127]))
    assert [array.tolist() for array in found] == [[5, 6, 7, 7], [-4, 0, 2, 64]]


def test_a_changed_function_is_not_served_from_the_cache():
    def adding(amount):
        def add(y, x):
            y[0] = x[0] + amount

        return ew.compile(single_node("my.Add", Live((1,))), operators={"Add": add}).run([0])

    assert (adding(1), adding(2)) == ([1], [2])


def strays(y, x):
    n = axis(4)
    y[n] = x[n + 1]


def overflows(y, x):
    n = axis(4)
    y[n] = x[n] * 2


def writes_its_input(y, x):
    x[0] = 0


def leaves_an_axis(y, x):
    y[0] = x[axis(4)]


def shifts_itself(y, x):
    n = axis(3)
    y[0] = x[0]
    y[n + 1] = y[n]


def branches(y, x):
    y[0] = 1 if x[0] > 0 else 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (strays, r"in strays, line \d+: an index spans 1 to 4"),
        (overflows, "narrow it with sat or wrap"),
        (writes_its_input, "assigns to an input"),
        (leaves_an_axis, "fold it with Sum or Max"),
        (shifts_itself, "use a temporary"),
        (branches, "where.*\nCorrect the kernel"),
        (lambda y, x: x[0] ** 2, r"power\(x, y\)"),
        (lambda y, x: np.exp(x[0]), r"kernels\.exp"),
        (lambda y, x: math.exp(x[0]), r"kernels\.exp"),
        (lambda y, x: None, "assigns nothing"),
        (lambda y: None, "takes 1 positional argument"),
    ],
)
def test_a_mistake_in_a_kernel_is_explained(function, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(single_node("my.Op", Live((4,), np.int8)), operators={"Op": function})


def test_an_undefined_operator_points_to_the_option():
    with pytest.raises(ew.EdgewrightError, match=r"my\.Op.*operators="):
        ew.compile(single_node("my.Op", Live((4,))))


def test_a_result_that_is_partly_assigned_gets_a_warning():
    def short(y, x):
        n = axis(3)
        y[n] = x[n]

    with pytest.warns(UserWarning, match="assigns 3 of the 4 elements"):
        program = ew.compile(single_node("my.Op", Live((4,))), operators={"my.Op": short})
    assert program.run([1, 2, 3, 4])[0].tolist() == [1, 2, 3, 0]


def test_a_key_that_nothing_uses_is_named():
    model = single_node("my.Soft", Live((3, 7)))
    with pytest.raises(ew.EdgewrightError, match="no node used 'Sotf'"):
        ew.compile(model, operators={"Sotf": softmax})
    with pytest.warns(UserWarning, match="no node used 'Hard' of"):
        ew.compile(ew.chain(model, model), operators={"Soft": softmax, "Hard": softmax})
