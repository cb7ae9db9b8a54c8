import jax
import jax.numpy as jnp
import numpy as np
import pytest
import pywt
from jax.sharding import Mesh, PartitionSpec

from jaxfd import wavelets
from jaxfd.wavelets import _mallat

pytestmark = pytest.mark.filterwarnings("ignore:Level")
MODES = pywt.Modes.modes


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_same(got, expected, tolerance):
    got, expected = jax.tree.leaves(got), jax.tree.leaves(expected)
    assert [band.shape for band in got] == [band.shape for band in expected]
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * max(np.nanmax(np.abs(b)), 1))


def assert_like_pywavelets(x, wavelet, mode, level, axis=-1, tolerance=1e-12):
    expected = pywt.wavedec(x, wavelet, mode, level, axis)
    assert_same(wavelets.wavedec(x, wavelet, mode, level, axis), expected, tolerance)
    # Coefficients that no signal gave also show what the inverse does where reconstruction would hide it.
    bands = [noise(*band.shape, seed=k).astype(band.dtype) for k, band in enumerate(expected)]
    inverse = pywt.waverec(bands, wavelet, mode, axis)
    assert_same(wavelets.waverec(bands, wavelet, mode, axis), inverse, tolerance)


@pytest.mark.parametrize("mode", MODES)
def test_random_cases_match_pywavelets(mode):
    rng = np.random.default_rng(MODES.index(mode))
    wavelet = str(rng.choice(["haar", "db2", "sym4", "coif1", "bior2.2", "rbio1.3"]))
    x = noise(2, rng.integers(9, 60))
    with jax.enable_x64():
        assert_like_pywavelets(x, wavelet, mode, 2, axis=-1)


@pytest.mark.slow
@pytest.mark.parametrize("wavelet", pywt.wavelist(kind="discrete"))
def test_every_wavelet_and_mode_matches_pywavelets(wavelet):
    def transforms(library, x, a, d):
        return [(library.dwt(x, wavelet, mode), library.idwt(a, d, wavelet, mode)) for mode in MODES]

    # One program for all modes: compiling each apart takes four times as long.
    inputs = noise(2, 107), *noise(2, 2, 54, seed=1)
    with jax.enable_x64():
        got = jax.jit(transforms, static_argnums=0)(wavelets, *inputs)
    assert_same(got, transforms(pywt, *inputs), 1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("n", [2, 7])
def test_signals_shorter_than_the_filter(mode, n):
    with jax.enable_x64():
        assert_like_pywavelets(noise(n), "db5", mode, 1)


@pytest.mark.parametrize("wavelet", ["db2", "db3"])
def test_periodization_past_the_deepest_level(wavelet):
    assert_like_pywavelets(noise(5).astype("float32"), wavelet, "periodization", 4, tolerance=1e-5)


def test_default_level_and_a_middle_axis_in_float32():
    x = noise(2, 33, 3).astype("float32")
    assert_like_pywavelets(x, "db3", "symmetric", None, axis=1, tolerance=1e-5)


def test_complex_data_and_a_wavelet_of_the_users():
    wavelet = pywt.Wavelet("own", filter_bank=noise(4, 3).tolist())
    x = (noise(12) + 1j * noise(12, seed=1)).astype("complex64")
    assert_like_pywavelets(x, wavelet, "smooth", 1, tolerance=1e-5)


def test_one_level_with_a_band_left_out():
    a, d = pywt.dwt(np.arange(9) ** 2, "db2")
    assert_same(wavelets.dwt([k * k for k in range(9)], "db2"), (a, d), 1e-6)
    for bands in [(a, d), (a, None), (None, d)]:
        assert_same(wavelets.idwt(*bands, "db2"), pywt.idwt(*bands, "db2"), 1e-6)


@pytest.mark.parametrize(
    ("given", "result"), [("int16", "float64"), ("float16", "float32"), ("float32", "float32")]
)
def test_precision_follows_the_data(given, result):
    with jax.enable_x64():
        bands = wavelets.wavedec(np.ones(4, given), "haar", level=1)
        assert {str(a.dtype) for a in [*bands, wavelets.waverec(bands, "haar")]} == {result}


def test_large_counts_do_not_wrap_round():
    np.testing.assert_allclose(wavelets.dwt(np.array([2**40, 2**40]), "haar")[0], 2**40.5, rtol=1e-6)


def test_level_zero_is_the_signal():
    x = np.arange(3.0)
    np.testing.assert_array_equal(wavelets.waverec(wavelets.wavedec(x, "db4"), "db4"), x)


@pytest.mark.parametrize("mode", ["zero", "antireflect"])
def test_a_missing_value_spreads_no_further_than_in_pywavelets(mode):
    x = noise(24)
    x[-1] = np.nan
    assert_same(wavelets.dwt(x, "db3", mode), pywt.dwt(x, "db3", mode), 1e-5)


def test_gradients_under_vmap_and_sharding():
    def energy(x):
        bands = wavelets.wavedec(x, "db2", "periodization", 2)
        return sum(jnp.sum(a**2) for a in [*bands, wavelets.waverec(bands, "db2", "periodization")])

    rows = PartitionSpec("rows")
    mesh = Mesh(np.array(jax.devices()[:2]), ("rows",))
    gradient = jax.jit(jax.shard_map(jax.vmap(jax.grad(energy)), mesh=mesh, in_specs=rows, out_specs=rows))
    x = noise(4, 16)
    # The transform is orthogonal: the bands and the reconstruction each hold the signal's energy.
    np.testing.assert_allclose(gradient(x), 4 * x, atol=1e-5)


def test_the_accelerators_formulation(monkeypatch):
    monkeypatch.setattr(_mallat, "by_platform", lambda cpu, accelerator: accelerator)
    assert_like_pywavelets(noise(5, 21).astype("float32"), "db2", "reflect", 2, tolerance=1e-5)


def test_large_input_goes_row_by_row(monkeypatch):
    monkeypatch.setattr(_mallat, "SCRATCH_BYTES", 400)
    x = noise(3, 19, 5).astype("float32")
    assert_same(wavelets.wavedec(x, "db2", level=2, axis=1), pywt.wavedec(x, "db2", level=2, axis=1), 1e-5)


@pytest.mark.parametrize("shared", [0, 100])
def test_longer_input_on_one_worker_and_on_all(monkeypatch, shared):
    monkeypatch.setattr(_mallat, "BRIEF_SAMPLES", 0)
    monkeypatch.setattr(_mallat, "SHARED_SAMPLES", shared)
    assert_like_pywavelets(noise(2, 15).astype("float32"), "db2", "symmetric", 1, tolerance=1e-5)


def test_a_constant_inside_a_trace():
    x = noise(2, 15).astype("float32")
    assert_same(jax.jit(lambda: wavelets.dwt(x, "db2"))(), pywt.dwt(x, "db2"), 1e-5)


def test_too_deep_a_level_warns():
    with pytest.warns(UserWarning, match="Level 2 is past 1"):
        wavelets.wavedec(np.ones(2), "haar", level=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wavelets.wavedec([], "haar"), "at least one sample"),
        (lambda: wavelets.wavedec(["a", "b"], "haar"), "array of numbers"),
        (lambda: wavelets.wavedec(np.ones(8), "haar", axis=1), "axis 1"),
        (lambda: wavelets.wavedec(np.ones(8), "haar", "mirror"), "mode among"),
        (lambda: wavelets.wavedec(np.ones(8), "haar", level=-1), "level from 0"),
        (lambda: wavelets.wavedec(np.ones(8), "haar", level=10**6), "level from 0"),
        (lambda: wavelets.wavedec(np.ones(8), "db99"), "db99"),
        (lambda: wavelets.wavedec(np.ones(8), "morl"), "continuous"),
        (lambda: wavelets.wavedec(np.ones(8), 4), "discrete wavelet"),
        (lambda: wavelets.waverec([], "haar"), "Expected a list"),
        (lambda: wavelets.waverec([np.ones(4), np.ones(7)], "haar"), "one sample shorter"),
        (lambda: wavelets.idwt(None, None, "haar"), "an array"),
        (lambda: wavelets.idwt(np.ones(5), np.ones(4), "haar"), "one shape"),
        (lambda: wavelets.idwt(np.ones(2), np.ones(2), "db4"), "at least 4"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
