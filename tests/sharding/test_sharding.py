"""Several devices give the results of one."""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import jaxfd
from jaxfd import flows, sharding, simulate
from jaxfd.reference import detector as reference
from jaxfd.stages import Chain, Stage
from tests import signals
from tests.signals import METHODS, adapted, fitted, machine

close = functools.partial(np.testing.assert_allclose, rtol=5e-3, atol=5e-3)
X = machine(5001, seed=2).astype(np.float32)
X[2300:2700, 0] += 1
X[100, 1] = np.nan


def methods(*quick):
    return [m if m in quick else pytest.param(m, marks=pytest.mark.slow) for m in METHODS]


@pytest.mark.parametrize("method", methods("linear"))
def test_a_recording_cut_in_time(method):
    close(sharding.score(fitted(method), jnp.asarray(X)), reference.score(fitted(method), X))


@pytest.mark.parametrize("method", methods("fnr"))
def test_detect_at_any_length(method):
    for rows in (5001, 4999, 4200):
        close(sharding.detect(fitted(method), X[:rows]).score, reference.score(fitted(method), X[:rows]))


def test_a_recording_shorter_than_the_overlap():
    for rows in (700, 40, 1):
        close(sharding.detect(fitted("linear"), X[:rows]).score, reference.score(fitted("linear"), X[:rows]))


@pytest.mark.slow
def test_denoising_keeps_its_grid():
    model = signals.fit(machine(6000), "fnr", denoise=True)
    close(sharding.score(model, jnp.asarray(X)), reference.score(model, X))


@pytest.mark.slow
def test_gradients_cross_the_cut():
    model, x = fitted("linear"), jnp.asarray(X)
    gradient = jax.grad(lambda x: sharding.score(model, x)[2502])(x)
    assert np.any(gradient[:2500])
    close(gradient, jax.grad(lambda x: jaxfd.score(model, x)[2502])(x))


@pytest.mark.parametrize("method", methods("pca"))
def test_score_inside_a_users_shard_map(method):
    model, mesh, split = adapted(method), jax.make_mesh((2,), ("runs",)), PartitionSpec("runs")
    x = jax.device_put(X[:5000], NamedSharding(mesh, split))
    score = jax.shard_map(jaxfd.score, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split)
    close(
        jax.jit(score)(model, x),
        np.concatenate([reference.score(model, half) for half in np.split(X[:5000], 2)]),
    )


def trained(seed, rows):
    objective = flows.CycleFlow(flows.CouplingFlow(4, hidden=(4,), couplings=2), (4,))
    return flows.train(
        objective, jax.random.key(seed), rows, rows, flows.Schedule(steps=20, every=10)
    ).validation


def simulated(seed, rows):
    inputs = simulate.inputs(0.001)
    return simulate.trace(inputs._replace(load=inputs.load + 100 * rows[0, 0]), seed).torque


@pytest.mark.slow
@pytest.mark.parametrize("job", [trained, simulated])
@pytest.mark.parametrize("axes", [(0, None), (None, 0)])
def test_each_device_of_a_users_shard_map_works_alone(job, axes):
    batch = (np.arange(2), X[200:400].reshape(2, 100, 4))
    args = [arg[1] if axis is None else arg for arg, axis in zip(batch, axes, strict=True)]
    specs = tuple(PartitionSpec() if axis is None else PartitionSpec("runs") for axis in axes)
    mesh, each = jax.sharding.Mesh(jax.devices()[:2], ("runs",)), jax.vmap(job, axes)
    shared = jax.shard_map(each, mesh=mesh, in_specs=specs, out_specs=PartitionSpec("runs"))
    close(jax.jit(shared)(*args), jax.jit(each)(*args))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["cfan", "vae"])
def test_data_parallel_training_takes_the_steps_of_one_device(method):
    model = sharding.fit(machine(6000), method, **signals.quick(method))
    close(model.notes["validation"], fitted(method).notes["validation"], rtol=0.02)


@pytest.mark.slow
def test_a_batch_that_the_devices_cannot_share():
    with pytest.raises(ValueError, match="multiple of the 2 devices, got 33"):
        sharding.fit(machine(2000), batch=33)


@dataclasses.dataclass(frozen=True)
class Mean:
    noise = 1

    def init(self, key):
        return jnp.zeros(4)

    def loss(self, params, rows, noise):
        error = self.validation(params, rows + noise)
        return error, {"error": error}

    def validation(self, params, rows):
        return jnp.mean((rows - params[None]) ** 2)


def test_any_objective_trains_data_parallel():
    arguments = jax.random.key(0), X[200:], None, flows.Schedule(50, rate=0.1)
    one, two = (flows.train(objective, *arguments) for objective in (Mean(), sharding.DataParallel(Mean())))
    chex.assert_trees_all_close((two.params, two.losses), (one.params, one.losses), rtol=1e-4, atol=1e-5)


class Recursive(Stage):
    def init(self, block):
        return block[0]


def test_a_stage_that_states_no_memory_is_refused():
    model = fitted("linear")
    mine = dataclasses.replace(model, pipeline=Chain((Recursive(), *model.pipeline.stages)))
    with pytest.raises(ValueError, match="Recursive carries state but states no memory"):
        sharding.detect(mine, X)
