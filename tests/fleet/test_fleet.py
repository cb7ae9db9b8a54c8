"""A fleet gives the results of a loop over its machines."""

import dataclasses
import functools
import threading

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfd
from jaxfd import fleet, flows
from jaxfd.fleet import Fleet, _training
from jaxfd.methods.linear import Linear
from jaxfd.reference import detector as reference
from jaxfd.sharding import batch
from jaxfd.stages import Flow
from tests import signals
from tests.signals import machine

close = functools.partial(np.testing.assert_allclose, rtol=5e-3, atol=5e-3)
NOISE = np.random.default_rng(0).normal(size=(600, 4))
HEALTHY = [machine(6000), NOISE, [machine(700, 1), machine(500, 2)]]
FRESH = [machine(2000, 3), NOISE[:300] * 1.2, machine(1100, 4)]
FRESH[0][900:920, 0] += 4
for x in FRESH:
    x[200, 1] = np.nan


@functools.cache
def linear():
    return fleet.fit(HEALTHY, "linear")


def assert_scores_as_a_loop(machines, devices=None):
    results = fleet.detect(machines, FRESH[: len(machines)], devices)
    for model, x, result in zip(machines, FRESH, results, strict=False):
        close(result.score, reference.score(model, x))
    return results


def test_machines_with_different_lags_windows_and_lengths():
    chex.assert_trees_all_equal(list(linear()), [jaxfd.fit(x, "linear") for x in HEALTHY])
    assert len({float(model.notes["lags"]) for model in linear()}) > 1
    assert len({model.pipeline.stages[-1].windows for model in linear()}) > 1
    results = assert_scores_as_a_loop(linear(), jax.devices())
    events = jaxfd.detect(linear()[0], FRESH[0]).events
    assert [(e.start, e.stop, e.channels) for e in results[0].events] == [
        (e.start, e.stop, e.channels) for e in events
    ]


@pytest.mark.slow
def test_one_long_recording_among_short_ones(monkeypatch):
    monkeypatch.setattr(batch, "SMALL", 0)
    machines, runs = Fleet([*linear()] * 3), [NOISE[:rows] for rows in (1, 50, 100, 40)] * 2
    runs.insert(4, machine(9000))
    for model, x, result in zip(machines, runs, fleet.detect(machines, runs), strict=True):
        close(result.score, reference.score(model, x))


def test_machines_are_scored_in_groups(monkeypatch):
    monkeypatch.setattr(batch, "CPU_VALUES", 1)
    assert_scores_as_a_loop(linear(), jax.devices())


def test_a_gap_in_time_restarts_the_windows():
    time = np.arange(2000) + 500.0 * (np.arange(2000) > 1000)
    run = jaxfd.Recording(FRESH[0], time=time, rate=1.0)
    score = fleet.detect(linear(), [run, *FRESH[1:]], jax.devices())[0].score
    assert np.isnan(score[1001])
    close(score, jaxfd.detect(linear()[0], run).score)


def test_only_some_machines_adapt():
    new = machine(800, 5, load=1.6)
    adapted = fleet.adapt(linear(), [new, None, None])
    chex.assert_trees_all_equal(list(adapted), [jaxfd.adapt(linear()[0], new), *linear()[1:]])
    assert_scores_as_a_loop(adapted)


def test_machines_with_different_statistics():
    machines = fleet.fit(HEALTHY, "deep-pca", contribution=0.6)
    assert len({model.pipeline.stages[1].names for model in machines}) > 1
    assert_scores_as_a_loop(machines)


def test_couplings_kept_and_dropped():
    machines = Fleet([signals.fitted("cfan"), signals.fit(NOISE, "cfan")])
    assert [any(isinstance(s, Flow) for s in model.pipeline.stages) for model in machines] == [True, False]
    assert_scores_as_a_loop(machines)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cfan", "vae", "cfan-paper", "fnr", "pca"])
def test_many_seeds(method):
    options, healthy = (
        signals.quick(method),
        [machine(6000)] * 2 + [machine(6000 if method == "fnr" else 900)],
    )
    machines = fleet.fit(healthy, method, seed=[1, 0, 0], devices=jax.devices(), **options)
    other, same = (reference.score(model, FRESH[0]) for model in machines[:2])
    close(same, reference.score(signals.fitted(method), FRESH[0]))
    assert np.allclose(same, other, equal_nan=True) == (not options)
    if method != "cfan":
        assert_scores_as_a_loop(fleet.adapt(machines, [machine(3000, 1, 1.6)] * 3), jax.devices())


@pytest.mark.slow
def test_score_is_pure_and_the_stack_vmaps():
    x = jnp.stack([x[:300] for x in FRESH]).astype("float32")
    expected = [reference.score(model, own) for model, own in zip(linear(), np.asarray(x), strict=True)]
    close(jax.jit(lambda x: fleet.score(linear(), x, jax.devices()))(x), expected)
    close(jax.vmap(jaxfd.score)(linear().stacked, x), expected)


@pytest.mark.slow
def test_gradients_are_those_of_each_machine():
    x = jnp.stack([x[:300] for x in FRESH]).astype("float32")
    together = jax.grad(lambda x: jnp.nansum(fleet.score(linear(), x)))(x)
    close(together[1], jax.grad(lambda x: jnp.nansum(jaxfd.score(linear()[1], x)))(x[1]))


@dataclasses.dataclass(frozen=True)
class Mean:
    noise = 0

    def init(self, key):
        return jnp.zeros(1)

    def loss(self, params, rows, noise):
        return self.validation(params, rows), {}

    def validation(self, params, rows):
        return jnp.mean((rows - params[None]) ** 2)


class Twice(Linear):
    """A user's method that trains twice."""

    name = "twice"

    def fit(self, task):
        rows = np.float32(task.runs[0][:100, :1])
        first = flows.train(Mean(), jax.random.key(task.seed), rows, schedule=flows.Schedule(20))
        second = flows.train(
            Mean(), jax.random.key(1), rows + 99 * first.params[0], schedule=flows.Schedule(20)
        )
        fitted = super().fit(task)
        return fitted._replace(notes={**fitted.notes, "mean": second.params})


@pytest.mark.parametrize("platform", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
def test_a_users_method_trains_in_several_calls(platform, monkeypatch):
    expected = [jaxfd.fit(NOISE, "twice", seed=seed).notes["mean"] for seed in range(4)]
    monkeypatch.setattr(_training, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(
        batch, "by_platform", lambda cpu, accelerator: cpu if platform == "cpu" else accelerator
    )
    devices = jax.devices()[:1] if platform == "cpu" else jax.devices()[1:]
    machines = fleet.fit([NOISE] * 4, "twice", seed=range(4), devices=devices)
    np.testing.assert_allclose([model.notes["mean"] for model in machines], expected, rtol=1e-4)
    assert len(np.unique(expected)) == 4


def test_progress_counts_machines():
    calls = []
    fleet.fit(np.stack([NOISE, NOISE]), "linear", progress=lambda *counts: calls.append(counts))
    assert calls == [(1, 2), (2, 2)]


def test_a_bad_machine_is_named_and_ends_the_fits_that_wait():
    threads = threading.active_count()
    with pytest.raises(ValueError, match="machine 1: fitting 4 channels needs at least"):
        fleet.fit([machine(2000), NOISE[:5]])
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fleet.fit(NOISE, "linear"), "an entry for each machine"),
        (lambda: fleet.fit([], "linear"), "an entry for each machine"),
        (lambda: fleet.fit([NOISE], "linear", seed=[1, 2]), "one seed"),
        (lambda: fleet.fit([NOISE, NOISE[:, :3]], "linear"), "same number of channels"),
        (lambda: fleet.detect(linear(), FRESH[:2]), "each of the 3 machines"),
        (lambda: fleet.detect(linear(), [NOISE, NOISE, NOISE[:, :2]]), "machine 2: "),
        (lambda: fleet.detect(list(linear()), FRESH), "expected a Fleet"),
        (lambda: fleet.detect(linear(), FRESH, devices=2), "list of different devices"),
        (lambda: fleet.score(linear(), FRESH), "fleet.detect takes"),
        (lambda: Fleet([]), "one or more models"),
        (lambda: Fleet([linear()[0], signals.fitted("pca")]), "one method"),
        (lambda: fleet.fit([machine(6000), NOISE], "fnr"), "give `octaves`"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()
