"""Mallat's pyramid: filter and halve, or double and filter, once per level.

Filters are sums of shifted slices, which XLA turns into one vector loop. On a CPU its convolution is
several times slower.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfd.device import by_platform
from jaxfd.fusion import jit_brief, unfused
from jaxfd.wavelets._signal import extend, samples_at, time_last
from jaxfd.wide import OPTIONS, UNSPLIT, untraced, wide_jit

SCRATCH_BYTES = 2**24
# Waking a thread shows beside the work on fewer samples than the first; sharing each level, than the second.
BRIEF_SAMPLES, SHARED_SAMPLES = 2**18, 2**21


class Filters(NamedTuple):
    """Four filters of one even length, in PyWavelets' order."""

    dec_lo: tuple[float, ...]
    dec_hi: tuple[float, ...]
    rec_lo: tuple[float, ...]
    rec_hi: tuple[float, ...]


def _jit_by_size(function: Callable[..., Any], split: bool, **settings: Any) -> Callable[..., Any]:
    """`wide_jit`, on as many threads as pay: the caller's, one worker or, if `split`, all."""
    brief = functools.cache(lambda: jit_brief(function, OPTIONS, **settings))
    single = wide_jit(function, UNSPLIT, **settings)
    shared = wide_jit(function, **settings) if split else single

    def call(data: Any, *static: Any) -> Any:
        samples = sum(array.size for array in jax.tree.leaves(data))
        if samples <= BRIEF_SAMPLES and untraced():
            return brief()(data, *static)
        return (shared if samples > SHARED_SAMPLES else single)(data, *static)

    return call


@functools.partial(_jit_by_size, split=False, static_argnums=(1, 2, 3, 4))
def decompose(x: jax.Array, filters: Filters, mode: str, level: int, axis: int) -> list[jax.Array]:
    def pyramid(approximation: jax.Array) -> list[jax.Array]:
        details = []
        for _ in range(level):
            approximation, detail = unfused(lambda a: _analyse(a, filters, mode), approximation)
            details.append(detail)
        return [approximation, *reversed(details)]

    x = time_last(x, axis)
    # A CPU maps large scratch memory anew at each call, page by page. One row's is small enough to be kept.
    large = x.ndim > 1 and x.nbytes > SCRATCH_BYTES and x.nbytes / len(x) > SCRATCH_BYTES / 256
    bands = lax.map(pyramid, x) if by_platform(cpu=large, accelerator=False) else pyramid(x)
    return [jnp.moveaxis(band, -1, axis) for band in bands]


@functools.partial(_jit_by_size, split=True, static_argnums=(1, 2, 3))
def reconstruct(bands: list[jax.Array], filters: Filters, periodized: bool, axis: int) -> jax.Array:
    x = time_last(bands[0], axis)
    for band in bands[1:]:
        detail = jnp.zeros_like(x) if band is None else time_last(band, axis)
        _check_level(x.shape, detail.shape, filters, periodized)
        pairs = unfused(lambda a, d: _synthesise(a[..., : d.shape[-1]], d, filters, periodized), x, detail)
        x = lax.collapse(pairs, -2)
    return jnp.moveaxis(x, -1, axis)


def _analyse(x: jax.Array, filters: Filters, mode: str) -> list[jax.Array]:
    """`c[i] = Σ_j h[j] x[2i + shift − j]` for both filters: (..., n) -> 2 × (..., m)."""
    n, taps = x.shape[-1], len(filters.dec_lo)
    shift, m = (taps // 2, (n + 1) // 2) if mode == "periodization" else (1, (n + taps - 1) // 2)
    # Outputs `first` to `last` read no sample beyond the ends, so the long middle is never copied.
    first = min((taps - shift) // 2, m)
    last = max((n - shift + 1) // 2, first)
    outer = np.r_[:first, last:m]
    windows = samples_at(x, 2 * outer[:, None] + shift - np.arange(taps), mode)
    bands = []
    for h in filters.dec_lo, filters.dec_hi:
        ends = (windows * np.array(h, x.dtype, ndmin=windows.ndim)).sum(-1)
        middle = (
            [_halve(x[..., 2 * first + shift - taps + 1 : 2 * last + shift - 1], h)] if last > first else []
        )
        # JAX 0.10 joins along the last axis in a pass of its own, and along any other as it computes.
        columns = [part[..., None] for part in (ends[..., :first], *middle, ends[..., first:])]
        bands.append(jnp.concatenate(columns, -2)[..., 0])
    return bands


def _halve(x: jax.Array, h: tuple[float, ...]) -> jax.Array:
    span = x.shape[-1] - len(h) + 1
    return _sum([w * lax.slice_in_dim(x, j, j + span, 2, axis=-1) for j, w in enumerate(h[::-1])])


def _synthesise(a: jax.Array, d: jax.Array, filters: Filters, periodized: bool) -> jax.Array:
    """`x[t] = Σ_i a[i] g[t + shift − 2i] + d[i] h[t + shift − 2i]`, in pairs of samples: (..., m, 2)."""
    half = len(filters.rec_lo) // 2
    m, shift = a.shape[-1] - half + 1, 2 * half - 2
    if periodized:
        m, shift = a.shape[-1], half - 1 + 2 * (half // 2)
        a, d = unfused(lambda *bands: [extend(c, half // 2, half // 2, "periodic") for c in bands], a, d)

    def phase(t: int) -> jax.Array:
        bands = [(a, filters.rec_lo), (d, filters.rec_hi)]
        starts = range(t // 2 - half + 1, t // 2 + 1)
        return _sum([g[t - 2 * i] * lax.slice_in_dim(c, i, i + m, axis=-1) for c, g in bands for i in starts])

    # Stacking would write each phase with a stride, in a pass of its own.
    even, odd = phase(shift), phase(shift + 1)
    return jnp.where(
        lax.broadcasted_iota(int, (*even.shape, 2), even.ndim) == 0, even[..., None], odd[..., None]
    )


def _sum(terms: list[jax.Array]) -> jax.Array:
    return sum(terms[1:], terms[0])


def _check_level(a: tuple[int, ...], d: tuple[int, ...], filters: Filters, periodized: bool) -> None:
    if a[:-1] != d[:-1] or a[-1] - d[-1] not in (0, 1):
        raise ValueError(
            f"Expected a detail of the approximation's shape {a} (time last) or one sample shorter, got {d}. "
            "Pass the wavelet, mode and axis that made the coefficients."
        )
    if not periodized and d[-1] < len(filters.rec_lo) // 2:
        raise ValueError(
            f"Expected at least {len(filters.rec_lo) // 2} coefficients in a band, got {d[-1]}. "
            "Pass the wavelet, mode and axis that made the coefficients."
        )
