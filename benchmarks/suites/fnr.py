"""The whole `fnr` chain on the simulated drive, from NumPy rows to scores, beside its NumPy reference."""

import functools

import numpy as np

import jaxfd
from benchmarks.harness import Cases, Job
from jaxfd import simulate
from jaxfd.reference import detector


def cases(quick: bool) -> Cases:
    for seconds in [12] if quick else [12, 120]:
        yield f"detect {seconds} s x 7", functools.partial(_detect, seconds, False)
    if not quick:
        yield "detect 12 s x 7, denoised", functools.partial(_detect, 12, True)
    yield "fit 4 s x 7", lambda: Job(functools.partial(jaxfd.fit, _healthy(), "fnr"))


@functools.cache
def _healthy() -> np.ndarray:
    return np.asarray(simulate.run(4.0).values, np.float32)


def _detect(seconds: int, denoise: bool) -> Job:
    model, x = jaxfd.fit(_healthy(), "fnr", denoise=denoise), np.tile(_healthy(), (seconds // 4, 1))
    return Job(
        lambda: jaxfd.detect(model, x).score,
        peers={
            f"NumPy reference {dtype.__name__}": lambda dtype=dtype: lambda: detector.score(model, x, dtype)
            for dtype in (np.float32, np.float64)
        },
        reference=lambda: detector.score(model, x),
        goal=5,
    )
