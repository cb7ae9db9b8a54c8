"""Mallat's pyramid: filter and halve, or double and filter, once per level."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.wavelets._signal import extend, time_last


class Filters(NamedTuple):
    """Four filters of one even length, in PyWavelets' order."""

    dec_lo: tuple[float, ...]
    dec_hi: tuple[float, ...]
    rec_lo: tuple[float, ...]
    rec_hi: tuple[float, ...]


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4))
def decompose(x: jax.Array, filters: Filters, mode: str, level: int, axis: int) -> list[jax.Array]:
    approximation, details = time_last(x, axis), []
    for _ in range(level):
        approximation, detail = lax.optimization_barrier(_analyse(approximation, filters, mode))
        details.append(detail)
    return [jnp.moveaxis(band, -1, axis) for band in [approximation, *reversed(details)]]


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def reconstruct(bands: list[jax.Array], filters: Filters, mode: str, axis: int) -> jax.Array:
    x = time_last(bands[0], axis)
    for band in bands[1:]:
        detail = jnp.zeros_like(x) if band is None else time_last(band, axis)
        x = lax.optimization_barrier(_synthesise(x[..., : detail.shape[-1]], detail, filters, mode))
    return jnp.moveaxis(x, -1, axis)


def _analyse(x, filters, mode):
    n, taps = x.shape[-1], len(filters.dec_lo)
    m, before = ((n + 1) // 2, taps // 2 - 1) if mode == "periodization" else ((n + taps - 1) // 2, taps - 2)
    x = lax.optimization_barrier(extend(x, before, 2 * m + taps - 2 - before - n, mode))
    return tuple(
        sum(w * lax.slice_in_dim(x, j, j + 2 * m - 1, 2, axis=-1) for j, w in enumerate(h[::-1]))
        for h in filters[:2]
    )


def _synthesise(a, d, filters, mode):
    half, n = len(filters.rec_lo) // 2, a.shape[-1]
    if mode == "periodization":
        a, d = (extend(c, half // 2, half // 2, "periodic") for c in (a, d))
    m = a.shape[-1] - half + 1
    phases = [
        sum(
            g[2 * (half - 1 - j) + p] * c[..., j : j + m]
            for c, g in [(a, filters.rec_lo), (d, filters.rec_hi)]
            for j in range(half)
        )
        for p in (0, 1)
    ]
    x = jnp.stack(phases, -1).reshape(*a.shape[:-1], 2 * m)
    return x[..., 1 - half % 2 :][..., : 2 * n] if mode == "periodization" else x
