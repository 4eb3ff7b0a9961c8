"""IR that `opt` saves compiles on: from any stage, for other targets, and after an edit."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright.analysis import facts, lifetimes
from support.compiled import DIGITS, assert_same, cli, onnx_runtime
from support.networks import convolutions, reference
from support.onnx_flow import random_flow
from support.onnx_models import from_text

NETWORK = convolutions((1, 6, 6, 16), (16, 3, 1), (0, 3, 2))
AFFINE = from_text(
    "(float[4] x) => (float[4] y) { m = Mul(x, w) y = Clip(m, lo, hi) }",
    w=np.array([1, 2, 3, 4], "f"),
    lo=np.float32(0),
    hi=np.float32(6),
)
ONES = np.ones(4, "f")


@pytest.fixture
def network(tmp_path):
    (tmp_path / "model.tflite").write_bytes(NETWORK)
    return tmp_path / "model.tflite"


def saved(folder, model, target="c", edit=lambda text: text, **options):
    ew.opt(model, target, **options).save(path := folder / "saved.mlir")
    path.write_bytes(edit(path.read_text("utf-8")).encode())
    return path


def replacing(old, new):
    def edit(text):
        changed, count = re.subn(old, lambda _: new, text, count=1)
        assert count
        return changed

    return edit


@pytest.mark.parametrize("target", ["cv32e40p", pytest.param("pulp-ne16", marks=pytest.mark.slow)])
def test_every_stage_saves_and_goes_on_to_the_same_ir(network, tmp_path, target):
    last = ew.passes(target)[-1]
    straight = str(ew.opt(network, target, until=last))
    for until in "import", *ew.passes(target):
        resumed = ew.opt(saved(tmp_path, network, target, until=until), target, until=last)
        assert sorted(re.split(r"[,{}\n]", str(resumed))) == sorted(re.split(r"[,{}\n]", straight)), until
    inputs, wanted = reference(NETWORK)
    assert_same(ew.compile(tmp_path / "saved.mlir", target).run(*inputs)[0], wanted[0])


@pytest.mark.parametrize("until", ["import", "analyse", "plan", "allocate"])
def test_branches_loops_and_state_survive_saving_and_an_idle_edit(tmp_path, until):
    model, state = random_flow(3), {"next_a": "a", "next_b": "b"}
    program = ew.compile(saved(tmp_path, model, until=until, state=state), "c")
    edited = ew.compile(saved(tmp_path, model, edit=replacing("Saved by", "Seen by"), until=until, state=state), "c")
    kept = [np.zeros((3, 8), np.int32)] * 2
    for x in np.random.default_rng(0).integers(0, 100, (3, 3, 8), np.int32):
        wanted, *kept = onnx_runtime(model, x, *kept)
        assert_same(program.run(x)[0], wanted)
        assert_same(edited.run(x)[0], wanted)


def test_another_target_reuses_the_analyses_unless_the_file_was_edited(network, tmp_path, monkeypatch):
    path, runs = saved(tmp_path, network, "cv32e40p"), []
    edited = tmp_path / "edited.mlir"
    edited.write_text(replacing(r'range = #nn.plain<"\(-128, 127\)">', 'range = #nn.plain<"(0, 1)">')(path.read_text()))
    for home, name in (facts, "ranges_in"), (facts, "dependences"), (lifetimes, "find_lifetimes"):
        own = getattr(home, name)
        monkeypatch.setattr(home, name, lambda *given, own=own: runs.append(own) or own(*given))
    inputs, wanted = reference(NETWORK)
    assert_same(ew.compile(path, "pulp").run(*inputs)[0], wanted[0])
    assert not runs
    assert "(0, 1)" not in str(ew.opt(edited, "pulp")).replace('live = #nn.plain<"(0, 1', "") and runs


@pytest.mark.parametrize(
    ("until", "edit", "wanted"),
    [
        ("rewrite", replacing(r'high = #nn.plain<"6.0">', 'high = #nn.plain<"2.5">'), [1, 2, 2.5, 2.5]),
        ("rewrite", replacing("\"'mul'\"", "\"'add'\""), [2, 3, 4, 5]),
        ("analyse", replacing(r"6\.0\)", "3.5)"), [1, 2, 3, 3.5]),
        ("allocate", lambda text: text.replace("6.0)", "1.5)"), [1, 1.5, 1.5, 1.5]),
        (
            "analyse",
            replacing(np.float32(2).tobytes().hex() + "0000", np.float32(5).tobytes().hex() + "0000"),
            [1, 5, 3, 4],
        ),
        ("analyse", lambda text: "\ufeff" + text.replace("\n", "\r\n"), [1, 2, 3, 4]),
    ],
)
def test_an_edit_takes_effect(tmp_path, until, edit, wanted):
    assert ew.compile(saved(tmp_path, AFFINE, edit=edit, until=until), "c").run(ONES)[0].tolist() == wanted


@pytest.mark.parametrize(
    ("until", "edit", "message"),
    [
        ("rewrite", replacing("nn.clamp", "nn.clump"), "there is no operation nn.clump"),
        ("rewrite", replacing("\"'mul'\"", "\"'mull'\""), "nn.map .* is not valid: mull is not supported"),
        ("rewrite", replacing(r"-> tensor<4xf32>\n    %3", "-> tensor<5xf32>\n    %3"), r"saved.mlir:\d+: "),
        ("rewrite", replacing("inputs = ", "inpts = "), "`inputs` must name each of its 1 inputs"),
        ("analyse", replacing(r"IN0\[i0_\]", "IN0[(i0_ + 1)]"), "an index into in0 spans 1 to 4"),
        ("analyse", replacing(r"IN0\[i0_\]", "IN9[i0_]"), r"saved.mlir:\d+: 'IN9' is not known"),
        ("analyse", replacing(r"IN0\[i0_\]", "IN0[i0_"), r"saved.mlir:\d+: "),
        ("analyse", replacing(r"'in0', \(4,\)", "'in0', (40,)"), r"in0 is f32\[4\]"),
        ("analyse", replacing("'in0'", "'in7'"), "reads in7, which is no operand"),
        ("analyse", replacing("'i0'", "'i; exit(1)'"), "cannot be a name in C"),
        ("analyse", replacing(r"axes=\(i0_,\)", "axes=()"), "no loop runs over i0"),
        ("analyse", lambda text: text[:-40], "weights are damaged or cut short"),
        ("analyse", lambda text: text[: text.index("{-#")], "not among the file's resources"),
        ("analyse", replacing(np.float32(2).tobytes().hex(), ""), "its weights are 3 of float32, not 4"),
        ("analyse", replacing("format = 1", "format = 2"), "use a newer Edgewright"),
        ("plan", replacing(r"order=\('i0',\)", "order=()"), "lower cannot take the IR as the edit of .* left it"),
    ],
)
def test_a_bad_edit_is_refused(tmp_path, until, edit, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(saved(tmp_path, AFFINE, edit=edit, until=until), "c")


@pytest.mark.parametrize(
    ("until", "target", "options", "message"),
    [
        ("map", "rv32imc", {}, "lowered for c, not for rv32imc"),
        ("map", "c", {"objective": "size"}, "lowered with objective 'cycles'"),
        ("analyse", "c", {"state": {"y": "x"}}, "state needs the model's operators"),
        ("analyse", "c", {"constants": {"x": ONES}}, "fix them when `opt` saves it"),
        ("analyse", "c", {"shapes": {"x": (5,)}}, "its shape is fixed"),
        ("plan", "c", {"schedule": {0: {"order": [0]}}}, "this IR is past it"),
    ],
)
def test_an_option_that_comes_too_late_is_refused(tmp_path, until, target, options, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.compile(saved(tmp_path, AFFINE, until=until), target, **options)


def test_a_budget_is_met_by_ir_that_was_saved_under_it(tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(convolutions((1, 24, 8, 2), (32, 3, 1), (2, 3, 1)))
    budget = ew.compile(model, "rv32imc").profile().ram_bytes // 2
    program = ew.compile(saved(tmp_path, model, "rv32imc", until="lower", ram=budget), "rv32imc")
    assert program.profile().ram_bytes <= budget


@pytest.mark.parametrize("until", ["import", "analyse"])
def test_measurements_are_written_on_the_operations(until):
    module, profile = (
        ew.opt(DIGITS, "cv32e40p", until=until, measure=True).module,
        ew.compile(DIGITS, "cv32e40p").profile(),
    )
    found = {op: dict(op.attributes["measured"].data) for op in module.walk() if "measured" in op.attributes}
    whole = found.pop(module.body.block.first_op)
    assert whole["cycles"] == profile.cycles <= whole["cycles_at_most"] < 1.1 * profile.cycles
    assert all(costs["cycles"] <= costs["cycles_at_most"] for costs in found.values())
    assert sum(costs["cycles"] for costs in found.values()) == profile.cycles
    assert sum(costs["energy_uj"] for costs in found.values()) == pytest.approx(profile.energy_uj, rel=1e-4)
    dearest = max(found, key=lambda op: found[op]["cycles"])
    assert dearest.attributes["sources"].data[0] == max(profile.layers, key=lambda row: row.cycles).name


@pytest.mark.slow
def test_every_verb_takes_the_file(tmp_path):
    pytest.importorskip("onnxruntime")
    early, late = tmp_path / "early.mlir", tmp_path / "late.mlir"
    assert "any target" in cli("opt", DIGITS, "-o", early).stdout
    assert "for c" in cli("opt", early, "-t", "c", "--until", "allocate", "-o", late).stdout
    assert "agree with the evaluator" in cli("check", early, "-t", "c").stdout
    assert "--against" in cli("check", late, "-t", "c", expect=2).stderr
    assert json.loads(cli("check", late, "-t", "c", "--against", DIGITS, "--json").stdout)["agrees"]
    assert "would replace the input" in cli("opt", early, "-o", early, expect=2).stderr
    assert "kernel.layer" in cli("opt", early).stdout
    cli("export", early, "--format", "linalg", "-o", tmp_path / "linalg.mlir")
    assert json.loads(cli("check", tmp_path / "linalg.mlir", "-t", "c", "--against", DIGITS, "--json").stdout)["agrees"]
    assert "--until fuse" in cli("export", late, "--format", "linalg", "-o", tmp_path / "no.mlir", expect=2).stderr


def test_a_float_model_saved_as_operators_can_be_quantised(tmp_path):
    pytest.importorskip("onnxruntime")
    model = from_text("(float[1,4] x) => (float[1,4] y) { y = MatMul(x, w) }", w=np.eye(4, dtype="f") + 1)
    samples = np.random.default_rng(0).normal(size=(64, 4)).astype("f")
    quantised = ew.quantize(saved(tmp_path, model, until="rewrite"), samples, workers=0)
    np.testing.assert_allclose(ew.compile(quantised, "c").run(samples[:1])[0], samples[:1] @ (np.eye(4) + 1), atol=0.15)
    with pytest.raises(ew.EdgewrightError, match="opt --until rewrite"):
        ew.quantize(saved(tmp_path, model), samples, workers=0)


def test_mlirs_own_parser_reads_the_file(tmp_path):
    if not (tool := shutil.which("mlir-opt-19")):
        pytest.skip("needs mlir-opt-19")
    subprocess.run([tool, "--allow-unregistered-dialect", saved(tmp_path, DIGITS)], check=True, capture_output=True)


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("version1").glob("*.mlir")), ids=lambda p: p.stem)
def test_files_of_format_1_still_open(path):
    inputs, wanted = reference(NETWORK)
    assert_same(ew.compile(path, path.stem.partition("_")[0]).run(*inputs)[0], wanted[0])
