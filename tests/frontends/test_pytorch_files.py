"""The ways in which a PyTorch model arrives, its names, and what is refused."""

import json
import pickle
import random
import subprocess
import sys
import textwrap
import zipfile
from collections import namedtuple

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.export import export  # noqa: E402

import edgewright as ew  # noqa: E402
from edgewright.checking.compare import compare  # noqa: E402
from edgewright.frontends import load  # noqa: E402
from edgewright.ir.graph import interface  # noqa: E402
from edgewright.ir.interpret import interpret  # noqa: E402
from edgewright.kernels import axis  # noqa: E402
from support.compiled import cli  # noqa: E402
from support.torch_checks import Function, arrays, assert_same, randn, saved, settled  # noqa: E402

X = randn(1, 2, 6)
Pair = namedtuple("Pair", "low high")


def network(seed=0):
    torch.manual_seed(seed)
    return settled(
        nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), nn.ReLU(inplace=True), nn.Flatten(), nn.Linear(12, 2))
    )


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return saved(export(network(), (X,)), tmp_path_factory.mktemp("archive"))


def rewritten(archive, folder, ending, change):
    """A copy in which the members whose names have this ending are changed, or dropped for None."""
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(folder / "changed.pt2", "w") as new:
        for name in old.namelist():
            if (content := change(old.read(name)) if name.endswith(ending) else old.read(name)) is not None:
                new.writestr(name, content)
    return folder / "changed.pt2"


def test_a_file_is_compiled_and_checked_without_unpickling(archive, tmp_path, monkeypatch):
    for owner, name in (pickle, "loads"), (pickle, "load"), (torch, "load"), (torch.export, "load"):
        monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail("something was unpickled"))
    source = load(rewritten(archive, tmp_path, "sample_inputs/model.pt", lambda _: b"not a pickle"))
    program = ew.compile(source)
    assert_same(program.run(X.numpy()), network()(X))
    report = compare(source, ew.target("host"), {}, program, [[X.numpy()]])
    assert report.runtime.startswith("PyTorch") and report.first_difference is None
    assert [row.name for row in report.layers] == ["0/conv1d", "1/batch_norm", "2/relu_", "3/flatten", "4/linear"]


@pytest.mark.slow
def test_the_command_line_checks_a_program_with_state_and_a_branch(tmp_path):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(6))

        def forward(self, x):
            self.total += x[0, 0]
            return torch.cond(self.total.sum() > 0, torch.sin, torch.cos, (x + self.total,)), x[x > 0]

    np.save(tmp_path / "x.npy", randn(4, 1, 2, 6).numpy())
    printed = cli("check", saved(export(Gated(), (X,)), tmp_path), "-t", "rv32imfc", "-i", tmp_path / "x.npy").stdout
    assert "agree with PyTorch" in printed and "4 sample(s)" in printed


def test_weights_keep_their_strides_offsets_and_types_in_a_file(tmp_path):
    model, block = Function(lambda x: x * model.turned[0] + model.part + model.narrow.float()), randn(6, 4)
    model.turned, model.part = nn.Parameter(block.T), randn(20)[3:15:2]
    model.register_buffer("narrow", randn(6).bfloat16())
    assert_same(interpret(load(saved(export(model, (X,)), tmp_path)).graph({}), X.numpy()), model(X))


@pytest.mark.parametrize(
    ("ending", "change", "message"),
    [
        (
            "weights_config.json",
            lambda text: text.replace(b'"use_pickle": false', b'"use_pickle": true'),
            "only as a pickle",
        ),
        ("weights_config.json", lambda _: None, "only as a pickle.*torch 2.9"),
        ("weight_0", lambda data: data[:-4], "damaged.*reaches outside"),
        ("models/model.json", lambda text: text[:99], "damaged"),
        ("models/model.json", lambda _: None, "no exported program"),
        ("models/model.json", lambda text: text.replace(b'"major": 8', b'"major": 9'), "version 9"),
        ("models/model.json", lambda text: text.replace(b"aten.relu_", b"aten.newer"), r"aten.newer \('2/relu_'\)"),
    ],
)
def test_a_file_that_cannot_be_read_is_explained(archive, tmp_path, ending, change, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(rewritten(archive, tmp_path, ending, change))


@pytest.mark.parametrize("count", [40, pytest.param(1500, marks=pytest.mark.slow)])
def test_a_damaged_graph_is_imported_or_refused_with_no_traceback(archive, tmp_path, count):
    generator, refused = random.Random(0), 0

    def places(value):
        for key, part in (
            value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        ):
            yield value, key
            yield from places(part) if key not in ("metadata", "tensor_values") else ()

    def damaged(text):
        owner, key = generator.choice(list(places(program := json.loads(text))))
        owner[key] = generator.choice(
            [None, -1, 0, 7, 2.5, "x", [], {}, {"as_int": 3}, {"as_none": True}, {"as_ints": []}]
        )
        return json.dumps(program)

    for _ in range(count):
        try:
            load(rewritten(archive, tmp_path, "models/model.json", damaged)).graph({}).verify()
        except ew.EdgewrightError:
            refused += 1
    assert count / 4 < refused < count


def test_the_digest_follows_the_graph_and_the_weights():
    other_graph = network()
    other_graph[1].eps = 0.1
    digests = [load(model, X).digest for model in (network(), network(), network(seed=1), other_graph)]
    assert digests[0] == digests[1] and len(set(digests)) == 3


def test_reading_a_file_and_listing_the_operators_import_no_torch(archive):
    code = f"""
        import sys
        from edgewright.frontends import load
        from edgewright.frontends.pytorch.operators import CONVERTERS
        print(len(load({str(archive)!r}).digest), "aten.conv2d" in CONVERTERS, "torch" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", textwrap.dedent(code)]).split() == [b"64", b"True", b"False"]


class Nested(nn.Module):
    def forward(self, Audio, state, *, gain, twice=False):
        y = Audio * gain * (1 + twice)
        return {"scores": y, "state": (state["h"] + 1, None), "range": Pair(y.min(), y.max()), "gain": gain}


def test_keyword_inputs_and_nested_outputs_are_named(tmp_path):
    torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")
    inputs = {"gain": torch.tensor(2.0), "twice": True, "Audio": X, "state": {"h": X}}
    in_order = export(Nested(), (X, {"h": X + 0}), {"gain": inputs["gain"], "twice": True})
    for source in load(Nested().eval(), inputs), load(saved(in_order, tmp_path)):
        module = source.graph({})
        given, found = ([name for name, _ in ports] for ports in interface(module))
        assert sorted(given) == ["Audio", "gain", "state_h"]
        assert found == ["scores", "state_0", "range_low", "range_high", "gain_out"]
        values = arrays([inputs["gain"] if name == "gain" else X for name in given])
        assert_same(interpret(module, *values), Nested()(**inputs))


class Forgetful(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(6)

    def forward(self, x):
        self.total = self.total + x[0, 0]
        return self.total


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (network(), None, "example_inputs"),
        (network(), (randn(1, 5, 6),), "Sequential cannot be exported.*channels"),
        (network().train(), (X,), r"batch_norm \('1/batch_norm'\).*\n.*\.eval\(\)"),
        (nn.Dropout(), X, r"training mode\nExport .*\.eval\(\)"),
        (Function(lambda x: x + torch.randn_like(x)), X, "randn_like.*random"),
        (Function(lambda x: x.clone().uniform_()), X, "uniform_.*random"),
        (Function(lambda x: x if x.sum() > 0 else -x), X, "torch.cond"),
        (Function(lambda x: (x.lgamma() + 1, torch.linalg.svdvals(x))), X, "(?s)aten.lgamma.*aten.linalg_svdvals"),
        (Function(lambda x: torch.fft.fft(x).sin()), X, "aten.sin.*complex"),
        (Function(lambda x: None), X, "must return a tensor"),
        (Forgetful(), X, "self.total.*register_buffer"),
        (X, None, "torch.nn.Module or an exported program, not Tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_cannot_be_compiled_is_explained(model, inputs, message, capfd):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(model, example_inputs=inputs)
    assert capfd.readouterr() == ("", "")


def test_training_mode_and_a_changed_input_are_warned_of():
    with pytest.warns(UserWarning) as caught:
        program = ew.compile(nn.ReLU(inplace=True), example_inputs=X.numpy())
    assert ["training mode" in str(caught[0].message), "'input' in place" in str(caught[1].message)] == [True, True]
    assert_same(program.run(X.numpy()), X.relu())
    assert X.min() < 0


def test_a_custom_operator_is_defined_as_a_kernel():
    @torch.library.custom_op("tests::scaled_sums", mutates_args=())
    def scaled_sums(x: torch.Tensor, gain: float) -> torch.Tensor:
        return (x[:, 0] + x[:, 1]) * gain

    scaled_sums.register_fake(lambda x, gain: x.new_empty(x.shape[0], x.shape[2]))

    def kernel(y, x, gain):
        n, k = map(axis, y.shape)
        y[n, k] = (x[n, 0, k] + x[n, 1, k]) * gain

    model = Function(lambda x: scaled_sums(x, 3.0).relu())
    with pytest.raises(ew.EdgewrightError, match=r"tests.scaled_sums.*operators="):
        ew.compile(model, example_inputs=X)
    for key in "scaled_sums", "tests.scaled_sums", "tests::scaled_sums", "tests.scaled_sums.default":
        assert_same(ew.compile(model, example_inputs=X, operators={key: kernel}).run(X.numpy()), model(X))


def save_as(kind, path):
    if kind == "safetensors":
        return pytest.importorskip("safetensors.torch").save_model(network(), path)
    return (
        torch.jit.trace(network(), X).save(path) if kind == "torchscript" else torch.save(network().state_dict(), path)
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("kind", "made"), [("torchscript", "model.onnx"), ("pth", "model.pt2"), ("safetensors", "model.pt2")]
)
def test_the_lines_that_export_another_kind_of_file_work_as_printed(kind, made, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_as(kind, f"saved.{kind}")
    with pytest.raises(ew.EdgewrightError, match=f"compile {made}") as caught:
        ew.compile(f"saved.{kind}")
    exec(textwrap.dedent(str(caught.value).partition("\n")[2]), {"network": network(seed=1), "example": X})
    assert_same(interpret(load(made).graph({}), X.numpy()), network()(X))
