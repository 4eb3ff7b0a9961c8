import numpy as np
import pytest

import edgewright as ew
from support.onnx_models import Live, Writer, from_text, single_node
from support.trained import dense, digits, in_program, in_runtime, noise, normal, right, smooth, weights_of


def half_idle(outputs, inputs, window, seed):
    """Every second result is a thousand times smaller than the rest."""
    sizes = np.float32([1, 1e-3] * (outputs // 2)).reshape(-1, 1, 1, 1)
    return normal(outputs, inputs, window, window, seed=seed, scale=0.2) * sizes


def test_channels_go_through_residuals_concats_and_depthwise_layers():
    writer, same = Writer(), {"pads": [1] * 4}
    x = writer.input("x", (1, 4, 8, 8))
    stem = writer.node("Relu", writer.node("Conv", x, half_idle(16, 4, 3, 0), **same))
    joined = writer.node("Add", stem, writer.node("Conv", stem, half_idle(16, 16, 3, 1), **same))
    both = writer.node("Concat", joined, writer.node("Conv", x, half_idle(16, 4, 1, 2)), axis=1)
    filtered = writer.node("Relu", writer.node("Conv", both, normal(32, 1, 3, 3), group=32, strides=[2, 2]))
    model, samples = (
        writer.model(writer.node("MatMul", writer.node("Flatten", filtered), normal(288, 10))),
        normal(100, 4, 8, 8),
    )
    result = ew.prune(model, samples, min_quality=65, workers=0)
    sizes = sorted(weights.size for weights in weights_of(result.model, 32))
    assert sizes == [8 * 4, 16 * 9, 8 * 4 * 9, 8 * 8 * 9, 144 * 10]
    program, unseen = ew.compile(result), normal(10, 4, 8, 8)
    assert noise(in_program(program, unseen), in_runtime(model, unseen)) < 0.01
    assert program.profile().macs == result.to_dict()["macs"] < 0.4 * ew.compile(model).profile().macs


@pytest.mark.slow
def test_an_lstm_loses_hidden_units():
    writer, busy = Writer(), np.tile(np.float32([1, 0] * 8), 4).reshape(1, 64, 1)
    weights = normal(1, 64, 8, scale=0.4) * busy, normal(1, 64, 16, scale=0.3) * busy
    last = writer.nodes(2, "LSTM", writer.input("x", (10, 1, 8)), *weights, hidden_size=16)[1]
    model, x = writer.model(writer.node("MatMul", last, normal(16, 4))), normal(60, 10, 1, 8)
    result = ew.prune(model, x, min_quality=60, workers=0)
    assert result.to_dict()["macs"] == 10 * 32 * (8 + 8) + 8 * 4
    assert noise(in_program(ew.compile(result), x), in_runtime(model, x)) < 0.01
    small, plain = (ew.compile(ew.quantize(one, x), "cv32e40p") for one in (result, model))
    assert noise(in_program(small, x[:9]), in_runtime(model, x[:9])) < 0.04
    assert small.profile().cycles < 0.7 * plain.profile().cycles


@pytest.mark.parametrize("window", [(), (3, 3)])
def test_weights_of_low_rank_are_factored(window):
    rows = normal(32, 4) @ normal(4, 32 * np.prod(window, dtype=int))
    model = single_node("Conv", Live((1, 32, 6, 6)), rows.reshape(32, 32, 3, 3)) if window else dense(rows.T)
    x = normal(100, 32, *[6] * len(window))
    result = ew.prune(model, x, min_quality=60, by="rank", workers=0)
    assert result.to_dict()["macs"] <= 0.3 * result.to_dict()["original_macs"]
    assert noise(in_runtime(result.model, x), in_runtime(model, x)) < 1e-3


def test_magnitude_drops_the_smallest_weights_and_activation_those_that_matter_least():
    matrix, x = normal(40, 8), normal(300, 40)
    x[:, :20] *= 1e-3
    by_size, by_use = (
        weights_of(ew.prune(dense(matrix), x, keep=0.5, by=by, workers=0).model)[0]
        for by in ("magnitude", "activation")
    )
    np.testing.assert_array_equal(by_size, np.where(np.abs(matrix) < np.median(np.abs(matrix), 0), 0, matrix))
    assert np.mean(by_use[:20] == 0) > 0.97 and np.mean(by_use == 0) == 0.5


@pytest.mark.slow
def test_a_pruned_model_can_be_quantised_and_is_then_faster():
    _, model, given, (x, y) = digits()
    result = ew.prune(model, given, keep=0.5, workers=0)
    small, plain = (ew.compile(ew.quantize(one, given), "cv32e40p") for one in (result, model))
    assert small.profile().macs <= plain.profile().macs / 2
    assert small.profile().cycles < 0.8 * plain.profile().cycles
    assert right(in_program(small, x), y) > 90


@pytest.mark.slow
def test_fine_tuning_heals_deep_pruning():
    pytest.importorskip("torch")
    _, model, given, (x, _) = digits()
    before, after = (ew.prune(model, given, keep=0.15, finetune=steps, workers=0) for steps in (0, 80))
    assert after.within_limit and after.changes[-1] == "fine-tuned"
    classes = in_runtime(model, x).argmax(-1).ravel()
    assert right(in_runtime(after.model, x), classes) > right(in_runtime(before.model, x), classes)


def test_augmentation_can_be_the_user_s_own():
    pytest.importorskip("torch")
    seen = []

    def augment(x, generator):
        seen.append(x.shape[1:])
        return x[..., ::-1]

    model = single_node("Conv", Live((1, 2, 8, 8)), normal(8, 2, 3, 3))
    ew.quantize(model, smooth(20, 2, 8, 8), finetune=3, augment=augment)
    assert seen == [(2, 8, 8)] * 3
    with pytest.raises(ew.EdgewrightError, match=r"augment\(x, generator\) must give samples like x"):
        ew.quantize(model, smooth(20, 2, 8, 8), finetune=3, augment=lambda x, generator: x[:1])


def test_a_share_that_cannot_be_reached_is_reported():
    with pytest.warns(UserWarning, match="nothing found has at most 1.0% of the MACs"):
        result = ew.prune(dense(normal(16, 16), normal(16, 4)), normal(40, 16), keep=0.01, workers=0)
    assert not result.within_limit and result.to_dict()["macs"] == 16 * 4 + 4 * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "needs a limit"), ({"keep": 50}, "keep is a number from"), ({"keep": 0.5, "by": "luck"}, "by takes")],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.prune(dense(normal(8, 8)), normal(20, 8), **options)


def test_a_refit_does_not_learn_the_samples_that_judge_it():
    model, x = dense(normal(64, 200), normal(200, 8)), normal(400, 64)
    pruned = ew.prune(model, x[:100], keep=0.5, workers=0).model
    seen, unseen = (noise(in_runtime(pruned, part), in_runtime(model, part)) for part in (x[:100], x[100:]))
    assert unseen < 1.3 * seen


def test_layers_whose_channels_reach_a_norm_are_named():
    graph = """(float[1, 8] x) => (float[1, 16] y) {
        [mixing] t = MatMul(x, w)  y = LayerNormalization(t, gains)
    }"""
    model = from_text(graph, w=normal(8, 16), gains=normal(16))
    with pytest.warns(UserWarning, match="no channel can be cut from mixing, with 100% of the MACs"):
        ew.prune(model, normal(20, 8), min_quality=30, workers=0)
