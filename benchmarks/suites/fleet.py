"""A fleet against a loop over the NumPy reference, and all devices against one. Give `--cores 2` for the latter."""

import functools

import jax
import numpy as np

import jaxfd
from benchmarks.harness import Cases, Job
from jaxfd import fleet, sharding, simulate
from jaxfd.methods import blas
from jaxfd.reference import detector as reference
from jaxfd.reference import fitting

# The reference gains as much from one BLAS thread as we do.
FITS = {"linear": blas.one_thread()(fitting.linear), "deep-pca": blas.one_thread()(fitting.deep_pca)}
HEALTHY, SCORED = 4000, 50_000  # 0.4 s and 5 s of the drive.


def cases(quick: bool) -> Cases:
    machines, few = (16, 16) if quick else (256, 32)
    for method in FITS:
        yield f"{few} {method} models fit {HEALTHY:,} × 7", functools.partial(fitting_only, method, few)
        yield f"{few} {method} models detect {SCORED:,} × 7", functools.partial(detecting, method, few)
        yield f"{machines} {method} models fit and detect", functools.partial(both, method, machines)
    if (count := jax.device_count()) > 1:
        yield f"{few} linear models score on {count} devices", functools.partial(shared_fleet, few)
        yield f"linear score 2,000,000 × 7 on {count} devices", long_recording


@functools.cache
def drive(seed: int) -> np.ndarray:
    return simulate.run(8.0, "dynamic", seed=seed).values.astype(np.float32)


def recordings(machines: int, rows: int, seed: int) -> list[np.ndarray]:
    return [drive(seed)[100 * i : 100 * i + rows] for i in range(machines)]


@functools.cache
def fitted(method: str, machines: int) -> fleet.Fleet:
    return fleet.fit(recordings(machines, HEALTHY, 0), method)


def fitting_only(method: str, machines: int) -> Job:
    healthy = recordings(machines, HEALTHY, 0)
    return Job(
        lambda: fleet.fit(healthy, method).stacked,
        peers={"NumPy loop f64": lambda: lambda: [FITS[method](x) for x in healthy]},
        goal=3,
    )


def detecting(method: str, machines: int) -> Job:
    models, fresh = fitted(method, machines), recordings(machines, SCORED, 1)
    on_host = jax.device_get(list(models))

    def loop(dtype: type) -> list[np.ndarray]:
        return [reference.score(model, x, dtype) for model, x in zip(on_host, fresh, strict=True)]

    return Job(
        lambda: [result.score for result in fleet.detect(models, fresh, jax.devices())],
        peers={"NumPy loop f32": lambda: lambda: loop(np.float32)},
        reference=lambda: loop(np.float64),
        goal=3,
    )


def both(method: str, machines: int) -> Job:
    healthy, fresh = recordings(machines, HEALTHY, 0), recordings(machines, SCORED, 1)

    def loop() -> list[np.ndarray]:
        return [reference.score(FITS[method](h), x, np.float32) for h, x in zip(healthy, fresh, strict=True)]

    return Job(
        lambda: [result.score for result in fleet.detect(fleet.fit(healthy, method), fresh, jax.devices())],
        peers={"NumPy loop f64, f32": lambda: loop},
        goal=3,
    )


def shared_fleet(machines: int) -> Job:
    return _against_one_device(
        functools.partial(fleet.score, fitted("linear", machines)), np.stack(recordings(machines, SCORED, 1))
    )


def long_recording() -> Job:
    model, x = jaxfd.fit(drive(0), "linear"), np.resize(drive(1), (2_000_000, 7))
    return _against_one_device(functools.partial(sharding.score, model), x, lambda x: jaxfd.score(model, x))


def _against_one_device(score, x: np.ndarray, alone=None) -> Job:
    """Each contender's input already lies on its devices."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("devices",))
    shared, whole = jax.device_put(x, jax.NamedSharding(mesh, jax.P("devices"))), jax.device_put(x)
    one = functools.partial(alone or score, whole)
    return Job(
        lambda: score(shared, jax.devices()),
        peers={"one device": lambda: one},
        reference=one,
        goal=0.85 * jax.device_count(),
    )
