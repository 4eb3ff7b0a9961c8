"""`torch.compile` with this back end."""

import copy
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

import edgewright as ew  # noqa: E402
from edgewright.integrations.torch_backend import backend  # noqa: E402
from edgewright.program import Program  # noqa: E402
from support.torch_checks import arrays, assert_same, randn, settled  # noqa: E402

X = randn(5, 4)


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    """The programs that ran, one for each call."""
    torch.compiler.reset()
    found, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda self, *given: found.append(self) or run(self, *given))
    return found


def test_the_entry_point_names_the_back_end():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    assert EntryPoint("", project["entry-points"]["torch_dynamo_backends"]["edgewright"], "").load() is backend


def test_calls_run_generated_code_and_follow_new_shapes_and_weights(runs):
    model = settled(nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.ReLU()))
    compiled = torch.compile(model, backend=backend)
    for x in X, -X, randn(7, 4):
        assert_same(arrays(compiled(x)), model(x))
    model[0].weight.data.neg_()
    assert_same(arrays(compiled(x)), model(x))
    assert len(runs) == 4 and runs[0] is runs[1] and len(set(runs)) == 3
    assert all(len(program.inputs) == 1 for program in runs)


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3)
        self.register_buffer("total", torch.zeros(3))

    def forward(self, x, log):
        y, _ = self.lstm(x)
        self.total += y[-1]
        log[1:] = self.total[:2]
        return {"y": torch.cond(x.sum() > 0, torch.sin, torch.cos, (y,)), "spectrum": torch.fft.rfft(self.total)}


@pytest.mark.slow
def test_recurrences_branches_and_changes_in_place_are_as_in_eager_mode(runs):
    twin = copy.deepcopy(model := Tracker().eval().requires_grad_(False))
    compiled = torch.compile(model, backend=backend, fullgraph=True, options={"target": "rv32imfc"})
    ours, theirs = torch.zeros(3), torch.zeros(3)
    for x in X, -X, X:
        assert_same(arrays([compiled(x, ours), ours, model.total]), [twin(x, theirs), theirs, twin.total])
    assert len(runs) == 3 and len(set(runs)) == 1 and runs[0].profile().target == "rv32imfc"


def broken(x):
    x = x + 1
    return x * 2 if x.sum() > 0 else x


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x.lgamma(), {}, "aten.lgamma"),
        (broken, {}, "broke the graph at .*torch.cond"),
        (lambda x: -x, {"chip": 1}, "'chip'"),
    ],
)
def test_nothing_falls_back_to_eager_mode(function, options, message):
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(ew.EdgewrightError, match=message):
        torch.compile(function, backend=backend, options=options)(X)
