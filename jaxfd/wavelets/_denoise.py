"""Denoising by asymmetric peak-to-sum thresholds, down to a level chosen by DTW (Deep PCA paper, 2.1).

Every channel is decomposed to the same depth, and the bands below its own level get an empty interval.
So no shape depends on the data, and all of this compiles.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pywt
from jax import lax
from jax.typing import ArrayLike

from jaxfd import dtw
from jaxfd.wavelets._discrete import Wavelet, check_level, filters_of
from jaxfd.wavelets._mallat import Filters, decompose, reconstruct
from jaxfd.wavelets._signal import as_real_signal, check_mode, time_last

DEEPEST = 8  # The levels that the paper compares.
EXCERPT = 1024  # DTW is quadratic, so it sees this many coefficients from the middle of a band.
JUMP = 1.5  # A distance this many times the least before it marks the change point.
NOISE_PEAK = 1.375  # Gaussian noise has max|w| / mean|w| below this times √(2 ln N).
MAD_OF_GAUSSIAN = 0.6745


class Thresholds(NamedTuple):
    """What denoising chose for each channel. `...` is the data's shape without its time axis.

    level:     (...), the deepest band that is thresholded.
    low, high: (..., depth), finest band first. A coefficient strictly between the two becomes zero.
    """

    level: jax.Array
    low: jax.Array
    high: jax.Array


def denoise(
    data: ArrayLike,
    wavelet: Wavelet = "db4",
    mode: str = "symmetric",
    level: int | None = None,
    axis: int = -1,
) -> jax.Array:
    """`data` without its noise, in the same shape: `choose_thresholds`, then `apply_thresholds`."""
    x = jnp.asarray(as_real_signal(data, axis))
    return apply_thresholds(x, choose_thresholds(x, wavelet, mode, level, axis), wavelet, mode, axis)


def choose_thresholds(
    data: ArrayLike,
    wavelet: Wavelet = "db4",
    mode: str = "symmetric",
    level: int | None = None,
    axis: int = -1,
) -> Thresholds:
    """Choose each channel's level, unless it is given, and the thresholds of each of its bands.

    A NaN or an infinity is an error; under `jit` it makes its channel's thresholds NaN.
    """
    check_mode(mode)
    x, filters = as_real_signal(data, axis), filters_of(wavelet)
    n = x.shape[axis]
    depth = _depth(n, filters) if level is None else check_level(level, n, filters, least=1)
    chosen = _choose(x, filters, mode, depth, level is None, axis)
    if not isinstance(chosen.low, jax.core.Tracer) and np.isnan(chosen.low).any():
        raise ValueError("Expected finite data, got a NaN or an infinity. Fill the gaps before denoising.")
    return chosen


def apply_thresholds(
    data: ArrayLike, thresholds: Thresholds, wavelet: Wavelet = "db4", mode: str = "symmetric", axis: int = -1
) -> jax.Array:
    """Denoise data of any length with thresholds chosen earlier, for the same wavelet and channels."""
    check_mode(mode)
    x = as_real_signal(data, axis)
    channels, chosen_for = x.shape[:axis] + x.shape[axis:][1:], thresholds.low.shape[:-1]
    if chosen_for != channels[max(len(channels) - len(chosen_for), 0) :]:
        raise ValueError(
            f"Expected channels of shape {chosen_for}, as the thresholds were chosen for, got {channels}. "
            "Check the time axis."
        )
    return _apply(x, thresholds.low, thresholds.high, filters_of(wavelet), mode, axis)


def detail_distances(
    data: ArrayLike, wavelet: Wavelet = "db4", mode: str = "symmetric", axis: int = -1
) -> jax.Array:
    """(..., depth): the DTW cost per step between details j and j + 1, which the level is chosen from."""
    check_mode(mode)
    x, filters = as_real_signal(data, axis), filters_of(wavelet)
    return _distances(_details(x, filters, mode, _depth(x.shape[axis], filters), axis))


def _depth(n: int, filters: Filters) -> int:
    taps = len(filters.dec_lo)
    if n < 4 * (taps - 1):
        raise ValueError(
            f"Expected at least {4 * (taps - 1)} samples to choose a level with this wavelet, got {n}. "
            "For a (time, channel) array, pass axis=0."
        )
    return min(pywt.dwt_max_level(n, taps) - 1, DEEPEST)


def _details(x: ArrayLike, filters: Filters, mode: str, depth: int, axis: int) -> list[jax.Array]:
    """D_1 … D_{depth + 1}, time last: a level is judged against the one below it."""
    return decompose(time_last(lax.stop_gradient(jnp.asarray(x)), axis), filters, mode, depth + 1, -1)[:0:-1]


@functools.partial(jax.jit, static_argnums=(1, 2, 3, 4, 5))
def _choose(x: jax.Array, filters: Filters, mode: str, depth: int, by_dtw: bool, axis: int) -> Thresholds:
    details = _details(x, filters, mode, depth, axis)
    level = _change_point(_distances(details)) if by_dtw else jnp.full(details[0].shape[:-1], depth)
    universal = _median(jnp.abs(details[0])) / MAD_OF_GAUSSIAN * math.sqrt(2 * math.log(x.shape[axis]))

    def per_band(statistic: Callable[[jax.Array], jax.Array]) -> jax.Array:
        return jnp.stack([statistic(w) for w in details], -1)

    count = per_band(lambda w: jnp.full(w.shape[:-1], w.shape[-1], w.dtype))
    # The first axis holds the two sides of a band: its negative and its positive coefficients.
    peak = jnp.stack([per_band(lambda w: -w.min(-1, initial=0)), per_band(lambda w: w.max(-1, initial=0))])
    total = jnp.stack([per_band(lambda w: -w.clip(max=0).sum(-1)), per_band(lambda w: w.clip(min=0).sum(-1))])
    mean = (total[1] - total[0]) / count  # eq 11
    psr = peak / jnp.where(total > 0, total, 1)  # eqs 20–21
    j, last = lax.broadcasted_iota(int, mean.shape, mean.ndim - 1) + 1, level[..., None]
    reference = jnp.where((j == last) | (j == last + 1), psr, 0).sum(-1, keepdims=True) / 2  # eqs 18–19
    factor = (1 - psr / jnp.where(reference > 0, reference, 1)).clip(0, 1)  # eqs 16–17
    width = factor * (peak + jnp.stack([mean, -mean]))  # κσ, by eqs 13–14 with the sign of eq 13 corrected
    # Eq 15's test, in a form that does not depend on the band's length.
    noise = peak.max(0) * count <= NOISE_PEAK * jnp.sqrt(2 * jnp.log(count)) * total.sum(0)
    width = jnp.minimum(jnp.where(noise[None], jnp.inf, width), universal[None, ..., None])
    bounds = jnp.where((j <= last)[None], jnp.stack([mean - width[0], mean + width[1]]), 0)  # eqs 9–10
    low, high = jnp.where(jnp.isfinite(mean[None, ..., :1]), bounds, jnp.nan)[..., :depth]
    return Thresholds(level, low, high)


@jax.jit
def _distances(details: list[jax.Array]) -> jax.Array:
    def middle(w: jax.Array, size: int) -> jax.Array:
        start = max(w.shape[-1] - size, 0) // 2
        return w[..., start : start + size]

    pairs = [(middle(a, EXCERPT), middle(b, EXCERPT // 2)) for a, b in itertools.pairwise(details)]
    distance = jnp.vectorize(functools.partial(dtw.distance, normalize="length"), signature="(n),(m)->()")
    # Pairs of one shape share a loop.
    groups = itertools.groupby(pairs, lambda pair: (pair[0].shape, pair[1].shape))
    stacks = [[jnp.stack(side, -2) for side in zip(*group, strict=True)] for _, group in groups]
    return jnp.concatenate([distance(a, b) for a, b in stacks], -1)


def _change_point(d: jax.Array) -> jax.Array:
    """The first j ≥ 2 with d_j > JUMP · min(d_1 … d_{j−1}), or else the last: (..., depth) -> (...)."""
    jumps = d > JUMP * lax.cummin(d, d.ndim - 1)
    return jnp.where(jumps.any(-1), jumps.argmax(-1) + 1, d.shape[-1])


def _median(x: jax.Array) -> jax.Array:
    """The lower median of x ≥ 0 along its last axis.

    Such floats order as their bits do, so it is found bit by bit. Sorting would take far longer.
    """
    width = 8 * x.dtype.itemsize
    bits = lax.bitcast_convert_type(x, f"int{width}")

    def settle(found: jax.Array, bit: jax.Array) -> tuple[jax.Array, None]:
        below = (bits < (found | bit)[..., None]).sum(-1)
        return jnp.where(below <= (x.shape[-1] - 1) // 2, found | bit, found), None

    places = 2 ** np.arange(width - 2, -1, -1, dtype=bits.dtype)
    return lax.bitcast_convert_type(lax.scan(settle, jnp.zeros_like(bits[..., 0]), places)[0], x.dtype)


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _apply(
    x: jax.Array, low: jax.Array, high: jax.Array, filters: Filters, mode: str, axis: int
) -> jax.Array:
    x = time_last(x, axis)
    low, high = (
        jnp.broadcast_to(bound, (*x.shape[:-1], bound.shape[-1])).astype(x.dtype) for bound in (low, high)
    )
    bands = decompose(x, filters, mode, low.shape[-1], -1)
    for j in range(low.shape[-1]):
        w, lower, upper = bands[-1 - j], low[..., j, None], high[..., j, None]
        bands[-1 - j] = jnp.where(jnp.isnan(lower), jnp.nan, jnp.where((lower < w) & (w < upper), 0, w))
    return jnp.moveaxis(
        reconstruct(bands, filters, mode == "periodization", -1)[..., : x.shape[-1]], -1, axis
    )
