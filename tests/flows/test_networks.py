import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization
from scipy import stats

from jaxfd import coupling
from jaxfd.flows import CouplingFlow, CycleFlow
from jaxfd.reference import cfan as reference

FLOWS = [
    CouplingFlow(1, context=2, hidden=(8,)),
    CouplingFlow(2, hidden=(8, 8), couplings=2),
    CouplingFlow(7, context=3, hidden=(8,), couplings=3, squash="sigmoid"),
]


def drawn(flow, rows):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: flow.init(jax.random.key(0), method="weights"))
    params = jax.tree.map(lambda leaf: 0.3 * rng.normal(size=leaf.shape).astype("f"), shapes)
    x, context = (rng.normal(size=(*rows, width)).astype("f") for width in (flow.features, flow.context))
    return params, x, context


@pytest.mark.parametrize("flow", FLOWS)
def test_round_trip_and_log_determinant(flow):
    @jax.jit
    def both_ways(params, x, context):
        z, log_det = flow.apply(params, x, context)
        jacobian = jax.vmap(jax.jacfwd(lambda x, c: flow.apply(params, x, c)[0]))(x, context)
        return z, log_det, flow.apply(params, z, context, method="inverse"), jacobian

    params, x, context = drawn(flow, (9,))
    z, log_det, (back, back_log_det), jacobian = both_ways(params, x, context)
    assert np.all(np.abs(z - x).max(axis=0) > 0.01)
    np.testing.assert_allclose(back, x, atol=1e-4)
    np.testing.assert_allclose(log_det, np.linalg.slogdet(jacobian)[1], atol=1e-4)
    np.testing.assert_allclose(back_log_det, -log_det, atol=1e-4)


@pytest.mark.parametrize(("cores", "hidden"), [(1, 8), (1, 96), (2, 24)])
def test_a_large_batch_of_any_shape_equals_the_reference(cores, hidden, monkeypatch):
    monkeypatch.setattr(coupling, "cores", lambda: cores)
    flow = CouplingFlow(5, context=2, hidden=(hidden, hidden))
    params, x, context = drawn(flow, (3, 5701))
    z, log_det = reference.couplings(
        flow.apply(params, method="weights"), x.reshape(-1, 5).astype(float), context.reshape(-1, 2)
    )
    log_prob = jax.jit(functools.partial(flow.apply, method="log_prob"))(params, x, context)
    np.testing.assert_allclose(log_prob.ravel(), stats.norm.logpdf(z).sum(axis=1) + log_det, rtol=1e-4)


def test_the_density_integrates_to_one_and_describes_the_samples():
    flow = FLOWS[1]
    params, *_ = drawn(flow, (1,))
    grid = np.stack(np.meshgrid(*2 * [np.arange(-15, 15, 0.1)]), axis=-1)
    mass = np.exp(jax.jit(functools.partial(flow.apply, method="log_prob"))(params, grid)) * 0.01
    draws = jax.jit(lambda key: flow.apply(params, key, (20_000,), method="sample"))(jax.random.key(1))
    assert mass.sum() == pytest.approx(1, abs=2e-3)
    np.testing.assert_allclose(draws.mean(axis=0), np.tensordot(mass, grid, 2), atol=0.05)


def test_a_new_flow_is_the_identity():
    flow, x = CouplingFlow(3, hidden=(4,)), jnp.arange(6.0).reshape(2, 3)
    z, log_det = jax.jit(lambda x: flow.init_with_output(jax.random.key(0), x)[0])(x)
    np.testing.assert_array_equal(z, x)
    np.testing.assert_array_equal(log_det, 0)


def test_a_missing_context_is_named():
    params, x, _ = drawn(FLOWS[0], (2,))
    with pytest.raises(ValueError, match="a context of 2"):
        FLOWS[0].apply(params, x)


def test_params_that_flax_would_let_through_are_refused():
    x, flow = np.ones((3, 4), np.float32), CouplingFlow(4, hidden=(2,))
    deeper = jax.eval_shape(CouplingFlow(4, hidden=(2, 2)).init, jax.random.key(0), x)
    with pytest.raises(ValueError, match="2 layers, got a tuple of 3"):
        flow.apply(deeper, x)
    params = jax.eval_shape(flow.init, jax.random.key(0), x)
    with pytest.raises(ValueError, match="from_bytes"):
        flow.apply(serialization.to_state_dict(params), x)


def test_sizes_may_be_lists():
    given = CycleFlow(CouplingFlow(4, hidden=[8, 8]), [4])
    assert {given} == {CycleFlow(CouplingFlow(4, hidden=(8, 8)), (4,))}
