import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from jaxfd import autoregression


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([0, 1, 5]))
def test_the_gram_matrix_is_that_of_the_lagged_rows(seed, channels, lags):
    rng = np.random.default_rng(seed)
    x, mask = rng.normal(size=(60, channels)), (rng.random(60) < 0.7) & (np.arange(60) >= lags)
    lagged = np.array([np.r_[1, x[t - lags : t + 1][::-1].ravel()] for t in np.flatnonzero(mask)])
    np.testing.assert_allclose(autoregression._gram(x, mask, lags), lagged.T @ lagged, atol=1e-9)


def resonance(rows, seed=0, radius=0.9):
    return lfilter([1], [1, -1.2, radius**2], np.random.default_rng(seed).normal(size=(rows, 2)), axis=0)


def test_it_finds_a_known_process_and_whitens_it():
    fit = autoregression.fit([resonance(5000)])
    unwhitened = np.linalg.solve(fit.taps[0], fit.taps[1:3])
    np.testing.assert_allclose(unwhitened, [-1.2 * np.eye(2), 0.81 * np.eye(2)], atol=0.05)
    known = fit.held_out[~np.isnan(fit.held_out[:, 0])]
    np.testing.assert_allclose(np.cov(known.T), np.eye(2), atol=0.02)
    assert len(fit.taps) <= 5
    assert not fit.drifting.any()
    assert fit.margin < 1.02


def test_held_out_residuals_show_overfitting():
    fit = autoregression.fit([np.random.default_rng(0).normal(size=(300, 4))], lags=32)
    residual = np.linalg.solve(fit.taps[0], np.nan_to_num(fit.held_out).T)
    assert np.mean(residual**2) > 1.15


def test_no_context_spans_two_runs():
    fit = autoregression.fit([resonance(600), resonance(600, 1)], lags=4)
    assert np.flatnonzero(np.isnan(fit.held_out[:, 0])).tolist() == [0, 1, 2, 3, *range(600, 605), 1201]


def test_a_drifting_channel_is_found_and_its_level_ignored():
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[:, 1] += np.linspace(-3, 3, 400)
    fit = autoregression.fit([x])
    response_to_offsets = np.linalg.norm(fit.taps.sum(axis=0), axis=0)
    assert fit.drifting.tolist() == [False, True, False]
    assert response_to_offsets[1] < 0.01 < 0.5 < response_to_offsets[0]


def test_snapshots_that_differ_widen_the_limits():
    assert autoregression.fit([resonance(128), resonance(128, 1, radius=0.5)]).margin > 1.2


def test_too_many_lags_are_refused():
    with pytest.raises(ValueError, match="lags=64 needs"):
        autoregression.fit([resonance(80)], lags=64)


def test_a_sum_that_holds_only_noise_is_watched_and_not_predicted():
    rng = np.random.default_rng(0)
    x = np.sin(0.05 * np.arange(2000)[:, None] + 2 * np.pi / 3 * np.arange(3)) + 0.01 * rng.normal(
        size=(2000, 3)
    )
    fit = autoregression.fit([x])
    along = fit.directions[3] @ fit.taps
    np.testing.assert_allclose(np.abs(along[0]), 1 / (0.01 * np.sqrt(3)), rtol=0.05)
    np.testing.assert_allclose(along[1:], 0, atol=1e-6)
    assert not fit.directions[4].any()
    assert not autoregression.fit([resonance(2000)]).directions[2:].any()


def test_drift_is_remembered_but_movement_within_the_source_is_not_drift():
    rng = np.random.default_rng(0)
    waves = np.sin(0.03 * np.arange(5000)[:, None] + np.arange(2)) + 0.1 * rng.normal(size=(5000, 2))
    source = autoregression.fit([waves])
    assert autoregression.fit([waves[:200]]).drifting.all()
    adapted = autoregression.fit([waves[:200]], None, source.gram, np.array([False, True]))
    assert adapted.drifting.tolist() == [False, True]
