import numpy as np
import pytest

import jaxfd
from jaxfd.healthy import prepare
from tests.signals import machine

NAMES = ("a", "b", "c", "u")


def test_each_gap_is_one_missing_row():
    run = jaxfd.Recording(machine(1000), time=np.arange(1000.0) % 100)
    (x,) = prepare([run], NAMES, 10).runs
    assert np.flatnonzero(np.isnan(x[:, 0])).tolist() == list(range(100, 1000, 101))


def test_the_scaling_is_that_of_the_usable_rows():
    x = np.asfortranarray(machine(40_000))
    x[:3, 1], x[5000:9000, 2], x[30_000, 3] = np.inf, np.nan, 1e6
    usable = x[(np.abs(x) < 1e5).all(axis=1)]
    ready = prepare([jaxfd.Recording(x)], NAMES, 10)
    assert ready.rows == len(usable)
    np.testing.assert_allclose([ready.centre, ready.spread], [usable.mean(0), usable.std(0)], rtol=1e-6)


@pytest.mark.parametrize("method", ["linear", "deep-pca"])
def test_adapting_to_dependent_channels_far_from_the_first_condition(method):
    phases = np.sin(0.1 * np.arange(20_000)[:, None] + 2.094 * np.arange(3))
    model = jaxfd.fit(phases, method)
    for later in (3000 * phases, phases + 5000, 3000 * phases[:, [0, 0, 0]]):
        assert jaxfd.detect(jaxfd.adapt(model, later), later[:5000]).alarm.mean() < 0.05


@pytest.mark.parametrize("unit", [1e-25, 1, 1e25])
@pytest.mark.parametrize("wild", [np.nan, -np.inf, 1e4])
def test_float32_rows_of_any_size_are_scaled_without_their_one_wild_row(unit, wild):
    x = (unit * (machine(70_001) + 100)).astype(np.float32)
    x[-1, 2] = unit * wild
    ready, usable = prepare([jaxfd.Recording(x)], NAMES, 10, np.float32), x[:-1].astype(float)
    np.testing.assert_allclose([ready.centre, ready.spread], [usable.mean(0), usable.std(0)], rtol=1e-6)
    np.testing.assert_allclose(ready.runs[0][:-1], (usable - ready.centre) / ready.spread, atol=1e-6)
    assert np.isnan(ready.runs[0][-1]).all()


def test_a_flat_channel_with_rare_tiny_values_keeps_its_spread():
    x = machine(5000).astype(np.float32)
    x[:, 3] = 1e-22 * (np.arange(len(x)) % 50 == 0)
    np.testing.assert_allclose(jaxfd.fit(x, "pca").spread, x.astype(float).std(axis=0), rtol=1e-5)
