import functools
import io
import json
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import edgewright as ew
from edgewright import frontends
from edgewright.ir.graph import module_fact
from support.trained import EXAMPLES, dense, digits, in_program, in_runtime, noise, normal, right

STORED = Path(__file__).with_name("version1.tuned")


@functools.cache
def tuned():
    _, model, given, _ = digits()
    return ew.tune(model, given, max_loss=2, trials=400, workers=0)


def test_the_chosen_point_is_faster_and_near_the_limit_on_unseen_samples():
    _, model, given, (x, y) = digits()
    result = tuned()
    chosen, plain = (ew.compile(result, "cv32e40p", levels=number) for number in (result.chosen, 0))
    assert chosen.profile().cycles * 1.3 < plain.profile().cycles
    assert right(in_program(chosen, x), y) >= right(in_runtime(model, x), y) - 4
    point = result.points[result.chosen]
    assert point.within_limit and point.loss <= 2 and point.interval[0] < point.loss < point.interval[1]
    assert right(in_program(chosen, given[0]), given[1]) == pytest.approx(point.quality, abs=0.5)
    assert [point.cost for point in result.points] == sorted((point.cost for point in result.points), reverse=True)


def test_error_budgets_reach_the_ir():
    budgets = dict(module_fact(frontends.load(tuned(), None).graph({}), "error_budgets", ()))
    assert len(budgets) == 4 and all(0.002 < budget < 2 for budget in budgets.values())


def test_a_budget_is_the_noise_that_brings_quality_to_the_floor():
    x = np.random.default_rng(0).uniform(0, 1, (200, 16)).astype(np.float32)
    result = ew.tune(dense(np.eye(16, dtype=np.float32)), x, min_quality=30, knobs="half", workers=0)
    ((_, budget),) = module_fact(frontends.load(result, None).graph({}), "error_budgets", ())
    assert budget * np.sqrt(np.mean(x**2)) == pytest.approx(10 ** (-30 / 20), rel=0.1)


@pytest.mark.parametrize("predictor", ["outputs", "scores"])
@pytest.mark.slow
def test_predictions_find_about_what_measuring_does(predictor):
    model, x = dense(*(normal(24, 24, seed=n) * np.float32(0.8 ** np.arange(24)) for n in range(3))), normal(60, 24)
    options = {"min_quality": 28, "trials": 150, "knobs": ["channels", "rank"], "workers": 0}
    predicted, measured = (ew.tune(model, x, predictor=one, **options) for one in (predictor, "none"))
    assert predicted.points[predicted.chosen].cost <= 1.1 * measured.points[measured.chosen].cost < 0.9


def test_a_saved_result_compiles_to_the_same_library_and_shares_weights(tmp_path):
    tuned().save(path := tmp_path / "digits.tuned")
    for name, model in {"a": path, "b": tuned()}.items():
        ew.compile(model, "c").save(tmp_path / name)
    assert (tmp_path / "a/model_weights.c").read_text().splitlines()[1:] == (
        tmp_path / "b/model_weights.c"
    ).read_text().splitlines()[1:]
    with zipfile.ZipFile(path) as archive:
        assert json.loads(archive.read(archive.namelist()[0]))["version"] == 1


def test_a_file_of_version_1_opens(tmp_path):
    program, x = ew.compile(STORED, levels="all"), normal(20, 16)
    with zipfile.ZipFile(STORED) as archive:
        archive.extractall(tmp_path)
    points = [onnx.load(tmp_path / f"{level}.onnx") for level in range(7)]
    assert program.levels == len(points)
    for level, point in enumerate(points):
        program.level = level
        assert noise(in_program(program, x), in_runtime(point, x)) < 0.01


def with_manifest(change):
    packed = io.BytesIO()
    with zipfile.ZipFile(STORED) as old, zipfile.ZipFile(packed, "w") as new:
        for number, name in enumerate(old.namelist()):
            new.writestr(name, old.read(name) if number else json.dumps(json.loads(old.read(name)) | change))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: with_manifest({"version": 2}), "later Edgewright: upgrade"),
        (lambda: with_manifest({"chosen": 99}), "damaged result of tune"),
        (lambda: with_manifest({"points": [{}]}), "damaged result of tune"),
        (lambda: with_manifest({"samples": 1.5}), "damaged result of tune"),
        (lambda: STORED.read_bytes()[:-200], "damaged"),
    ],
)
def test_a_damaged_or_later_file_is_refused(tmp_path, content, message):
    (path := tmp_path / "x.tuned").write_bytes(content())
    with pytest.raises(ew.EdgewrightError, match=rf"x\.tuned.*{message}"):
        ew.compile(path)


def test_the_plot_shows_every_point_and_keeps_names_as_text(tmp_path):
    def metric(outputs, labels):
        return -np.abs(outputs - labels).mean()

    metric.__name__ = "$\\bad <b>"
    result = ew.tune(
        dense(normal(16, 16), normal(16, 4)), normal(30, 16), metric=metric, max_loss=2, trials=50, workers=0
    )
    result.plot(path := tmp_path / "frontier.svg")
    assert ElementTree.parse(path).getroot().tag.endswith("svg")
    assert all(f"<!-- {number} -->" in path.read_text() for number in range(len(result.points)))
    with pytest.raises(ew.EdgewrightError, match=r"ends in \.svg"):
        result.plot(tmp_path / "frontier.doc")


def test_the_second_phase_simulates_each_point_of_a_saved_result():
    result = ew.tune(STORED, target="cv32e40p", speedup=1.05)
    point = result.points[result.chosen]
    assert point.cycles * 1.05 <= result.points[0].cycles
    assert ew.compile(result, "cv32e40p").profile().cycles == point.cycles


@pytest.mark.slow
def test_points_that_gain_nothing_on_one_chip_are_kept_for_another(tmp_path):
    chips = "rv32imc", ew.target("cv32e40p", xpulpnn=True)
    ew.tune(STORED, target=chips[0], speedup=1).save(path := tmp_path / "x.tuned")
    assert ew.tune(path, target=chips[1]).to_dict() == ew.tune(STORED, target=chips[1], speedup=1).to_dict()


def test_an_option_of_the_first_phase_is_refused_for_a_tuned_file():
    with pytest.raises(ew.EdgewrightError, match="tuned already: leave out finetune"):
        ew.tune(STORED, target="cv32e40p", finetune=10)


@pytest.mark.slow
def test_a_chip_s_own_knob_saves_energy_within_the_limit():
    _, model, given, _ = digits()
    chip, (x, y) = ew.target(EXAMPLES / "approximate_chip.py"), (part[:60] for part in given)
    options = {"objective": "energy", "integer_io": True, "knobs": "half", "workers": 0}
    result = ew.tune(model, (x, y), max_loss=3, target=chip, **options)
    point, program = result.points[result.chosen], ew.compile(result, chip, objective="energy")
    assert any("dropped=" in knob for knob in point.changes)
    assert program.profile().energy_uj == pytest.approx(point.energy_uj, rel=0.02)
    assert point.energy_uj < 0.97 * result.points[0].energy_uj
    stored = np.rint(x * 255 - 128).astype(np.int8)
    found, exact = in_program(program, stored), in_program(ew.compile(result, chip, levels=0), stored)
    assert right(found, y) == pytest.approx(point.quality) and (found != exact).any()
    np.testing.assert_array_equal(exact, in_program(ew.compile(result, "c", levels=0), stored))


def test_a_limit_that_cannot_be_met_is_reported_with_the_best_found():
    with pytest.warns(UserWarning, match="no point is within the limit. The nearest is chosen"):
        result = ew.tune(dense(normal(16, 16), normal(16, 4)), normal(30, 16), speedup=500, trials=50, workers=0)
    assert not result.within_limit and result.points[result.chosen].cost == min(point.cost for point in result.points)


def test_a_floor_above_int8_gets_a_wider_precision():
    result = ew.tune(dense(normal(16, 16)), normal(30, 16), min_quality=100, knobs="rank", workers=0)
    assert result.within_limit and result.points[0].changes == ("float",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a limit"),
        ({"max_loss": 1, "min_quality": 3}, "not both"),
        ({"speedup": 0.5}, "speedup is a number of 1 or more"),
        ({"speedup": 2, "target": "host"}, "no simulator"),
        ({"speedup": 2, "knobs": "voltage"}, "knobs takes 'perforation'"),
        ({"speedup": 2, "predictor": "oracle"}, "predictor is 'auto'"),
        ({"speedup": 2, "trials": 1}, "trials is a number from 8"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.tune(dense(normal(8, 8)), normal(20, 8), **options)
