import numpy as np
import onnx
import pytest

import edgewright as ew
from support.compiled import DIGITS, shared
from support.onnx_models import Live, from_text, random_graph, random_inputs, single_node
from support.trained import dense, digits, in_program, in_runtime, noise, normal, right, weights_of


def test_int8_is_standard_onnx_that_keeps_the_accuracy_and_runs_as_integers():
    _, model, given, (x, y) = digits()
    result = ew.quantize(model, given)
    onnx.checker.check_model(result.model, full_check=True)
    assert [entry.domain for entry in result.model.opset_import] == [""]
    assert {weights.dtype for weights in weights_of(result.model)} == {np.dtype(np.int8)}
    theirs, program = in_runtime(result.model, x), ew.compile(result, "cv32e40p")
    assert right(theirs, y) >= right(in_runtime(model, x), y) - 1
    assert result.quality == pytest.approx(right(in_runtime(result.model, given[0]), given[1]))
    assert noise(in_program(program, x[:20]), theirs[:20]) < 0.01
    assert noise(in_runtime(result.model, x, optimised=True), theirs) < 0.01
    assert program.profile().cycles < 1.25 * ew.compile(DIGITS, "cv32e40p").profile().cycles


def test_integer_ports_have_their_scales():
    _, model, given, (x, _) = digits()
    program = ew.compile(ew.quantize(model, given, integer_io=True))
    (pixels,), (scores,) = program.inputs, program.outputs
    stored = np.rint(x / pixels.scale + pixels.zero_point).clip(-128, 127).astype(pixels.dtype)
    assert pixels.dtype == scores.dtype == np.int8
    assert (
        noise((in_program(program, stored).astype(float) - scores.zero_point) * scores.scale, in_runtime(model, x))
        < 0.03
    )


def test_each_channel_has_its_own_scale():
    model, x = dense(normal(32, 8) * np.float32(10.0 ** -np.arange(8))), normal(100, 32)
    (stored,) = weights_of(ew.quantize(model, x).model)
    assert (np.abs(stored.astype(int)).max(0) >= 12).all()


@pytest.mark.parametrize("ranges", ["percentile", "mse"])
def test_clipping_ignores_a_rare_large_value(ranges):
    model, x = dense(normal(256, 4)), normal(200, 256)
    x[0, 0] = 40
    scales = [
        ew.compile(ew.quantize(model, x, ranges=method, integer_io=True)).inputs[0].scale
        for method in ("minmax", ranges)
    ]
    assert scales[0] == pytest.approx((x.max() - x.min()) / 255, rel=1e-3)
    assert scales[1] < scales[0]


def test_biases_make_up_for_the_mean_error_of_the_weights():
    model, x = dense(normal(64, 16)), 5 + normal(400, 64, scale=0.1)
    errors = in_runtime(ew.quantize(model, x, weights="binary", activations=16).model, x) - in_runtime(model, x)
    assert np.abs(errors.mean(0)).max() < 0.05


@pytest.mark.parametrize(("weights", "values"), [(4, 16), (3, 8), (2, 4), ("ternary", 3), ("binary", 2)])
def test_narrow_weights_have_so_many_values_and_take_less_flash(weights, values):
    model, x = dense(normal(128, 64, scale=0.1), normal(64, 8)), normal(300, 128)
    result = ew.quantize(model, x, weights=weights, integer_io=False)
    assert {len(np.unique(stored.astype(np.int8))) for stored in weights_of(result.model)} == {values}
    program, plain = (ew.compile(one, "cv32e40p", objective="size") for one in (result, ew.quantize(model, x)))
    assert noise(in_program(program, x[:8]), in_runtime(result.model, x[:8])) < 0.02
    assert program.profile().flash_bytes < plain.profile().flash_bytes - 3000


@pytest.mark.slow
def test_noise_follows_the_width_of_the_activations():
    model, x = dense(normal(24, 24), normal(24, 8)), normal(200, 24)
    noises, wanted = [], in_runtime(model, x)
    for bits in 16, 8, 4, 2:
        result = ew.quantize(model, x, activations=bits)
        noises.append(noise(found := in_runtime(result.model, x), wanted))
        # A layer is now and then one step from ONNX Runtime's, and a step is as coarse as the grid.
        assert noise(in_program(ew.compile(result), x), found) < 0.25 * noises[-1]
    assert noises == sorted(noises) and noises[0] < 0.01 and noises[-1] > 0.2


@pytest.mark.slow
def test_a_budget_of_bytes_is_met_by_mixed_widths():
    _, model, given, (x, y) = digits()
    result = ew.quantize(model, given, max_bytes=3600, workers=0)
    assert result.within_limit and result.to_dict()["weight_bytes"] <= 3600
    assert len({weights.dtype for weights in weights_of(result.model)}) > 1
    assert right(in_program(ew.compile(result), x), y) > right(in_runtime(model, x), y) - 2


def test_a_budget_that_nothing_fits_gives_the_smallest():
    with pytest.warns(UserWarning, match="nothing found has at most 10 bytes. The nearest has"):
        result = ew.quantize(dense(normal(32, 32)), normal(50, 32), max_bytes=10, workers=0)
    assert not result.within_limit and result.to_dict()["weight_bytes"] == 32 * 32 // 4 + 32 * 4


def test_a_high_floor_gets_wide_activations():
    model, x = dense(normal(8, 8), normal(8, 8, seed=1)), normal(100, 8)
    plain = ew.quantize(model, x)
    result = ew.quantize(model, x, min_quality=plain.quality + 3, workers=0)
    assert result.within_limit and any("16" in knob for knob in result.changes)


def test_sensitivity_finds_the_layer_with_an_outlier():
    first, second = normal(32, 32), normal(32, 32, seed=1)
    first[0], x = 60, normal(100, 32)
    x[:, 0] = 0
    rows = ew.quantize(dense(first, second), x).sensitivity()
    at_8 = {row["layer"]: row["noise_db"] for row in rows if (row["part"], row["bits"]) == ("weights", 8)}
    assert at_8["layer0"] > at_8["layer1"] + 15


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
def test_a_recurrent_layer_stays_a_loop_of_integers(kind, gates):
    weights = normal(1, gates * 16, 8, scale=0.3), normal(1, gates * 16, 16, scale=0.2)
    model, x = single_node(kind, Live((20, 1, 8)), *weights, hidden_size=16), normal(40, 20, 1, 8)
    result = ew.quantize(model, x)
    assert [node.op_type for node in result.model.graph.node].count("Scan") == 1
    program = ew.compile(result, "cv32e40p")
    assert noise(in_program(program, x[:5]), in_runtime(model, x[:5])) < 0.04
    assert program.profile().cycles * 5 < ew.compile(model, "cv32e40p").profile().cycles


def test_several_inputs_and_state_that_is_fed_back():
    model = from_text(
        """(float[1,8] a, float[1,4] b, float[1,8] h) => (float[1,3] y, float[1,8] next) {
            p = MatMul(a, u) q = MatMul(b, v) r = MatMul(h, w) s = Sum(p, q, r) next = Tanh(s) y = MatMul(next, z) }""",
        u=normal(8, 8, scale=0.2), v=normal(4, 8, scale=0.2), w=normal(8, 8, seed=1, scale=0.3), z=normal(8, 3),
    )  # fmt: skip
    a, b = normal(6, 30, 1, 8), normal(6, 30, 1, 4)
    result = ew.quantize(model, {"a": a, "b": b}, state={"next": "h"})
    u, v, w, z = (onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer)
    h, wanted = np.zeros((1, 8)), []
    for one, other in zip(a[0], b[0]):
        wanted.append((h := np.tanh(one @ u + other @ v + h @ w)) @ z)
    program = ew.compile(result.model)
    assert [info.name for info in program.inputs] == ["a", "b"]
    assert noise(in_program(program, a[0], b[0]), np.stack(wanted)) < 0.04


def test_a_branch_is_kept():
    model = from_text(
        """(float[1,8] x) => (float[1,8] y) { h = MatMul(x, u) m = ReduceMean<keepdims = 0>(h) c = Greater(m, zero)
            y = If(c) <then_branch = t () => (float[1,8] p) { p = MatMul(h, v) },
                       else_branch = e () => (float[1,8] q) { q = Neg(h) }> }""",
        u=normal(8, 8), v=normal(8, 8, seed=1), zero=np.float32(0),
    )  # fmt: skip
    x = normal(60, 8)
    x = x[np.abs((x @ normal(8, 8)).mean(1)) > 0.1]
    assert noise(in_program(ew.compile(ew.quantize(model, x)), x), in_runtime(model, x)) < 0.04


@pytest.mark.parametrize("seed", range(8))
def test_a_random_graph_compiles_as_the_runtime_runs_it(seed):
    model = random_graph(seed, "float")
    samples = [np.stack(column) for column in zip(*(random_inputs(model, n) for n in range(40)))]
    if not any(node.op_type in ("Conv", "Gemm", "MatMul") for node in model.graph.node):
        pytest.skip("it has no weights")
    result = ew.quantize(model, tuple(samples), activations=(8, 16)[seed % 2])
    found = in_program(ew.compile(result, "c"), *samples)
    assert noise(found, in_runtime(result.model, *samples)) < 0.02
    assert noise(found, in_runtime(model, *samples)) < 0.1
    assert noise(found, in_runtime(result.model, *samples, optimised=True)) < 0.05


def test_a_pytorch_module():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    module, x = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), torch.randn(40, 6, 16)
    loader = torch.utils.data.DataLoader(x, batch_size=8)
    program = ew.compile(ew.quantize(module, loader, example_inputs=(x[:1],)))
    assert noise(in_program(program, x.numpy())[:, 0], module(x).detach().numpy()) < 0.04


def test_a_jax_function():
    jax = pytest.importorskip("jax")
    x, function = normal(40, 1, 16), jax.jit(lambda x: jax.nn.relu(x @ normal(16, 12)) @ normal(12, 4))
    program = ew.compile(ew.quantize(jax.export.export(function)(x[0]), x))
    assert noise(in_program(program, x), np.asarray(function(x))) < 0.04


def test_an_int8_model_gets_narrower_weights_and_keeps_its_ports():
    _, _, given, (x, y) = digits()
    program, original = ew.compile(ew.quantize(DIGITS, given, weights=4)), ew.compile(DIGITS)
    assert (program.inputs, program.outputs) == (original.inputs, original.outputs)
    assert right(in_program(program, np.rint(x * 255 - 128).astype(np.int8)), y) > 94


@pytest.mark.slow
def test_training_adapts_weights_to_their_grids():
    pytest.importorskip("torch")
    _, model, given, (x, _) = digits()
    before, after = (ew.quantize(model, given, weights="binary", finetune=steps).model for steps in (0, 120))
    assert {len(np.unique(stored.astype(np.int8))) for stored in weights_of(after)} == {2}
    classes = in_runtime(model, x).argmax(-1).ravel()
    assert right(in_runtime(after, x), classes) > right(in_runtime(before, x), classes) + 3


@pytest.mark.parametrize(("name", "data", "divisor"), [("kws", "kws", 1), ("mnist_lstm", "mnist", 255)])
def test_a_published_classifier_loses_at_most_a_point(name, data, divisor):
    path, samples = shared(f"models/{name}_f32.tflite"), np.load(shared(f"data/{data}.npz"))
    x, y = samples["x"].astype(np.float32) / divisor, samples["y"]

    def accuracy(program):
        return right(np.stack([program.reset() or program.run(one)[0] for one in x[200:]]), y[200:])

    assert accuracy(ew.compile(ew.quantize(path, (x[:200], y[:200])))) >= accuracy(ew.compile(path)) - 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": 9}, "weights is one of 8, 7"),
        ({"activations": "half"}, "activations is one of 16"),
        ({"weights": [8, 4]}, "needs a limit"),
        ({"ranges": "entropy"}, "ranges is 'minmax'"),
        ({"max_loss": 1}, "without labels"),
        ({"max_loss": float("nan")}, "max_loss is a number"),
        ({"finetune": 1.5}, "finetune is a whole number"),
        ({"metric": "f1"}, "metric is 'top1'"),
        ({"workers": -1}, "workers is a number"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.quantize(dense(normal(8, 8)), normal(20, 8), **options)


def test_one_hot_labels_are_classes():
    _, model, (x, y), _ = digits()
    assert ew.quantize(model, (x, np.eye(10)[y])).to_dict() == ew.quantize(model, (x, y)).to_dict()


def test_a_budget_is_of_weights_alone():
    result = ew.quantize(dense(normal(16, 16)), normal(40, 16), max_bytes=340, activations=[16, 8], workers=0)
    assert result.within_limit and result.to_dict()["weight_bytes"] > 256


def test_no_samples_are_refused():
    with pytest.raises(ew.EdgewrightError, match="there are no samples"):
        ew.quantize(dense(normal(16, 16)), normal(0, 16))
