import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import accuracy_score

from edgewright.accuracy.judging.dataset import Dataset
from edgewright.accuracy.judging.metrics import Judge, paired_interval
from support.trained import normal


def judged(metric, outputs, labels, original=None):
    data = Dataset([outputs], [range(n, n + 1) for n in range(len(outputs))], list(labels), False)
    return Judge(metric, data, [outputs if original is None else original])([outputs])


def test_top1_of_samples_and_of_pixels():
    scores, labels = normal(50, 1, 5), np.arange(50) % 5
    assert judged("top1", scores, labels).value == pytest.approx(100 * accuracy_score(labels, scores[:, 0].argmax(1)))
    maps, truths = normal(4, 1, 3, 6, 7), np.arange(4 * 42).reshape(4, 6, 7) % 3
    assert judged("top1", maps, truths).value == pytest.approx(
        100 * accuracy_score(truths.ravel(), maps.argmax(2).ravel())
    )


@pytest.mark.parametrize("peak", [1, 255])
def test_psnr_of_an_error_of_a_hundredth_of_the_peak(peak):
    images = np.random.default_rng(0).uniform(0, peak, (5, 8, 8)).astype(np.float32)
    assert judged("psnr", images + np.float32(peak / 100), images).value == pytest.approx(40, abs=1e-3)


@given(st.floats(0.01, 100))
@settings(max_examples=20)
def test_si_sdr_ignores_gain(gain):
    turns = np.arange(64) * 2 * np.pi / 64
    clean, other = np.sin([turns, 2 * turns]), np.sin([5 * turns, 7 * turns])
    assert judged("sisdr", gain * (clean + 0.1 * other), clean).value == pytest.approx(20, abs=1e-3)


@pytest.mark.parametrize("count", [3, 10, 200])
def test_the_interval_of_scores_is_student_s(count):
    before, after = normal(2, count).astype(float)
    wanted = stats.ttest_rel(before, after).confidence_interval()
    assert paired_interval(before, after, percents=False) == pytest.approx(wanted, abs=0.02 * (wanted[1] - wanted[0]))


@pytest.mark.parametrize(("worse", "better"), [(0.02, 0.01), (0.004, 0), (0.1, 0.03)])
def test_the_interval_of_shares_covers_the_true_loss(worse, better):
    changes = np.random.default_rng(0).choice([100.0, -100, 0], (1500, 300), p=[worse, better, 1 - worse - better])
    intervals = np.array([paired_interval(row, 0 * row, percents=True) for row in changes])
    assert np.mean((intervals[:, 0] <= 100 * (worse - better)) & (100 * (worse - better) <= intervals[:, 1])) >= 0.935
