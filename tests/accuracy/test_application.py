import numpy as np
import pytest

import edgewright as ew
from edgewright.accuracy.phases.tolerance import Stand, regions
from edgewright.search.trials import Trials
from support.trained import dense, in_runtime, noise, normal, task_of

FIRST = dense(normal(16, 32) * np.float32(0.85 ** np.arange(32)), normal(32, 8))
SECOND = dense(normal(8, 16) * np.float32(0.7 ** np.arange(16)), normal(16, 2))
X = normal(60, 16)
MIDDLE = in_runtime(FIRST, X)
WANTED = in_runtime(SECOND, MIDDLE)


def averaging(network):
    """It hardly minds noise."""
    return -np.abs(np.mean([network.run(x)[0] for x in X], 0) - MIDDLE.mean(0)).max()


def chained(first, second):
    return -noise(np.stack([second.run(first.run(x=x)[0])[0] for x in X]), WANTED)


def test_the_region_follows_what_the_application_minds():
    stand = Stand(averaging, [task_of(FIRST, X).net], [[1.0]])
    with Trials("region", 0, None, lambda _: None) as trials:
        (region,) = regions(stand, -0.2, trials)
    assert region.headroom((0.1, 0)) > 0 > region.headroom((0.21, 0))
    assert max(noise for _, noise in region.corners) > 0.15 and region.headroom((0, 3)) < 0


@pytest.mark.slow
def test_two_networks_are_tuned_together_and_the_compiled_ones_keep_the_limit():
    results = ew.tune([FIRST, SECOND], [X, MIDDLE], application=chained, max_loss=0.3, trials=100, workers=0)
    assert all(result.points[result.chosen].cost < 1 for result in results)
    score = chained(*map(ew.compile, results))
    assert -0.3 <= score == pytest.approx(results[1].points[results[1].chosen].quality, abs=0.01)


@pytest.mark.parametrize(
    ("application", "message"),
    [
        (lambda: 1, "must take a network for each model"),
        (lambda network: "good", "must take a network for each model, and give a score"),
        (lambda network: np.nan, "must give a finite number"),
        (lambda network: network.run(np.zeros(3)), "input"),
        (lambda network: network.run(y=X[0]), "takes"),
    ],
)
def test_a_faulty_application_is_reported(application, message):
    with pytest.raises(ew.EdgewrightError, match=message):
        ew.tune(FIRST, X, application=application, max_loss=1, workers=0)
