import numpy as np
import pytest

import jaxfd
from jaxfd import Recording
from jaxfd.io.sample import sample
from jaxfd.reference import detector as reference
from tests.signals import machine

RUN = Recording(
    np.arange(20_000.0).reshape(-1, 2), time=np.arange(10_000) / 100, labels=np.arange(10_000) % 7 == 0
)


def pieces(size, run=RUN):
    return (run[start : start + size] for start in range(0, len(run), size))


@pytest.mark.parametrize("size", [7, 999, 10_000])
def test_a_recording_within_the_limit_is_whole(size):
    run, rows = sample(pieces(size), most=20_000)
    assert rows == 10_000
    for name in ("values", "time", "labels"):
        np.testing.assert_array_equal(getattr(run, name), getattr(RUN, name))


@pytest.mark.parametrize("size", [7, 999, 10_000])
def test_a_longer_one_gives_evenly_spread_stretches_and_then_the_rest(size):
    run, rows = sample(pieces(size), pieces(size), most=3200)
    kept = np.arange(10_000) % 400 < 50
    assert (rows, run.gaps().tolist()) == (10_000, list(range(50, 1250, 50)))
    np.testing.assert_array_equal(run.values, RUN.values[kept])
    np.testing.assert_array_equal(np.vstack([part.values for part in run.rest]), RUN.values[~kept])


def test_stretches_are_short_unless_long_ones_are_asked_for():
    run = Recording(np.zeros((600_000, 1), np.float32))
    seams = [sample([run], fine=fine, most=2**19)[0].gaps()[0] for fine in (True, False)]
    assert seams == [4096, 2**19 // 32]


def unscaled_gram(model):
    """The second moments of the currents, in their own units."""
    root = np.asarray(model.notes.get("gram root", model.notes.get("gram roots")), float).squeeze()[:5]
    root = np.asarray(model.spread)[:, None] * root[1:] + np.asarray(model.centre)[:, None] * root[:1]
    return root[:3] @ root[:3].T


@pytest.mark.parametrize(("method", "options"), [("linear", {"lags": 4}), ("deep-pca", {})])
def test_a_fit_sums_over_the_rows_that_the_sample_leaves(method, options):
    x, labels = machine(64_000), np.zeros(64_000, bool)
    x[30_600:31_600, :3] *= 4  # This load, and the bad rows, lie between the stretches that are kept.
    x[900, 0], x[1500, 1], x[2600:3200], labels[2600:3200] = np.nan, 1e9, 5, True
    run = Recording(x, labels=labels)
    whole = jaxfd.fit(run, method, **options)
    summed, kept = (
        jaxfd.fit(sample(pieces(999, run), again, most=64_000)[0], method, **options)
        for again in (pieces(999, run), ())
    )
    expected = unscaled_gram(whole)
    errors = [np.abs(unscaled_gram(model) - expected).max() / expected.max() for model in (summed, kept)]
    assert errors[0] < 0.005 < 0.1 < errors[1]
    assert (summed.notes["rows"][0], summed.notes["unused rows"][0]) == (16_000, 0)
    assert np.mean(reference.score(summed, machine(20_000, 1)) > 1) < 0.02
