"""Gaussian kernel density estimates (Deep PCA paper, eqs 35–37)."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtr
from jax.typing import ArrayLike


@functools.partial(jax.jit, static_argnames="axis")
def quantile(
    sample: ArrayLike, q: ArrayLike, bandwidth: ArrayLike | None = None, *, axis: int = -1
) -> jax.Array:
    """Where the estimate's CDF reaches the scalar q, for each sample along `axis`. NaN and infinity are left out."""
    x = jnp.moveaxis(jnp.asarray(sample, jnp.result_type(sample, float)), axis, -1)
    x = jnp.where(jnp.isfinite(x), x, jnp.nan)
    n = jnp.isfinite(x).sum(-1)
    low, high, centre = jnp.nanquantile(x, jnp.array([0.25, 0.75, q]), axis=-1, method="lower")
    if bandwidth is None:
        spread = jnp.fmin(jnp.nanstd(x, -1, ddof=1), jnp.where(high > low, (high - low) / 1.349, jnp.inf))
        bandwidth = jnp.maximum(spread * (0.75 * n) ** -0.2, 1e-7 * jnp.abs(low) + 1e-18)
    z = (x - centre[..., None]) / jnp.asarray(bandwidth)[..., None]

    def halve(i: int, t: jax.Array) -> jax.Array:
        return t + jnp.where(jnp.nanmean(ndtr(t[..., None] - z), -1) < q, 4.0, -4.0) * 0.5**i

    return centre + bandwidth * lax.fori_loop(0, 24, halve, jnp.zeros_like(centre))
