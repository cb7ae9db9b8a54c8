import jax
import numpy as np
import pytest
import pywt

from jaxfd import wavelets
from jaxfd.reference import wavelets as reference
from jaxfd.wavelets._denoise import _change_point, _median

N = 1001


def signals(seed, n=N):
    """Four clean channels and the same with noise."""
    clean = np.stack(
        [pywt.data.demo_signal(name, 2 * n)[::2][:n] for name in ["Doppler", "HeaviSine", "Bumps"]]
    )
    clean = np.vstack([clean, np.sin(2 * np.pi * np.arange(n) / 40)])
    clean /= clean.std(axis=1, keepdims=True)
    return clean, clean + 0.2 * np.random.default_rng(seed).normal(size=clean.shape)


def snr(x, clean):
    return 10 * np.log10(clean.var(axis=-1) / np.mean((x - clean) ** 2, axis=-1))


@pytest.mark.parametrize("seed", range(3))
def test_matches_the_reference_at_an_odd_length(seed):
    _, x = signals(seed)
    chosen = wavelets.choose_thresholds(x)
    assert len(set(chosen.level.tolist())) > 1
    for channel, level, low, high in zip(x, *map(np.asarray, chosen), strict=True):
        bounds = np.column_stack([low, high])
        np.testing.assert_allclose(bounds[:level], reference.choose_thresholds(channel), atol=1e-4)
        np.testing.assert_array_equal(bounds[level:], 0)
    np.testing.assert_allclose(wavelets.denoise(x), reference.denoise(x), atol=1e-5)


@pytest.mark.slow
def test_a_long_recording_in_float64_with_time_first():
    x = signals(0, 9001)[1].T
    with jax.enable_x64():
        distances = wavelets.detail_distances(x, "sym5", "reflect", axis=0)
        denoised = wavelets.denoise(x, "sym5", "reflect", axis=0)
    np.testing.assert_allclose(distances, [reference.detail_distances(c, "sym5", "reflect") for c in x.T])
    np.testing.assert_allclose(denoised, reference.denoise(x, "sym5", "reflect", axis=0), atol=1e-10)


def test_noise_is_removed_and_frozen_thresholds_serve_fresh_data():
    clean, x = signals(0)
    fresh = signals(1)[1]
    chosen = wavelets.choose_thresholds(x)
    assert np.mean(snr(wavelets.denoise(x), clean) - snr(x, clean)) > 3
    assert np.mean(snr(wavelets.apply_thresholds(fresh, chosen), clean) - snr(fresh, clean)) > 3


def test_units_and_offsets_change_nothing():
    _, x = signals(0)
    np.testing.assert_allclose((wavelets.denoise(1300 + 50 * x) - 1300) / 50, wavelets.denoise(x), atol=1e-4)


def test_a_burst_in_noise_survives():
    x = np.random.default_rng(0).normal(size=(4, N))
    x[:, 500] += 40
    assert (wavelets.denoise(x)[:, 500] > 32).all()


def test_zeros_and_a_clean_step_pass_with_finite_gradients():
    x = np.stack([np.zeros(256), np.arange(256) >= 101])
    one = jax.value_and_grad(lambda x: ((y := wavelets.denoise(x, "haar", level=2)).sum(), y), has_aux=True)
    (_, y), gradient = jax.jit(jax.vmap(one))(x)
    np.testing.assert_allclose(y, x, atol=1e-6)
    np.testing.assert_allclose(gradient, 1, atol=1e-5)


def test_constants_pass_at_a_level_chosen_by_dtw():
    x = np.outer([0, 1, -3, 1300], np.ones(N))
    np.testing.assert_allclose(wavelets.denoise(x), x, rtol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_missing_value_is_an_error(bad):
    _, x = signals(0)
    x[1, -1] = bad
    with pytest.raises(ValueError, match="finite data"):
        wavelets.denoise(x)


def test_under_jit_a_missing_value_spoils_its_own_channel_alone():
    x = np.ones((2, 16))
    x[0, 3] = np.nan
    y = jax.jit(lambda x: wavelets.denoise(x, "haar", level=1))(x)
    np.testing.assert_allclose(y, [[np.nan] * 16, [1] * 16], rtol=1e-6)


def test_the_level_is_the_first_jump():
    d = np.array([[4, 3, 4.4, 4.6, 9], [1, 2, 0.1, 1, 1], [5, 4, 3, 2, 1], [0, 0, 0, 0, 0]])
    np.testing.assert_array_equal(jax.jit(_change_point)(d), [4, 2, 5, 5])


def test_the_median_is_exact_across_magnitudes_and_ties():
    rng = np.random.default_rng(0)
    x = (10.0 ** rng.integers(-30, 30, (50, 1)) * rng.integers(0, 5, (50, 12))).astype("float32")
    np.testing.assert_array_equal(jax.jit(_median)(x), np.quantile(x, 0.5, axis=1, method="lower"))


def test_bad_input_is_refused():
    _, x = signals(0)
    with pytest.raises(ValueError, match="time axis"):
        wavelets.apply_thresholds(x.T, wavelets.choose_thresholds(x))
    with pytest.raises(ValueError, match="axis=0"):
        wavelets.denoise(x.T)
    with pytest.raises(ValueError, match="level from 1"):
        wavelets.denoise(x, level=0)
    with pytest.raises(ValueError, match="real signal"):
        wavelets.denoise(1j * x)
