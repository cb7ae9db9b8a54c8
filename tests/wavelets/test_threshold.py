import jax
import numpy as np
import pytest
import pywt

from jaxfd import wavelets

X = np.random.default_rng(0).integers(1, 9, (2, 20)) * np.array([[0.25], [-0.25]])


@pytest.mark.parametrize("mode", ["soft", "hard", "garrote", "greater", "less"])
def test_matches_pywavelets_on_ties_too(mode):
    for value, substitute in [(1.0, 0.0), (0.6, -7.0)]:
        expected = pywt.threshold(X, value, mode, substitute)
        np.testing.assert_allclose(wavelets.threshold(X, value, mode, substitute), expected, atol=1e-6)


def test_complex_data_keeps_its_phase_under_a_threshold_per_row():
    z, value = X + 1j * X[:, ::-1], np.array([[1.1], [0.3]])
    np.testing.assert_allclose(wavelets.threshold(z, value), pywt.threshold(z, value), atol=1e-6)


@pytest.mark.parametrize("mode", ["soft", "garrote"])
def test_a_zero_threshold_is_the_identity_even_at_zero(mode):
    x = np.array([0.0, -2.0, 3.0])
    total, (slope, by_value) = jax.value_and_grad(
        lambda x, value: wavelets.threshold(x, value, mode).sum(), (0, 1)
    )(x, 0.0)
    assert total == 1
    np.testing.assert_array_equal(slope, 1)
    assert by_value == 0


def test_the_gradient_by_a_threshold_of_zero():
    assert jax.grad(lambda value: wavelets.threshold(np.array([0.0, 2.0, 3.0]), value).sum())(0.0) == -2


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="mode among"):
        wavelets.threshold(X, 1, "firm")
    with pytest.raises(ValueError, match="real data"):
        wavelets.threshold(1j * X, 1, "less")
