"""Inputs that trip fault detectors, for every method. Those of the kernels are in the kernels' tests."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxfd
from jaxfd import Recording, blocks
from jaxfd.recording import as_recording
from tests.signals import METHODS, fit, fitted, machine

H, L = machine(6000), machine(8000, seed=5)
NAMES = ["i_a", "i_b", "i_c", "u"]
# The identity map solves its first stage, so as printed it can promise quiet but not alarms.
DETECTING = [method for method in METHODS if method != "cfan-paper"]
every_method = pytest.mark.parametrize("method", METHODS)


def rate(model, x, rows=slice(None)):
    result = jaxfd.detect(model, x)
    assert result.valid[rows].mean() > 0.5
    return result.alarm[rows].sum() / result.valid[rows].sum()


@every_method
def test_scoring_changes_nothing(method):
    x = L.copy()
    first, _, third = (jaxfd.detect(fitted(method), rows).score for rows in (x, x + 50, x))
    np.testing.assert_array_equal(first, third)
    np.testing.assert_array_equal(x, L)


@every_method
def test_too_little_data_for_the_rate(method):
    model = fit(H[:250], method, far=1e-4)
    assert model.supported_far == pytest.approx(1 / 250)
    assert rate(model, L) < 0.005
    with pytest.raises(ValueError, match=r"at least \d+ complete rows, got 3"):
        fit(H[:3], method)


@every_method
def test_tied_scores(method):
    assert rate(fit(np.round(H / 2), method), np.round(L / 2)) <= 0.02


@every_method
def test_a_constant_channel_and_dependent_channels(method):
    healthy, later = H.copy(), L.copy()
    for x in (healthy, later):
        x[:, 2], x[:, 3] = -x[:, 0] - x[:, 1], 1300
    model = fit(healthy, method)
    assert rate(model, later) <= 0.02
    assert rate(model, later.astype(np.float32)) <= 0.02
    for channel, change in ((3, -400), (2, 0.05)) if method in DETECTING else ():
        broken = later.copy()
        broken[4000:, channel] += change
        assert rate(model, broken, slice(4600, 7000)) > 0.95


@every_method
def test_all_channels_constant(method):
    with pytest.raises(ValueError, match=r"every channel is constant \(i_a, i_b, i_c, u\)"):
        fit(pd.DataFrame(np.ones((500, 4)), columns=NAMES), method)


@every_method
def test_units_and_offsets(method):
    gain, offset = np.array([1e-9, 1, 1e6, 0.1]), np.array([0, 1e8, 0, 1240])
    plain, moved = (
        jaxfd.detect(fitted(method), L),
        jaxfd.detect(fit(H * gain + offset, method), L * gain + offset),
    )
    assert moved.alarm.mean() <= 0.02
    np.testing.assert_array_equal(plain.valid, moved.valid)
    assert np.nanmedian(np.abs(plain.score - moved.score)) < 0.03
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_counts_and_single_precision(dtype):
    healthy, later = (np.round(30 * x).astype(dtype) for x in (H, L))
    expected = jaxfd.detect(fit(healthy.astype(float), "linear"), later.astype(float)).score
    np.testing.assert_allclose(jaxfd.detect(fit(healthy, "linear"), later).score, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["linear", "deep-pca"])
def test_the_last_window_is_as_exact_as_the_first(method):
    score = jaxfd.detect(fitted(method), np.tile(L.astype(np.float32), (1250, 1))).score
    np.testing.assert_allclose(score[-8000:], score[8000:16000], atol=1e-4)


@every_method
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30, -1e300])
def test_missing_and_wild_values_in_scoring(method, value):
    model, x = fitted(method), L.copy()
    x[3000:3003, 1] = value
    clean, result = jaxfd.detect(model, L), jaxfd.detect(model, x)
    if np.isfinite(value):
        assert result.alarm[3000:3003].all()
        assert result.missing == 0
    else:
        assert not result.valid[3000:3003].any()
        assert not result.alarm[3000:3003].any()
        assert result.missing == 3
    later = slice(3003 + model.memory, None)
    np.testing.assert_allclose(result.score[later], clean.score[later], atol=1e-3)
    if method in ("cfan", "linear"):
        assert result.valid[3100:].all()
        assert result.alarm[3100:].mean() <= 0.02


@every_method
def test_missing_and_wild_values_in_fitting(method):
    x = H.copy()
    x[[100, 2000, 2001, 5000], [0, 1, 1, 3]] = np.nan, 1e30, np.inf, -9999
    model = fit(x, method)
    assert "4 rows" in model.describe()["left out"]
    assert rate(model, L) <= 0.02
    assert np.nanmedian(jaxfd.detect(model, L).score) > 0.5 * np.nanmedian(
        jaxfd.detect(fitted(method), L).score
    )


@pytest.mark.parametrize("method", ["linear", "deep-pca"])
def test_scattered_missing_rows_in_fitting_leave_the_long_windows(method):
    x = np.where(np.random.default_rng(0).random((len(H), 1)) < 0.01, np.nan, H)
    assert fit(x, method).pipeline.stages[-1].windows == fitted(method).pipeline.stages[-1].windows


def test_wrong_shapes_name_their_cause():
    unnamed = fitted("linear")
    named = fit(Recording(H, tuple(NAMES), rate=1e4), "linear")
    for model in (unnamed, named):
        with pytest.raises(ValueError, match=r"expected 4 channels .* got 1"):
            jaxfd.detect(model, L[:, 0])
        with pytest.raises(ValueError, match="transposed"):
            jaxfd.detect(model, L.T)
        with pytest.raises(ValueError, match="transposed"):
            jaxfd.score(model, jax.numpy.asarray(L.T))
    for rows in (H, H[:500]):
        with pytest.raises(ValueError, match="transposed"):
            fit(rows.T, "linear")
    with pytest.raises(ValueError, match="10000 Hz, got 5000 Hz"):
        jaxfd.detect(named, Recording(L, tuple(NAMES), rate=5e3))
    with pytest.raises(ValueError, match="no column named 'u'"):
        jaxfd.detect(named, pd.DataFrame(L, columns=[*NAMES[:3], "v"]))
    reordered = pd.DataFrame(L, columns=[f" {name.upper()}" for name in NAMES]).iloc[:, ::-1]
    np.testing.assert_array_equal(jaxfd.detect(named, reordered).score, jaxfd.detect(named, L).score)


@pytest.mark.parametrize("method", DETECTING)
def test_a_lasting_fault_keeps_alarming(method):
    x = machine(30_000, seed=6)
    x[2000:, 0] += 3
    assert rate(fitted(method), x, slice(20_000, 28_000)) > 0.95


@every_method
def test_many_lengths_share_a_program(method):
    jaxfd.detect(fitted(method), L)
    before = blocks.compiled_sweep(True)._cache_size()
    for rows in (0, 1, *range(1000, 1100, 9)):
        assert len(jaxfd.detect(fitted(method), L[:rows]).score) == rows
    assert blocks.compiled_sweep(True)._cache_size() - before <= (0 if jax.default_backend() == "cpu" else 1)


@every_method
@pytest.mark.parametrize("jump", [0.1, -0.1])
def test_a_long_gap_in_time_restarts_the_windows(method, jump):
    time = np.arange(8000) / 1e4 + jump * (np.arange(8000) >= 3000)
    result = jaxfd.detect(fitted(method), Recording(L, time=time))
    after = jaxfd.detect(fitted(method), L[3000:])
    np.testing.assert_array_equal(result.valid[3000:], after.valid)
    np.testing.assert_allclose(result.score[3000:], after.score, atol=0.02)


@pytest.mark.parametrize("absent", [False, True], ids=["as NaN", "absent"])
def test_frequent_missing_rows_hide_no_small_fault(absent):
    model, rng = jaxfd.fit(machine(20_000), "linear", lags=32), np.random.default_rng(0)
    lost = rng.random(len(L)) < 0.01
    faulty = L + [0, 0, 0, 0.35] * rng.normal(size=L.shape)

    def holed(x):
        if absent:
            return Recording(x[~lost], time=np.flatnonzero(~lost) / 1e4)
        return np.where(lost[:, None], np.nan, x)

    assert rate(model, holed(L)) <= 0.02
    assert rate(model, holed(faulty), slice(3000, None)) > 0.95
    run, stream = as_recording(holed(faulty)), jaxfd.Stream(model)
    events = jaxfd.detect(model, run).events
    assert max(event.stop - event.start for event in events) > 4000
    updates = [*(stream.push(run[at : at + 300]) for at in range(0, len(run), 300)), stream.flush()]
    assert [(e.start, e.stop) for update in updates for e in update.events] == [
        (e.start, e.stop) for e in events
    ]


@every_method
def test_edges_raise_no_extra_alarms(method):
    alarms = [jaxfd.detect(fitted(method), piece).alarm for piece in np.split(machine(40_000, seed=7), 20)]
    assert np.mean([np.r_[alarm[:40], alarm[-40:]] for alarm in alarms]) <= 0.03
