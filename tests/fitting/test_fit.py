"""Fitting finds costs that were changed behind its back, and reads tables as people save them."""

import json

import pytest

import edgewright as ew
from edgewright.fitting.measurements import Measured, read_measurements
from edgewright.program import Program
from edgewright.selftest.log import EXPECTED
from support.compiled import DIGITS, cli

NAMES = ["conv", "pool, max", "dense"]


def table(path, target, costs):
    built = ew.compile(DIGITS, target)
    real = Program(built._artifact, built._chip.with_costs(costs)).profile()
    path.write_text("layer,cycles,energy_uj\n" + "".join(f"{r.name},{r.cycles},{r.energy_uj}\n" for r in real.layers))
    return real


def test_changed_costs_are_found_and_written_as_a_description(tmp_path):
    real = table(tmp_path / "real.csv", "rv32imc", {"cycles.mul": 3, "ram.pj": 2.5})
    only = [part for name in ("cycles.mul", "cycles.taken_branch", "ram.pj", "leakage_uw") for part in ("--only", name)]
    given = "fit", DIGITS, "-t", "rv32imc", "--measured", tmp_path / "real.csv", "-o", tmp_path / "fitted.py"
    found = json.loads(cli(*given, *only, "--json").stdout)
    assert found["costs"] == {"cycles.mul": 3, "ram.pj": pytest.approx(2.5, rel=0.01)}
    assert found["errors"]["cycles"]["before"] > 0.2 and found["errors"]["energy_uj"]["after"] < 0.002
    assert ew.target(tmp_path / "fitted.py").core.cycles.mul == 3
    assert [row["after"] for row in found["residuals"] if row["kind"] == "cycles"] == [r.cycles for r in real.layers]


@pytest.mark.slow
def test_a_units_costs_are_found_among_all(tmp_path):
    table(tmp_path / "real.csv", "vsa", {"lanes.systolic.cycles_times": 1.5})
    found = json.loads(cli("fit", DIGITS, "-t", "vsa", "--measured", tmp_path / "real.csv", "--json").stdout)
    assert found["costs"] == {"lanes.systolic.cycles_times": pytest.approx(1.5, rel=0.02)}


@pytest.mark.slow
def test_a_self_tests_log_gives_the_cycles(tmp_path):
    from edgewright.selftest.log import read_runs

    cli("compile", DIGITS, "-t", "rv32imc", "--selftest", "-o", tmp_path)
    log = (tmp_path / EXPECTED).read_text()
    slower = table(tmp_path / "unused.csv", "rv32imc", {"cycles.mul": 3})
    for line, ours, theirs in zip(
        read_runs(log.encode())[0].lines, ew.compile(DIGITS, "rv32imc").profile().layers, slower.layers
    ):
        log = log.replace(f"cycles {line.cycles} ", f"cycles {line.cycles + theirs.cycles - ours.cycles} ")
    (tmp_path / "board.log").write_text(log)
    printed = cli("fit", DIGITS, "-t", "rv32imc", "--log", tmp_path / "board.log", "--only", "cycles.mul").stdout
    assert "cycles.mul: 1 -> 3" in printed and "The residual of cycles is" in printed


@pytest.mark.parametrize(
    "text",
    [
        'layer,cycles,energy_uj\nconv,12345,0.5\n"pool, max",,0.25\ntotal,20000,\n',
        "\ufeffBoard 3\r\n\r\n;Layer;Note;Cycles;Energy (µJ)\r\n;0;a;12.345;0,5\r\n;1;;;0,25\r\n;Total;;20.000\r\n",
        'cycles,layer,energy nJ\n"12,345",conv + relu,500\n,"pool, max",250\n2e4,total\n',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    wanted = [(0, "cycles", 12345), (0, "energy_uj", 0.5), (1, "energy_uj", 0.25), (None, "cycles", 20000)]
    assert read_measurements(tmp_path / "a.csv", NAMES) == [Measured(*row) for row in wanted]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("conv,12", "needs a heading"),
        ("layer,cycles\ncnov,12", "line 2, column 1.*Did you mean 'conv'"),
        ("layer,cycles\nconv,-3", "not a positive number"),
        ("layer,cycles\nconv,12,345", "more cells than the heading"),
        ("layer,cycles,energy\nconv,1,2", "no known unit"),
        ("layer;energy_uj\nconv;1.250", "a decimal or thousands"),
        ("layer,cycles\nconv,61.125", "a decimal or thousands"),
        ("layer,cycle count,energy_uj\nconv,1,2", "just cycles"),
        ("layer,cycles\n", "no measurement"),
    ],
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(ew.EdgewrightError, match=f"a.csv: .*{message}"):
        read_measurements(tmp_path / "a.csv", NAMES)


def test_a_description_of_ones_own_is_never_replaced(tmp_path):
    (mine := tmp_path / "mine.py").write_text("# by hand")
    assert "new name" in cli("fit", DIGITS, "-t", "rv32imc", "--measured", "a.csv", "-o", mine, expect=2).stderr
    assert mine.read_text() == "# by hand"


def test_an_unknown_cost_is_refused():
    with pytest.raises(ew.EdgewrightError, match=r"did you mean cycles\.load_use"):
        ew.target("rv32imc").with_costs({"cycles.load_us": 2})
