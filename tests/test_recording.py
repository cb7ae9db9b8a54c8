import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxfd.recording import Recording, as_recording, sampling

X = np.random.default_rng(0).normal(size=(40, 3))
NAMES = ("a", "b", "c")


def timed(time):
    return Recording(np.zeros((len(time), 1)), time=time)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_float_array_is_not_copied(dtype):
    x = X.astype(dtype)
    assert as_recording(x).values is x
    assert as_recording(x, NAMES).channels == NAMES
    assert np.shares_memory(as_recording(x[:, 0]).values, x)


def test_integers_lists_and_masks_become_floats():
    assert as_recording(np.array([2**24 + 1], np.int32)).values[0, 0] == 2**24 + 1
    assert as_recording([[1, 2], [3, 4]]).values.dtype == np.float64
    np.testing.assert_array_equal(as_recording(np.ma.masked_equal([1, 9], 9)).values, [[1], [np.nan]])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.T, "looks transposed"),
        (X[:, 0], r"expected 3 channels \(a, b, c\), got 1"),
        (X[0], r"one row has shape \(1, channel\)"),
        (X[None], r"\(time, channel\)"),
        (X + 1j, "real numbers"),
        ([{}], "real numbers"),
        ("run.csv", "jaxfd.read"),
        (Recording(X, ("a", "b", "d")), "no column named 'c'; found a, b, d"),
        (Recording(X, time=np.zeros(3)), "need time of length 40"),
        (pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": "on"}), "'c' holds text"),
    ],
)
def test_wrong_input_names_the_cause(x, message):
    with pytest.raises(ValueError, match=message):
        as_recording(x, NAMES)


def test_names_match_whatever_their_case_and_order():
    np.testing.assert_array_equal(
        as_recording(Recording(X, ("C ", " a", "B")), NAMES).values, X[:, [1, 2, 0]]
    )
    np.testing.assert_array_equal(as_recording(Recording(X, ("v", "V", "w")), ["V"]).values, X[:, [1]])


def test_slices_keep_everything_in_step():
    run = Recording(X, NAMES, np.arange(40) / 10, 10.0, np.arange(40) > 34)
    assert repr(run[30:]) == "Recording(10 rows, 3 channels (a, b, c), 10 Hz, 5 rows labelled faulty)"
    assert (run[30:].time[0], run[::2].rate) == (3, 5)
    with pytest.raises(TypeError, match="slice"):
        run["a"]


@pytest.mark.parametrize(
    ("rate", "digits", "jitter", "lost"),
    [(1e4, 4, 0, 1), (960, 6, 0, 1), (960, 3, 0, 3), (999, 3, 0, 3), (430, 3, 0, 1), (600, 3, 0, 4),
     (10, 0, 0, 50), (100, 9, 0.1, 1), (100, 9, 0.45, 3)],
)  # fmt: skip
def test_rounding_and_jitter_are_no_gaps_but_lost_rows_are(rate, digits, jitter, lost):
    time = ((np.arange(9000) + np.random.default_rng(0).uniform(-jitter, jitter, 9000)) / rate).round(digits)
    assert not len(timed(time).gaps())
    time = np.delete(time, np.arange(300, 300 + lost))
    assert timed(time).gaps().tolist() == [300]
    assert sampling(time)[0] == pytest.approx(rate, rel=2e-3)


def test_a_jump_back_is_a_gap_and_a_missing_stamp_is_not():
    assert timed(np.array([0, 1, np.nan, 3, 4, 0, 1, 2])).gaps().tolist() == [5]
    assert not len(timed(np.zeros(1)).gaps()) + len(Recording(X).gaps())


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frames_keep_names_times_and_labels(library, dtype):
    stamps = np.datetime64("2027-01-04", "ms") + np.timedelta64(20, "ms") * np.arange(40)
    columns = {"when": stamps, "n": np.arange(40), "note": ["on"] * 40, "label": np.arange(40) // 30}
    frame = library.DataFrame(columns | dict(zip(NAMES, X.astype(dtype).T, strict=True)))
    run = as_recording(frame)
    np.testing.assert_array_equal(run.values, X.astype(dtype), strict=True)
    assert (run.channels, run.labels.sum(), run.time[0]) == (NAMES, 10, 1799020800)
    assert run.rate == pytest.approx(50)
    assert run.ignored == {"when": "time", "n": "counts rows", "note": "text", "label": "label"}
    for rows in (0, 1):
        np.testing.assert_array_equal(
            as_recording(frame[:rows], ["C", "a"]).values, run.values[:rows, [2, 0]]
        )


def test_pandas_indices_and_odd_columns():
    frame = pd.DataFrame(X, index=pd.date_range("2027-01-04", periods=40, freq="500ms", tz="Europe/Paris"))
    run = as_recording(frame, NAMES)
    assert (run.rate, run.channels, as_recording(frame).channels) == (2, NAMES, None)
    assert as_recording(pd.Series(X[:, 0], pd.Index(np.arange(40) / 4, name="t"), name="a")).rate == 4
    odd = pd.DataFrame(
        {"a": pd.array([5, None, 3], "Int64"), "b": [1.5, "#N/A", 2], "c": pd.Categorical(list("xyx"))}
    )
    np.testing.assert_array_equal(as_recording(odd).values, [[5, 1.5], [np.nan, np.nan], [3, 2]])


def test_importing_loads_nothing_heavy():
    code = "import sys, jaxfd.io.reader; print({'jax', 'pyarrow', 'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
