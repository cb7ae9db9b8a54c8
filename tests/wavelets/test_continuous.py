import jax
import numpy as np
import pytest
import pywt
from jax.sharding import Mesh, PartitionSpec

from jaxfd import wavelets
from jaxfd.reference import wavelets as reference
from jaxfd.wavelets import _overlap_save

PARAMETERS = {"cmor": "1.5-1.0", "shan": "1.5-1.0", "fbsp": "2-1.0-0.5"}
NAMES = [name + PARAMETERS.get(name, "") for name in pywt.wavelist(kind="continuous")]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_close(got, expected, tolerance):
    assert got.shape == expected.shape
    assert np.iscomplexobj(got) == np.iscomplexobj(expected)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("wavelet", NAMES)
def test_every_wavelet_matches_pywavelets(wavelet):
    # The last scale's filter is longer than the signal.
    scales = [*np.random.default_rng(NAMES.index(wavelet)).uniform(0.5, 12, 4), 1, 3, 40]
    x = noise(101)
    with jax.enable_x64():
        assert_close(wavelets.cwt(x, scales, wavelet), reference.cwt(x, scales, wavelet), 1e-11)


@pytest.mark.parametrize("wavelet", ["mexh", "cmor1.5-1.0"])
def test_many_blocks_and_short_and_long_filters_in_float32(wavelet):
    x, scales = noise(20_011, 3), [*np.geomspace(1, 100, 20), 2]
    got = wavelets.cwt(x, scales, wavelet, axis=0)
    assert got.real.dtype == "float32"
    assert_close(got, reference.cwt(x, scales, wavelet, axis=0), 2e-6)


@pytest.mark.parametrize(
    "x", [np.array([3]), noise(9) + 1j * noise(9, seed=1)], ids=["one integer", "complex"]
)
def test_other_data_at_one_scale(x):
    assert_close(wavelets.cwt(x, 2, "morl"), pywt.cwt(x, 2, "morl")[0], 2e-6)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-7), ("float64", 1e-14)])
def test_an_impulse_shows_that_only_negligible_taps_are_dropped(dtype, tolerance):
    # PyWavelets' filter ends in one lone tap, far beyond the wavelet's own tail.
    x = np.eye(1, 3001, 1500)[0]
    with jax.enable_x64():
        got = wavelets.cwt(x.astype(dtype), [128], "cmor1.5-1.0")
    assert_close(got, reference.cwt(x, [128], "cmor1.5-1.0"), tolerance)


def test_a_wavelet_object_is_read_anew_at_each_call():
    wavelet, x = pywt.ContinuousWavelet("cmor1.5-1.0"), noise(20)
    for frequency in [1.0, 0.5]:
        wavelet.center_frequency = frequency
        assert_close(wavelets.cwt(x, [2, 5], wavelet), pywt.cwt(x, [2, 5], wavelet)[0], 2e-6)


def test_gradients_under_vmap_and_sharding():
    x, scales = noise(2, 30), [1.5, 4.0]
    weights = noise(2, 30, seed=1)
    rows = PartitionSpec("rows")
    mesh = Mesh(np.array(jax.devices()[:2]), ("rows",))
    gradient = jax.vmap(jax.grad(lambda x: (weights * wavelets.cwt(x, scales, "gaus1")).sum()))
    got = jax.jit(jax.shard_map(gradient, mesh=mesh, in_specs=rows, out_specs=rows))(x)
    expected = np.einsum("st,sut->u", weights, reference.cwt(np.eye(30), scales, "gaus1"))
    assert_close(got, np.stack([expected, expected]), 1e-5)
    # The filters were cached inside the trace, and still serve outside it.
    assert_close(wavelets.cwt(x[0], scales, "gaus1"), reference.cwt(x[0], scales, "gaus1"), 2e-6)


def test_the_accelerators_block_sizes(monkeypatch):
    monkeypatch.setattr(_overlap_save, "by_platform", lambda cpu, accelerator: accelerator)
    x, scales = noise(70_001), [2, 90]
    assert_close(wavelets.cwt(x, scales, "cgau1"), reference.cwt(x, scales, "cgau1"), 2e-6)


def test_the_program_does_not_grow_with_the_number_of_scales():
    def lines(count):
        scales = np.linspace(1, 128, count)
        return jax.jit(lambda x: wavelets.cwt(x, scales, "morl")).lower(noise(5000)).as_text().count("\n")

    assert lines(512) <= lines(64)


@pytest.mark.parametrize(
    ("scales", "wavelet", "message"),
    [
        ([], "morl", "positive"),
        ([1, 0], "morl", "positive"),
        ([np.nan], "morl", "positive"),
        ([[1, 2]], "morl", "positive"),
        (0.01, "morl", "at least 0.0625"),
        (1e12, "morl", "up to 262144"),
        (1, "db4", "continuous wavelet"),
    ],
)
def test_bad_input_is_refused(scales, wavelet, message):
    with pytest.raises(ValueError, match=message):
        wavelets.cwt(np.ones(8), scales, wavelet)


def test_traced_scales_are_refused():
    with pytest.raises(ValueError, match="compile time"):
        jax.jit(lambda scales: wavelets.cwt(np.ones(8), scales, "morl"))(np.ones(2))
