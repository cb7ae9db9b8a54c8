"""Every public jitted function lowers for CUDA and TPU, with products in full float32. It shows nothing of speed.

The sizes here are used nowhere else: JAX would keep a trace that chose an accelerator's formulation.
"""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfd
from jaxfd import dtw, export, flows, isolation, kde, pca, simulate, wavelets
from jaxfd.stream._programs import programs
from tests.signals import METHODS, adapted, fit, fitted, machine

PLATFORMS = ["cuda", "tpu"]
BANK = wavelets.MorletBank(2)
FLOW = flows.CouplingFlow(5, couplings=2, hidden=(3,))
KEY = jax.random.key(0)


def flow(method, *arguments):
    return FLOW.apply(FLOW.init(KEY, method="weights"), *arguments, method=method)


def trained(x):
    return flows.train(flows.CycleFlow(FLOW, (3,)), KEY, x, x, flows.Schedule(steps=3, batch=3)).validation


# Each takes (59, 5). Functions that are best tried together share an entry.
FUNCTIONS = {
    "dtw.distance": lambda x: dtw.distance(x, x[:41], radius=9, normalize="length"),
    "dtw.pairwise": lambda x: dtw.pairwise(x.T),
    "dtw.path": lambda x: tuple(dtw.path(x, x[:41])),
    "dtw.soft_distance": jax.value_and_grad(lambda x: dtw.soft_distance(x, x[:41])),
    "kde.silverman kde.density kde.cdf": lambda x: (
        kde.density(x.T, 0.5),
        kde.cdf(x.T, 0.5),
        kde.silverman(x.T),
    ),
    "kde.quantile": lambda x: kde.quantile(x.T, 0.9),
    "pca.fit pca.statistics": lambda x: pca.statistics(pca.fit(x), x, (2, 3)),
    "pca.statistics of many channels": lambda x: pca.statistics(pca.fit(x.T), x.T, (9, 50)),
    "wavelets.dwt wavelets.idwt": lambda x: wavelets.idwt(*wavelets.dwt(x.T, "db2"), "db2"),
    "wavelets.wavedec wavelets.waverec": lambda x: wavelets.waverec(
        wavelets.wavedec(x.T, "db2", level=2), "db2"
    ),
    "wavelets.cwt": lambda x: wavelets.cwt(x.T, [2, 3], "morl"),
    "wavelets.morlet_cwt wavelets.icwt": lambda x: wavelets.icwt(wavelets.morlet_cwt(x.T, BANK), BANK),
    "wavelets.threshold": lambda x: wavelets.threshold(x, 0.5),
    "wavelets.denoise wavelets.choose_thresholds wavelets.apply_thresholds": lambda x: wavelets.denoise(x.T),
    "wavelets.detail_distances": lambda x: wavelets.detail_distances(x.T),
    "flows.CouplingFlow": lambda x: (flow("log_prob", x), flow("sample", KEY, (3,))),
    "flows.train": trained,
    "isolation.divergence": lambda x: isolation.divergence(x[0], x[:5], x[1], x[5:10]),
    "simulate.trace": lambda x: simulate.trace(simulate.inputs(0.0059)).values,
}


@pytest.fixture
def accelerate(monkeypatch):
    return lambda: monkeypatch.setattr(jax, "default_backend", lambda: "gpu")


def lowered(function, *shape):
    return jax.export.export(jax.jit(function), platforms=PLATFORMS)(jax.ShapeDtypeStruct(shape, jnp.float32))


def products(exported):
    """For each product in the program, whether it is in full precision."""
    assert exported.platforms == tuple(PLATFORMS)
    text = exported.mlir_module()
    assert "xf64>" not in text
    return [line.count("HIGHEST") == 2 for line in re.findall(r"stablehlo\.(?:dot|convolution).*", text)]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_array_functions(name, accelerate):
    accelerate()
    assert all(products(lowered(FUNCTIONS[name], 59, 5)))


def test_no_function_is_left_out():
    public = {f"{m.__name__[6:]}.{name}" for m in (dtw, wavelets) for name in m.__all__ if name.islower()}
    assert public <= set(" ".join(FUNCTIONS).split())


@pytest.mark.parametrize("method", METHODS)
def test_scores(method, accelerate):
    model = fitted(method)
    accelerate()
    assert all(products(lowered(lambda x: jaxfd.score(model, x), 59, 4)))


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_adapted_models_gradients_streams_and_exports(method, accelerate):
    model = fit(machine(6000), "fnr", denoise=True) if method == "fnr" else adapted(method)
    steps, weights = programs(model.pipeline, 4)
    state = steps.init(weights)
    accelerate()
    for program in (
        lowered(jax.grad(lambda x: jnp.nansum(jaxfd.score(model, x))), 61, 4),
        lowered(lambda x: steps._advance(weights, state, x, 100), 2, 61, 4),
        export.score(model, platforms=PLATFORMS),
    ):
        assert all(products(program))


def test_a_plain_product_would_be_caught():
    assert set(products(lowered(lambda x: x @ np.ones((5, 2), np.float32), 59, 5))) == {False}
