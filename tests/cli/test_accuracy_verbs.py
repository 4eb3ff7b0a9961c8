import json

import numpy as np
import onnx
import pytest

import edgewright as ew
from support.compiled import cli
from support.trained import dense, normal


@pytest.fixture
def folder(tmp_path):
    onnx.save(dense(normal(16, 24) * np.float32(0.8 ** np.arange(24)), normal(24, 4)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", normal(30, 16))
    return tmp_path


def verb(folder, line, expect=0):
    return cli(*line.split(), cwd=folder, expect=expect)


@pytest.mark.slow
def test_prune_then_quantize_then_check(folder):
    pruned = json.loads(verb(folder, "prune m.onnx --data x.npy --keep 0.5 --workers 0 -o p.onnx --json").stdout)
    assert pruned["macs"] <= pruned["original_macs"] / 2
    assert "layer1" in verb(folder, "quantize p.onnx --data x.npy --sensitivity -o q.onnx").stdout
    verb(folder, "check q.onnx -i x.npy")


@pytest.mark.slow
def test_tune_with_the_user_s_functions_then_compile_and_check(folder):
    (folder / "own.py").write_text("def near(found, wanted): return -abs(found - wanted).mean()\ndef keep(layer): pass")
    options = "--metric own.py:near --max-loss 0.3 --knobs channels,own.py:keep --trials 20 --workers 1"
    report = json.loads(verb(folder, f"tune m.onnx --data x.npy {options} -o m.tuned --json").stdout)
    assert report["metric"] == "near" and report["chosen"] > 0 and (folder / "m.svg").exists()
    verb(folder, "compile m.tuned -t c --levels all -o out")
    assert f"#define MODEL_LEVELS {len(report['points'])}" in (folder / "out/model.h").read_text()
    verb(folder, "check m.tuned -i x.npy")


def test_a_tuned_point_is_exported_as_onnx(folder):
    tuned = ew.tune(folder / "m.onnx", folder / "x.npy", speedup=1.5, knobs="channels", trials=8, workers=0)
    tuned.save(folder / "m.tuned")
    assert tuned.chosen
    for option, point in ("", tuned.chosen), ("--point 0", 0):
        verb(folder, f"export m.tuned --format onnx {option} -o p.onnx")
        assert onnx.load(folder / "p.onnx") == tuned.points[point].model
    assert "there is no --point 99" in verb(folder, "export m.tuned --format onnx --point 99 -o p.onnx", 2).stderr


def test_compile_says_that_a_tuned_file_missed_its_limit(folder):
    verb(folder, "tune m.onnx --data x.npy --speedup 900 --knobs channels --trials 8 --workers 0 -o m.tuned", 1)
    assert "m.tuned missed its limit" in verb(folder, "compile m.tuned -t c -o out").stderr


def test_integer_ports_are_described(folder):
    result = ew.quantize(folder / "m.onnx", folder / "x.npy", integer_io=True, workers=0)
    program = ew.compile(result, "c")
    for port in (*program.inputs, *program.outputs):
        assert f"{port.name} is int8, with scale {port.scale:.9g} and zero point {port.zero_point}" in str(result)


def test_a_limit_that_is_not_met_exits_with_1_and_writes_the_best(folder):
    done = verb(folder, "quantize m.onnx --data x.npy --max-bytes 5 --workers 0 -o q.onnx", expect=1)
    assert "The nearest has" in done.stderr and (folder / "q.onnx").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("quantize m.onnx --data x.npy -o m.onnx", "m.onnx"),
        ("quantize m.onnx --data m.onnx -o q.onnx", "m.onnx"),
        ("prune m.onnx --data x.npy -o q.onnx", "needs a limit"),
        ("tune m.onnx --data x.npy --speedup 2 --metric no.py:f -o q.tuned", "no.py cannot be run"),
        ("tune m.onnx --speedup 2 -o q.tuned", "samples"),
        ("tune m.onnx --data x.npy --max-cycles 900 -o q.tuned", "give a target"),
        ("export m.onnx --format onnx -o q.onnx", "m.onnx is none"),
    ],
)
def test_bad_input_leaves_nothing_behind(folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in verb(folder, line, expect=2).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
