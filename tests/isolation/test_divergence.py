import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfd.isolation import _divergence, divergence
from jaxfd.reference import isolation as reference

ZERO, EYE = np.zeros(3, np.float32), np.eye(3, dtype=np.float32)


def gaussians(seed, dtype=np.float32, rank=6):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(5, 3, rank + 1))
    if dtype is np.complex64:
        factors = factors + 1j * rng.normal(size=factors.shape)
    mean, factors = factors[..., 0], factors[..., 1:]
    return mean.astype(dtype), (factors @ factors.conj().mT / rank).astype(dtype)


def test_a_known_value():
    # Variances 1 and 4 give (4 + 1/4) / 2 − 1, and a unit shift along that axis (1 + 1/4) / 2.
    assert divergence(ZERO, EYE, EYE[0], EYE + 3 * np.diag(EYE[0]), 0.0) == pytest.approx(
        1.125 + 0.625, rel=1e-5
    )


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@settings(deadline=None, derandomize=True, max_examples=20)
@given(seed=st.integers(0, 2**31))
def test_it_matches_the_reference_both_ways(dtype, seed):
    a, b = gaussians(seed, dtype), gaussians(seed + 1, dtype)
    expected = reference.divergence(*(x.astype(complex) for x in (*a, *b)))
    np.testing.assert_allclose(divergence(*a, *b), expected, rtol=1e-3)
    np.testing.assert_allclose(divergence(*b, *a), expected, rtol=1e-3)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(
    st.integers(0, 2**31), st.integers(1, 4), st.sampled_from([0, 1e-6, 1, 1e6]), st.sampled_from([1e-7, 1])
)
def test_singular_and_nearly_equal_gaussians_are_finite_and_never_negative(seed, rank, scale, step):
    mean, cov = gaussians(seed, rank=rank)
    found = divergence(mean, scale * cov, mean, scale * (cov + step * gaussians(seed + 1, rank=rank)[1]))
    assert np.isfinite(found).all()
    assert (found >= 0).all()
    assert not divergence(mean, scale * cov, mean, scale * cov).any()


def test_constant_samples_and_distant_means():
    assert divergence(ZERO, 0 * EYE, EYE[0], 0 * EYE, 1e-4) == pytest.approx(1e4, rel=1e-4)
    assert divergence(ZERO, EYE, 50 * EYE[0], EYE, 0.0) == pytest.approx(2500, rel=1e-4)


def test_leading_axes_broadcast():
    mean, cov = gaussians(0)
    table = divergence(mean[:, None], cov[:, None], mean, cov)
    np.testing.assert_allclose(table[1], divergence(mean[[1] * 5], cov[[1] * 5], mean, cov), rtol=1e-4)


@pytest.mark.parametrize("d", [3, 13])
def test_gradients_at_repeated_eigenvalues(d):
    eye = np.eye(d, dtype=np.float32)
    by_mean, by_cov = jax.jit(jax.grad(divergence, (0, 1)))(0 * eye[0], eye, eye[0], eye, 0)
    np.testing.assert_allclose(by_mean, -2 * eye[0], atol=1e-4)
    np.testing.assert_allclose(by_cov, -np.diag(eye[0]) / 2, atol=1e-4)


def test_mismatched_shapes_are_refused():
    with pytest.raises(ValueError, match=r"expected means of shape \(..., d\)"):
        divergence(ZERO, EYE, ZERO[:2], EYE)


def test_many_wide_gaussians_and_one_of_low_rank():
    factors = np.random.default_rng(0).normal(size=(2, 599, 16, 60)).astype(np.float32)
    (a, b), zero = factors @ factors.mT / 60, np.zeros(16, np.float32)
    a[0] = 1e6 * np.outer(a[0, 0], a[0, 0])
    found = divergence(zero, a, zero + 1, b)
    np.testing.assert_allclose(found[1:], reference.divergence(zero, a[1:], zero + 1, b[1:]), rtol=2e-3)
    assert 0 < found[0] < np.inf


def test_wide_complex_gaussians_match_the_reference():
    factors = np.random.default_rng(0).normal(size=(2, 3, 13, 80)).astype(np.float32).view(np.complex64)
    (mean_a, mean_b), (a, b) = factors[..., 0], factors @ factors.conj().mT / 40
    expected = reference.divergence(*(x.astype(complex) for x in (mean_a, a, mean_b, b)))
    np.testing.assert_allclose(divergence(mean_a, a, mean_b, b), expected, rtol=1e-3)


@pytest.mark.parametrize("d", [13, 52])
def test_wide_gaussians_give_the_same_in_the_small_blocks_of_several_cores(d, monkeypatch):
    factors = np.random.default_rng(0).normal(size=(2, 61, d, 2 * d)).astype(np.float32)
    (a, b), zero = factors @ factors.mT / (2 * d), np.zeros(d, np.float32)
    monkeypatch.setattr(_divergence, "cores", lambda: 2)
    np.testing.assert_allclose(
        divergence(zero, a, zero, b), reference.divergence(zero, a, zero, b), rtol=1e-3
    )


def test_a_large_batch_under_vmap_finishes():
    """Two such factorisations at once would hang JAX 0.10 on two cores."""
    rng = np.random.default_rng(0)
    means, factors = rng.normal(size=(2, 60, 40)).astype("f"), rng.normal(size=(2, 60, 40, 80)).astype("f")
    pairs = [x for pair in zip(means, factors @ factors.mT / 80, strict=True) for x in pair]
    each, expected = jax.jit(jax.vmap(divergence)), reference.divergence(*(x.astype(float) for x in pairs))
    for _ in range(20):
        np.testing.assert_allclose(each(*pairs), expected, rtol=1e-3)
