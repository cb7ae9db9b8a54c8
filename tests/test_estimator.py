import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxfd
from jaxfd.estimator import FaultDetector
from tests.signals import fitted, machine

FAULT = slice(1500, 1600)


def faulty():
    x = machine(3000, seed=5)
    x[FAULT, 3] += 6 * (-1) ** np.arange(100)
    return x


def test_it_gives_jaxfds_results_with_scikit_learns_signs():
    detector, result = FaultDetector("linear").fit(machine(6000)), jaxfd.detect(fitted("linear"), faulty())
    assert is_outlier_detector(detector)
    assert not result.valid.all()
    np.testing.assert_array_equal(detector.predict(faulty()), np.where(result.alarm, -1, 1))
    np.testing.assert_array_equal(detector.decision_function(faulty()) < 0, result.alarm)
    np.testing.assert_array_equal(detector.score_samples(faulty()), np.where(result.valid, -result.score, 0))
    assert detector.set_params(k=3, n=4).detect(faulty()).alarm.sum() < result.alarm.sum()


def test_a_pipeline_of_frames_is_cloned_fitted_and_pickled():
    steps = make_pipeline(StandardScaler(), FaultDetector("linear", 0.02, options={"lags": 4}))
    pipeline, names = clone(steps.set_output(transform="pandas")), ["a", "b", "c", "u"]
    with pytest.raises(NotFittedError):
        pipeline[-1].predict(faulty())
    model = pipeline.fit(pd.DataFrame(machine(6000), columns=names))[-1].model_
    assert (model.far, model.channels, model.describe()["lags"]) == (0.02, tuple(names), "4")
    predicted = pickle.loads(pickle.dumps(pipeline)).predict(pd.DataFrame(faulty(), columns=names))
    assert (predicted[FAULT] == -1).all()
    assert np.mean(predicted[: FAULT.start] == -1) < 0.05


def test_a_search_scores_it_against_labels():
    x, y = np.vstack([machine(6000), faulty()]), np.ones(9000)
    y[6000:][FAULT] = -1
    split = [(np.arange(6000), np.arange(6000, 9000))]
    search = GridSearchCV(
        FaultDetector("linear"), {"far": [0.01, 0.02]}, scoring="roc_auc", cv=split, refit=False
    )
    assert search.fit(x, y).best_score_ > 0.98


def test_adapt_covers_a_new_condition():
    detector, heavy = FaultDetector("linear").fit(machine(6000)), machine(3000, seed=2, load=3)
    assert np.mean(detector.predict(heavy) == -1) > 0.5
    assert np.mean(detector.adapt(machine(6000, seed=1, load=3)).predict(heavy) == -1) < 0.05
