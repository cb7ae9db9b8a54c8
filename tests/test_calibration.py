"""The stated false-alarm rate is met on fresh data, and is not needlessly far under."""

import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import jaxfd
from jaxfd import calibration
from jaxfd.calibration import _exceeded, calibrate
from jaxfd.reference import detector as reference

KINDS = {
    "white": lambda rng, n: rng.normal(size=(n, 3)),
    "autocorrelated": lambda rng, n: (
        lfilter([1], [1, -0.95], rng.normal(size=(n, 3)), axis=0) + rng.normal(size=(n, 3))
    ),
    "heavy tails": lambda rng, n: rng.standard_t(4, (n, 3)),
    "volatile": lambda rng, n: (
        np.exp(lfilter([0.1], [1, -0.97], rng.normal(size=(n, 1)), axis=0)) * rng.normal(size=(n, 3))
    ),
}


def fresh_rate(draw, rows, far, repeats, later=8000):
    rng, rates = np.random.default_rng(0), []
    for _ in range(repeats):
        x = draw(rng, rows + later)
        rates.append(np.mean(reference.score(jaxfd.fit(x[:rows], "linear", far), x[rows:]) > 1))
    return np.mean(rates)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("rows", "far", "repeats"), [(500, 0.01, 30), (3000, 0.05, 4), (20_000, 0.01, 4)])
def test_the_rate_holds_on_fresh_data(kind, rows, far, repeats):
    # 500 rows see too little of a heavy tail to place it closely.
    most = 2.5 if rows == 500 and kind in ("heavy tails", "volatile") else 1.6
    assert 0.35 * far <= fresh_rate(KINDS[kind], rows, far, repeats) <= most * far


def test_the_rate_holds_on_slowly_drifting_data_with_few_rows():
    def draw(rng, n):
        drift = np.cumsum(lfilter([0.01], [1, -0.98], rng.normal(size=(n, 2)), axis=0), axis=0)
        return np.hstack([drift + 0.1 * rng.normal(size=(n, 2)), rng.normal(size=(n, 4))])

    assert fresh_rate(draw, 400, 0.01, 30, later=800) <= 0.025


def test_a_rate_of_zero_is_the_supremum():
    statistics = np.random.default_rng(0).chisquare(3, (500, 1))
    limits = calibrate(statistics, 0)
    assert limits.limits[0, 0] == pytest.approx(statistics.max(), rel=0.002)
    assert reference.run(limits, statistics).max() <= 1


def test_windows_need_eight_of_their_length_and_do_not_span_runs():
    statistics = np.random.default_rng(0).chisquare(3, (1100, 1))
    assert calibrate(statistics, 0.01).windows == (1, 2, 8, 32, 128)
    statistics[::100] = np.nan
    assert calibrate(statistics, 0.01).windows == (1, 2, 8, 32)


def test_a_spike_is_capped_at_four_deviations_and_leaves_the_long_windows():
    statistics = np.random.default_rng(0).chisquare(3, (8000, 1))
    limits = calibrate(statistics, 0.01)
    roots = np.cbrt(np.convolve(statistics[:, 0], np.ones(8) / 8, "valid"))
    assert limits.caps[2, 0] == pytest.approx((roots.mean() + 4 * roots.std()) ** 3, rel=1e-3)
    x = np.full((600, 1), 3, np.float32)
    x[300] = 1000
    score = np.asarray(jax.jit(limits.__call__)(x))[:, 0]
    assert (score[300:308] > 1).all()
    assert (score[340:] < 1).all()


@pytest.mark.parametrize(("far", "expected"), [(0.01, 990), (0.0125, 987.5)])
def test_k_in_n_plus_one_fresh_values_exceed_the_kth_highest(far, expected):
    tail = np.arange(999.0, 900, -1)[None]
    assert _exceeded(tail, np.array([999]), np.array([far])) == pytest.approx([expected])


def test_no_window_is_calibrated_across_two_runs():
    runs = list(np.random.default_rng(0).normal(size=(100, 30, 2)))
    assert jaxfd.fit(runs, "linear", lags=0).pipeline.stages[-1].windows == (1, 2, 8)


def shared_swings(rows):
    rng = np.random.default_rng(0)
    statistics = rng.chisquare(3, (rows, 1)) + rng.chisquare(1, (rows, 5))
    statistics[5000::7001] = np.nan
    return statistics


def test_limits_do_not_depend_on_how_many_statistics_go_together(monkeypatch):
    statistics, shortest = shared_swings(20_000), np.array([1, 128, 128, 1, np.inf])
    together = calibrate(statistics, 0.02, shortest=shortest)
    monkeypatch.setattr(calibration, "AT_ONCE", 40_000)
    apart = calibrate(statistics, 0.02, shortest=shortest)
    np.testing.assert_allclose(jax.tree.leaves(apart), jax.tree.leaves(together), rtol=1e-5)


def test_statistics_that_alarm_together_get_nearly_the_whole_rate():
    statistics = shared_swings(40_000)
    score = reference.run(calibrate(statistics, 0.02, windows=(1, 2, 8)), statistics)
    assert 0.012 < np.mean(score > 1) < 0.018


@pytest.mark.parametrize("far", [0, 0.01])
def test_thinning_the_long_windows_hardly_moves_their_limits(monkeypatch, far):
    statistics = shared_swings(20_000)
    thinned = calibrate(statistics, far)
    monkeypatch.setattr(calibration, "THINNED_FROM", np.inf)
    np.testing.assert_allclose(thinned.limits, calibrate(statistics, far).limits, rtol=0.01)
