import numpy as np
import pytest

from jaxfd import Recording
from jaxfd.io.sample import sample

RUN = Recording(
    np.arange(20_000.0).reshape(-1, 2), time=np.arange(10_000) / 100, labels=np.arange(10_000) % 7 == 0
)


def pieces(size):
    return (RUN[start : start + size] for start in range(0, len(RUN), size))


@pytest.mark.parametrize("size", [7, 999, 10_000])
def test_a_recording_within_the_limit_is_whole(size):
    (run,), rows = sample(pieces(size), most=32_000)
    assert rows == 10_000
    for name in ("values", "time", "labels"):
        np.testing.assert_array_equal(getattr(run, name), getattr(RUN, name))


@pytest.mark.parametrize("size", [7, 999, 10_000])
def test_a_longer_one_gives_evenly_spread_unbroken_runs(size):
    runs, rows = sample(pieces(size), most=3200)
    starts = [int(run.values[0, 0]) // 2 for run in runs]
    assert (rows, starts) == (10_000, list(range(0, 10_000, 400)))
    for start, run in zip(starts, runs, strict=True):
        np.testing.assert_array_equal(run.values, RUN.values[start : start + 50])
