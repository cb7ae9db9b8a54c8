import numpy as np
from scipy.signal import lfilter

import jaxfd
from jaxfd.methods.gram import gram_from, gram_root


def test_a_float32_root_keeps_small_eigenvalues():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 3, 3)))[0]
    grams = axes * [1e-10, 1e-3, 1] @ axes.mT
    back = gram_from(gram_root(grams).astype(np.float32))
    np.testing.assert_allclose(back, grams, atol=1e-6)
    np.testing.assert_allclose(np.linalg.eigvalsh(back), [[1e-10, 1e-3, 1]] * 2, rtol=0.01)


def test_adapting_weighs_the_earlier_rows_as_much_as_the_new():
    # Both have variance 1. One row predicts the next with 0.8 in the first and with 0 in the second.
    rng = np.random.default_rng(0)
    old, new = lfilter([0.6], [1, -0.8], rng.normal(size=(8000, 2)), axis=0), rng.normal(size=(1000, 2))
    model = jaxfd.adapt(jaxfd.fit(old, "linear", lags=1), new)
    now, before = np.asarray(model.pipeline.stages[1].stages[1].stages[0].taps)
    np.testing.assert_allclose(-np.linalg.solve(now, before), 0.4 * np.eye(2), atol=0.06)


def test_a_singular_matrix_has_a_root():
    x = np.random.default_rng(0).normal(size=(4, 9)) * (np.arange(9) != 2)
    np.testing.assert_allclose(gram_from(gram_root(x.T @ x)), x.T @ x, atol=1e-5)
