"""What every method, and every stage that a method is made of, must do."""

import dataclasses
import functools
import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfd
from jaxfd.io import archive
from jaxfd.reference import detector as reference
from jaxfd.stages import Chain, Stage
from jaxfd.stages.base import STAGE_TYPES
from tests.signals import METHODS, adapted, fit, fitted, machine

X = machine(3000, seed=2).astype(np.float32)
X[1500:1520, 0] += 4
X[2700, 1] = np.nan
close = functools.partial(np.testing.assert_allclose, rtol=5e-3, atol=5e-3)


@functools.cache
def with_every_stage():
    """A method and options that use each stage."""
    return [*map(fitted, METHODS), fit(machine(6000), "fnr", denoise=True)]


@functools.cache
def stages():
    """One of each type of stage, with the rows that reach it."""
    found = {}
    for model in with_every_stage():
        x = X - np.asarray(model.centre)
        for stage in model.pipeline.stages:
            found.setdefault(stage.type_name(), (stage, x))
            x = reference.run(stage, x).astype(np.float32)
    return found


STAGES = sorted(name for name, kind in STAGE_TYPES.items() if kind.__module__.startswith("jaxfd.stages"))
STAGES = [name for name in STAGES if name not in ("Chain", "Lowest", "Decimating")]


def in_padded_blocks(stage, x, counts, size=300):
    """Blocks of one shape whose padding is rubbish."""
    step = jax.jit(type(stage).step)
    carry, outputs, at = stage.init(x[:size]), [], 0
    counts = itertools.cycle(counts)
    while at < len(x):
        block = np.full((size, x.shape[1]), 7e3, np.float32)
        count = len(x[at : at + next(counts)])
        block[:count] = x[at : at + count]
        carry, output = step(stage, carry, block, count)
        outputs.append(np.asarray(output)[:count])
        at += count
    return np.concatenate(outputs)


def undelayed(stage, x):
    return np.vstack([x, np.full((stage.delay, x.shape[1]), np.nan, x.dtype)])


@pytest.mark.parametrize("name", STAGES)
def test_stage_in_blocks_equals_its_reference(name):
    stage, x = stages()[name]
    blocks = in_padded_blocks(stage, undelayed(stage, x), [1, 7, 256, 0, 300])
    close(blocks[stage.delay :], reference.run(stage, x.astype(np.float64)))


@pytest.mark.parametrize("name", STAGES)
def test_stage_is_saved_whole(name, tmp_path):
    stage, _ = stages()[name]
    archive.write(tmp_path / "stage.npz", "stage", stage)
    chex.assert_trees_all_equal(archive.read(tmp_path / "stage.npz", "stage", lambda same: same), stage)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", [fitted, adapted])
def test_scores_equal_the_reference(model, method):
    expected = reference.score(model(method), X)
    assert np.isfinite(expected[1000:2000]).all()
    close(jaxfd.detect(model(method), X).score, expected)


@pytest.mark.parametrize("method", METHODS)
def test_jit_and_vmap_over_recordings_and_new_weights(method):
    model = fitted(method)
    shifted = dataclasses.replace(model, centre=model.centre + 0.5)
    chex.clear_trace_counter()
    scores = jax.jit(jax.vmap(chex.assert_max_traces(jaxfd.score, 1), (None, 0)))
    batch = np.stack([X, X[::-1]])
    for each in (model, jax.tree.map(jnp.copy, shifted)):
        close(scores(each, batch), [jaxfd.detect(each, x).score for x in batch])


@pytest.mark.parametrize("method", METHODS)
def test_gradients_are_finite_and_match_differences(method):
    model, x = fitted(method), jnp.asarray(X)
    peak = 1500 + np.argmax(jaxfd.detect(model, X).score[1500:1520])
    of_model, of_x = jax.jit(jax.grad(lambda model, x: jaxfd.score(model, x)[peak], (0, 1)))(model, x)
    chex.assert_tree_all_finite((of_model, of_x))
    nudge = 0.01 * np.asarray(of_x / jnp.abs(of_x).max())
    up, down = (jaxfd.detect(model, X + sign * nudge).score[peak] for sign in (1, -1))
    assert (up - down) / 2 == pytest.approx(float(np.sum(nudge * of_x)), rel=0.05)
    assert up > down


@pytest.mark.parametrize("method", METHODS)
def test_model_is_saved_whole(method, tmp_path):
    jaxfd.save(adapted(method), tmp_path / "model.npz")
    loaded = jaxfd.load(tmp_path / "model.npz")
    assert jax.tree.structure(loaded) == jax.tree.structure(adapted(method))
    chex.assert_trees_all_equal(loaded, adapted(method))
    assert method in repr(loaded)


@pytest.mark.parametrize("method", METHODS)
def test_false_alarm_rate_holds_before_and_after_adapting(method):
    old, new = machine(20_000, seed=3), machine(20_000, seed=4, load=1.6)
    for model, x in ((fitted(method), old), (adapted(method), old), (adapted(method), new)):
        result = jaxfd.detect(model, x)
        assert result.valid.mean() > 0.85
        assert result.alarm.mean() <= 0.02


@pytest.mark.parametrize("method", METHODS)
def test_only_fnr_looks_ahead(method):
    model = fitted(method)
    assert (model.delay > 0) == (method == "fnr")
    final = 2000 - model.delay
    close(jaxfd.detect(model, X[:2000]).score[:final], jaxfd.detect(model, X).score[:final])


def test_an_adapted_model_steps_in_blocks():
    model = adapted("cfan")
    close(in_padded_blocks(model, X, [1, 300, 33]), jaxfd.detect(model, X).score)


class Smooth(Stage):
    """A user's stage whose state is not a window of rows."""

    keep: jax.Array

    def init(self, block):
        return jnp.zeros_like(block[0])

    def step(self, carry, block, count=None):
        def smooth(level, row):
            level = self.keep * level + (1 - self.keep) * row
            return level, level

        levels = jax.lax.scan(smooth, carry, block)[1]
        return levels[-1], levels


def test_a_users_stage_joins_a_chain_and_is_saved(tmp_path):
    model = fitted("linear")
    mine = dataclasses.replace(model, pipeline=Chain((Smooth(jnp.float32(0.5)), *model.pipeline.stages)))
    jaxfd.save(mine, tmp_path / "mine.npz")
    x = X[:2500] - np.asarray(model.centre)
    smooth = np.array(list(itertools.accumulate(x, lambda a, b: (a + b) / 2, initial=0 * x[0])))[1:]
    close(
        jaxfd.detect(jaxfd.load(tmp_path / "mine.npz"), X[:2500]).score,
        reference.run(model.pipeline, smooth)[:, 0],
    )


class Forgetful(Stage):
    def apply(self, x):
        return x[:, 1:] - x[:, :-1]


def test_a_stage_that_understates_its_memory_is_told():
    with pytest.raises(ValueError, match="check its `memory`"):
        Forgetful()(jnp.ones((5, 2)))
