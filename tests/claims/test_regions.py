"""Float regions are found by what they compute, and stay close to PyTorch in the unit's formats."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402

import edgewright as ew  # noqa: E402
from edgewright.targets import flexnlp  # noqa: E402
from support.networks import choices  # noqa: E402
from support.torch_checks import as_module, randn  # noqa: E402
from support.trained import noise  # noqa: E402

CLOSE = 0.06  # of the signal: four bits of fraction leave about 0.015 in each operand


def on_unit(model, x, chip="flexnlp"):
    """The result's error, the profile, and the result."""
    model = as_module(model).eval()
    samples = torch.stack([randn(*x.shape, seed=seed) for seed in range(1, 5)]).numpy()
    program = ew.compile(model, chip, example_inputs=(x,), rounding="hardware", calibration=samples)
    (found,) = program.run(x.numpy())
    return noise(found, model(x).detach().numpy()), program.profile(x.numpy()), found


def commands(profile):
    return [layer.chosen[0].split(",")[0] for layer in profile.layers if layer.unit == "engine"]


class Looped(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        torch.manual_seed(0)
        self.cell = kind(12, 20, batch_first=True, **options)
        self.eval()

    def forward(self, x):
        return self.cell(x)[0]


class Unrolled(nn.Module):
    """An LSTM in primitives, with gates in an order that no library uses, and tanh spelled as a sigmoid."""

    def __init__(self, peeks=False):
        super().__init__()
        torch.manual_seed(0)
        self.fresh, self.old, self.peeks = nn.Linear(12, 80), nn.Linear(20, 80, bias=False), peeks
        self.h, self.c = nn.Parameter(randn(1, 20) / 4), nn.Parameter(randn(1, 20, seed=1) / 4)

    def forward(self, x):
        h, c, results = self.h + x[:, 0, :1], self.c + x[:, 0, 1:2], []
        for row in x.unbind(1):
            out, new, keep, take = (self.fresh(row) + self.old(h)).chunk(4, 1)
            c = torch.sigmoid(keep + c if self.peeks else keep) * c + torch.sigmoid(take) * (
                2 * torch.sigmoid(2 * new) - 1
            )
            results.append(h := torch.tanh(c) * torch.sigmoid(out))
        return torch.stack(results, 1)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrence_is_one_command(kind):
    error, profile, _ = on_unit(Looped(kind), randn(1, 9, 12))
    assert commands(profile) == [f"engine recur(cell={kind.__name__.lower()})"]
    assert error < CLOSE and profile.to_dict()["offloaded"] == 1


@pytest.mark.slow
def test_layers_and_directions_each_get_one():
    error, profile, _ = on_unit(Looped(nn.LSTM, num_layers=2, bidirectional=True), randn(1, 5, 12))
    assert commands(profile) == ["engine recur(cell=lstm)"] * 4 and error < CLOSE


def test_an_unrolled_cell_is_rolled_up():
    error, profile, _ = on_unit(Unrolled(), randn(1, 4, 12))
    assert commands(profile) == ["engine recur(cell=lstm)"] and "4 step(s), spelled out" in choices(profile)
    assert error < CLOSE


@pytest.mark.slow
def test_a_cell_that_only_looks_alike_is_not_taken_for_one():
    error, profile, _ = on_unit(Unrolled(peeks=True), randn(1, 2, 12))
    assert "recur" not in choices(profile) and commands(profile) and error < CLOSE


@pytest.mark.slow
def test_swapped_gates_change_the_packing_and_not_the_result(monkeypatch):
    def compiled():
        x = randn(1, 6, 12)
        program = ew.compile(
            Looped(nn.LSTM), flexnlp.chip(), example_inputs=(x,), rounding="hardware", calibration=x[None].numpy()
        )
        return program.run(x.numpy())[0], program._artifact.binary

    before = compiled()
    monkeypatch.setattr(flexnlp, "GATES", ("output", "forget", "cell", "input"))
    after = compiled()
    assert np.array_equal(before[0], after[0]) and before[1] != after[1]


GAINS = randn(24)


def attention(x):
    q, k, v = x.unbind(0)
    return torch.softmax(q @ k.transpose(1, 2) / 3, -1) @ v


def spelled_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-4) * GAINS + 0.5


@pytest.mark.parametrize(
    ("model", "shape", "command"),
    [
        (nn.Sequential(nn.Linear(24, 40), nn.Tanh()), (5, 24), "linear(curve=tanh)"),
        (nn.LayerNorm(24), (5, 24), "normalise"),
        (spelled_norm, (1, 5, 24), "normalise"),
        (lambda x: F.max_pool1d(x.transpose(1, 2), 2).transpose(1, 2), (1, 10, 24), "pool(kind=max)"),
        (lambda x: x.view(5, 2, 24).mean(1), (10, 24), "pool(kind=mean)"),
        (attention, (3, 2, 7, 8), "attend"),
        (lambda x: F.scaled_dot_product_attention(*x.unbind(0)), (3, 1, 2, 7, 8), "attend"),
    ],
)
def test_other_regions_are_one_command(model, shape, command):
    error, profile, _ = on_unit(model, randn(*shape))
    assert commands(profile) == [f"engine {command}"] and error < CLOSE


@pytest.mark.slow
def test_a_transformer_block_leaves_no_product_on_the_cores():
    torch.manual_seed(0)
    error, profile, _ = on_unit(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), randn(1, 9, 32))
    assert profile.to_dict()["offloaded"] == 1 and "attend" in choices(profile) and error < CLOSE


@pytest.mark.parametrize("chip", ["flexnlp", "spiking"])
@pytest.mark.slow
def test_a_gather_of_rows_and_columns_survives_register_blocking(chip):
    torch.manual_seed(0)
    error, profile, _ = on_unit(nn.Conv2d(4, 4, 3, 1, 1), randn(1, 4, 5, 5), chip)
    assert error < CLOSE and profile.offloaded


def test_a_computed_operand_stays_out_of_a_resident_memory():
    error, _, _ = on_unit(lambda x: x @ x.transpose(1, 2), randn(1, 6, 16))
    assert error < CLOSE


@pytest.mark.parametrize("model", [Looped(nn.LSTM), lambda x: F.layer_norm(x, (12,))], ids=["lstm", "norm"])
def test_saved_commands_run_on_a_chip_without_the_unit(model):
    x = randn(1, 4, 12)
    options = {"example_inputs": (x,), "rounding": "hardware", "calibration": x.numpy()[None]}
    with pytest.warns(match="does not keep rounding"):
        saved = ew.opt(as_module(model).eval(), "flexnlp", **options)
    assert noise(ew.compile(saved).run(x.numpy())[0], model(x).detach().numpy()) < CLOSE


def test_formats_that_drown_a_layer_are_named():
    with pytest.warns(match="lose .* of the signal in '"):
        error, _, _ = on_unit(lambda x: F.layer_norm(x / 10, (16,), eps=0.1), randn(1, 6, 16))
    assert error > 0.25


def test_exact_rounding_keeps_floats_on_the_cores():
    x, model = randn(1, 3, 12), Looped(nn.GRU)
    with pytest.warns(match="give the rounding 'hardware' to use it"):
        program = ew.compile(model, "flexnlp", example_inputs=(x,))
    assert noise(program.run(x.numpy())[0], model(x).detach().numpy()) < 1e-5
    assert "the rounding 'hardware' allows" in " ".join(program.profile().why().split())


@pytest.mark.slow
def test_fewer_bits_lose_more():
    x, model = randn(1, 6, 12), Looped(nn.LSTM)
    narrow, wide = (on_unit(model, x, ew.target("flexnlp", bits=bits))[0] for bits in (5, 10))
    assert narrow > 0.1 > 0.015 > wide
