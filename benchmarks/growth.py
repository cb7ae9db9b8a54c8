"""How time and peak memory grow with the input. Each size runs in a process of its own."""

import multiprocessing
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.tables import duration

COLUMNS = ["job", "size", "warm", "input", "peak memory added"]


def _drive(rows: int) -> np.ndarray:
    from benchmarks.suites.detector import drive

    return drive(rows, 1)


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _detecting(method: str) -> Callable:
    import jaxfd
    from benchmarks.suites.detector import fitted

    model = fitted(method)
    return lambda x: jaxfd.detect(model, x).score


def _named(path: str, *args: Any, **options: Any) -> Callable:
    import operator

    import jaxfd

    return lambda x: operator.attrgetter(path)(jaxfd)(x, *args, **options)


def _dtw() -> Callable:
    import jaxfd

    return lambda x: jaxfd.dtw.distance(x[0], x[1])


ROWS = (10**5, 10**6, 10**7)
# Each job: how to make the function, how to make an input of a size, and the sizes. The middle size is the usual one.
JOBS = {
    **{
        f"detect {m}": (lambda m=m: _detecting(m), _drive, ROWS)
        for m in ("cfan", "linear", "fnr", "deep-pca")
    },
    **{
        f"fit {m}": (lambda m=m: _named("fit", m), _drive, (10**4, 10**5, 10**6))
        for m in ("cfan", "linear", "fnr")
    },
    "fit deep-pca": (lambda: _named("fit", "deep-pca"), _drive, ROWS),
    "dtw.distance": (_dtw, lambda n: _noise(2, n), (1000, 10_000, 100_000)),
    "wavedec": (lambda: _named("wavelets.wavedec", "db4", level=6), lambda n: _noise(7, n), ROWS),
    "kde.quantile": (lambda: _named("kde.quantile", 0.98), _noise, ROWS),
}


def run(patterns: list[str], quick: bool) -> Iterator[dict[str, Any]]:
    for job, (_, _, sizes) in JOBS.items():
        if not patterns or any(re.search(pattern, job) for pattern in patterns):
            for size in sizes[: 2 if quick else None]:
                print(job, size, file=sys.stderr)
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    yield pool.apply(_measure, (job, size))


def _measure(job: str, size: int) -> dict[str, Any]:
    """Memory is the rise in the process's peak after a small call, so it includes results and any compilation."""
    import jax

    prepare, make, sizes = JOBS[job]
    function = prepare()
    jax.block_until_ready(function(make(sizes[0] // 2)))
    x = make(size)
    before, times = _restart_peak(), []
    for _ in range(3):
        start = time.perf_counter()
        jax.block_until_ready(function(x))
        times.append(time.perf_counter() - start)
    return {"job": job, "size": size, "seconds": min(times), "input": x.nbytes, "memory": _peak() - before}


def _restart_peak() -> int:
    if sys.platform == "linux":
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
    return _peak()


def _peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def cells(row: dict[str, Any]) -> list[str]:
    megabytes = [f"{row[key] / 1e6:,.1f} MB" for key in ("input", "memory")]
    return [row["job"], f"{row['size']:,}", duration(row["seconds"]), *megabytes]
