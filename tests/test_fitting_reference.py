"""The fitted coefficients are those of the plain NumPy fit."""

import numpy as np
import pytest
from scipy.signal import lfilter

import jaxfd
from jaxfd.reference import detector, fitting


def resonances(rows, seed):
    noise = np.random.default_rng(seed).normal(size=(rows, 5))
    return lfilter([1], [1, -1.2, 0.7], noise, axis=0) @ np.triu(np.ones((5, 5))) + 3


def test_linear_has_the_reference_filter():
    x = resonances(3000, 0)
    ours, plain = (model.pipeline.stages for model in (jaxfd.fit(x, "linear"), fitting.linear(x)))
    assert len(plain[1].taps) == 3
    np.testing.assert_allclose(ours[1].taps, plain[1].taps, atol=1e-5)
    np.testing.assert_allclose(ours[1].bias, plain[1].bias, atol=1e-5)
    np.testing.assert_allclose(ours[2].directions[:5], plain[2].directions[:5], atol=1e-6)


def test_deep_pca_has_the_reference_statistics():
    x = resonances(3000, 0)
    ours, plain = (model.pipeline.stages[1] for model in (jaxfd.fit(x, "deep-pca"), fitting.deep_pca(x)))
    np.testing.assert_allclose(detector.run(ours, x - 3), detector.run(plain, x - 3), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("fit", [fitting.linear, fitting.deep_pca])
def test_the_reference_detects(fit):
    x = resonances(8000, 1)
    x[6000:, 0] += 8 * np.sin(np.arange(2000))
    alarm = detector.score(fit(resonances(5000, 0)), x) > 1
    assert alarm[:6000].mean() < 0.15
    assert alarm[6100:].mean() > 0.95
