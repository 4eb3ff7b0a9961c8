"""`edgewright explore`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgewright as ew
from edgewright.catalogue import description_of
from edgewright.cli.explore import values_of
from edgewright.compiler import job_for
from edgewright.errors import InputError
from edgewright.hardware.choosing import DESIGNS
from edgewright.hardware.exploring import measuring
from edgewright.hardware.exploring.designs import Design, combinations
from edgewright.hardware.exploring.explore import explore
from edgewright.search.frontier import undominated
from support.compiled import DIGITS, cli
from support.networks import convolutions
from support.trained import dense, normal

ENGINE = DESIGNS["engine"]


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(convolutions((1, 6, 6, 4), (8, 3, 1)))
    return path


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=20))
def test_the_frontier_is_all_that_nothing_beats(costs):
    unbeaten = {own for own in costs if not any(other != own and all(map(int.__le__, other, own)) for other in costs)}
    assert sorted(undominated(costs, lambda own: own)) == sorted(unbeaten)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1, 2,2,6", [1, 2, 6]),
        ("4KiB..20KiB", [4096, 8192, 16384]),
        ("0..5+2,9", [0, 2, 4, 9]),
        ("true,0.5", [True, 0.5]),
    ],
)
def test_values_are_lists_and_ranges(text, values):
    assert values_of("x", text) == values


@pytest.mark.parametrize("text", ["1,,2", "8..2", "0..8", "1..x", "1..9+0", "0..99999999999+1"])
def test_bad_values_are_refused(text):
    with pytest.raises(InputError, match="--vary x"):
        values_of("x", text)


def test_a_sample_is_seeded_and_has_no_design_twice():
    base, varied = Design(description_of(ENGINE)), {"pixels": range(1, 1000), "outputs": range(1, 1000)}
    assert (sample := combinations(base, varied, 50)) == combinations(base, varied, 50) and len(set(sample)) == 50
    with pytest.raises(InputError, match="998,001 designs are more than the limit"):
        combinations(base, varied, None)


def test_the_frontier_is_simulated_and_within_the_budget(tmp_path, model):
    pytest.importorskip("matplotlib")
    varied = "--vary", "outputs=0,2,8", "--vary", "memory=4KiB,1MiB", "--set", "pixels=1", "--area", 2000
    printed = cli("explore", model, "-t", ENGINE, *varied, "-o", tmp_path / "x.json", "--workers", 0).stdout
    found = json.loads((tmp_path / "x.json").read_text())
    front = [found["points"][number] for number in found["frontier"]]
    assert [own["parameters"] for own in front] == [{"pixels": 1, "outputs": n, "memory": 4096} for n in (2, 8)]
    assert "2 are over the budget of 2,000 kGE" in printed and "lanes is a positive whole number" in " ".join(
        printed.split()
    )
    profile = ew.compile(model, ew.target(ENGINE, **front[1]["parameters"])).profile()
    assert (front[1]["simulated"]["cycles"], front[1]["simulated"]["energy_uj"]) == (profile.cycles, profile.energy_uj)
    assert (tmp_path / "x.svg").read_text().count("<use") > 2


@pytest.mark.slow
def test_a_unit_that_is_never_used_is_pointed_out(tmp_path):
    (model := tmp_path / "wide.tflite").write_bytes(convolutions((1, 4, 4, 64), (32, 3, 1)))
    (path := tmp_path / "own.py").write_text("from support.circuits import matrix as chip\n")
    options = "--set", "columns=8", "--set", "terms=8", "--vary", "weight_bits=4,8", "-o", tmp_path / "x.json"
    printed = cli(
        "explore", model, "-t", path, *options, env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    ).stdout
    assert [own["offloaded"] for own in json.loads((tmp_path / "x.json").read_text())["points"]] == [0, 1]
    assert "In 1, the cores do all the work" in printed


def explored(model, workers):
    designs = combinations(Design(description_of(ENGINE)), {"outputs": [1, 2, 4]}, None)
    options = {"most_kge": None, "confirmed": 1, "workers": workers, "scheduler": None, "progress": lambda _: None}
    return explore([job_for(model, ENGINE)[0]], designs, ["outputs"], **options).to_dict()


@pytest.mark.slow
def test_an_interrupted_search_takes_up_its_results(monkeypatch, model):
    calls, estimated = [], measuring._estimated

    def counted(job):
        calls.append(job.chip.fingerprint)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return estimated(job)

    monkeypatch.setattr(measuring, "_estimated", counted)
    with pytest.raises(KeyboardInterrupt):
        explored(model, 0)
    assert len(explored(model, 0)["points"]) == 3 and len(calls) == 4 and calls[2] == calls[3]


@pytest.mark.slow
def test_workers_change_nothing(model):
    assert explored(model, 2) == explored(model, 0)


@pytest.mark.slow
def test_levels_of_accuracy_are_tried_on_each_design_beside_another_model(tmp_path, model):
    network, samples = dense(normal(64, 96) * np.float32(0.9 ** np.arange(96)), normal(96, 8)), normal(40, 64)
    (tuned := ew.tune(network, samples, min_quality=10, trials=40, workers=0)).save(tmp_path / "x.tuned")
    options = "-t", "pulp", "--vary", "cores=1,4", "--levels", "all", "-o", tmp_path / "x.json", "--json"
    found = json.loads(cli("explore", tmp_path / "x.tuned", model, *options).stdout)
    assert [own["quality"] for own in found["points"]] == [point.quality for point in tuned.points] * 2
    front = [found["points"][number] for number in found["frontier"]]
    assert len({own["level"] for own in front}) > 1 and {len(own["simulated"]["models"]) for own in front} == {2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "say what to vary, as in --vary NAME=1,2,4. pulp has cores, l1"),
        (["--vary", "core=1,2"], "has no parameter 'core'"),
        (["--vary", "cores=1,2", "--area", 10], "no design fits the budget of 10 kGE; the smallest takes"),
        (["--vary", "mhz=1M,2M"], "K and M alone are for the sizes of memories"),
    ],
)
def test_a_refusal_has_its_reason_and_writes_nothing(tmp_path, options, message):
    pytest.importorskip("matplotlib")
    done = cli("explore", DIGITS, "-t", "pulp", "-o", tmp_path / "x.json", "--workers", 0, *options, expect=2)
    assert message in done.stderr and not list(tmp_path.iterdir())
