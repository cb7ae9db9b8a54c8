"""Scoring with `linear` and `cfan`, jitted and from NumPy, on the simulated drive."""

import functools

import jax
import numpy as np

import jaxfd
from benchmarks.harness import Cases, Job
from jaxfd import simulate
from jaxfd.reference import detector as reference


def cases(quick: bool) -> Cases:
    for method in ("linear", "cfan"):
        for rows in [1000, 100_000] if quick else [1000, 100_000, 1_000_003]:
            yield f"{method} score {rows:,} × 7", functools.partial(scoring, method, rows, jitted=True)
            yield f"{method} detect {rows:,} × 7", functools.partial(scoring, method, rows, jitted=False)
    yield "linear score 100,000 × 52", wide


@functools.cache
def drive(rows: int, seed: int) -> np.ndarray:
    run = simulate.run(min(rows / 1e4, 10), "dynamic", seed=seed).values
    return np.resize(run, (rows, run.shape[1])).astype(np.float32)


@functools.cache
def fitted(method: str) -> jaxfd.Model:
    return jaxfd.fit(drive(30_000, 0), method)


def scoring(method: str, rows: int, jitted: bool) -> Job:
    return _job(fitted(method), drive(rows, 1), jitted)


def wide() -> Job:
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(100_002, 52))
    x = ((noise[2:] + 0.8 * noise[1:-1] + 0.3 * noise[:-2]) @ rng.normal(size=(52, 52))).astype(np.float32)
    return _job(jaxfd.fit(x[:20_000], "linear"), x, jitted=True)


def _job(model: jaxfd.Model, x: np.ndarray, jitted: bool) -> Job:
    on_host = jax.tree.map(np.asarray, model)
    return Job(
        functools.partial(jaxfd.score, model) if jitted else lambda: jaxfd.detect(model, x).score,
        (x,) if jitted else (),
        {"NumPy f32": lambda: lambda: reference.score(on_host, x, np.float32)},
        reference=lambda: reference.score(on_host, x),
        goal=2 if jitted or len(x) > 1000 else 1,
    )
