"""PyTorch programs with branches, loops, state, free sizes, and sizes that depend on data."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch._higher_order_ops import scan  # noqa: E402
from torch.export import Dim, export  # noqa: E402

import edgewright as ew  # noqa: E402
from edgewright.frontends import load  # noqa: E402
from edgewright.ir.interpret import interpret  # noqa: E402
from support.torch_checks import (  # noqa: E402
    Function,
    arrays,
    assert_agrees,
    assert_compiles,
    assert_same,
    operators_in,
    randn,
    saved,
)

X = randn(6, 4)


def test_cond_is_a_branch_that_skips_the_other_sides_work():
    layer = nn.Linear(4, 4)
    model = Function(lambda x: torch.cond(x.sum() > 0, lambda x: layer(x).relu(), torch.neg, (x,)), layer)
    program = assert_compiles(model, X.abs(), others=[(-X.abs(),)])
    assert [program.profile(x.numpy()).macs for x in (X.abs(), -X.abs())] == [6 * 4 * 4, 0]


def loops(x):
    rounds, halved = torch.while_loop(lambda n, y: y.abs().max() > 1, lambda n, y: (n + 1, y / 2), (torch.tensor(0), x))
    last, sums = scan(lambda total, row: ((total + row).tanh(), total * row), torch.zeros(4), halved)
    with torch.no_grad():
        best = sums.max(0)
    return rounds, last, sums, best.indices


def test_while_loop_and_scan_stay_loops_in_memory_and_in_a_file(tmp_path):
    program = export(Function(loops), (X,))
    for model in program, saved(program, tmp_path):
        module = load(model).graph({})
        assert sum(name.endswith("loop") for name in operators_in(module)) == 2
        for x in X / 9, X * 40:
            assert_same(interpret(module, x.numpy()), program.module()(x))


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(4, 3)
        self.register_buffer("hidden", randn(1, 3), persistent=False)
        self.register_buffer("history", torch.ones(3, 4))
        self.register_buffer("calls", torch.tensor(0))
        self.register_buffer("gain", torch.full((4,), 2.0))

    def forward(self, x):
        y, self.hidden = self.gru(x * self.gain, self.hidden)
        self.history.index_copy_(0, (self.calls % 3)[None], x[:1])
        self.history[:, 0] *= 0.5
        self.calls += 1
        return y, self.history.sum(0)


@pytest.mark.parametrize("form", ["module", pytest.param("functional file", marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:The tensor attributes")
def test_buffers_that_change_are_state_and_the_module_is_left_alone(form, tmp_path):
    model = Streaming().eval()
    twin, before = copy.deepcopy(model), [x.clone() for x in model.buffers()]
    if form == "module":
        program = ew.compile(model, example_inputs=(X,))
    else:
        program = ew.compile(saved(export(model, (X,)).run_decompositions(), tmp_path))
    assert [spec.name for spec in program.inputs] == ["x"]
    first = program.run(X.numpy())
    program.reset()
    for seed in range(5):
        assert_same(found := program.run(randn(6, 4, seed=seed).numpy()), twin(randn(6, 4, seed=seed)))
        assert seed or np.array_equal(found[0], first[0])
    assert all(type(x) is torch.Tensor and torch.equal(x, old) for x, old in zip(model.buffers(), before))


def selections(x):
    kept = x[x[:, 0] > 0]
    changed, patched = kept * 2, x.clone()
    changed[:, 1::2] = kept[:, :2].exp()
    patched[x[:, 0] > 0] = changed
    count = kept.shape[0]
    return (
        [kept, changed, patched, x.nonzero(), torch.where(x > 1), x[x < 0], x.masked_select(x[:1] > 0), kept.flatten()],
        [kept.sum(0), kept.mean(), kept.var(0), kept.softmax(0), kept.sort(0).values, kept @ x.T, torch.cat([kept, x])],
        [
            kept[1:],
            kept[:-1],
            kept[:2],
            kept[-2:],
            torch.zeros_like(kept),
            torch.arange(count),
            x[:count],
            kept.cumsum(0),
        ],
        [
            kept[:, 1].topk(torch.sym_min(count, 3)),
            x * count,
            torch.ones(count, 2) + kept[:, 2:],
            nn.functional.mish(kept),
        ],
    )


@pytest.mark.filterwarnings("ignore:var")
def test_sizes_that_depend_on_data_have_a_bound_and_a_count():
    assert_agrees(selections, X, others=[(X.abs(),), (-X.abs(),), (randn(6, 4, seed=3),)])


def test_a_count_whose_bound_is_one_keeps_its_axis():
    def fifth(x):
        row = x[x[:, 0] > 0][4:5]
        return row[None], row[:, :1][None].sum(1), torch.stack([row, row]), row[None, :, :1].squeeze(0)

    assert_agrees(fifth, X.abs(), others=[(-X.abs(),)])


@pytest.mark.parametrize(
    "function", [lambda x: x.flip(0), lambda x: nn.functional.pad(x, (0, 0, 1, 1)), lambda x: x @ x.T, torch.median]
)
def test_what_cannot_follow_a_count_is_refused(function):
    with pytest.raises(ew.EdgewrightError, match=r"depends? on data"):
        ew.compile(Function(lambda x: function(x[x[:, 0] > 0])), example_inputs=(X,))


def test_a_number_from_a_tensor_can_be_a_size_within_its_stated_range():
    def prefix(x, n):
        torch._check((size := n.item()) >= 0)
        torch._check(size <= 4)
        return x[:size], x.narrow(0, size, 2), x[size], torch.ones(size), x * size

    program = assert_compiles(prefix, X, torch.tensor(2), others=[(X, torch.tensor(0)), (X, torch.tensor(4))])
    with pytest.raises(ew.EdgewrightError, match="0 to 4"):
        program.run(X.numpy(), np.array(5))


def test_a_size_with_no_range_needs_a_constant():
    model = Function(lambda x, n: x.new_ones(n.item(), 4) * x[0])
    with pytest.raises(ew.NeedsConstant) as caught:
        ew.compile(model, example_inputs=(X, torch.tensor(2)))
    assert caught.value.inputs == ("x_1",)
    program = ew.compile(model, example_inputs=(X, torch.tensor(2)), constants={"x_1": 3})
    assert_same(program.run(X.numpy()), model(X, torch.tensor(3)))


class Free(nn.Module):
    def forward(self, signal, frames):
        return signal.reshape(signal.shape[0], -1, 2).mean(2) * frames / (signal.shape[1] - 1)


@pytest.fixture(scope="module", params=["memory", "file"])
def free(request, tmp_path_factory):
    batch, length = Dim("batch"), Dim("length", min=3, max=50)
    sizes = {"signal": (batch, 2 * length), "frames": (batch, length)}
    program = export(Free(), (randn(2, 8), randn(2, 4)), dynamic_shapes=sizes)
    return load(program if request.param == "memory" else saved(program, tmp_path_factory.mktemp("free")))


def test_one_inputs_shape_binds_the_others(free):
    given = randn(1, 14), randn(1, 7)
    for shapes in {"signal": (1, 14)}, {"frames": (1, 7)}:
        assert_same(interpret(free.graph(shapes), *arrays(given)), Free()(*given))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({}, r"'signal' has free dimensions \(\?x\?\)"),
        ({"signal": (1, 15)}, "axis 1 of input 'signal' cannot be 15.*try 14"),
        ({"signal": (1, 200)}, "at most 100"),
        ({"signal": (1, 4)}, "at least 6"),
        ({"signal": (1, 8), "frames": (3, 4)}, "axis 0 of input 'frames' cannot be 3"),
    ],
)
def test_shapes_that_the_export_does_not_cover_are_refused(free, shapes, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(free, shapes=shapes)


def test_what_the_export_assumed_of_a_size_must_hold(tmp_path):
    model = Function(lambda x: x + 1 if x.shape[0] % 2 == 0 else x - 1)
    source = load(saved(export(model, (X,), dynamic_shapes={"x": ({0: Dim.AUTO},)}), tmp_path))
    assert_same(interpret(source.graph({"x_0": (8, 4)}), randn(8, 4).numpy()), model(randn(8, 4)))
    with pytest.raises(ew.EdgewrightError, match=r"assumed.*% 2"):
        source.graph({"x_0": (7, 4)})


class Changing(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.change, self.first, self.seen = change, True, [0]
        self.ring, self.counts = SimpleNamespace(at=0), np.zeros(2)

    def forward(self, x):
        self.change(self, x)
        return self.total + x


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m, x: setattr(m, "first", False), r"self\.0\.first, .*register_buffer"),
        (lambda m, x: setattr(m, "fresh", 1), r"self\.0\.fresh"),
        (lambda m, x: setattr(m.ring, "at", m.ring.at + 1), r"self\.0\.ring\.at"),
        (lambda m, x: m.seen.append(1), r"self\.0\.seen"),
        (lambda m, x: m.counts.fill(1), r"self\.0\.counts"),
        (lambda m, x: setattr(m.total, "data", m.total + x), r"self\.0\.total\.copy_"),
    ],
)
def test_a_change_that_export_would_lose_is_refused_and_undone(change, words):
    inner = Changing(change)
    seen, keys = inner.seen, set(vars(inner))
    with pytest.raises(ew.EdgewrightError, match=words):
        load(nn.Sequential(inner).eval(), (torch.ones(4),))
    assert (inner.first, inner.seen, inner.ring.at, set(vars(inner))) == (True, [0], 0, keys)
    assert inner.seen is seen and not inner.counts.any() and not inner.total.any()


def test_an_attribute_may_be_given_the_value_that_it_has():
    model = Changing(lambda m, x: setattr(m, "seen", list(x.shape))).eval()
    wanted = model(x := torch.ones(4))
    assert_same(interpret(load(model, (x,)).graph({}), x.numpy()), wanted)
