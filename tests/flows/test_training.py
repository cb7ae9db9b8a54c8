import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfd import flows


@dataclasses.dataclass(frozen=True)
class Mean:
    """The smallest objective: find the rows' mean."""

    noise = 1

    def init(self, key):
        return {"mean": 0.1 * jax.random.normal(key, (2,))}

    def loss(self, params, rows, noise):
        error = self.validation(params, rows)
        return error, {"error": error, "noise": jnp.mean(noise**2)}

    def validation(self, params, rows):
        return jnp.mean((rows - params["mean"]) ** 2)


SCHEDULE = flows.Schedule(steps=430, rate=0.05, decay=0)
ROWS = np.random.default_rng(0).normal([3, -2], 0.1, (200, 2)).astype("f")
KEY = jax.random.key(0)


def test_it_descends_and_returns_the_curves():
    training = flows.train(Mean(), KEY, ROWS, schedule=SCHEDULE)
    np.testing.assert_allclose(training.params["mean"], [3, -2], atol=0.05)
    assert training.steps == training.best_step == len(training.losses["error"]) == 430
    assert training.losses["error"][-1] < 0.01 * training.losses["error"][0]
    assert training.losses["noise"].mean() == pytest.approx(1, abs=0.05)


def test_rows_past_the_count_are_never_drawn():
    padded = np.where(np.arange(200)[:, None] < 50, ROWS, np.nan).astype("f")
    training = flows.train(Mean(), KEY, padded, schedule=SCHEDULE, count=50)
    np.testing.assert_allclose(training.params["mean"], [3, -2], atol=0.1)


def test_step_zero_is_kept_when_nothing_beats_it_and_the_run_stops():
    training = flows.train(Mean(), KEY, ROWS, -ROWS, SCHEDULE)
    assert (training.best_step, training.steps) == (0, SCHEDULE.patience * SCHEDULE.every)
    assert np.abs(training.params["mean"]).max() < 0.5
    assert np.isnan(training.losses["error"][200:]).all()


def test_progress_changes_nothing():
    calls = []
    watched = flows.train(Mean(), KEY, ROWS, schedule=SCHEDULE, progress=lambda *call: calls.append(call))
    chex.assert_trees_all_equal(watched, flows.train(Mean(), KEY, ROWS, schedule=SCHEDULE))
    assert calls == [(200, 430), (400, 430), (430, 430)]


def test_vmap_over_seeds_and_machines_equals_a_loop_and_marks_divergence():
    keys, machines = jax.random.split(KEY, 3), np.stack([ROWS, 2 * ROWS, np.inf * ROWS])
    together = jax.jit(jax.vmap(lambda key, rows: flows.train(Mean(), key, rows, schedule=SCHEDULE)))(
        keys, machines
    )
    for i in range(2):
        alone = flows.train(Mean(), keys[i], machines[i], schedule=SCHEDULE)
        np.testing.assert_allclose(together.params["mean"][i], alone.params["mean"], atol=1e-4)
    assert together.diverged.tolist() == [False, False, True]
    assert np.isnan(together.params["mean"][2]).all()
    with pytest.raises(FloatingPointError, match="diverged"):
        flows.train(Mean(), KEY, machines[2], schedule=SCHEDULE)


def test_each_side_of_the_adversarial_loss_moves_only_its_own_weights():
    objective = flows.CycleFlow(flows.CouplingFlow(2, context=1, couplings=2, hidden=(4,)), (4,))
    rows = np.random.default_rng(0).normal(size=(16, 5)).astype("f")

    @jax.jit
    def sizes(key):
        jacobian = jax.jacrev(lambda params: objective.loss(params, rows[:, :3], rows[:, 3:])[1])(
            objective.init(key)
        )
        return {
            (term, side): sum(jnp.abs(leaf).sum() for leaf in jax.tree.leaves(gradient))
            for term, sides in jacobian.items()
            for side, gradient in sides.items()
        }

    moved = {pair for pair, size in sizes(KEY).items() if size > 0}
    assert moved == {("likelihood", "flow"), ("adversarial", "flow"), ("discriminators", "discriminators")}


def test_a_checkpoint_is_the_moving_average_of_the_weights():
    # Adam's first step moves each weight by the rate, and the average by a tenth of that.
    training = flows.train(Mean(), KEY, ROWS, schedule=flows.Schedule(steps=1, rate=1, decay=0, average=0.9))
    start = Mean().init(jax.random.split(KEY)[0])["mean"]
    np.testing.assert_allclose(training.params["mean"] - start, [0.1, -0.1], atol=1e-4)
