import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from jaxfd import autoregression, rows
from jaxfd.autoregression import _fit, _ridge
from jaxfd.rows import join


def fitted(runs, *earlier, far=0.01, **options):
    return autoregression.fit(runs, far, *earlier, **options)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 7, 70]),
    st.sampled_from([0, 1, 5, 16]),
    st.sampled_from([0, 0.02]),
    st.sampled_from([(90,), (40, 3, 50, 45), (5700, 30)]),
)
def test_folds_sum_and_filter_the_lagged_rows(seed, channels, lags, missing, lengths):
    rng, lags = np.random.default_rng(seed), min(lags, 140 // channels)
    runs = [np.where(rng.random((n, 1)) < missing, np.nan, rng.normal(size=(n, channels))) for n in lengths]
    x = np.vstack([np.full((lags, channels), np.nan), join(runs)])
    lagged = np.hstack([np.ones((len(x) - lags, 1)), *(x[lags - k : len(x) - k] for k in range(lags + 1))])
    folds = autoregression.Folds(runs, lags, turns=4)
    w = rng.normal(size=(len(folds.grams), 1 + (lags // 2 + 1) * channels, channels))
    held_out = folds.held_out(w, 0.01)
    usable = ~np.isnan(lagged).any(axis=1)
    np.testing.assert_array_equal(~np.isnan(held_out.residuals[:, 0]), usable)
    for k, gram in enumerate(folds.grams):
        rows = np.r_[*(span for span, fold in held_out.folds if fold == k)]
        own = lagged[rows := rows[usable[rows]]]
        np.testing.assert_allclose(gram, own.T @ own, atol=1e-9)
        np.testing.assert_allclose(held_out.residuals[rows], own[:, : w.shape[1]] @ w[k], rtol=1e-6)


@pytest.mark.parametrize("count", [150, 1000, 8000])
@pytest.mark.parametrize("noise", [0.003, 0.1, 3])
def test_the_search_skips_no_better_choice(count, noise):
    x = np.sin(0.2 * np.arange(count)[:, None] + np.arange(2)) + noise * resonance(count, radius=0.7)
    folds = autoregression.Folds([x / x.std(axis=0)], 32, turns=4).grams
    short, full = (_ridge.choose(folds, folds.sum(axis=0), 2, _fit.LAGS, alone) for alone in (True, False))
    assert short[:3] == full[:3]


def test_all_rows_set_the_filter_and_a_sample_is_held_out(monkeypatch):
    x = resonance(60_000)
    x[5000:45_000] = np.nan
    whole = fitted([x], far=0.25)
    monkeypatch.setattr(rows, "SAMPLE_ROWS", 8192)
    sampled, highest = fitted([x], far=0.25), fitted([x], far=0)
    np.testing.assert_array_equal(sampled.taps, whole.taps)
    known = [np.count_nonzero(~np.isnan(fit.along[0])) for fit in (sampled, highest)]
    assert known == [4 * rows.PIECE_ROWS, 20_000 - 2 * 32]


def resonance(rows, seed=0, radius=0.9):
    return lfilter([1], [1, -1.2, radius**2], np.random.default_rng(seed).normal(size=(rows, 2)), axis=0)


def test_it_finds_a_known_process_and_whitens_it():
    fit = fitted([resonance(5000)])
    unwhitened = np.linalg.solve(fit.taps[0], fit.taps[1:3])
    np.testing.assert_allclose(unwhitened, [-1.2 * np.eye(2), 0.81 * np.eye(2)], atol=0.05)
    known = fit.held_out.residuals[~np.isnan(fit.held_out.residuals[:, 0])]
    np.testing.assert_allclose(np.cov(known.T), np.eye(2), atol=0.02)
    assert len(fit.taps) <= 5
    assert not fit.drifting.any()
    assert fit.margin < 1.02


def test_held_out_residuals_show_overfitting():
    fit = fitted([np.random.default_rng(0).normal(size=(300, 4))], lags=32)
    residual = np.linalg.solve(fit.taps[0], np.nan_to_num(fit.held_out.residuals).T)
    assert np.mean(residual**2) > 1.15


def test_no_context_spans_two_runs():
    fit = fitted([resonance(600), resonance(600, 1)], lags=4)
    assert np.flatnonzero(np.isnan(fit.held_out.residuals[:, 0])).tolist() == [
        0,
        1,
        2,
        3,
        *range(600, 605),
        1201,
    ]


def test_a_drifting_channel_is_found_and_its_level_ignored():
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[:, 1] += np.linspace(-3, 3, 400)
    fit = fitted([x])
    response_to_offsets = np.linalg.norm(fit.taps.sum(axis=0), axis=0)
    assert fit.drifting.tolist() == [False, True, False]
    assert response_to_offsets[1] < 0.01 < 0.5 < response_to_offsets[0]


def test_snapshots_that_differ_widen_the_limits():
    assert fitted([resonance(128), resonance(128, 1, radius=0.5)]).margin > 1.2


def test_too_many_lags_are_refused():
    with pytest.raises(ValueError, match="lags=64 needs"):
        fitted([resonance(80)], lags=64)


def test_a_sum_that_holds_only_noise_is_watched_and_not_predicted():
    rng = np.random.default_rng(0)
    x = np.sin(0.05 * np.arange(2000)[:, None] + 2 * np.pi / 3 * np.arange(3)) + 0.01 * rng.normal(
        size=(2000, 3)
    )
    fit = fitted([x])
    along = fit.directions[3] @ fit.taps
    np.testing.assert_allclose(np.abs(along[0]), 1 / (0.01 * np.sqrt(3)), rtol=0.05)
    np.testing.assert_allclose(along[1:], 0, atol=1e-6)
    assert not fit.directions[4].any()
    assert not fitted([resonance(2000)]).directions[2:].any()


def test_drift_is_remembered_but_movement_within_the_source_is_not_drift():
    rng = np.random.default_rng(0)
    waves = np.sin(0.03 * np.arange(5000)[:, None] + np.arange(2)) + 0.1 * rng.normal(size=(5000, 2))
    source = fitted([waves])
    assert fitted([waves[:200]]).drifting.all()
    adapted = fitted([waves[:200]], None, source.gram, np.array([False, True]))
    assert adapted.drifting.tolist() == [False, True]


@pytest.mark.parametrize("prior", [0, 3])
@pytest.mark.parametrize("noise", [0, 1e-3, 1])
def test_the_freedom_is_the_trace_of_the_hat_matrix(prior, noise):
    x = np.sin(0.2 * np.arange(500)[:, None] + np.arange(2)) + noise * resonance(500)
    folds = autoregression.Folds([x], 8, 1).grams
    gram = folds.sum(axis=0)
    total = gram + prior * autoregression.Folds([resonance(500, 1)], 8, 1).grams.sum(axis=0)
    best = _ridge.choose(folds, total, 2, [4], alone=not prior)
    regressors = np.r_[0, 3:11]
    normal = total[np.ix_(regressors, regressors)] + np.diag(best.ridge * total[0, 0] * (regressors > 0))
    hat = np.linalg.solve(normal, gram[np.ix_(regressors, regressors)])
    assert best.whole.freedom(best.order, gram) == pytest.approx(np.trace(hat))


def test_coarse_means_run_on_through_short_runs():
    x = resonance(1000)
    coarse = autoregression.Folds(np.split(x, 125), 0, turns=1).coarse(100)
    np.testing.assert_allclose(coarse, x.reshape(100, 10, 2).mean(axis=1), atol=1e-12)


def test_a_fold_is_whitened_by_the_others():
    x = np.random.default_rng(0).normal(size=(5000, 2))
    x[:1000] *= 3
    assert fitted([x], lags=0).held_out.residuals[:1000].std() == pytest.approx(3, rel=0.05)
