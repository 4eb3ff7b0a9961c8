from dataclasses import replace

import pytest

import edgewright as ew
from edgewright.accuracy.phases.aiming import aimed
from edgewright.frontends.tuned_file import Frontier, Point
from support.trained import digits

PLAIN = 1_000_000


def gain_and_searches(speedup, power, most=100):
    """On a chip whose cycles go as a power of the nominal cost, with few points beside the one aimed at."""
    aims = []

    def search(aim):
        aims.append(aim)
        gains = 1, min(aim, most) ** 0.5, min(aim, most), min(1.8 * aim, most)
        return [Point((), -gain, None, None, gain >= aim, 1 / gain, _model=str(gain).encode()) for gain in gains], 2

    def install(points, _):
        costed = [replace(x, cycles=int(PLAIN * x.cost**power)) for x in sorted(points, key=lambda x: -x.cost)]
        marked = tuple(replace(x, within_limit=x.cycles * speedup <= PLAIN) for x in costed)
        chosen = next((n for n, x in enumerate(marked) if x.within_limit), len(marked) - 1)
        return Frontier(marked, chosen, "psnr", " dB", None, 100, None, None, speedup, b"")

    frontier = aimed(speedup, search, install)
    return PLAIN / frontier.points[frontier.chosen].cycles, len(aims)


@pytest.mark.parametrize(("power", "searches"), [(0.97, 2), (0.7, 2), (1.4, 2), (1.02, 1)])
def test_the_search_aims_again_until_the_chip_gains_about_what_was_asked(power, searches):
    assert gain_and_searches(4, power) == (pytest.approx(4.3, abs=0.3), searches)


def test_a_speed_up_beyond_reach_is_sought_once():
    assert gain_and_searches(50, 1, most=10) == (pytest.approx(10), 1)


@pytest.mark.slow
def test_a_speed_up_holds_on_the_chip():
    _, model, given, _ = digits()
    result = ew.tune(model, given, speedup=3, target="cv32e40p", integer_io=True, trials=400, workers=0)
    chosen, plain = (ew.compile(result, "cv32e40p", levels=n).profile().cycles for n in (result.chosen, 0))
    assert result.within_limit and 2.97 < plain / chosen < 3.8
    assert "x too slow." in str(result)


@pytest.mark.slow
def test_a_budget_of_cycles_holds_and_is_kept_for_another_chip(tmp_path):
    _, model, given, _ = digits()
    result = ew.tune(model, given, max_cycles=40_000, target="cv32e40p", integer_io=True, trials=200, workers=0)
    assert result.points[0].cycles > 60_000
    assert 28_000 < ew.compile(result, "cv32e40p").profile().cycles <= 40_000
    result.save(tmp_path / "m.tuned")
    again = ew.tune(tmp_path / "m.tuned", target="pulp", workers=0)
    assert [point.within_limit for point in again.points] == [point.cycles <= 40_000 for point in again.points]
