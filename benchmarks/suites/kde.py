"""The 0.98 control limit of a chi-squared statistic, from its sample. The peers are float64 only."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import optimize, stats

from benchmarks.harness import Call, Cases, Job
from jaxfd import kde
from jaxfd.reference import kde as reference

LEVEL = 0.98


def cases(quick: bool) -> Cases:
    for n in [10_000] if quick else [10_000, 99_991, 1_000_000]:
        yield f"limit {n}", functools.partial(_limit, (n,), "float32")
        yield f"limit {n} float64", functools.partial(_limit, (n,), "float64")
    yield "limit 8 x 50000", functools.partial(_limit, (8, 50_000), "float32")
    if not quick:
        yield "limit 1000000 bandwidth given", functools.partial(_limit, (1_000_000,), "float32", 0.1)


def _limit(shape: tuple[int, ...], dtype: str, bandwidth: float | None = None) -> Job:
    """Without a bandwidth, every contender finds its own by Silverman's robust rule."""
    sample = np.random.default_rng(0).chisquare(3, shape).astype(dtype)
    wide = sample.astype(float)

    def on_each(limit: Callable[[np.ndarray], float]) -> Call:
        if wide.ndim == 1:
            return lambda: limit(wide)
        pool = ThreadPoolExecutor(int(os.environ.get("OMP_NUM_THREADS", "1")))
        return lambda: np.array(list(pool.map(limit, wide)))

    def kdepy() -> Call:
        from KDEpy import FFTKDE

        def limit(values: np.ndarray) -> float:
            grid, density = FFTKDE(bw=bandwidth or "silverman").fit(values).evaluate(1024)
            mass = density.cumsum()
            return float(np.interp(LEVEL * mass[-1], mass - density / 2, grid))

        return on_each(limit)

    def scipy_limit(values: np.ndarray) -> float:
        h = bandwidth or reference.silverman(values)
        estimate, near = stats.gaussian_kde(values, h / values.std(ddof=1)), np.quantile(values, LEVEL)
        return optimize.brentq(
            lambda x: estimate.integrate_box_1d(-np.inf, x) - LEVEL, near - 3 * h, near + 3 * h, xtol=1e-6
        )

    return Job(
        functools.partial(kde.quantile, q=LEVEL, bandwidth=bandwidth),
        (sample,),
        {"KDEpy float64": kdepy, "SciPy float64": lambda: on_each(scipy_limit)},
        lambda: np.apply_along_axis(reference.quantile, -1, wide, LEVEL, bandwidth),
        goal=3,
        x64=dtype == "float64",
        sharded=(0,) if sample.ndim > 1 else (),
    )
