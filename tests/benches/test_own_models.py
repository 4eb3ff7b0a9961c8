"""A designer's own C and RTL beside the description, and the cocotb example."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("z3")

import edgewright as ew
from support.compiled import DIGITS

EXAMPLE = Path(__file__).parents[2] / "examples/own_unit"
CHIP = EXAMPLE / "chip.py"


def needs(*programs):
    if not all(map(shutil.which, programs)):
        pytest.skip(f"needs {', '.join(programs)}")


def changed(folder, name, old="", new=""):
    text = (EXAMPLE / name).read_text("utf-8")
    assert old in text
    (path := folder / "my models" / name).parent.mkdir(exist_ok=True)
    path.write_text(text.replace(old, new) if old else text, "utf-8")
    return path


def test_a_model_in_c_agrees_on_vectors():
    assert ew.verify(CHIP, units={"engine": EXAMPLE / "engine.c"}).checks[-1].grade == "tested"


def test_vectors_reach_large_counts(tmp_path):
    short = changed(tmp_path, "engine.c", "inputs = registers[8] >> 16", "inputs = registers[8] >> 16 & 127")
    assert ew.verify(CHIP, units={"engine": short}).refuted


def test_the_first_command_that_differs_is_named(tmp_path):
    short = changed(tmp_path, "engine.c", "inputs = registers[8] >> 16", "inputs = registers[8] >> 16 & 31")
    (found,) = ew.verify(DIGITS, CHIP, units={"engine": short}).refuted
    assert "in layer 'dense'" in found.reason and "inputs=512" in found.reason and "of ram differ" in found.reason


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("uint32_t sum = 0;", "uint32_t sum = *(volatile uint32_t *)8;", "crashes"),
        ("uint32_t sum = 0;", "uint32_t sum = 0; void exit(int); exit(0);", "ends the simulation"),
        ("? 0 :", "? 1 :", "still says busy"),
        ("memory_load(w + d)", "memory_load(w + d + 0x1000000)", "outside the unit's memories"),
    ],
)
def test_a_model_that_misbehaves_is_reported(tmp_path, old, new, said):
    (found,) = ew.verify(CHIP, units={"engine": changed(tmp_path, "engine.c", old, new)}).refuted
    assert said in found.reason and "command 0" in found.reason


def test_a_model_that_cannot_be_built_is_an_error(tmp_path):
    for old, new, said in ("uint32_t sum = 0;", "sum", "engine.c:"), ("unit_read", "other", "not define unit_read"):
        with pytest.raises(ew.EdgewrightError, match=said):
            ew.verify(CHIP, units={"engine": changed(tmp_path, "engine.c", old, new)})


@pytest.mark.parametrize(
    "fault", [("wire signed [7:0] loaded", "wire [7:0] loaded"), pytest.param((), marks=pytest.mark.slow)]
)
def test_rtl_is_run_beside_the_description(tmp_path, fault):
    needs("verilator", "make", "g++")
    found = ew.verify(DIGITS, CHIP, units={"engine": changed(tmp_path, "engine.v", *fault)}).checks[-1]
    assert found.grade == ("refuted" if fault else "tested") and ("in layer 'conv'" in found.reason) == bool(fault)


@pytest.mark.slow
def test_the_cocotb_example_plays_vectors(tmp_path):
    pytest.importorskip("cocotb"), needs("iverilog")
    assert ew.verify(CHIP).save(tmp_path) == ["engine.jsonl"]
    for fault in (), ("sum + product", "sum - product"):
        files = changed(tmp_path, "engine.v", *fault), tmp_path / "engine.jsonl"
        done = subprocess.run([sys.executable, EXAMPLE / "bench.py", *files], capture_output=True, text=True)
        assert (done.returncode, f"FAIL={int(bool(fault))}" in done.stdout) == (bool(fault), True)
