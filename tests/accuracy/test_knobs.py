"""What each knob computes, and that it really skips work."""

import itertools
import random

import numpy as np
import pytest

import edgewright as ew
from edgewright.accuracy.knobs.named import PRUNING, TUNING, structure_moves
from edgewright.accuracy.nets.onnx_writer import to_onnx
from edgewright.accuracy.widths.observing import with_moments
from support.onnx_models import Live, Writer, random_graph, random_inputs, single_node
from support.trained import dense, in_program, in_runtime, noise, normal, smooth, task_of

CONVOLUTION = single_node("Conv", Live((1, 8, 13, 12)), normal(16, 8, 3, 3), pads=[1] * 4)


def turned(model, samples, setting):
    task = task_of(model, samples)
    net = with_moments(task.net, task.data)
    move = next(move for move in structure_moves(net, TUNING) if move.setting == setting)
    return to_onnx(move.change(net).tidied())


@pytest.mark.parametrize(("period", "skipped"), [(2, slice(1, 12, 2)), (3, slice(3, 12, 3)), (4, slice(4, 12, 4))])
def test_a_perforated_row_is_the_mean_of_its_neighbours(period, skipped):
    x = normal(8, 8, 13, 12)
    found = in_runtime(turned(CONVOLUTION, x, f"skip 1 in {period} rows"), x)[..., 1:12, :]
    wanted, rows = in_runtime(CONVOLUTION, x), np.arange(13)[skipped]
    wanted[..., rows, :] = (wanted[..., rows - 1, :] + wanted[..., rows + 1, :]) / 2
    np.testing.assert_allclose(found, wanted[..., 1:12, :], atol=1e-4)


def test_a_sampled_sum_is_scaled_up():
    writer = Writer()
    y = writer.node("MatMul", writer.input("x", (1, 9, 4)), matrix := normal(4, 6))
    model, x = writer.model(writer.node("ReduceSum", y, [1])), normal(8, 9, 4)
    found = in_runtime(turned(model, x, "reduce 1 in 3 positions of axis 1"), x)
    np.testing.assert_allclose(found.reshape(8, 6), 3 * (x @ matrix)[:, 1::3].sum(1), atol=1e-4)


def test_sampled_filters_are_exact_where_the_skipped_terms_repeat_others():
    x = normal(60, 4, 13, 12).repeat(2, 1)
    found = in_runtime(turned(CONVOLUTION, x, "skip 1 in 2 terms of its filters"), x)
    assert noise(found, in_runtime(CONVOLUTION, x)) < 0.01


@pytest.mark.parametrize(
    "setting", ["skip 1 in 2 rows", "skip 1 in 2 terms of its filters", "skip 1 in 2 columns of its filters"]
)
def test_a_knob_saves_cycles(setting):
    x = smooth(16, 8, 13, 12)
    less, whole = (
        ew.compile(ew.quantize(model, x, integer_io=True), "cv32e40p").profile()
        for model in (turned(CONVOLUTION, x, setting), CONVOLUTION)
    )
    assert less.macs < 0.7 * whole.macs and less.cycles < 0.9 * whole.cycles


@pytest.mark.parametrize("seed", range(12))
def test_any_knobs_can_be_combined_on_a_random_graph(seed):
    model, chance = random_graph(seed, "float"), random.Random(seed)
    if not any(node.op_type in ("Conv", "Gemm", "MatMul") for node in model.graph.node):
        pytest.skip("it has no weights")
    samples = [np.stack(column) for column in zip(*(random_inputs(model, n) for n in range(8)))]
    task, wanted = task_of(model, tuple(samples)), in_runtime(model, *samples)
    moves = structure_moves(start := with_moments(task.net, task.data), {*TUNING, *PRUNING})
    moves.sort(key=lambda move: (move.stage, move.node, move.title))
    choices = [list(group) for _, group in itertools.groupby(moves, lambda move: (move.stage, move.node))]
    for _ in range(12):
        net = start
        for options in (options for options in choices if chance.random() < 0.4):
            net = chance.choice(options).change(net).tidied()
        found = in_runtime(to_onnx(net), *samples)
        assert found.shape == wanted.shape and np.isfinite(found).all()
    assert noise(in_program(ew.compile(to_onnx(net), "c"), *samples), found) < 1e-3


def test_half_precision_rounds_weights_and_results():
    model, x = dense(matrix := normal(32, 32)), normal(40, 32)
    result = ew.tune(model, x, min_quality=60, precision="float", knobs="half", workers=0)
    assert result.points[result.chosen].changes == ("float", "layer0: half precision")
    wanted = (x @ matrix.astype(np.float16).astype(np.float32)).astype(np.float16)
    found = in_program(ew.compile(result), x)[:, 0]
    assert np.mean(found == wanted) > 0.99


def centre_only(layer):
    if layer.weights.shape[1:-1] != (3, 3):
        return None
    return layer.replace(weights=layer.weights.sum((1, 2), keepdims=True), pads=((0, 0), (0, 0)))


def test_a_user_s_knob_is_searched_like_the_others():
    weights = normal(16, 8, 3, 3, scale=1e-4)
    weights[..., 1, 1] = normal(16, 8)
    model, x = single_node("Conv", Live((1, 8, 6, 6)), weights, pads=[1] * 4, name="wide"), normal(20, 8, 6, 6)
    result = ew.tune(model, x, min_quality=35, knobs=centre_only, workers=0)
    assert result.points[result.chosen].changes == ("wide: centre_only",)
    assert ew.compile(result).profile().macs == 16 * 8 * 36


@pytest.mark.parametrize(
    ("knob", "message"),
    [
        (lambda layer: layer.replace(strides=(2, 2)), "must stay"),
        (lambda layer: layer.weights, "must give layer.replace"),
        (lambda layer: layer.replace(weights=layer.weights * np.inf), "not finite"),
        (lambda layer: layer.size, "no attribute"),
    ],
)
def test_a_faulty_knob_is_named_with_its_layer(knob, message):
    with pytest.raises(ew.EdgewrightError, match=f"the knob <lambda> fails on layer .*{message}"):
        ew.tune(CONVOLUTION, normal(8, 8, 13, 12), min_quality=20, knobs=knob, workers=0)
