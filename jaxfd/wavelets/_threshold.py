"""Shrink or cut small coefficients."""

import functools

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

MODES = ("soft", "hard", "garrote", "garotte", "greater", "less")


def threshold(data: ArrayLike, value: ArrayLike, mode: str = "soft", substitute: ArrayLike = 0) -> jax.Array:
    """Put `substitute` where `|data| < value`, as `pywt.threshold` does.

    "hard" leaves the rest alone, "soft" shrinks it by `value` and "garrote" by `value²/|data|`.
    "greater" and "less" compare signed values, and keep those on the side that they name.
    Zero under a threshold of zero stays zero, with a finite gradient.
    """
    x = jnp.asarray(data)
    if mode not in MODES:
        raise ValueError(f"Expected a mode among {', '.join(MODES)}; got {mode!r}.")
    if mode in ("greater", "less") and jnp.iscomplexobj(x):
        raise ValueError(f"Expected real data for mode {mode!r}, got {x.dtype}. Use 'soft' or 'hard'.")
    return _threshold(x, jnp.asarray(value), mode, substitute)


@functools.partial(jax.jit, static_argnums=2)
def _threshold(x: jax.Array, value: jax.Array, mode: str, substitute: ArrayLike) -> jax.Array:
    x, value = jnp.broadcast_arrays(x, value)
    if mode in ("greater", "less"):
        return jnp.where(x < value if mode == "greater" else x > value, substitute, x)
    small = jnp.abs(x) < value
    if mode != "hard":
        ratio = value / jnp.abs(jnp.where(small | (x == 0), 1, x))
        x = x * (1 - (ratio if mode == "soft" else ratio**2))
    return jnp.where(small, substitute, x)
