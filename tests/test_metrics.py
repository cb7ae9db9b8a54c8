import itertools
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from jaxfd import metrics

NAN = np.nan
ROWS = st.lists(st.tuples(st.booleans(), st.sampled_from([0.0, 0.5, 1.0, 2.0, np.inf, NAN])), max_size=30)


def from_text(labels, alarms):
    """`#` is faulty or alarming, `.` is not, and `?` was not judged."""
    return [c == "#" for c in labels], [{"#": 2.0, ".": 0.0, "?": NAN}[c] for c in alarms]


def columns(rows):
    return np.array([label for label, _ in rows], bool), np.array([score for _, score in rows], float)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_row_figures_equal_scikit_learns_on_the_judged_rows(decimals, dtype):
    peer = pytest.importorskip("sklearn.metrics")
    rng = np.random.default_rng(decimals)
    labels = rng.random(2000) < 0.2
    score = (rng.normal(size=2000) + 1.5 * labels).round(decimals).astype(dtype)
    score[rng.random(2000) < 0.1] = NAN
    y, s = labels[~np.isnan(score)], score[~np.isnan(score)].astype(float)
    expected = {
        metrics.detection_rate: peer.recall_score(y, s > 1),
        metrics.recall: peer.recall_score(y, s > 1),
        metrics.false_alarm_rate: 1 - peer.recall_score(~y, s <= 1),
        metrics.precision: peer.precision_score(y, s > 1),
        metrics.accuracy: peer.accuracy_score(y, s > 1),
        metrics.roc_auc: peer.roc_auc_score(y, s),
        metrics.average_precision: peer.average_precision_score(y, s),
    }
    assert_allclose([figure(labels, score) for figure in expected], list(expected.values()), rtol=1e-12)
    far, fdr, threshold = peer.roc_curve(y, s, drop_intermediate=False)
    assert_allclose(metrics.roc_curve(labels, score), (far, fdr, threshold))
    assert metrics.detection_rate_at(labels, score, 0.05) == pytest.approx(fdr[far <= 0.05].max())


def test_delays_overhangs_and_events():
    labels, score = from_text(
        "..####....###...##..##...###",
        "#...####.#......?#?#??..####",
    )
    assert_array_equal(metrics.delays(labels, score), [2, NAN, 1, NAN, 0])
    assert_array_equal(metrics.overhangs(labels, score), [2, 0, 2, 0, NAN])
    assert metrics.event_scores(labels, score) == pytest.approx((3 / 5, 3 / 4, 2 / 3))


@settings(derandomize=True, deadline=None, database=None)
@given(ROWS)
def test_delays_and_overhangs_equal_a_walk_along_the_rows(rows):
    labels, score = columns(rows)
    runs = [(faulty, [s for _, s in run]) for faulty, run in itertools.groupby(rows, lambda row: row[0])]
    delays, overhangs = [], []
    for (faulty, during), (_, after) in itertools.pairwise([*runs, (False, [])]):
        if faulty:
            delays.append(next((i for i, s in enumerate(during) if s > 1), NAN))
            held = itertools.takewhile(lambda s: not s <= 1, after)
            last = max((i + 1 for i, s in enumerate(held) if s > 1), default=0)
            overhangs.append(NAN if np.isnan(after).all() else last)
    assert_array_equal(metrics.delays(labels, score), delays)
    assert_array_equal(metrics.overhangs(labels, score), overhangs)


@settings(derandomize=True, deadline=None, database=None)
@given(ROWS, st.floats(0, 1, exclude_max=True))
def test_the_limit_for_a_rate_holds_it_and_is_the_lowest(rows, far):
    labels, score = columns([(False, 0.0), *rows])
    limit = metrics.limit_at(labels, score, far)
    assert metrics.false_alarm_rate(labels, score, limit) <= far + 1e-11
    assert metrics.false_alarm_rate(labels, score, np.nextafter(limit, -1)) > far


def test_a_rate_that_rounds_down_still_allows_its_rows():
    assert metrics.limit_at(np.zeros(100), np.arange(100), 0.29) == 70


def test_booleans_are_alarms_and_any_positive_label_is_a_fault():
    labels, alarm = [0, 2, 1, 0], [False, True, False, True]
    assert metrics.detection_rate(labels, alarm) == metrics.false_alarm_rate(labels, alarm) == 0.5
    assert metrics.roc_auc(labels, alarm) == 0.5
    assert metrics.detection_rate_at(labels, alarm, 0.1) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("labels", "score"), [([], []), ([0, 1], [NAN, NAN]), ([0, 0], [0.0, 1.0])])
def test_figures_with_nothing_to_count_are_nan(labels, score):
    figures = [metrics.detection_rate, metrics.precision, metrics.roc_auc, metrics.average_precision]
    assert np.isnan([figure(labels, score) for figure in figures]).all()
    assert np.isnan(metrics.detection_rate_at(labels, score, 0.1))
    assert np.isnan(metrics.event_scores(labels, score)).all()
    assert np.isnan(metrics.roc_curve(labels, score).fdr).all()


def test_f1_is_zero_where_a_fault_is_missed_in_silence():
    assert metrics.event_scores([0, 1], [0.0, 0.0]).f1 == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.accuracy([0, 1], [0.0]), "shapes"),
        (lambda: metrics.accuracy([[0, 1]], [[0.0, 1.0]]), "shapes"),
        (lambda: metrics.accuracy(None, [0.0]), "numbers or booleans"),
        (lambda: metrics.accuracy([-1, 1], [0.0, 1.0]), "healthy"),
        (lambda: metrics.accuracy([NAN, 1], [0.0, 1.0]), "leave a row out"),
        (lambda: metrics.accuracy([0, 1], [0.0, 1.0], NAN), "limit"),
        (lambda: metrics.limit_at([0, 1], [0.0, 1.0], 2), "false-alarm rate"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_it_imports_without_jax():
    code = "import sys, jaxfd.metrics; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
