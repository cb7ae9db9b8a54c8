import jax
import numpy as np
import pytest

from jaxfd import wavelets
from jaxfd.reference import wavelets as reference
from jaxfd.wavelets import MorletBank

BANK = MorletBank(octaves=3)
X = np.random.default_rng(0).normal(size=(2, 1501))


@pytest.mark.parametrize(("octaves", "voices"), [(1, 2), (5, 4), (8, 4), (4, 16)])
def test_responses_are_the_references_and_sum_to_one(octaves, voices):
    bank = MorletBank(octaves, voices)
    size = 2 * bank.reach + 7
    gains = bank.responses(size)
    np.testing.assert_allclose(gains, reference.morlet_responses(size, octaves, voices), atol=2e-4)
    np.testing.assert_allclose((gains + gains[:, -np.arange(size)]).sum(axis=0), 2, atol=1e-12)
    np.testing.assert_allclose(gains[:-1, 0], 0, atol=1e-14)


def test_an_inner_band_is_a_morlet_wavelet():
    bank, k = MorletBank(), 16
    phase = 2 * np.pi * np.arange(-bank.reach, bank.reach + 1) / bank.periods[k]
    taps = bank.taps()[k]
    np.testing.assert_allclose(taps / taps[bank.reach], np.exp(1j * phase - (phase / 6) ** 2 / 2), atol=1e-3)


@pytest.mark.parametrize("mode", ["symmetric", "antireflect"])
def test_matches_the_reference(mode):
    np.testing.assert_allclose(
        wavelets.morlet_cwt(X, BANK, mode), reference.morlet_cwt(X, 3, 4, mode), atol=3e-4
    )


def test_responses_give_the_coefficients_of_a_block():
    block = np.fft.ifft(np.fft.fft(X[0, 300:556]) * BANK.responses(256))[:, BANK.reach : -BANK.reach]
    whole = wavelets.morlet_cwt(X, BANK)[:, 0, 300 + BANK.reach : 556 - BANK.reach]
    np.testing.assert_allclose(block, whole, atol=2e-6)


@pytest.mark.parametrize("n", [1, 1001])
def test_the_inverse_is_exact_up_to_the_ends(n):
    x = X.T[:n]
    with jax.enable_x64():
        np.testing.assert_allclose(wavelets.icwt(wavelets.morlet_cwt(x, BANK, axis=0), BANK), x, atol=1e-13)


def test_the_round_trip_has_the_gradient_of_the_identity():
    gradient = jax.jit(jax.grad(lambda x: wavelets.icwt(wavelets.morlet_cwt(x, BANK), BANK) @ X[1, :50]))
    np.testing.assert_allclose(gradient(X[0, :50]), X[1, :50], atol=1e-5)


def test_a_slow_sine_is_flat_and_peaks_at_its_period():
    bank = MorletBank(octaves=9)
    sine = np.sin(2 * np.pi * np.arange(10_000) / 512)
    magnitude = np.abs(wavelets.morlet_cwt(sine, bank))[:, bank.reach : -bank.reach]
    peak = magnitude.mean(axis=1).argmax()
    assert bank.periods[peak] == 512
    assert np.ptp(magnitude[peak]) < 1e-4 * magnitude[peak].mean()


def test_a_ramp_stays_in_the_low_pass_band_up_to_its_ends():
    ramp = np.broadcast_to(5 + np.linspace(0, 1, 1501), X.shape)
    assert np.abs(wavelets.morlet_cwt(ramp, BANK, "antireflect")[:-1]).max() < 1e-5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MorletBank(octaves=40), "1 to 14 octaves"),
        (lambda: MorletBank(voices=2.5), "2 to 16 voices"),
        (lambda: BANK.responses(100), "reach of 64"),
        (lambda: wavelets.morlet_cwt(1j * X, BANK), "real signal"),
        (lambda: wavelets.morlet_cwt(X, [1, 2]), "call cwt"),
        (lambda: wavelets.icwt(np.ones((5, 9)), BANK), "no exact inverse"),
        (lambda: wavelets.icwt(np.ones((5, 9)), "morl"), "no exact inverse"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
