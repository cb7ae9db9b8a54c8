import pytest

from benchmarks import isolation

pytestmark = pytest.mark.slow


def test_simulated_incipient_faults():
    (row,) = isolation.rows("f1-f3", "linear")
    assert row["named"] >= 0.95
    assert row["unknown"] >= 0.85


def test_simulated_transient_events():
    (row,) = isolation.rows("events, steady", "linear")
    assert row["nearest"] >= 0.95


@pytest.mark.usefixtures("data_dir")
@pytest.mark.parametrize("rate", [1000, 400])
def test_measured_winding_shorts(rate):
    (row,) = isolation.rows(f"shorts, {rate} Hz", "linear")
    assert row["nearest"] >= 0.9
