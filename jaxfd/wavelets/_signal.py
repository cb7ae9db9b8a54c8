"""Take a signal in, and continue it past its ends."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pywt


def as_signal(data: Any, axis: int) -> jax.Array | np.ndarray:
    """Check that `data` is a numeric array with samples along `axis`. NumPy input stays on the host."""
    x = data if isinstance(data, jax.Array) else np.asarray(data)
    if x.dtype.kind in "OSUMm":
        raise ValueError(f"Expected an array of numbers, got dtype {x.dtype}. Convert it to float.")
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"Expected an array with an axis {axis}, got shape {x.shape}. Pass the time axis.")
    if x.shape[axis] == 0:
        raise ValueError(f"Expected at least one sample along axis {axis}, got shape {x.shape}.")
    # JAX would wrap 64-bit counts round to 32 bits before they became floats.
    return x.astype(float) if isinstance(x, np.ndarray) and x.dtype.kind in "iu" else x


def as_real_signal(data: Any, axis: int) -> jax.Array | np.ndarray:
    x = as_signal(data, axis)
    if x.dtype.kind == "c":
        raise ValueError(f"Expected a real signal, got {x.dtype}. Pass its two parts as separate channels.")
    return x


def check_mode(mode: str) -> None:
    if mode not in pywt.Modes.modes:
        raise ValueError(f"Expected a mode among {', '.join(pywt.Modes.modes)}; got {mode!r}.")


def working_dtype(dtype: np.dtype) -> np.dtype:
    """As in PyWavelets, integers become floats and half precision becomes single."""
    wanted = jnp.promote_types(dtype, "float32") if jnp.issubdtype(dtype, jnp.inexact) else np.float64
    return np.dtype(jax.dtypes.canonicalize_dtype(wanted))


def time_last(x: jax.Array, axis: int) -> jax.Array:
    return jnp.moveaxis(x.astype(working_dtype(x.dtype)), axis, -1)


def samples_at(x: jax.Array, t: np.ndarray, mode: str) -> jax.Array:
    """The signal (..., n) at the times `t`, which may lie any distance outside [0, n)."""
    n = x.shape[-1]

    def at(index: Any) -> jax.Array:
        return x.at[..., np.broadcast_to(index, t.shape)].get(mode="promise_in_bounds")

    def times(weight: np.ndarray, value: jax.Array) -> jax.Array:
        # A weight of zero must not let in a NaN from the other end of the signal.
        weights = jnp.broadcast_to(jnp.asarray(weight, x.dtype), value.shape)
        return jnp.where(weights == 0, 0, weights * value)

    nearest = np.clip(t, 0, n - 1)
    if mode == "zero":
        return times(t == nearest, at(nearest))
    if mode == "periodic":
        return at(t % n)
    if mode == "periodization":
        return at(np.minimum(t % (n + n % 2), n - 1))
    if mode in ("symmetric", "antisymmetric"):
        turns, place = np.divmod(t, n)
        mirrored = at(np.where(turns % 2, n - 1 - place, place))
        return mirrored if mode == "symmetric" else times(1 - 2 * (turns % 2), mirrored)
    if mode == "constant" or n == 1:
        return at(nearest)
    if mode == "smooth":
        return at(nearest) + times(np.abs(t - nearest), at(nearest) - at(np.where(t < 0, 1, n - 2)))
    turns, place = np.divmod(t, n - 1)
    odd = turns % 2
    mirrored = at(np.where(odd, n - 1 - place, place))
    if mode == "reflect":
        return mirrored
    return times(1 - 2 * odd, mirrored) + times(turns + odd, at(n - 1)) - times(turns - odd, at(0))


def extend(x: jax.Array, before: int, after: int, mode: str) -> jax.Array:
    """(..., n) -> (..., before + n + after)."""
    n = x.shape[-1]
    head, tail = samples_at(x, np.arange(-before, 0), mode), samples_at(x, np.arange(n, n + after), mode)
    return jnp.concatenate([head, x, tail], axis=-1)
