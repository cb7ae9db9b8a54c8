import numpy as np
import pytest

import jaxfd
from jaxfd import detectability
from jaxfd.reference import detector as reference
from tests.signals import adapted, fitted, machine

HEALTHY = machine(12_000, seed=8)
FAULTY = HEALTHY + np.outer(0.3 * np.sin(0.7 * np.arange(len(HEALTHY))), [1, -1, 0, 0])
METHODS = ["pca", "deep-pca", "fnr"]


@pytest.mark.parametrize("method", METHODS)
def test_statistics_are_the_detectors_own(method):
    model = fitted(method)
    names, values, limits = detectability.statistics(model, HEALTHY)
    before_alarm = jaxfd.stages.chain(*model.pipeline.stages[:-1])
    expected = reference.run(before_alarm, HEALTHY - np.asarray(model.centre))
    np.testing.assert_allclose(values / limits, expected, atol=2e-3, rtol=1e-3)
    over = (values > limits).sum(axis=0) / np.isfinite(values).sum(axis=0)
    assert len(names) == len(over)
    assert over.max() == pytest.approx(0.02, abs=0.01)


@pytest.mark.parametrize("method", METHODS)
def test_terms_sum_to_the_statistic(method):
    terms = detectability.terms(fitted(method), HEALTHY, FAULTY)
    for x, total in ((HEALTHY, terms.healthy), (FAULTY, terms.healthy + 2 * terms.cross + terms.fault)):
        np.testing.assert_allclose(total, detectability.statistics(fitted(method), x).values, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_the_smallest_bias_is_where_detection_begins(method):
    model, directions = fitted(method), np.vstack([np.eye(4), [1, 1, 1, 0], [0, -2, 0, 1]])
    sizes = detectability.smallest_bias(model, directions)
    np.testing.assert_array_equal(sizes[:4], detectability.smallest_bias(model))
    for bias in sizes[:, None] * directions:
        low, high = (np.mean(reference.score(model, HEALTHY + k * bias)[1000:-1000] > 1) for k in (0.7, 1.4))
        assert low < 0.35
        assert high > 0.65


def test_enhancement_raises_the_fault_to_noise_ratio():
    ratios = detectability.fault_to_noise(fitted("fnr"), HEALTHY, FAULTY)
    fault = FAULTY - HEALTHY
    expected = 10 * np.log10(np.mean(fault @ np.linalg.inv(np.cov(HEALTHY.T)) * fault))
    assert ratios["raw"] == pytest.approx(expected, abs=0.1)
    assert ratios["enhanced"] > ratios["raw"] + 10
    steps = detectability.signals(fitted("fnr"), HEALTHY)
    np.testing.assert_allclose(steps["raw"], HEALTHY - np.asarray(fitted("fnr").centre), atol=1e-4)


def test_each_condition_has_its_own_statistics():
    first, model = fitted("deep-pca"), adapted("deep-pca")
    np.testing.assert_array_equal(
        detectability.smallest_bias(model, condition=0), detectability.smallest_bias(first)
    )
    assert detectability.smallest_bias(model)[0] > detectability.smallest_bias(first)[0]


def test_mistakes():
    model = fitted("pca")
    with pytest.raises(ValueError, match="pca, deep-pca or fnr, got linear"):
        detectability.statistics(fitted("linear"), HEALTHY)
    with pytest.raises(ValueError, match="condition must be from 0 to 0"):
        detectability.statistics(model, HEALTHY, condition=1)
    with pytest.raises(ValueError, match="with and without the fault"):
        detectability.terms(model, HEALTHY, FAULTY[1:])
    for directions in ([1, 0], np.zeros(4)):
        with pytest.raises(ValueError, match="directions"):
            detectability.smallest_bias(model, directions)
