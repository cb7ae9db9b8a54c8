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
