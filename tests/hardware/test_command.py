"""`edgewright hardware`."""

import json
import os
import re
import subprocess

import pytest

import edgewright as ew
from edgewright.catalogue import description_of
from edgewright.hardware.choosing import DESIGNS
from edgewright.hardware.exploring.designs import Design
from support.circuits import needs
from support.compiled import DIGITS, cli
from support.networks import convolutions


def bench(folder, expect="PASS"):
    subprocess.run(["iverilog", "-g2005", "-o", "bench", "testbench.v", "accelerator.v"], cwd=folder, check=True)
    done = subprocess.run(["vvp", "bench"], cwd=folder, capture_output=True, text=True)
    assert expect in done.stdout and bool(done.returncode) == (expect != "PASS"), done.stdout


def spoil(folder, step):
    """Change the last number of the first line with this step."""
    path = folder / "vectors.txt"
    flipped = lambda found: f"{found[1]}{int(found[2], 16) ^ 1:x}"  # noqa: E731
    path.write_text(re.sub(rf"^({step} .* )(\w+)$", flipped, path.read_text(), count=1, flags=re.MULTILINE))


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "a model.tflite").write_bytes(convolutions((1, 4, 4, 4), (4, 3, 1)))
    return path


def test_a_coprocessor_is_synthesised_and_passes_its_bench(tmp_path, model):
    needs("yosys", "iverilog")
    options = "--style", "instructions", "--memory", "4KiB", "--synthesise", "--workers", 0, "--json"
    made = json.loads(cli("hardware", model, "-o", folder := tmp_path / "né w", *options).stdout)
    assert made["synthesis"]["latches"] == 0 and made["rtl_kge"] == pytest.approx(made["synthesis"]["kge"], rel=0.25)
    assert ew.target(folder / "chip.py").data_memory.size == 4096 and "| dot |" in (folder / "datasheet.md").read_text()
    bench(folder)
    spoil(folder, "7 8")
    bench(folder, "the result is wrong")


@pytest.mark.slow
def test_an_engine_is_chosen_within_the_budget_and_passes_its_bench(tmp_path, model):
    needs("verilator", "iverilog", "yosys")
    options = "--multipliers", 6, "--memory", 5000, "--style", "engine", "--check", "--synthesise", "--json"
    made = json.loads(cli("hardware", model, "-o", tmp_path, *options).stdout)
    assert sum(lane["multipliers"] for lane in made["lanes"]) <= 6 and made["parameters"]["memory"] <= 5000
    assert made["check"]["exact"] and made["synthesis"]["latches"] == 0
    assert ew.compile(model, tmp_path / "chip.py").profile().cycles == made["cycles"]
    bench(tmp_path)
    spoil(tmp_path, 3)
    bench(tmp_path, "a byte is wrong")


@pytest.mark.slow
def test_a_description_that_was_edited_is_not_replaced(tmp_path, model):
    needs()
    arguments = "hardware", model, "-t", DESIGNS["instructions"], "-o", tmp_path
    cli(*arguments)
    cli(*arguments, "--set", "memory=8KiB")
    (path := tmp_path / "chip.py").write_text(edited := path.read_text().replace("pj=0.3", "pj=0.4"))
    assert "is yours, or was edited" in cli(*arguments, expect=2).stderr
    cli("hardware", model, "-t", path, "-o", tmp_path)
    assert path.read_text() == edited


def test_yosys_s_latches_are_counted():
    needs("yosys")
    from edgewright.toolchain.yosys import synthesised

    latched = "module top(input e, input [2:0] d, output reg [2:0] q); always @* if (e) q = d; endmodule"
    assert synthesised(latched, "top").latches == 3


@pytest.mark.parametrize(
    ("target", "parameters"),
    [(DESIGNS["engine"], {"pixels": 3, "memory": 1 << 20, "banks": 8, "ram": 5 << 20}), ("pulp-ne16", {"cores": 2})],
    ids=["defaults", "passed on"],
)
def test_the_written_description_is_the_chosen_chip(tmp_path, target, parameters):
    design = Design(description_of(target)).changed(**parameters)
    (path := tmp_path / design.description.path.name).write_bytes(design.source())
    written, chosen = ew.target(path), design.chip()
    assert (written.memories, written.jobs.__repr__(), len(written.cores)) == (
        chosen.memories,
        repr(chosen.jobs),
        len(chosen.cores),
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--multipliers", 0], "--multipliers is from 1 to 1,024"),
        (["--style", "instructions", "--multipliers", 2], "needs at least 4 multipliers"),
        (["--style", "instructions", "--memory", 64], "no design with 64 multiplier(s) and 64 bytes of memory runs"),
        (["-t", "aimc"], "cannot become RTL: it approximates"),
        (["-t", "pulp", "--unit", "npu"], "has no unit 'npu'; it has dma"),
        (["-t", "pulp", "--memory", "4KiB"], "-t gives the design"),
    ],
)
def test_a_refusal_has_its_reason_and_writes_nothing(tmp_path, options, message):
    needs()
    assert message in cli("hardware", DIGITS, "-o", tmp_path / "out", *options, expect=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("option", "package"), [("--check", "verilator"), ("--synthesise", "yosys")])
def test_a_missing_program_gets_its_install_command(tmp_path, option, package):
    needs()
    done = cli("hardware", DIGITS, "-o", tmp_path, option, expect=2, env=os.environ | {"PATH": str(tmp_path)})
    assert f"apt-get install {package}" in done.stderr
