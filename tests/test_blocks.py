import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfd
from jaxfd import blocks
from jaxfd.stages import Stage
from tests.signals import fitted, machine


class Total(Stage):
    """Never forgets, whatever it says."""

    memory = 3

    def init(self, block):
        return jnp.zeros_like(block[:1])

    def step(self, carry, block, count=None):
        totals = carry + jnp.cumsum(block, axis=0)
        return totals[-1:], totals


class Ahead(Stage):
    """The sum of the rows three before and three after."""

    memory, delay = 6, 3

    def apply(self, x):
        return x[:, 6:] + x[:, :-6]


@pytest.mark.parametrize("method", ["linear", "pca", pytest.param("fnr", marks=pytest.mark.slow)])
def test_scores_do_not_depend_on_the_cores(method, monkeypatch):
    model, x = fitted(method), machine(200_003, seed=3)
    x[np.random.default_rng(0).random(len(x)) < 0.02 / (1 + model.delay), 0] = np.nan
    found = []
    for cores in (1, 2, 3):
        monkeypatch.setattr(blocks, "cores", lambda cores=cores: cores)
        found.append(blocks.sweep_host(model.pipeline, x, np.asarray(model.centre)))
    assert np.isfinite(found[0]).mean() > 0.3
    np.testing.assert_array_equal(found[1], found[0])
    np.testing.assert_array_equal(found[2], found[0])


def test_a_piece_reads_the_rows_after_it(monkeypatch):
    monkeypatch.setattr(blocks, "cores", lambda: 3)
    x = np.arange(100_000.0)[:, None]
    np.testing.assert_array_equal(blocks.sweep_host(Ahead(), x, np.zeros(1))[3:-3], 2 * x[3:-3])


def test_a_stage_with_its_own_state_sees_the_whole_recording(monkeypatch):
    monkeypatch.setattr(blocks, "cores", lambda: 4)
    totals = blocks.sweep_host(Total(), np.ones((100_000, 1)), np.zeros(1))
    np.testing.assert_array_equal(totals[:, 0], np.arange(1, 100_001))


def test_numpy_rows_can_be_scored_while_tracing():
    model, x = fitted("pca"), machine(100)
    doubled = jax.jit(lambda gain: gain * jaxfd.score(model, x))(2.0)
    np.testing.assert_allclose(doubled, 2 * jaxfd.detect(model, x).score)
