import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxfd
from jaxfd import Recording
from jaxfd.events import Rule
from tests.signals import METHODS, fitted, machine

scores = st.lists(st.sampled_from([0.2, 1.0, 1.5, np.nan]), max_size=40).map(np.array)


@settings(derandomize=True, deadline=None)
@given(scores, st.integers(1, 4), st.integers(0, 3))
def test_k_of_n(score, k, spare):
    over, n = score > 1, k + spare
    expected = [over[t] and over[max(0, t - n + 1) : t + 1].sum() >= k for t in range(len(score))]
    assert Rule(k, n).alarms(score).tolist() == expected


@settings(derandomize=True, deadline=None)
@given(scores, st.integers(0, 4), st.lists(st.integers(0, 40), max_size=2))
def test_events_merge_near_alarms_but_not_across_gaps(score, merge, gaps):
    expected, valid = [], ~np.isnan(score)
    for row in np.flatnonzero(score > 1):
        stop = expected[-1][1] if expected else -np.inf
        if expected and valid[stop:row].sum() <= merge and not any(stop <= gap <= row for gap in gaps):
            expected[-1][1] = row + 1
        else:
            expected.append([row, row + 1])
    assert Rule(merge=merge).spans(score > 1, valid, np.sort(gaps)).tolist() == expected


@pytest.mark.parametrize(("hole", "events"), [(512 + 16, 1), (512 + 17, 2)])
def test_a_long_hole_ends_an_event(hole, events):
    alarm = np.r_[True, np.zeros(hole, bool), True]
    assert len(Rule().spans(alarm, alarm, np.empty(0, int))) == events


def test_a_bad_rule_is_refused():
    with pytest.raises(ValueError, match="k ≤ n"):
        jaxfd.detect(fitted("linear"), machine(10), k=3, n=2)


def test_an_event_has_rows_times_and_a_peak():
    x = machine(2000, seed=8)
    x[1200:1210, 3] += 20
    result = jaxfd.detect(fitted("linear"), Recording(x, time=5 + np.arange(2000) / 1000))
    event = max(result.events, key=lambda event: event.peak)
    assert (event.start, event.start_time, event.channels) == (1200, 6.2, ("x3",))
    assert event.stop_time == pytest.approx(5 + (event.stop - 1) / 1000)
    assert event.peak == np.nanmax(result.score)
    assert result.to_frame().columns.tolist() == ["time", "score", "alarm", "valid"]


@pytest.mark.parametrize("method", [method for method in METHODS if method != "cfan-paper"])
def test_a_faulty_sensor_is_named_with_those_that_tie(method):
    def channels(faulty, change):
        x = machine(6000, seed=9)
        x[3000:3400, faulty] += change
        events = [
            event for event in jaxfd.detect(fitted(method), x).events if event.start < 3400 < event.stop + 300
        ]
        return set(max(events, key=lambda event: event.stop - event.start).channels)

    assert channels(3, 8 * np.random.default_rng(0).normal(size=400)) == {"x3"}
    biased = channels(1, 2.0)
    assert "x1" in biased
    assert biased <= {"x0", "x1", "x2"}
    if method in (
        "pca",
        "deep-pca",
    ):  # A single row shows only that the three currents no longer sum to zero.
        assert biased == {"x0", "x1", "x2"}
