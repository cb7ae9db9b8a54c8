"""Wavelet transforms beside PyWavelets, jaxwt, ssqueezepy and fCWT; denoising beside its reference.

Rows named `batch` give every core to both sides: the rows are sharded for us, and go to a pool of threads for
a peer that has none of its own.

ssqueezepy and fCWT sample a Morlet wavelet of their own, so they do the same amount of work but their numbers
differ from PyWavelets'. Those marked `circular` also wrap the signal round instead of padding it. fCWT runs
without FFTW's measured plans, which it keeps in files.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import pywt

from benchmarks.harness import Call, Cases, Job
from jaxfd import wavelets
from jaxfd.reference import wavelets as reference

WAVELET, LEVEL, MORLET = "db4", 6, "cmor1.5-1.0"


def cases(quick: bool) -> Cases:
    lengths = [8000, 100_003] if quick else [8000, 8191, 100_003, 1_000_000]
    shapes = [((7, n), "float32") for n in lengths] + [((7, 100_003), "float64")]
    for name, job in [("wavedec", _wavedec), ("waverec", _waverec)]:
        for shape, dtype in shapes:
            yield f"{name} {shape[0]}×{shape[1]} {dtype}", functools.partial(job, shape, dtype)
        yield f"{name} batch 16×100003 float32", functools.partial(job, (16, 100_003), "float32", batch=True)
    sizes = [(8000, 32), (60_001, 64)] + ([] if quick else [(8191, 128), (500_000, 32), (500_000, 128)])
    for n, count in sizes:
        yield f"cwt {n}×{count} scales float32", functools.partial(_cwt, (n,), count, "float32")
    yield "cwt 8000×32 scales float64", functools.partial(_cwt, (8000,), 32, "float64")
    yield "cwt batch 8×8000×32 scales float32", functools.partial(_cwt, (8, 8000), 32, "float32")
    yield "denoise 7×100003 float32", functools.partial(_denoise, (7, 100_003))


def _noise(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def _threaded(function: Callable[[Any], Any], data: Any, batch: bool) -> Call:
    cores = jax.device_count() if batch and jax.default_backend() == "cpu" else 1
    if cores == 1:
        return functools.partial(function, data)
    pool = ThreadPoolExecutor(cores)
    parts = [jax.tree.map(lambda a, k=k: np.array_split(a, cores)[k], data) for k in range(cores)]
    return lambda: list(pool.map(function, parts))


def _jaxwt(name: str, data: Any, **options: Any) -> Call:
    import jaxwt

    function = jax.jit(lambda data: getattr(jaxwt, name)(data, WAVELET, **options))
    return functools.partial(function, jax.device_put(data))


def _wavedec(shape: tuple[int, int], dtype: str, batch: bool = False) -> Job:
    x = _noise(shape, dtype)
    peer = functools.partial(pywt.wavedec, wavelet=WAVELET, level=LEVEL)
    return Job(
        functools.partial(wavelets.wavedec, wavelet=WAVELET, level=LEVEL),
        (x,),
        {
            f"PyWavelets {dtype}": lambda: _threaded(peer, x, batch),
            f"jaxwt {dtype}": lambda: _jaxwt("wavedec", x, level=LEVEL),
        },
        reference=lambda: reference.wavedec(x, WAVELET, level=LEVEL),
        goal=3,
        x64=dtype == "float64",
        sharded=(0,) if batch else (),
    )


def _waverec(shape: tuple[int, int], dtype: str, batch: bool = False) -> Job:
    bands = pywt.wavedec(_noise(shape, dtype), WAVELET, level=LEVEL)
    peer = functools.partial(pywt.waverec, wavelet=WAVELET)
    return Job(
        functools.partial(wavelets.waverec, wavelet=WAVELET),
        (bands,),
        {
            f"PyWavelets {dtype}": lambda: _threaded(peer, bands, batch),
            f"jaxwt {dtype}": lambda: _jaxwt("waverec", bands),
        },
        reference=lambda: reference.waverec(bands, WAVELET),
        goal=3,
        x64=dtype == "float64",
        sharded=(0,) if batch else (),
    )


def _cwt(shape: tuple[int, ...], count: int, dtype: str) -> Job:
    x, scales, batch = _noise(shape, dtype), np.geomspace(2, 128, count), len(shape) > 1
    ours = functools.partial(wavelets.cwt, scales=scales, wavelet=MORLET)
    peers = {
        f"ssqueezepy {dtype}": lambda: _ssqueezepy(x, scales, "zero"),
        f"ssqueezepy circular {dtype}": lambda: _ssqueezepy(x, scales, None),
    }
    if dtype == "float32":
        peers["fCWT circular float32"] = lambda: _fcwt(x, scales)
    # Beyond this size PyWavelets is far behind the others, and it and the comparison need gigabytes.
    small = x.size * count < 10**7
    if small:
        peer = functools.partial(pywt.cwt, scales=scales, wavelet=MORLET, method="fft")
        peers[f"PyWavelets {dtype}"] = lambda: _threaded(peer, x, batch)
    return Job(
        jax.jit(jax.vmap(ours)) if batch else ours,
        (x,),
        peers,
        reference=(lambda: np.moveaxis(reference.cwt(x, scales, MORLET), 0, -2)) if small else None,
        x64=dtype == "float64",
        sharded=(0,) if batch else (),
    )


def _ssqueezepy(x: np.ndarray, scales: np.ndarray, padding: str | None) -> Call:
    os.environ["SSQ_PARALLEL"] = str(int(jax.device_count() > 1))
    import ssqueezepy

    wavelet = ssqueezepy.Wavelet(("morlet", {"dtype": x.dtype.name}))
    return lambda: ssqueezepy.cwt(x, wavelet, scales.astype(x.dtype), padtype=padding, cache_wavelet=True)


def _fcwt(x: np.ndarray, scales: np.ndarray) -> Call:
    import fcwt

    rate, morlet = 1024, fcwt.Morlet(2.0)
    grid = fcwt.Scales(morlet, fcwt.FCWT_LOGSCALES, rate, rate / scales[-1], rate / scales[0], len(scales))
    transform = fcwt.FCWT(morlet, jax.device_count(), False, True)

    def call() -> list[np.ndarray]:
        results = []
        for row in np.atleast_2d(x):
            results.append(np.empty((len(scales), len(row)), "complex64"))
            transform.cwt(row, grid, results[-1])
        # The transform points into the wavelet without owning it, and its numbers are not comparable.
        return [morlet, *results]

    return call


def _denoise(shape: tuple[int, int]) -> Job:
    clean = np.sin(np.arange(shape[1]) / np.geomspace(8, 200, shape[0])[:, None])
    x = (clean + 0.2 * _noise(shape, "float64")).astype("float32")
    peers = {"reference float64": lambda: functools.partial(reference.denoise, x)}
    return Job(wavelets.denoise, (x,), peers, reference=lambda: reference.denoise(x))
