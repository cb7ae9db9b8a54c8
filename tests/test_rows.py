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


@pytest.mark.parametrize(
    ("count", "far", "size"),
    [(10**6, 0.01, 2**17), (10**9, 0.01, 2**19), (10**9, 2**-10, 1_024_000), (10**9, 0, 10**9)],
)
def test_a_sample_is_large_enough_for_the_rate(count, far, size):
    assert rows.sample_size(count, far) == size
