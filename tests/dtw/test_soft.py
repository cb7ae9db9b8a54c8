import jax
import numpy as np
import pytest
from scipy import optimize, special

from jaxfd import dtw
from jaxfd.reference import dtw as reference

A, B = (np.random.default_rng(n).normal(size=(n, 2)) for n in (9, 12))


def test_it_is_the_soft_minimum_over_every_path():
    def totals(i, j):
        before = [
            t for p, q in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if min(p, q) >= 0 for t in totals(p, q)
        ]
        return [total + np.sum((A[i] - B[j]) ** 2) for total in before or [0]]

    expected = -2 * special.logsumexp(np.array(totals(3, 4)) / -2)
    assert dtw.soft_distance(A[:4], B[:5], 2.0) == pytest.approx(expected, rel=1e-5)
    assert reference.soft_distance(A[:4], B[:5], 2.0) == pytest.approx(expected, rel=1e-12)


def test_it_rises_to_the_distance_as_gamma_falls():
    soft = [float(dtw.soft_distance(A, B, gamma)) for gamma in (10.0, 1.0, 0.1, 1e-6)]
    assert soft == sorted(soft)
    assert soft[-1] == pytest.approx(reference.distance(A, B, cost="squared"), rel=1e-5)


def test_a_missing_value_gives_nan():
    assert np.isnan(dtw.soft_distance(np.where(A > 1, np.nan, A), B, 1.0))


@pytest.mark.parametrize("options", [{}, {"cost": "absolute", "radius": 0}])
def test_gradients_match_finite_differences(options):
    def at(function, x):
        return function(x[:18].reshape(9, 2), x[18:-1].reshape(12, 2), x[-1], **options)

    x = np.concatenate([A.ravel(), B.ravel(), [0.7]])
    got = jax.jit(jax.grad(lambda x: at(dtw.soft_distance, x)))(x)
    np.testing.assert_allclose(
        got, optimize.approx_fprime(x, lambda x: at(reference.soft_distance, x)), atol=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "m", "radius"), [(1, 1, None), (1, 6, None), (7, 7, 0), (150, 140, None), (40, 90, 3)]
)
def test_the_gradient_at_any_shape(n, m, radius):
    a, b, da, db = (
        np.random.default_rng(seed).normal(size=(size, 2)) for seed, size in enumerate([n, m, n, m])
    )
    with jax.enable_x64():
        got = float(jax.jvp(lambda a, b: dtw.soft_distance(a, b, 0.1, radius=radius), (a, b), (da, db))[1])
    ahead, behind = (
        reference.soft_distance(a + s * da, b + s * db, 0.1, radius=radius) for s in (1e-6, -1e-6)
    )
    assert got == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@pytest.mark.slow
def test_the_hessian_is_the_slope_of_the_gradient():
    gradient, step = jax.jit(jax.grad(dtw.soft_distance)), np.cos(A)
    expected = (gradient(A + 1e-3 * step, B) - gradient(A - 1e-3 * step, B)) / 2e-3
    np.testing.assert_allclose(
        np.tensordot(jax.jit(jax.hessian(dtw.soft_distance))(A, B), step), expected, atol=5e-3
    )
