"""The self-test as a user builds it, and `check --log` on what it prints."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import edgewright as ew
from edgewright import frontends
from edgewright.checking.board_log import compare_log, read_log
from edgewright.compiler import build_artifact
from edgewright.goals import Goals
from edgewright.selftest.log import EXPECTED, read_runs
from support.compiled import DIGITS, cli
from support.onnx_models import Live, Writer, single_node

needs_gcc = pytest.mark.skipif(shutil.which("gcc") is None, reason="needs gcc")


def built(target, model=DIGITS, **parameters):
    return build_artifact(frontends.load(model), ew.target(target, **parameters), {}, "model", Goals(selftest=True))


def judged(tmp_path, content, artifact):
    (path := tmp_path / "board.log").write_bytes(content)
    return compare_log(path, read_log(path), artifact)


def with_gcc(folder, artifact, *flags):
    for name, content in artifact.files.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(content)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["gcc", *strict, *flags, *map(str, folder.glob("*.c")), "-lm"], cwd=folder, check=True)
    return subprocess.run([folder / "a.out"], capture_output=True)


@pytest.mark.parametrize("target", ["rv32imc", "pulp-ne16", pytest.param("vta", marks=pytest.mark.slow)])
def test_the_output_has_one_checksum_on_every_chip_and_cycles_are_the_layers_own(target):
    artifact = built(target)
    (run,), (native,) = read_runs(artifact.files[EXPECTED]), read_runs(built("c").files[EXPECTED])
    assert run.verdict == "PASS" and run.lines[-1].checksum == native.lines[-1].checksum
    assert artifact.files["selftest.elf"].startswith(b"\x7fELF")
    for line, layer in zip(run.lines, ew.compile(DIGITS, target).profile().layers, strict=True):
        assert line.cycles == pytest.approx(layer.cycles, rel=0.05, abs=60)


def test_a_result_that_the_cores_cannot_see_has_no_checksum(tmp_path):
    writer, weights = Writer(), np.random.default_rng(0).standard_normal((2, 192), np.float32)
    wide = writer.node("MatMul", writer.input("x", (192, 2)), weights)
    artifact = built("pulp", writer.model(writer.node("MatMul", wide, weights.T.copy())), l2=128 << 10)
    report = judged(tmp_path, artifact.files[EXPECTED], artifact)
    assert report.agrees and [row.result for row in report.layers] == ["unseen", "exact"]


@needs_gcc
def test_another_compiler_passes_and_a_wrong_weight_is_named(tmp_path):
    artifact = built("c")
    done = with_gcc(tmp_path, artifact, "-O2")
    assert done.returncode == 0 and judged(tmp_path, done.stdout, artifact).agrees
    weights = tmp_path / "model_weights.c"
    weights.write_text(
        re.sub(r"(model_\w+_2_\d+\[\d{3,}\] = \{\n)(-?\d+,){8}", r"\g<1>" + "99," * 8, weights.read_text())
    )
    done = with_gcc(tmp_path, artifact)
    assert done.returncode == 1 and done.stdout.endswith(b"selftest end FAIL\n")
    (tmp_path / "board.log").write_bytes(done.stdout)
    said = cli("check", DIGITS, "-t", "c", "--log", tmp_path / "board.log", expect=1).stdout
    assert "The first layer that differs is pointwise (layer 2)" in said


@needs_gcc
@pytest.mark.parametrize(("factor", "result"), [("1.000001f", "close"), ("1.1f", "differs")])
def test_floats_may_differ_by_rounding_only(tmp_path, factor, result):
    weights = np.random.default_rng(0).standard_normal((16, 16), np.float32)
    artifact = built("c", single_node("MatMul", Live((4, 16)), weights))
    source = artifact.files["model_weights.c"].decode()
    (tmp_path / "model_weights.c").write_text(re.sub(r"(\d)f\b", rf"\1f * {factor}", source))
    done = with_gcc(tmp_path, artifact)
    report = judged(tmp_path, done.stdout, artifact)
    assert [row.result for row in report.layers] == [result]
    assert report.agrees == (done.returncode == 0) == (result == "close")


def spoilt(log):
    return re.sub(rb"(layer 3 checksum )\w+", rb"\g<1>00000000", log)


@pytest.mark.parametrize(
    "terminal",
    [
        lambda log: b"\xef\xbb\xbf" + log.replace(b"\n", b"\r\n"),
        lambda log: log.replace(b"\n", b"\r"),
        lambda log: log.decode().encode("utf-16"),
        lambda log: b"\xfe\xff" + log.decode().encode("utf-16-be"),
        lambda log: b"\xff\0boot " + log.replace(b"\n", b"\n[12:00:01.5] \0") + b"\xa5" * 99,
        lambda log: log.replace(b"selftest", b"\x1b[1;32mselftest\x1b[0m"),
        lambda log: log[90:] + log[:150] + log + log + log[:150],
    ],
)
def test_a_terminals_marks_are_ignored(tmp_path, terminal):
    artifact = built("rv32imc")
    log = artifact.files[EXPECTED]
    assert judged(tmp_path, terminal(log), artifact).agrees
    assert judged(tmp_path, terminal(spoilt(log)), artifact).first_difference.name == "pool"


def test_one_bad_run_among_good_ones_is_a_difference(tmp_path):
    artifact = built("rv32imc")
    log = artifact.files[EXPECTED]
    report = judged(tmp_path, log + spoilt(log) + log, artifact)
    assert (report.agrees, report.run, report.runs) == (False, 2, 3)
    assert not judged(tmp_path, log.replace(b"PASS", b"FAIL"), artifact).agrees


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda log: b"", "holds no line of a self-test"),
        (lambda log: log[20:], "lacks the self-test's first line"),
        (lambda log: log[: log.index(b"selftest layer 3") + 30], r"cut off before layer 3 \('pool'\)"),
        (lambda log: log[:-4], "cut off before the verdict"),
        (lambda log: re.sub(rb"(layer 1 checksum )\w", rb"\1", log), "no readable line for layer 1"),
        (lambda log: built("c").files[EXPECTED], "from the target c, not rv32imc"),
    ],
)
def test_a_log_that_cannot_be_judged_says_why(tmp_path, damage, message):
    artifact = built("rv32imc")
    with pytest.raises(ew.EdgewrightError, match=message):
        judged(tmp_path, damage(artifact.files[EXPECTED]), artifact)


@pytest.mark.slow
def test_a_part_under_another_name_is_checked_with_the_same_layers(tmp_path):
    cli("compile", DIGITS, "-t", "rv32imc", "-o", tmp_path, "--selftest", "--layers", "-2:", "--name", "tail")
    check = "check", DIGITS, "-t", "rv32imc", "--log", tmp_path / EXPECTED
    report = json.loads(cli(*check, "--layers", "3:5", "--json").stdout)
    assert [(row["number"], row["name"]) for row in report["layers"]] == [(3, "pool"), (4, "dense")]
    manual = (Path(__file__).parents[2] / "docs/usage.md").read_text("utf-8")
    assert all(f"`{key}`" in manual for key in (*report, *report["layers"][0]))
    assert "is from build" in cli(*check, expect=2).stderr
    assert "selftest.c" in cli("compile", DIGITS, "-t", "c", "-o", tmp_path, "--name", "tail").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile -o out --layers 2", "must be a range A:B"),
        ("compile -o out --layers 7:", "the model has 5"),
        ("compile -o out --selftest --name selftest", "choose another --name"),
        ("check --layers 1:2", "add --log FILE"),
        ("check --log a.log -i x.npy", "inputs built in"),
        ("check --log a.log", "does not exist"),
    ],
)
def test_bad_options_get_a_remedy(tmp_path, arguments, message):
    assert message in cli(*arguments.split(), DIGITS, "-t", "c", cwd=tmp_path, expect=2).stderr
    assert not list(tmp_path.iterdir())
