import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfd.report import _drawing as draw
from jaxfd.report._envelope import TIME, Envelope, unmarked


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 600), st.lists(st.integers(0, 600), max_size=8), st.integers(2, 41))
def test_any_pieces_give_each_buckets_extremes(rows, cuts, most):
    rng = np.random.default_rng(rows)
    table = np.where(rng.random((rows, 5)) < 0.3, np.nan, rng.normal(size=(rows, 5)))
    envelope = Envelope(1, most=most)
    for piece in np.split(table, sorted(cuts)):
        envelope.add(piece)
    buckets = [table[start : start + envelope.size] for start in range(0, rows, envelope.size)]
    assert min(rows, most // 2) <= len(buckets) <= most
    np.testing.assert_array_equal(envelope.low, [np.fmin.reduce(bucket) for bucket in buckets])
    np.testing.assert_array_equal(envelope.high, [np.fmax.reduce(bucket) for bucket in buckets])


@pytest.mark.parametrize(
    ("time", "label", "last"),
    [
        (2 + np.arange(5000) / 1000, "time, s", 6.999),
        (1.8e9 + 0.25 + np.arange(5000) / 1000, "seconds from 2027-01-15 08:00:00", 5.249),
        (np.arange(5000) / 1000 + 60 * (np.arange(5000) > 900), "row", 5099),
        (np.nan, "row", 5099),
    ],
)
def test_the_axis_is_in_seconds_only_where_time_runs_evenly(time, label, last):
    table, envelope = unmarked(np.zeros((5000, 1))), Envelope(1, first=100)
    table[:, TIME] = time
    envelope.add(table)
    assert draw.axis(envelope).label == label
    assert draw.axis(envelope).at(5099) == pytest.approx(last, abs=1e-5)
