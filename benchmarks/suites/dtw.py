"""Dynamic time warping with the squared cost, which every peer has. The peers are float64 only."""

import functools
import os
from typing import Any

import numpy as np

from benchmarks.harness import Call, Cases, Job
from jaxfd import dtw
from jaxfd.device import by_platform
from jaxfd.reference import dtw as reference


def cases(quick: bool) -> Cases:
    for n in [100, 1000] if quick else [100, 1000, 4999, 20000]:
        yield f"distance {n}", functools.partial(_distance, n, "float32")
    for n in [1000] if quick else [100, 1000, 4999]:
        yield f"distance {n} float64", functools.partial(_distance, n, "float64")
    yield "distance 4999 radius 250", functools.partial(_distance, 4999, "float32", 250)
    for count, n in [(100, 64)] if quick else [(100, 64), (26, 257), (8, 1000)]:
        for dtype, suffix in [("float32", ""), ("float64", " float64")]:
            yield f"pairwise {count} x {count} of {n}{suffix}", functools.partial(_pairwise, count, n, dtype)


def _signals(count: int, n: int, dtype: str) -> np.ndarray:
    """Noisy waves that differ in phase and pace."""
    rng = np.random.default_rng(0)
    phase, cycles = rng.uniform(0, 2 * np.pi, (count, 1)), rng.uniform(4, 6, (count, 1))
    waves = np.sin(phase + 2 * np.pi * cycles * np.linspace(0, 1, n))
    return (waves + 0.3 * rng.normal(size=(count, n))).astype(dtype)


def _cores() -> int:
    return int(os.environ.get("OMP_NUM_THREADS", "1"))


def _distance(n: int, dtype: str, radius: int | None = None) -> Job:
    pair = _signals(2, n, dtype)
    a, b = pair.astype(float)

    def tsdistances() -> Call:
        from tsdistances import dtw_distance

        band = 1.0 if radius is None else (radius - 0.5) / n  # It rounds the share up, and aeon down.
        return lambda: dtw_distance(a, b, band, par=_cores() > 1)

    def aeon() -> Call:
        from aeon.distances import dtw_distance

        return lambda: dtw_distance(a, b, None if radius is None else (radius + 0.5) / n)

    def dtaidistance() -> Call:
        from dtaidistance.dtw import distance_fast

        return lambda: (
            distance_fast(a, b, window=None if radius is None else radius + 1, use_pruning=True) ** 2
        )

    return Job(
        functools.partial(dtw.distance, cost="squared", radius=radius),
        tuple(pair),
        {f"{peer.__name__} float64": peer for peer in (tsdistances, aeon, dtaidistance)},
        lambda: reference.distance(a, b, cost="squared", radius=radius),
        goal=1 if n <= 100 else 8 if radius is None else 2,
        x64=dtype == "float64",
    )


def _pairwise(count: int, n: int, dtype: str) -> Job:
    signals = _signals(2 * count, n, dtype)
    both = signals.astype(float)
    xs, ys = np.split(both, 2)

    def tsdistances() -> Call:
        from tsdistances import dtw_distance

        return lambda: dtw_distance(xs, ys, par=_cores() > 1)

    def aeon() -> Call:
        from aeon.distances import dtw_pairwise_distance

        return lambda: dtw_pairwise_distance(xs, ys, n_jobs=_cores())

    def dtaidistance() -> Call:
        from dtaidistance.dtw import distance_matrix_fast

        options: dict[str, Any] = {"compact": True, "use_pruning": True, "parallel": _cores() > 1}
        block = ((0, count), (count, 2 * count))
        return lambda: np.reshape(distance_matrix_fast(both, block=block, **options), (count, count)) ** 2

    return Job(
        functools.partial(dtw.pairwise, cost="squared"),
        tuple(np.split(signals, 2)),
        {f"{peer.__name__} float64": peer for peer in (tsdistances, aeon, dtaidistance)},
        lambda: reference.pairwise(xs, ys, cost="squared"),
        goal=8,
        x64=dtype == "float64",
        sharded=by_platform(cpu=(), accelerator=(0,)),  # On a CPU, a plain call uses every core.
    )
