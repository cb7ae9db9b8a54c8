import numpy as np
import pytest

from jaxfd import rows


def test_a_sample_is_spread_from_the_first_row_to_the_last():
    long, short = rows.sample([10**6, 1500])
    assert short == [(0, 1500)]
    assert sum(b - a for a, b in long) == pytest.approx(rows.SAMPLE_ROWS, rel=0.01)
    assert (long[0][0], long[-1][1]) == (0, 10**6)
    assert np.diff(np.ravel(long)).max() < 0.03 * 10**6
    assert min(b - a for a, b in next(rows.sample([10**6], least=80_000))) >= 10_000


@pytest.mark.parametrize("count", [200_000, 10**6, 10**9])
@pytest.mark.parametrize("far", [0, 1e-4, 0.01, 0.2])
def test_a_sample_holds_many_alarms_and_skips_no_more_than_far_at_once(count, far):
    (pieces,) = rows.sample([count], size=rows.sample_size(count, far))
    taken, skipped = np.diff(np.ravel(pieces))[::2].sum(), np.diff(np.ravel(pieces))[1::2]
    assert taken == count or taken * far >= 990
    assert skipped.max(initial=0) <= far * count
    assert far < 0.01 or taken < 2**19


def test_depths_restart_at_a_missing_value():
    x = np.ones((6, 2))
    x[2, 1] = np.nan
    assert rows.depths(x).tolist() == [1, 2, 0, 1, 2, 3]
