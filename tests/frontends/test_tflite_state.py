"""Operators that keep state in variable tensors, over consecutive calls."""

import numpy as np
import pytest

from edgewright.errors import ModelError
from support.tflite_checks import LITERT, MICRO, assert_agrees_in_turn, assert_compiled_agrees, imported, single
from support.tflite_models import RELU, RELU6, Model, Tensor, constant

TANH = 4
STEPS, BATCH, FEATURES, UNITS = 5, 2, 7, 6


def floats(rng, *shape, hybrid=False):
    if hybrid:
        return constant(rng.integers(-127, 128, shape), "int8", 0.004)
    return constant(rng.normal(0, 0.4, shape), "float32")


def lstm_weights(rng, coupled=False, peepholes=False, projected=0, hybrid=False):
    """The 17 operands of one direction."""

    def group(count, *shape, hybrid=False):
        return [None if coupled and not gate else floats(rng, *shape, hybrid=hybrid) for gate in range(count)]

    matrices = [*group(4, UNITS, FEATURES, hybrid=hybrid), *group(4, UNITS, projected or UNITS, hybrid=hybrid)]
    projection = [floats(rng, projected, UNITS), floats(rng, projected)] if projected else [None] * 2
    return [*matrices, *(group(3, UNITS) if peepholes else [None] * 3), *group(4, UNITS), *projection]


def states(*sizes):
    return [Tensor([BATCH, size], variable=True) for size in sizes]


def sequence(time_major, depth):
    return Tensor([STEPS, BATCH, depth] if time_major else [BATCH, STEPS, depth])


def float_lstm(time_major=False, activation=TANH, normalised=False, **form):
    rng, shown = np.random.default_rng(0), form.get("projected", UNITS)
    norms = [None if not normalised or (form.get("coupled") and not n) else floats(rng, UNITS) for n in range(4)]
    operands = [sequence(time_major, FEATURES), *lstm_weights(rng, **form), *states(shown, UNITS), *norms]
    options = {"time_major": time_major, "fused_activation_function": activation, "cell_clip": 0.9, "proj_clip": 0.5}
    return single("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, sequence(time_major, shown), **options)


@pytest.mark.parametrize(
    ("form", "runtime"),
    [
        ({}, MICRO),
        ({"time_major": True, "hybrid": True}, MICRO),
        ({"activation": RELU}, LITERT),
        ({"coupled": True}, LITERT),
        ({"coupled": True, "peepholes": True}, LITERT),
        ({"peepholes": True, "projected": 3}, LITERT),
        ({"normalised": True, "peepholes": True}, LITERT),
        ({"normalised": True, "coupled": True, "projected": 4}, LITERT),
    ],
    ids=str,
)
def test_float_lstm(form, runtime):
    assert_agrees_in_turn(float_lstm(**form), runtime, 2)


def test_lstm_of_one_step():
    operands = [Tensor([BATCH, FEATURES]), *lstm_weights(np.random.default_rng(0)), *states(UNITS, UNITS)]
    assert_agrees_in_turn(single("LSTM", operands, Tensor([BATCH, UNITS]), fused_activation_function=TANH), LITERT)


@pytest.mark.parametrize(("merged", "form"), [(True, {}), (False, {"projected": 3})])
def test_bidirectional_lstm(merged, form):
    rng, shown = np.random.default_rng(0), form.get("projected", UNITS)
    weights = [*lstm_weights(rng, **form), *lstm_weights(rng, **form)]
    operands = [sequence(merged, FEATURES), *weights, *states(shown, UNITS, shown, UNITS), *[None] * 9]
    results = [sequence(merged, 2 * shown)] if merged else [sequence(merged, shown) for _ in range(2)]
    options = {"fused_activation_function": TANH, "merge_outputs": merged, "time_major": merged}
    assert_agrees_in_turn(single("BIDIRECTIONAL_SEQUENCE_LSTM", operands, *results, **options), LITERT, 2)


def test_plain_rnns():
    rng, model, x = np.random.default_rng(0), Model(), sequence(False, FEATURES)

    def cell():
        return [floats(rng, UNITS, FEATURES), floats(rng, UNITS, UNITS), floats(rng, UNITS), *states(UNITS)]

    both, options = sequence(False, 2 * UNITS), {"fused_activation_function": TANH}
    outputs = [
        model.add("RNN", [Tensor([BATCH, FEATURES]), *cell()], Tensor([BATCH, UNITS]), fused_activation_function=RELU),
        model.add("UNIDIRECTIONAL_SEQUENCE_RNN", [x, *cell()], sequence(False, UNITS), **options),
        model.add(
            "BIDIRECTIONAL_SEQUENCE_RNN", [x, *cell(), *cell(), *[None] * 3], both, merge_outputs=True, **options
        ),
    ]
    assert_agrees_in_turn(model.to_bytes(outputs), LITERT, 2)


def integer_lstm(seed, kind="int8", peephole=None):
    rng, steps = np.random.default_rng(seed), 127 if kind == "int8" else 32767
    major, zeros = bool(seed % 2), rng.integers(-20, 20, 2) * (kind == "int8")
    x = Tensor(sequence(major, FEATURES).shape, kind, rng.uniform(0.5, 4) / steps, zeros[0])
    hidden = Tensor([BATCH, UNITS], kind, rng.uniform(0.7, 1.2) / steps, zeros[1], variable=True)
    cell = Tensor([BATCH, UNITS], "int16", 2.0 ** -rng.integers(9, 16), variable=True)
    weights = [
        constant(rng.integers(-127, 128, (UNITS, depth)), "int8", rng.uniform(0.002, 0.02))
        for depth in [FEATURES] * 4 + [UNITS] * 4
    ]
    wide = "int32" if kind == "int8" else "int64"
    biases = [constant(rng.normal(0, 60 * steps, UNITS), wide, w.scale * x.scale) for w in weights[:4]]
    operands = [x, *weights, *[peephole] * 3, *biases, None, None, hidden, cell, *[None] * 4]
    result = Tensor(sequence(major, UNITS).shape, kind, hidden.scale, zeros[1])
    options = {"time_major": major, "fused_activation_function": TANH, "cell_clip": rng.choice([0, 0.7, 10])}
    return single("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, result, **options)


@pytest.mark.parametrize("kind", ["int8", "int16"])
@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(s, marks=pytest.mark.slow) for s in range(6, 100))])
def test_random_integer_lstm_is_exact(seed, kind):
    [shown] = assert_agrees_in_turn(integer_lstm(seed, kind), MICRO, 2)[-1].values()
    assert len(np.unique(shown)) > 10


def svdf(seed, kind):
    rng, rank, memory = np.random.default_rng(seed), 1 + seed % 3, 1 + (seed + 3) % 5
    shapes = (UNITS * rank, FEATURES), (UNITS * rank, memory), (UNITS,)
    if kind == "float32":
        operands = [Tensor([BATCH, FEATURES]), *(floats(rng, *s) for s in shapes), *states(UNITS * rank * memory)]
        return single("SVDF", operands, Tensor([BATCH, UNITS]), rank=rank, fused_activation_function=seed % 2 * RELU6)
    steps, zeros = 127 if kind == "int8" else 8191, rng.integers(-50, 50, 3)
    x, scales = (
        Tensor([BATCH, FEATURES], "int8", rng.uniform(0.01, 0.02), zeros[0]),
        rng.uniform([1, 4], [2, 8]) / steps,
    )
    features = constant(rng.integers(-127, 128, shapes[0]), "int8", 0.007)
    taps = constant(rng.integers(-steps, steps, shapes[1]), kind, scales[0])
    bias = constant(rng.normal(0, steps**2 / 9, UNITS), "int32", scales.prod())
    state = Tensor([BATCH, UNITS * rank * memory], kind, scales[1], zeros[1] * (kind == "int8"), variable=True)
    result = Tensor([BATCH, UNITS], "int8", rng.uniform(0.05, 0.1), zeros[2])
    return single("SVDF", [x, features, taps, bias, state], result, rank=rank, fused_activation_function=RELU)


@pytest.mark.parametrize("kind", ["float32", "int8", "int16"])
@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(s, marks=pytest.mark.slow) for s in range(4, 150))])
def test_random_svdf(seed, kind):
    [shown] = assert_agrees_in_turn(svdf(seed, kind), MICRO, 6)[-1].values()
    assert len(np.unique(shown)) > 1


def strided_stream(*periods):
    """Buffers with a pool after each, and an output from before the first."""
    model, x = Model(), Tensor([1, 1, 2, 3], "int8", 0.1, 0)
    early = x = model.add("ADD", [x, x], Tensor(x.shape, "int8", 0.2, 5))
    for period in periods:
        window = Tensor([1, 3, 2, 3], "int8", 0.2, 5, variable=True)
        model.add("CIRCULAR_BUFFER", [x], window, **{"cycles_max": period} if period else {})
        sliding = {"padding": 1, "stride_h": 1, "stride_w": 1, "filter_height": 3, "filter_width": 1}
        x = model.add("AVERAGE_POOL_2D", [window], Tensor(x.shape, "int8", 0.2, 5), **sliding)
    return model.to_bytes([x, early])


@pytest.mark.parametrize("periods", [(1,), (2,), (2, 1, 3)], ids=str)
def test_circular_buffers_run_the_rest_of_the_graph_at_their_period(periods):
    assert_agrees_in_turn(strided_stream(*periods), MICRO, 13)


@pytest.mark.parametrize(
    ("content", "runtime", "target"),
    [
        pytest.param(integer_lstm(1), MICRO, "rv32imc", id="int8 LSTM"),
        pytest.param(svdf(1, "int16"), MICRO, "host", id="SVDF"),
        pytest.param(strided_stream(2, 2), MICRO, "c", id="buffers"),
        pytest.param(integer_lstm(2, "int16"), MICRO, "host", id="int16 LSTM", marks=pytest.mark.slow),
        pytest.param(float_lstm(projected=3), LITERT, "rv32imfc", id="projection", marks=pytest.mark.slow),
        pytest.param(svdf(2, "int8"), MICRO, "pulp-ne16", id="SVDF on a cluster", marks=pytest.mark.slow),
    ],
)
def test_compiled_state_carries_over_until_a_reset(content, runtime, target, tmp_path):
    assert_compiled_agrees(content, runtime, tmp_path, 9, target)


REFUSALS = {
    "no peepholes, projection or normalisation": integer_lstm(0, peephole=constant([1] * UNITS, "int16", 0.1)),
    "its activation must be TANH, RELU or none": float_lstm(activation=RELU6),
    "cycles_max must be an integer from 1": strided_stream(0),
    "its state, must be a variable tensor": single("RNN", [Tensor([1, 1]) for _ in range(5)], Tensor([1, 1])),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_refusal(reason):
    with pytest.raises(ModelError, match=reason):
        imported(REFUSALS[reason])
